"""Evidence from the build of a message rather than its words, as short named tokens."""

import re
from collections.abc import Iterator

from postsift.engine.content.fold import fold, letter_disguises
from postsift.engine.mail.addresses import domain_of, organisation, split_mailboxes
from postsift.engine.mail.hosts import is_reserved
from postsift.engine.mail.links import Link, links_in_text
from postsift.engine.mail.message import Message
from postsift.engine.mail.views import new_words

_LINKS = 40
_ATTACHMENTS = 10
_DOMAIN_IN_TEXT = re.compile(r"(?:https?://|www\.)([a-z0-9.-]{4,200})")
_NAME_WORD = re.compile(r"[a-z]{3,}")
_ADDRESS_IN_LINK = re.compile(r"[#=/][\w.+-]{1,64}@[\w-]{1,64}\.")
_REGISTRIES = ("com.", "org.", "net.", "edu.", "gov.", "gob.", "gouv.")
_FREE_MAIL = frozenset(
    (
        "gmail googlemail yahoo hotmail outlook live aol msn icloud gmx yandex qq 163 126 "
        "sina protonmail proton"
    ).split()
)


def signals(message: Message, subject: str, text: str) -> list[str]:
    sender = organisation(domain_of(message.head.author))
    found = [
        *_shape(message, subject, text),
        *_disguises(message, subject, text),
        *_sender(message, sender),
        *_recipient(message, subject, text),
        *_links(message.links[:_LINKS], sender),
    ]
    for name, media_type in message.attachments[:_ATTACHMENTS]:
        found += [f"file-type:{media_type}", f"file-ending:{name.rpartition('.')[2][:8].lower()}"]
    return list(dict.fromkeys(found))


def _shape(message: Message, subject: str, text: str) -> Iterator[str]:
    yield f"length:{len(text).bit_length()}"
    yield f"images:{message.images.bit_length()}"
    yield f"links:{len(message.links).bit_length()}"
    if not subject:
        yield "subject:empty"
    elif subject.isupper():
        yield "subject:capitals"
    if b"in-reply-to" in message.head.by_name or b"references" in message.head.by_name:
        yield "is-reply"
    elif subject[:3].lower() == "re:":
        yield "subject:fake-reply"
    if message.images and len(text) < 100:
        yield "mostly-image"


def _disguises(message: Message, subject: str, text: str) -> Iterator[str]:
    for name in letter_disguises(f"{message.author_name} {subject} {text}"):
        yield f"disguise:{name}"
    # Newsletters split a few words, so that clients do not make links of dates and streets.
    if message.split_words >= max(2, min(len(text) // 100, 10)):
        yield "disguise:zero-width"
    # Newsletters hide a line of preview text, or a second layout that repeats the first.
    if len(message.hidden_text) > 400 and _is_unrelated(message.hidden_text, message.text):
        yield "disguise:hidden-text"
    unshown = message.unshown_text
    if len(unshown) > 200 and _is_unrelated(unshown, message.text) and not _stands_in(message):
        yield "disguise:plain-part-differs"


def _stands_in(message: Message) -> bool:
    """Whether the plain part only points to the HTML, or puts its pictures and links in words."""
    unshown = message.unshown_text[:3000]
    if len(unshown) < 600 and "html" in unshown.lower():
        return True
    hosts = {link.host for link in message.links[:_LINKS]}
    return sum(link.host in hosts for link in links_in_text(unshown)) >= 3


def _is_unrelated(other: str, text: str) -> bool:
    count, share = new_words(other, text)
    return count >= 8 and share > 0.75


def _sender(message: Message, sender: str) -> Iterator[str]:
    if not sender:
        return
    label, _, suffix = sender.partition(".")
    yield f"from-suffix:{suffix}"
    if label in _FREE_MAIL:
        yield "from:free-mail"
    name = fold(message.author_name[:200]).lower()
    if words := _NAME_WORD.findall(name):
        local, _, domain = message.head.author.rpartition("@")
        in_domain = any(word in domain for word in words)
        in_local = any(word in local for word in words)
        yield f"name-in:{'domain' if in_domain else 'mailbox' if in_local else 'neither'}"
    if (field := message.head.first(b"reply-to")) and (reply_to := split_mailboxes(field)[1]):
        other = organisation(domain_of(reply_to[0]))
        if reply_to[0] != message.head.author and other.partition(".")[0] in _FREE_MAIL:
            yield "reply-to:free-mail"


def _recipient(message: Message, subject: str, text: str) -> Iterator[str]:
    """Bulk phishing knows nothing of its victim but the address, and makes the most of that."""
    recipients = split_mailboxes(message.head.first(b"to")[:300])[1]
    domain = recipients[0].partition("@")[2] if recipients else ""
    if "." not in domain:
        return
    if recipients[0] == message.head.author:
        # Anonymisers put one example address in every place.
        if is_reserved(domain):
            return
        yield "recipient:is-sender"
    for place, words in (
        ("subject", subject),
        ("name", message.author_name),
        ("greeting", text[:120]),
    ):
        if domain in words.lower():
            yield f"recipient:in-{place}"


def _links(links: list[Link], sender: str) -> Iterator[str]:
    hosts = dict.fromkeys(link.host for link in links if link.host)
    owners = dict.fromkeys(map(organisation, hosts))
    for owner in owners:
        suffix = owner.partition(".")[2]
        yield "link:to-ip" if owner[-1].isdigit() else f"link-suffix:{suffix}"
        yield f"link-domain:{owner}"
        # A public suffix such as web.app is a host that rents out its subdomains.
        if (
            "." in suffix
            and len(suffix.partition(".")[0]) > 2
            and not suffix.startswith(_REGISTRIES)
        ):
            yield "link:rented-host"
    if sender and owners:
        share = "none" if sender not in owners else "some" if len(owners) > 1 else "all"
        yield f"links-to-sender:{share}"
    for link in links:
        if "@" in link.target and link.host and _ADDRESS_IN_LINK.search(link.target):
            yield "link:holds-address"
        if link.host and link.shown != link.target:
            shown = _DOMAIN_IN_TEXT.match(link.shown.lower())
            if shown and organisation(shown[1].rstrip(".")) != organisation(link.host):
                yield "link:shows-other-domain"
