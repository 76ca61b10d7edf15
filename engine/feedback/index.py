"""Finds corrections by message, by sender and by likeness, at a cost that hardly grows."""

from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from postsift.engine.content.features import Buckets
from postsift.engine.feedback.lesson import Correction, Sketch

# A phrase in more corrections than this is a common one, and leads only to the first of them.
_A_PHRASE = 16
_CANDIDATES = 48
NEAR_DUPLICATE = 0.7
# Fewer phrases than this are alike by chance, unless the sender is the same too.
TELLING = 8
_LEAST_OVERLAP = 0.1
_OWNER_BITS = 24
_KEY_MASK = (1 << 64 - _OWNER_BITS) - 1
_OWNER_MASK = np.uint64((1 << _OWNER_BITS) - 1)
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Correction).decode


class Overlap(NamedTuple):
    correction: Correction
    # The share of phrases in common.
    share: float


class _Postings:
    """Pairs of a key and its owner's number, each packed into eight bytes and sorted."""

    def __init__(self, keys: NDArray[np.uint64], counts: NDArray[np.intp]) -> None:
        keys <<= _OWNER_BITS
        keys |= np.arange(len(counts), dtype=np.uint32).repeat(counts)
        keys.sort()
        self._packed = keys

    def keep_first(self, most: int) -> None:
        is_kept = np.ones(len(self._packed), bool)
        is_kept[most:] = (self._packed[most:] ^ self._packed[:-most]) > _OWNER_MASK
        self._packed = self._packed[is_kept]

    def all_owners(self) -> NDArray[np.intp]:
        return (self._packed & _OWNER_MASK).view(np.intp)

    def owners_of(self, key: int) -> list[int]:
        first = np.uint64(key << _OWNER_BITS)
        start, end = self._packed.searchsorted((first, first | _OWNER_MASK)).tolist()
        return [each & int(_OWNER_MASK) for each in self._packed[start:end].tolist()]

    def owners_of_any(self, keys: Buckets) -> NDArray[np.intp]:
        firsts = keys.astype(np.uint64) << _OWNER_BITS
        starts = self._packed.searchsorted(firsts)
        is_there = (self._packed.take(starts, mode="clip") ^ firsts) <= _OWNER_MASK
        starts = starts[is_there]
        counts = self._packed.searchsorted(firsts[is_there] | _OWNER_MASK) - starts
        places = np.arange(counts.sum()) + (starts - counts.cumsum() + counts).repeat(counts)
        owners: NDArray[np.intp] = (self._packed[places] & _OWNER_MASK).view(np.intp)
        return owners

    def __len__(self) -> int:
        return len(self._packed)


class Index:
    """Holds the corrections packed, at about 800 bytes each. Give the most telling ones first."""

    def __init__(self, corrections: Iterable[Correction] = ()) -> None:
        self._records: list[bytes] = []
        self.users: set[str] = set()
        samples, names, sizes = bytearray(), array("Q"), array("q")
        for correction in corrections:
            if not (sketch := correction.sketch):
                continue
            self.users.add(correction.user)
            samples += sketch.sample
            sizes.extend((len(sketch.sample) // 4, sketch.phrases))
            names.extend(map(_key, (correction.digest, (correction.user, sketch.author))))
            slim = replace(correction, sketch=replace(sketch, sample=b"", unused=b""))
            self._records.append(_encode(slim))
        sampled, self._phrases = np.array(sizes, np.intp).reshape(-1, 2).T
        self._by_name = _Postings(np.array(names, np.uint64), np.full(len(sampled), 2))
        self._by_phrase = _Postings(np.frombuffer(samples, "<u4").astype(np.uint64), sampled)
        self._by_phrase.keep_first(_A_PHRASE)
        kept = np.bincount(self._by_phrase.all_owners(), minlength=len(sampled))
        self._sampled = np.maximum(kept, np.minimum(sampled, 2 * TELLING))

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator[Correction]:
        return map(_decode, self._records)

    def of_message(self, digest: str) -> list[Correction]:
        return [each for each in self._named(digest) if each.digest == digest]

    def of_sender(self, user: str, author: str) -> list[Correction]:
        found = self._named((user, author), _A_PHRASE)
        return [each for each in found if (each.user, sketch_in(each).author) == (user, author)]

    def overlapping(self, hashes: Buckets, phrases: int) -> list[Overlap]:
        """`hashes` are all of a message's `phrases`, or the least of them."""
        if not len(self._by_phrase) or len(hits := self._by_phrase.owners_of_any(hashes)) < 2:
            return []
        owners, counts = np.unique(hits, return_counts=True)
        owners, counts = owners[counts > 1], counts[counts > 1]
        # The cosine of the two sets of phrases, from the share of the sample that is present.
        sizes = np.sqrt(np.minimum(self._phrases[owners] / phrases, 2))
        shares = np.minimum(counts / self._sampled[owners] * sizes, 1)
        best = np.argsort(-shares, kind="stable")[:_CANDIDATES]
        return [
            Overlap(_decode(self._records[owner]), share)
            for owner, share in zip(owners[best].tolist(), shares[best].tolist(), strict=True)
            if share > _LEAST_OVERLAP
        ]

    def _named(self, name: object, most: int | None = None) -> list[Correction]:
        return [_decode(self._records[n]) for n in self._by_name.owners_of(_key(name))[:most]]


def in_order_of_weight(corrections: Iterable[Correction]) -> list[Correction]:
    """The admin's first, then rescues, which a wave of Junk moves must not crowd out."""
    return sorted(corrections, key=lambda c: (bool(c.user), bool(c.is_spam), -c.time, c.digest))


def sketch_in(correction: Correction) -> Sketch:
    assert correction.sketch  # forgotten corrections never get this far
    return correction.sketch


def _key(name: object) -> int:
    return hash(name) & _KEY_MASK
