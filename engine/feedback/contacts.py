"""Whom the site's users wrote to, and the ids of those messages. Only hashes are kept."""

import hashlib
import re
from collections.abc import Set

from postsift.engine.mail.addresses import canonical_address
from postsift.engine.mail.message import Head
from postsift.engine.verdict import Envelope

_MESSAGE_ID = re.compile(rb"<[^<>\s]{8,250}>")
_REFERENCES = 10


def contacts_made(envelope: Envelope, head: Head) -> list[int]:
    # An out-of-office reply answers spammers too.
    is_automatic = head.first(b"auto-submitted").strip().lower() not in (b"", b"no")
    if not envelope.login or not envelope.sender or is_automatic:
        return []
    addresses = [canonical_address(each).encode(errors="replace") for each in envelope.recipients]
    return list(map(_key, addresses + _MESSAGE_ID.findall(head.first(b"message-id"))))


def is_reply(contacts: Set[int], head: Head) -> bool:
    ids = _MESSAGE_ID.findall(head.first(b"references") + head.first(b"in-reply-to"))
    return any(_key(each) in contacts for each in ids[-_REFERENCES:])


def was_written_to(contacts: Set[int], address: str) -> bool:
    return _key(canonical_address(address).encode(errors="replace")) in contacts


def _key(name: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(name, digest_size=7).digest())
