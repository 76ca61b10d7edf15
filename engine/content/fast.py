"""The first tier: one linear SVM over sparse features and eigenmap coordinates."""

from dataclasses import dataclass
from functools import cached_property
from operator import mul

import numpy as np
from numpy.typing import NDArray

from postsift.engine.content.features import BOUNDS, PAIRS, Buckets, Features, Floats
from postsift.engine.content.lep import Eigenmap, WordVectors

# Keeps a block with only a few weak features from being blown up to unit length.
NORM_FLOOR = 1.0
# The table holds multiples of these fractions. Integers halve its size, and so its cache misses.
TABLE_UNITS = (4096, 512)

Table = NDArray[np.int16]


@dataclass(frozen=True)
class FastTier:
    # For each bucket: its weight times its scale, and its scale squared.
    table: Table
    words: WordVectors
    eigenmap: Eigenmap
    coordinate_weights: Floats
    bias: float
    # Whether the worse end of a text decides, so that good text at the other end buys nothing.
    reads_ends: bool = False

    @cached_property
    def _starts(self) -> Buckets:
        return BOUNDS[: BOUNDS.searchsorted(len(self.table))]

    @cached_property
    def _of_landmarks(self) -> list[float]:
        """What each landmark's coordinates add to a margin. Empty for a tier without LEP."""
        # In the order that a saved model has, since another would round differently.
        margins = np.ascontiguousarray(self.eigenmap.coordinates) @ self.coordinate_weights
        return list(margins.tolist()) if margins.any() else []

    def margin(self, features: Features) -> float:
        """Negative for ham, positive for spam; the training mail lies beyond -1 and 1."""
        return max(map(self._margin, features.ends)) if self.reads_ends else self._margin(features)

    def deciding(self, features: Features) -> Features:
        """The part of the message that gives it its margin."""
        return max(features.ends, key=self._margin) if self.reads_ends else features

    def _margin(self, features: Features) -> float:
        buckets = features.in_blocks(len(self._starts))
        starts = buckets.searchsorted(self._starts)
        rows = self.table.take(buckets, axis=0)
        sums = np.add.reduceat(rows.astype(np.int32), starts).tolist()
        per_weight, per_square = TABLE_UNITS
        sparse: float = sum([w / (s / per_square + NORM_FLOOR) ** 0.5 for w, s in sums])
        margin = sparse / per_weight + self.bias
        if of_landmarks := self._of_landmarks:
            document = self.words.document(buckets[1 : starts[PAIRS]])
            nearest, weights = self.eigenmap.neighbours(document)
            margin += sum(map(mul, map(of_landmarks.__getitem__, nearest), weights))
        return margin

    def contributions(self, features: Features) -> Floats:
        """What each of the message's buckets adds to its margin."""
        buckets = features.in_blocks(len(self._starts))
        starts = buckets.searchsorted(self._starts)
        weights, squares = (self.table[buckets] / TABLE_UNITS).T
        norms = np.sqrt(np.add.reduceat(squares, starts) + NORM_FLOOR)
        shares: Floats = weights / np.repeat(norms, np.diff([*starts, len(weights)]))
        return shares
