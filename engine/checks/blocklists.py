"""DNS blocklists, for the client and the domains of the first links.

Each kind of listing counts once, however many lists agree: they copy from each other.
"""

from contextlib import suppress
from typing import TYPE_CHECKING, cast

from postsift.engine.checks.check import Check, Phase
from postsift.engine.context import Context
from postsift.engine.mail.addresses import organisation
from postsift.engine.mail.limits import LimitError

if TYPE_CHECKING:
    from postsift.engine.origin.blocklists import Blocklists

CHECK = Check("blocklists", quotes_mail=False)
CLIENT_LISTED = CHECK.code("CLIENT_LISTED", "A DNS blocklist holds the client.", 4.0)
LINK_LISTED = CHECK.code("LINK_LISTED", "A DNS blocklist holds the domain of a link.", 4.0)
_LINK_DOMAINS = 10


@CHECK.at(Phase.HEADER, when=lambda policy: policy.dns.blocklists)
def ask(context: Context) -> None:
    if not context.lookups:
        return
    # Imported late: the DNS libraries would double the start-up time of `check`.
    from postsift.engine.origin.blocklists import Blocklists

    context.notes[CHECK.name] = asked = Blocklists(context.policy.dns.blocklists, context.lookups)
    if context.client.ip and context.is_from_outside:
        asked.ask_about_client(context.client.ip)
    with suppress(LimitError):
        links = context.message.links
        owners = dict.fromkeys(organisation(link.host) for link in links if link.host)
        for domain in [name for name in owners if not name[-1].isdigit()][:_LINK_DOMAINS]:
            asked.ask_about_domain(domain)


@CHECK.at(Phase.BODY, when=lambda policy: policy.dns.blocklists)
def weigh(context: Context) -> None:
    if asked := cast("Blocklists | None", context.notes.get(CHECK.name)):
        for kind, name, zone in {listing.kind: listing for listing in asked.listings()}.values():
            code = CLIENT_LISTED if kind == "client" else LINK_LISTED
            context.add(code, f"{name} is listed by {zone}")
