"""Places new mail on the Laplacian eigenmap of the training mail."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from postsift.engine.content.features import WORD_BUCKETS, Buckets, Floats

NEIGHBOURS = 10


@dataclass(frozen=True)
class WordVectors:
    """A vector for each common word. Row 0 stands for all other words."""

    buckets: Buckets
    vectors: Floats

    @cached_property
    def _rows(self) -> NDArray[np.uint16]:
        rows = np.zeros(WORD_BUCKETS, np.uint16)
        rows[self.buckets] = np.arange(1, len(self.buckets) + 1)
        return rows

    def rows(self, words: Buckets) -> NDArray[np.uint16]:
        return self._rows.take(words)

    def of(self, words: Buckets) -> Floats:
        return self.vectors.take(self.rows(words), axis=0)

    def document(self, words: Buckets) -> Floats:
        """The unit-length sum of the words' vectors: doc2vec without its random iteration."""
        total: Floats = np.ones(len(words), np.float32) @ self.of(words)
        return total / np.float32(float(total @ total) ** 0.5 + 1e-9)


@dataclass(frozen=True)
class Eigenmap:
    """Unit-length landmarks among the document vectors, and their eigenmap coordinates."""

    landmarks: Floats
    coordinates: Floats
    # The width of the Gaussian, in cosine distance.
    width: float

    def place(self, document: Floats) -> Floats:
        """The mean of the nearest landmarks' coordinates, weighted as the graph's edges are."""
        nearest, weights = self.neighbours(document)
        placed: Floats = np.array(weights, np.float32) @ self.coordinates[nearest]
        return placed

    def neighbours(self, document: Floats) -> tuple[list[int], list[float]]:
        """The nearest landmarks, and their weights, which add up to 1."""
        cosines = self.landmarks @ document
        rank = -min(NEIGHBOURS, len(cosines))
        # Several times quicker than argpartition, which is left to settle ties.
        ordered = cosines.copy()
        ordered.partition(rank)
        nearest = (cosines >= ordered[rank]).nonzero()[0]
        if len(nearest) != -rank:
            nearest = cosines.argpartition(rank)[rank:]
        near = cosines[nearest].tolist()
        nearest_of_all = max(near)
        weights = [math.exp((each - nearest_of_all) / self.width) for each in near]
        total = sum(weights)
        return nearest.tolist(), [each / total for each in weights]
