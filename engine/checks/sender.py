"""Who the message says it is from, and how well that stands up.

Each finding is a weak sign: good mail shows one now and then, and spam several at once. The content
check weighs them together with the text. The one credit needs a well-known domain and proof of it,
since a spammer can prove a domain of his own. Names for examples and tests say nothing.
"""

import re
from collections.abc import Iterator

from postsift.engine.checks.authentication import ARC_TRUSTED, KNOWN_FORWARDER
from postsift.engine.checks.check import Check, Phase
from postsift.engine.content.brands import brands_in
from postsift.engine.content.fold import fold
from postsift.engine.context import Context
from postsift.engine.mail.addresses import (
    domain_of,
    has_public_suffix,
    organisation,
    split_mailboxes,
)
from postsift.engine.mail.hosts import is_free_mail, is_well_known, kind_of, looks_random
from postsift.engine.mail.message import Head, Message
from postsift.engine.reasons import Code

CHECK = Check("sender")
KNOWN_SENDER = CHECK.code(
    "KNOWN_SENDER", "The From domain is authenticated, well known, and not open to anyone.", -2.5
)
UNAUTHENTICATED = CHECK.code("UNAUTHENTICATED", "Neither SPF nor DKIM passes for any domain.", 2.5)
FROM_UNPROVEN = CHECK.code("FROM_UNPROVEN", "Nothing that passes is of the From domain.", 1.0)
FROM_INVALID = CHECK.code(
    "FROM_INVALID", "From is not one address at a domain that can exist.", 4.0
)
FROM_ENDING = CHECK.code("FROM_ENDING", "The From domain has a much-abused ending.", 2.5)
FROM_RENTED = CHECK.code("FROM_RENTED", "The From domain is a name that a host rents out.", 1.5)
FROM_RANDOM = CHECK.code("FROM_RANDOM", "The From address looks machine-made.", 2.0)
BRAND_NAME = CHECK.code("BRAND_NAME", "From names a brand, at a domain that is not its own.", 3.0)
NAME_UNRELATED = CHECK.code("NAME_UNRELATED", "No word of the sender's name is in From.", 1.0)
NAME_DECORATED = CHECK.code(
    "NAME_DECORATED", "The sender's name holds symbols, emoji or a long number.", 1.5
)
REPLY_TO_FREE_MAIL = CHECK.code(
    "REPLY_TO_FREE_MAIL", "Replies go to a free mailbox that is not the sender's.", 2.5
)
ADDRESS_IN_SUBJECT = CHECK.code(
    "ADDRESS_IN_SUBJECT", "The subject holds the recipient's address, for want of a name.", 2.5
)
NO_UNSUBSCRIBE_HEADER = CHECK.code(
    "NO_UNSUBSCRIBE_HEADER",
    "An unknown sender's mailing lacks the `List-Unsubscribe` header that real ones have.",
    1.5,
)

Sign = tuple[Code, str]

_SHOWN = 80
_FORWARDED = (ARC_TRUSTED.name, KNOWN_FORWARDER.name)
_HOST_NAME = re.compile(r"[a-z0-9.-]+")
_QUOTED = re.compile(rb'"[^"]*"')
# A comma makes the name a mailbox of its own, and some verifiers then check no domain at all.
_NAME_CUT_OFF = re.compile(rb",[\s_]{0,20}<")
_BOUNCER = re.compile(rb"mailer.daemon|postmaster|mail delivery", re.IGNORECASE)
_NAME_WORD = re.compile(r"[a-z]{3,}")
_OPT_OUT = re.compile(
    r"unsubscribe|opt.out|abmelden|abbestellen|afmelden|uitschrijven|d[eé]sinscri|d[eé]sabonn"
    r"|darse de baja|descadastr|disiscri"
)
_FOOTER_CHARS = 1000
_DECORATION = re.compile(r"\d{5}|[!#$*~\u2190-\u2bff\U0001d400-\U0001faff]")


@CHECK.at(Phase.BODY)
def weigh_sender(context: Context) -> None:
    # The site's own hosts write From as they please: root@localhost, say.
    is_inside = not context.is_from_outside and bool(context.client.ip or context.envelope.login)
    for code, text in (*_proof(context), *_mailing(context), *sender_signs(context.message)):
        if not (is_inside and code is FROM_INVALID):
            context.add(code, text)


def sender_signs(message: Message) -> Iterator[Sign]:
    """Those that need no authentication."""
    head = message.head
    address, domain = head.author[-_SHOWN:], domain_of(head.author)
    kind = kind_of(domain)
    if fault := _fault_of_from(head, domain):
        yield FROM_INVALID, fault
    if kind == "abused-ending":
        yield FROM_ENDING, f"the sender {address!r} is under an ending that spammers favour"
    elif kind == "rented":
        yield FROM_RENTED, f"the sender {address!r} is at a name that anyone can rent"
    if domain and kind != "reserved" and not is_well_known(domain):
        # Ticket systems and bots put a serial number after a plus sign.
        mailbox = head.author[:64].partition("@")[0].partition("+")[0]
        if looks_random(f"{mailbox}@{domain}"):
            yield FROM_RANDOM, f"the sender's address {address!r} looks machine-made"
        yield from _name_signs(message, domain)
    if (field := head.first(b"reply-to")) and b"list-post" not in head.by_name:
        for other in split_mailboxes(field[:1000])[1][:1]:
            if other != head.author and is_free_mail(domain_of(other)):
                yield REPLY_TO_FREE_MAIL, f"replies go to {other[-_SHOWN:]!r}, a free mailbox"
    if "@" in message.subject:
        subject = message.subject.lower()
        if any("@" in to and to in subject for to in split_mailboxes(head.first(b"to")[:300])[1]):
            yield ADDRESS_IN_SUBJECT, "the subject holds the recipient's address"


def _proof(context: Context) -> Iterator[Sign]:
    found, domain = context.authentication, domain_of(context.head.author)
    if not (context.is_from_outside and found.results):
        return
    if found.author == "proven":
        if is_well_known(domain):
            yield KNOWN_SENDER, f"{domain} is authenticated and well known"
    elif found.author == "dns-failed" or any(r.outcome == "temperror" for r in found.results):
        if is_well_known(domain):
            context.doubt += max(-context.policy.points_for(KNOWN_SENDER), 0.0)
    elif any(reason.code in _FORWARDED for reason in context.reasons):
        return
    elif found.of("spf") and not (found.has("spf", "pass") or found.has("dkim", "pass")):
        yield UNAUTHENTICATED, "neither SPF nor DKIM vouches for it"
    elif found.of("spf") or found.of("dkim"):
        yield FROM_UNPROVEN, "nothing proves that it comes from the domain in From"


def _mailing(context: Context) -> Iterator[Sign]:
    """The large mailbox hosts demand the header of bulk senders. Saved copies may have lost it."""
    message, domain = context.message, domain_of(context.head.author)
    if not (context.is_from_outside and context.authentication.results):
        return
    # A person who forwards or answers a mailing quotes its footer.
    is_excused = not {b"list-unsubscribe", b"references"}.isdisjoint(message.head.by_name)
    if is_excused or is_well_known(domain) or kind_of(domain) == "reserved":
        return
    if "text/html" in message.media_types and _OPT_OUT.search(
        message.text[-_FOOTER_CHARS:].lower()
    ):
        yield NO_UNSUBSCRIBE_HEADER, "it offers to unsubscribe, but not in a header as mailings do"


def _fault_of_from(head: Head, domain: str) -> str:
    field = head.first(b"from")
    # Archives and exports take the address out; a bounce need not have one.
    if not (b"@" in field or b"<" in field) or _BOUNCER.search(field):
        return ""
    if len(head.authors) > 1 or len(head.by_name[b"from"]) > 1:
        return "From holds more than one address"
    if not domain:
        return "From holds no address"
    if kind_of(domain) != "reserved" and not (
        _HOST_NAME.fullmatch(domain) and has_public_suffix(domain)
    ):
        return f"the domain in From, {domain[-_SHOWN:]!r}, cannot exist"
    if b"," in field and _NAME_CUT_OFF.search(_QUOTED.sub(b"", field)):
        return "a stray comma in From parts the name from the address"
    return ""


def _name_signs(message: Message, domain: str) -> Iterator[Sign]:
    # A list or a service that sends for someone adds its own name.
    name, via, _ = message.author_name[:_SHOWN].partition(" via ")
    is_free, owner = is_free_mail(domain), organisation(domain).partition(".")[0]
    # ikea.us is taken to be IKEA's, but ikea-prize.com and ikea.top are not.
    own = owner.replace("-", "") if kind_of(domain) == "unknown" and not is_free else ""
    claimed = brands_in(name) + ([] if is_free else brands_in(owner))
    if claimed and own not in claimed:
        yield BRAND_NAME, f"the sender goes by {claimed[0]!r}, but writes from {domain[-_SHOWN:]!r}"
    words = _NAME_WORD.findall(fold(name).lower())
    if words and not via and not any(word in message.head.author for word in words):
        yield NAME_UNRELATED, f"the name {name!r} has nothing to do with the sender's address"
    if _DECORATION.search(name):
        yield NAME_DECORATED, f"the name {name!r} is dressed up with symbols or numbers"
