"""Where the links lead. Nothing is ever fetched.

Each finding is a weak sign, which the content check weighs together with the text. A newsletter
that links to many sites has some of every kind among them, so kinds count only among a few.
"""

from collections.abc import Iterator

from postsift.engine.checks.check import Check, Phase
from postsift.engine.checks.sender import Sign
from postsift.engine.context import Context
from postsift.engine.mail.addresses import domain_of, organisation
from postsift.engine.mail.hosts import kind_of
from postsift.engine.mail.message import Message

CHECK = Check("links")
LINK_SHORTENED = CHECK.code("LINK_SHORTENED", "A shortener hides where a link leads.", 2.0)
LINK_RENTED = CHECK.code(
    "LINK_RENTED", "A link leads to a rented name, a file host or a bare IP address.", 2.0
)
LINK_ENDING = CHECK.code("LINK_ENDING", "A link's domain has a much-abused ending.", 2.0)
LINKS_UNKNOWN = CHECK.code(
    "LINKS_UNKNOWN", "No link leads to the sender's domain or to a popular one.", 1.0
)
LINKS_INSECURE = CHECK.code("LINKS_INSECURE", "Every link is http, and none https.", 1.0)
PICTURE_LINK = CHECK.code(
    "PICTURE_LINK", "It has pictures, but hardly any of the links that a real mailing has.", 1.5
)
PICTURE_ONLY = CHECK.code("PICTURE_ONLY", "It has pictures and links, but hardly any text.", 1.5)

_EXAMINED = 60
_FEW = 4
_LITTLE_TEXT = 150
_SHOWN = 80
_BY_KIND = {
    "shortener": (LINK_SHORTENED, "hides where it leads"),
    "address": (LINK_RENTED, "has no name, only an address"),
    "shared": (LINK_RENTED, "leads to a host where anyone can put a page"),
    "rented": (LINK_RENTED, "leads to a name that anyone can rent"),
    "abused-ending": (LINK_ENDING, "is under an ending that spammers favour"),
}


@CHECK.at(Phase.BODY)
def weigh_links(context: Context) -> None:
    for code, text in link_signs(context.message):
        context.add(code, text)


def link_signs(message: Message) -> Iterator[Sign]:
    links = [link for link in message.links[:_EXAMINED] if link.host]
    # Pasted text brings addresses with it, which must not crowd out the links to click on.
    links = [link for link in links if link.shown != link.target] or links
    kinds = {host: kind_of(host) for host in dict.fromkeys(link.host for link in links)}
    kinds = {host: kind for host, kind in kinds.items() if kind != "reserved"}
    if not kinds:
        return
    owners = set(map(organisation, kinds))
    if len(owners) <= _FEW:
        found = {}
        for host, kind in kinds.items():
            if kind in _BY_KIND:
                code, what = _BY_KIND[kind]
                found[code] = f"the link to {host[-_SHOWN:]!r} {what}"
        yield from found.items()
    sender = organisation(domain_of(message.head.author))
    if sender not in owners and "popular" not in kinds.values():
        yield LINKS_UNKNOWN, "no link leads to the sender's domain or to a popular one"
    targets = {link.target for link in links if link.host in kinds}
    if all(target[:5].lower() == "http:" for target in targets):
        yield LINKS_INSECURE, "no link uses https"
    if message.images and len(targets) <= _FEW:
        yield (
            PICTURE_LINK,
            "it is laid out with pictures, but has hardly any links",
        )
    if message.images and len(message.text) < _LITTLE_TEXT:
        yield PICTURE_ONLY, "what it has to say is in pictures, which filters cannot read"
