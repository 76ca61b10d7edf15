"""Tells which stretches of the history may hold a text, so that a search reads only those.

A sieve is a Bloom filter of the runs of four bytes in a few entries. It may pass a text that is not
there, but never stops one that is. SQLite's trigram index takes ten times the CPU to write, and
PostgreSQL's needs an extension.
"""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, and_, bindparam, delete, insert, or_, select, update

from postsift.engine.store.database import Database, Values
from postsift.engine.store.entries import IDS_A_MINUTE
from postsift.engine.store.tables import sieves

# The kinds of sieve. Those of the text go when the text does.
FIELDS, TEXT = 0, 1
# Two fit an SQLite page, and PostgreSQL keeps one within its row.
_BYTES = 1900
_CHARS = 12_000
_RUN = 4
_RUNS_TESTED = 24
_MOST_SPANS = 1500

Span = tuple[int, int]


class Wanted(NamedTuple):
    kind: int
    # A text for each field of that kind. An entry must hold them all.
    texts: Sequence[str]


_LATEST = (
    select(sieves)
    .where(sieves.c.kind == bindparam("kind"))
    .order_by(sieves.c.last.desc())
    .limit(1)
    .with_for_update(skip_locked=True)
)
_REFILL = update(sieves).where(sieves.c.name == bindparam("its_name"))
_INSERT = insert(sieves)


def add(database: Database, kind: int, entries: Sequence[tuple[int, Sequence[str]]]) -> None:
    """Takes each entry's id and fields. Call it in the transaction that writes them."""
    if not entries:
        return
    # An old entry that comes late would stretch the latest sieve over all that lies between.
    start = entries[0][0] + IDS_A_MINUTE
    latest = [row for row in database.rows(_LATEST, {"kind": kind}) if row.first < start]
    unfilled = [row._asdict() for row in latest if row.bits and row.chars < _CHARS]
    empty = {"first": 2**63 - 1, "last": 0, "chars": 0, "bits": bytes(_BYTES)}
    groups = _groups(entries, unfilled[0]["chars"] if unfilled else 0)
    refilled = [_filled(sieve, next(groups)) | {"its_name": sieve["name"]} for sieve in unfilled]
    database.for_each(_REFILL, refilled)
    new = [_filled(empty, group) | {"name": secrets.randbits(63), "kind": kind} for group in groups]
    database.for_each(_INSERT, new)


def spans(database: Database, within: Span, alternatives: Iterable[Wanted]) -> list[Span]:
    """The first and last id of each stretch that may hold one of them, the newest first."""
    passing = []
    for kind, texts in alternatives:
        if not (tests := [database.has_bit(sieves.c.bits, bit) for bit in _bits_to_test(texts)]):
            return [within]
        passing.append(and_(sieves.c.kind == kind, or_(and_(*tests), sieves.c.bits.is_(None))))
    query = select(sieves.c.first, sieves.c.last).where(_overlaps(within), or_(*passing))
    found = [(max(first, within[0]), min(last, within[1])) for first, last in database.rows(query)]
    return _joined(sorted(found))[::-1]


def drop_until(database: Database, last: int, *kinds: int) -> None:
    database.execute(delete(sieves).where(sieves.c.kind.in_(kinds), sieves.c.last <= last))


def wipe(database: Database, span: Span) -> None:
    """A sieve can confirm a guess at text that is to be gone. Without its bits it passes all."""
    database.execute(update(sieves).where(_overlaps(span)).values(bits=None))


def _overlaps(span: Span) -> ColumnElement[bool]:
    return and_(sieves.c.last >= span[0], sieves.c.first <= span[1])


def _groups(
    entries: Sequence[tuple[int, Sequence[str]]], chars: int
) -> Iterator[Sequence[tuple[int, Sequence[str]]]]:
    start = 0
    for end, (_, fields) in enumerate(entries, 1):
        chars += sum(map(len, fields))
        if chars >= _CHARS or end == len(entries):
            yield entries[start:end]
            start, chars = end, 0


def _filled(sieve: Values, entries: Sequence[tuple[int, Sequence[str]]]) -> dict[str, Any]:
    # Imported late: a search starts sooner without it.
    import numpy as np

    ids, fields = zip(*entries, strict=True)
    bits = np.unpackbits(np.frombuffer(sieve["bits"], np.uint8), bitorder="little")
    chars = sieve["chars"]
    for field, text in enumerate(map("\n".join, zip(*fields, strict=True))):
        data = _folded(text)
        runs = np.ndarray(max(len(data) - _RUN + 1, 0), "<u4", data, 0, (1,))
        bits[_bit(runs, field)] = 1
        chars += len(text)
    return {
        "first": min(sieve["first"], *ids),
        "last": max(sieve["last"], *ids),
        "chars": chars,
        "bits": np.packbits(bits, bitorder="little").tobytes(),
    }


def _bits_to_test(texts: Sequence[str]) -> Iterator[int]:
    for field, data in enumerate(map(_folded, texts)):
        for start in range(0, len(data) - _RUN + 1, len(data) // _RUNS_TESTED + 1):
            yield _bit(int.from_bytes(data[start : start + _RUN], "little"), field)


def _folded(text: str) -> bytes:
    return text.casefold().encode(errors="replace")


def _bit(run: Any, field: int) -> Any:
    """For a number, or an array of 32-bit ones. Stored sieves depend on it."""
    scattered = (run ^ field * 0x1F2E3D4C) * 2654435761 & 0xFFFFFFFF
    return (scattered >> 14) * (8 * _BYTES) >> 18


def _joined(found: list[Span]) -> list[Span]:
    """Each costs a query, so of many the nearest are joined."""
    gaps = sorted(after[0] - before[1] for before, after in pairwise(found))
    widest = max(gaps[-_MOST_SPANS], 0) if len(gaps) >= _MOST_SPANS else 0
    joined: list[Span] = []
    for first, last in found:
        if joined and first - joined[-1][1] <= widest:
            joined[-1] = joined[-1][0], max(joined[-1][1], last)
        else:
            joined.append((first, last))
    return joined
