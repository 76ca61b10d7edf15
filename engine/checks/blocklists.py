"""DNS blocklists, for the client and the first links.

Lists copy from each other, so a listing counts once however many agree, unless the admin gives
each its own points. A return code that means less than "spam" gets a share of the points.
"""

from contextlib import suppress
from typing import TYPE_CHECKING, cast

from postsift.engine.checks.check import Check, Phase
from postsift.engine.context import Context, Recollection
from postsift.engine.mail.limits import LimitError
from postsift.engine.origin.listings import Kind, weigh_again
from postsift.engine.reasons import Code

if TYPE_CHECKING:
    from postsift.engine.origin.blocklists import Blocklists

CHECK = Check("blocklists", quotes_mail=False)
CLIENT_LISTED = CHECK.code("CLIENT_LISTED", "A DNS blocklist holds the client.", 4.0)
LINK_LISTED = CHECK.code("LINK_LISTED", "A DNS blocklist holds the host of a link.", 4.0)
_CODES: dict[Kind, Code] = {"client": CLIENT_LISTED, "link": LINK_LISTED}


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
        asked.ask_about_links(link.host for link in context.message.links)


@CHECK.at(Phase.BODY, when=lambda policy: policy.dns.blocklists)
def weigh(context: Context) -> None:
    if asked := cast("Blocklists | None", context.notes.get(CHECK.name)):
        for kind, code in _CODES.items():
            if listing := asked.listing(kind, context.policy.points_for(code)):
                context.add(code, listing.text, listing.points)


@CHECK.recalls
def recall(context: Context, past: Recollection) -> None:
    entries, texts = context.policy.dns.blocklists, {r.code: r.text for r in past.reasons}
    for kind, code in _CODES.items():
        text, points = texts.get(code.name), context.policy.points_for(code)
        if text and (listing := weigh_again(entries, text, kind, points)):
            context.add(code, listing.text, listing.points)
