"""What the site's mail reveals: whom it went to, its ids, its writers' names, its regular senders.

Only hashes are kept, all in one set. A key that is no address or id starts with a word of its own.
"""

import hashlib
import re
from collections.abc import Iterable, Set
from functools import lru_cache

from postsift.engine.content.likeness import marks, probes
from postsift.engine.content.people import is_named_after, is_role, whole_name
from postsift.engine.lists import domains
from postsift.engine.mail.addresses import canonical_address, domain_of, organisation
from postsift.engine.mail.decode import header_text
from postsift.engine.mail.message import Head
from postsift.engine.verdict import Envelope

_MESSAGE_ID = re.compile(rb"<[^<>\s]{8,250}>")
_REFERENCES = 10
_WEEK = 7 * 86400
# A sender is familiar after good mail in this many earlier weeks, of the last so many.
_SIGHTINGS, _WEEKS_BACK = 3, 24
# Countries' endings that are sold as slips of the pen for others.
MISTAKEN_ENDINGS = {"co": "com", "cm": "com", "om": "com", "cam": "com", "ne": "net"}


def contacts_made(envelope: Envelope, head: Head, is_from_colleague: bool = False) -> list[int]:
    """Of mail from a user who logged in, or else from a proven address at the site's domain."""
    if not (envelope.login or is_from_colleague):
        return []
    # An out-of-office reply answers spammers too.
    if not envelope.sender or is_automatic(head):
        return []
    keys = _name_of_writer(head, has_logged_in=bool(envelope.login))
    if not envelope.login:
        return keys
    addresses = [canonical_address(each) for each in envelope.recipients]
    for owner in {organisation(domain_of(each)) for each in (head.author, *addresses)}:
        keys += _keys_of_domain(owner)
    return [
        *keys,
        *map(key_of, addresses),
        *map(_hash, _MESSAGE_ID.findall(head.first(b"message-id"))),
    ]


def is_automatic(head: Head) -> bool:
    return head.first(b"auto-submitted").strip().lower() not in (b"", b"no")


def is_reply(contacts: Set[int], head: Head) -> bool:
    ids = _MESSAGE_ID.findall(head.first(b"references") + head.first(b"in-reply-to"))
    return any(_hash(each) in contacts for each in ids[-_REFERENCES:])


def was_written_to(contacts: Set[int], address: str) -> bool:
    return key_of(canonical_address(address)) in contacts


def sighting(contacts: Set[int], party: str, now: float) -> list[int]:
    """The key for this week's good mail from a proven sender, unless enough are there."""
    keys = _weekly_keys(party, now)
    recent = contacts & set(keys[-_WEEKS_BACK // 2 :])
    return [] if keys[-1] in recent or len(recent) >= _SIGHTINGS else [keys[-1]]


def is_familiar(contacts: Set[int], party: str, now: float) -> bool:
    return sum(map(contacts.__contains__, _weekly_keys(party, now)[:-1])) >= _SIGHTINGS


def _weekly_keys(party: str, now: float) -> range:
    this_week = key_of(f"seen {party}") + int(now // _WEEK)
    return range(this_week - _WEEKS_BACK, this_week + 1)


def is_known_domain(contacts: Set[int], owner: str) -> bool:
    return key_of(f"domain {owner}") in contacts


def resembles_known_domain(contacts: Set[int], owner: str) -> bool:
    return not contacts.isdisjoint(_probes_of_domain(owner))


def writes_from(contacts: Set[int], name: str, owners: Iterable[str]) -> bool:
    """Whether someone of this name sends mail from one of these registered domains."""
    key = whole_name(name)
    return bool(key) and any(key_of_name(owner, key) in contacts for owner in owners)


def _name_of_writer(head: Head, has_logged_in: bool) -> list[int]:
    name = header_text(head.raw_author_name[:1000], None)
    mailbox, owner = head.author.partition("@")[0], organisation(domain_of(head.author))
    # Ticket systems and web forms write under the names of customers.
    is_own = not is_role(mailbox) and (has_logged_in or is_named_after(mailbox, name))
    if not is_own or b"list-id" in head.by_name or " via " in name or not (key := whole_name(name)):
        return []
    return [key_of_name(owner, key)]


def _keys_of_domain(owner: str) -> list[int]:
    label, _, ending = owner.partition(".")
    if not ending or owner in domains("free-mail"):
        return []
    return [key_of(f"domain {owner}"), *(key_of(f"like {mark}.{ending}") for mark in marks(label))]


@lru_cache(maxsize=1024)
def _probes_of_domain(owner: str) -> tuple[int, ...]:
    label, _, ending = owner.partition(".")
    endings = {ending, MISTAKEN_ENDINGS.get(ending, ending)}
    return tuple([key_of(f"like {probe}.{each}") for probe in probes(label) for each in endings])


def keys_of_address(address: str, now: float) -> set[int]:
    """All that may be kept of it: that it was written to, and the weeks in which it wrote."""
    return {key_of(address), *_weekly_keys(address, now), *_weekly_keys(address, now - 4 * _WEEK)}


def key_of_name(owner: str, whole_name: str) -> int:
    return key_of(f"name {owner} {whole_name}")


def key_of(name: str) -> int:
    return _hash(name.encode(errors="replace"))


def _hash(name: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(name, digest_size=7).digest())
