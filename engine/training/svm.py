"""Fits the fast tier's linear SVM."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from postsift.engine.content.fast import NORM_FLOOR, TABLE_UNITS, FastTier, Table
from postsift.engine.content.features import BOUNDS, Floats
from postsift.engine.content.lep import Eigenmap, WordVectors
from postsift.engine.training.arrays import Indices, Margins, as_stored, sample
from postsift.engine.training.data import TrainingSet

LEP_WEIGHT = 0.3
_COST = 6.0
# The table has room for no more.
_LARGEST_SCALE = 7.99
_CHUNK = 8_000
_KEPT = 20_000
_NEAR_MARGIN = 1.15


@dataclass(frozen=True)
class Svm:
    # Each feature's naive Bayes log ratio, softened: telling features get the most room.
    signed_scales: Floats
    weights: Margins
    bias: float
    block_weights: Floats

    @cached_property
    def scales(self) -> Floats:
        return np.abs(self.signed_scales)

    def mixed_with(self, other: "Svm", share: float) -> "Svm":
        weights = (1 - share) * self.weights + share * other.weights
        return replace(self, weights=weights, bias=(1 - share) * self.bias + share * other.bias)

    def table(self) -> Table:
        per_bucket = np.repeat(self.block_weights, np.diff(BOUNDS)[: len(self.block_weights)])
        weighted = self.weights[: len(self.scales)] * self.scales * per_bucket
        table = np.column_stack((weighted * TABLE_UNITS[0], self.scales**2 * TABLE_UNITS[1]))
        rounded: Table = table.round().clip(-32767, 32767).astype(np.int16)
        return rounded

    def without_eigenmap(self) -> FastTier:
        zeros = np.zeros((1, 1), np.float32)
        words = WordVectors(np.zeros(0, np.uint32), zeros)
        return FastTier(self.table(), words, Eigenmap(zeros, zeros, 1.0), zeros[0], self.bias)

    def coordinate_weights(self) -> Floats:
        return as_stored(self.weights[len(self.scales) :] * LEP_WEIGHT)


@dataclass(frozen=True)
class SvmData:
    data: TrainingSet
    coordinates: Floats
    # Words, word pairs, 4-grams of the text, 4-grams of the headers and links, signals, and
    # perhaps shape, route, and the headers without dates and numbers.
    block_weights: Floats
    # How many messages of each class every feature is taken to have been in already.
    smoothing: float = 1.0
    scale_power: float = 0.9

    def fit(self, rows: Indices, at_once: bool = False) -> Svm:
        """Takes the mail a chunk at a time and keeps what lies near the margin.

        The rest has no say in an SVM, and leaving it out bounds the solver's memory.
        """
        is_spam = self.data.is_spam
        blocks = len(self.block_weights)
        ratios = self.data.log_ratios(rows, blocks, self.smoothing)
        sizes = np.abs(ratios) ** np.float32(self.scale_power)
        scales = np.copysign(sizes.clip(max=_LARGEST_SCALE), ratios)
        scales[BOUNDS[:blocks]] = 0
        shuffled = np.random.default_rng(0).permutation(rows)
        count = 1 if at_once else -(-len(rows) // _CHUNK)
        chunks = np.array_split(shuffled, count)
        one_of_each = rows[[is_spam[rows].argmin(), is_spam[rows].argmax()]]
        kept = np.union1d(chunks[0], one_of_each)
        svm = self._solve(kept, scales)
        # The last round looks at everything again, for mail that was dropped too early.
        for chunk in [*chunks[1:], rows] if count > 1 else []:
            candidates = np.union1d(kept, chunk)
            room = self.margins(candidates, svm)[0] * np.where(is_spam[candidates], 1, -1)
            closest = np.argsort(room)[: min(_KEPT, (room < _NEAR_MARGIN).sum())]
            kept = np.union1d(candidates[closest], one_of_each)
            svm = self._solve(kept, scales)
        return svm

    def bayes_like(self, svm: Svm, rows: Indices) -> Svm:
        """Naive Bayes on the same features, moved and stretched to the SVM's range of margins."""
        weights = np.pad(svm.signed_scales.astype(np.float64), (0, self.coordinates.shape[1]))
        plain = replace(svm, weights=weights, bias=0.0)
        own, bayes = self.margins(rows[sample(len(rows), 2000)], svm, plain)
        stretch = own.std() / (bayes.std() + 1e-9)
        return replace(
            svm, weights=weights * stretch, bias=float(own.mean() - stretch * bayes.mean())
        )

    def margins(self, rows: Indices, *svms: Svm) -> Margins:
        """A row for each SVM. They must share their scales."""
        pieces = np.array_split(rows, len(rows) // 2000 + 1)
        matrices = (self._matrix(piece, svms[0].scales) for piece in pieces)
        return np.hstack([[matrix @ svm.weights + svm.bias for svm in svms] for matrix in matrices])

    def _matrix(self, rows: Indices, scales: Floats) -> scipy.sparse.csr_array:
        blocks, dense = len(self.block_weights), self.coordinates.shape[1]
        mail = [self.data.mail[row].in_blocks(blocks) for row in rows.tolist()]
        dense_columns = np.arange(len(scales), len(scales) + dense, dtype=np.uint32)
        ends = np.cumsum([0, *(len(buckets) + dense for buckets in mail)])
        columns, values = np.empty(ends[-1], np.int32), np.empty(ends[-1])
        for row, buckets, start, end in zip(rows.tolist(), mail, ends, ends[1:], strict=False):
            scaled = scales.take(buckets)
            starts = buckets.searchsorted(BOUNDS[:blocks])
            factors = self.block_weights / np.sqrt(np.add.reduceat(scaled**2, starts) + NORM_FLOOR)
            scaled *= factors.repeat(np.append(starts[1:], len(buckets)) - starts)
            columns[start:end] = np.concatenate((buckets, dense_columns))
            values[start:end] = np.concatenate((scaled, self.coordinates[row] * LEP_WEIGHT))
        shape = (len(rows), len(scales) + dense)
        matrix = scipy.sparse.csr_array((values, columns, ends.astype(np.int32)), shape)
        matrix.eliminate_zeros()
        return matrix

    def _solve(self, rows: Indices, signed_scales: Floats) -> Svm:
        matrix = self._matrix(rows, np.abs(signed_scales))
        solver = LinearSVC(C=_COST, dual=True, tol=0.03, max_iter=100, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            solver.fit(matrix, self.data.is_spam[rows], self.data.importance[rows])
        return Svm(signed_scales, solver.coef_[0], float(solver.intercept_[0]), self.block_weights)
