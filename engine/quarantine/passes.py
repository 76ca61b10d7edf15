"""The pass by which postsift's own hand-over gets through the filter.

A pass is 96 random bits that name a row in the site's database. The row holds the envelope and a
hash of the message, and exists only while the hand-over lasts. Whoever deletes it has used it, so
it works once among all workers and hosts. There is no key to steal or to share.

The hash leaves out the header fields that an MTA or another milter may add, drop or complete.
"""

import hashlib
import re
import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
from sqlalchemy import delete

from postsift.engine.mail.addresses import canonical_address
from postsift.engine.mail.headers import Raw, end_of_fields, find_body, split_fields
from postsift.engine.store import spool, tables
from postsift.engine.store.database import Database

# Longer than a hand-over can take, for the passes of a process that was killed.
LIFETIME = 900.0
_KIND = "pass"
_LINE_END = re.compile(rb"\r(?<!\r\r)\r*\n")
_BOUND = (b"from", b"reply-to", b"subject", b"content-type", b"content-transfer-encoding")


class _Terms(NamedTuple):
    sender: str
    recipients: frozenset[str]
    digest: str
    until: float


def issue(database: Database, sender: str, recipients: Sequence[str], raw: bytes) -> str:
    addresses = frozenset(map(canonical_address, recipients))
    terms = _Terms(canonical_address(sender), addresses, _digest(raw), time.time() + LIFETIME)
    return spool.put(database, _KIND, _KIND, msgspec.json.encode(terms), terms.until)


def covers(database: Database, token: str, recipient: str) -> bool:
    terms = _terms(database, token)
    return terms is not None and canonical_address(recipient) in terms.recipients


def redeem(
    database: Database, token: str, sender: str, recipients: Sequence[str], raw: Raw
) -> Literal["valid", "unknown", "misused"]:
    if not (terms := _terms(database, token)):
        return "unknown"
    # The MTA may have refused some of the recipients, and without DSN it gets the null sender.
    is_theirs = terms.recipients.issuperset(map(canonical_address, recipients))
    if not (is_theirs and sender in (terms.sender, "") and terms.digest == _digest(raw)):
        return "misused"
    return "valid" if spool.remove(database, token) else "unknown"


def revoke(database: Database, token: str) -> bool:
    """Returns whether it was still unused."""
    return spool.remove(database, token)


def prune(database: Database) -> None:
    is_stale = tables.spool.c.kind == _KIND, tables.spool.c.due < time.time()
    database.execute(delete(tables.spool).where(*is_stale))


def _terms(database: Database, token: str) -> _Terms | None:
    if not (item := spool.get(database, token)) or item.about != _KIND:
        return None
    terms = msgspec.json.decode(item.data, type=_Terms)
    return terms if time.time() < terms.until else None


def _digest(raw: Raw) -> str:
    end, body_start = find_body(raw, end_of_fields(raw, 0))
    fields = [(name.lower(), value) for name, value in split_fields(raw[:end], most=end + 1)]
    bound = sorted((name, b"".join(value.split())) for name, value in fields if name in _BOUND)
    digest = hashlib.sha256(msgspec.msgpack.encode(bound))
    # Postfix takes any run of CRs before a line feed for one, and makes a space of a stray CR.
    digest.update(_LINE_END.sub(b"\n", raw[body_start:]).replace(b"\r", b" ").rstrip(b"\n"))
    return digest.hexdigest()
