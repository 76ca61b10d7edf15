"""What was learnt from one user's corrections, or from the site's, ready for a scan."""

from collections.abc import Mapping
from typing import NamedTuple, Self
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

from postsift.engine.content.features import Buckets, Floats
from postsift.engine.feedback.traits import TRAITS_VERSION, Traits


class Table(NamedTuple):
    """A number for each of some sorted hashes, at six bytes a pair."""

    keys: Buckets
    numbers: NDArray[np.float16]

    @classmethod
    def of_names(cls, named: Mapping[str, float]) -> Self:
        hashed = dict(sorted((_hash(name), number) for name, number in named.items()))
        return cls(np.array(list(hashed), np.uint32), np.array(list(hashed.values()), np.float16))

    def at(self, keys: Buckets) -> Floats:
        if not len(self.keys):
            return np.zeros(len(keys), np.float32)
        places = self.keys.searchsorted(keys)
        is_there = self.keys.take(places, mode="clip") == keys
        found: Floats = self.numbers.take(places, mode="clip").astype(np.float32) * is_there
        return found


class Layer(NamedTuple):
    weights: Table
    # From -1 for a good name to 1 for a bad one, by the names of reputation.py.
    reputation: Table

    def rise(self, traits: Traits) -> float:
        """The points that a message gains. It never loses any."""
        return max(float(self.weights.at(traits.buckets) @ traits.values), 0.0)

    def repute_of(self, names: list[str]) -> list[float]:
        found: list[float] = self.reputation.at(np.array(list(map(_hash, names)), "u4")).tolist()
        return found

    def encoded(self) -> bytes:
        arrays = [a.astype(a.dtype.newbyteorder("<")).tobytes() for table in self for a in table]
        return msgspec.msgpack.encode((TRAITS_VERSION, arrays))


def decoded_layer(data: bytes) -> Layer | None:
    """None for one that another release has fitted."""
    version, arrays = msgspec.msgpack.decode(data, type=tuple[int, list[bytes]])
    if version != TRAITS_VERSION:
        return None
    pairs = zip(arrays[::2], arrays[1::2], strict=True)
    return Layer(*(Table(np.frombuffer(k, "<u4"), np.frombuffer(n, "<f2")) for k, n in pairs))


def _hash(name: str) -> int:
    return crc32(name.encode(errors="replace"))
