"""Fits a layer's weights: corrected spam must rise, and good mail may not.

This is a linear SVM with a margin of its own for each message, solved by dual coordinate ascent
(Hsieh and others, 2008). No message can pull harder than its cap, so a wrong correction that
looks like good mail is given up, rather than obeyed at any price.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from postsift.engine.content.features import BUCKETS, Buckets, Floats
from postsift.engine.feedback.anchors import Rows
from postsift.engine.feedback.layer import Table

_ROUNDS, _LAST_WORD = 18, 4
# In points. A message that is this close to its demand is left alone.
_TOLERANCE = 0.25
_NEW_A_ROUND = 150


class Demand(NamedTuple):
    rows: Rows
    # What each must gain at least, if it is spam, and else may gain at most.
    points: float | Floats
    cap: float | Floats


def fit_weights(spam: Demand, anchors: Sequence[Demand], keys: Buckets) -> Table:
    """Only the traits among the sorted `keys` get a weight."""
    demands = (spam, *anchors)
    columns, values, starts = _restricted([each.rows for each in demands], keys)
    counts = [len(each.rows.lengths) for each in demands]
    points, caps = (
        np.concatenate([np.broadcast_to(d[field], n) for d, n in zip(demands, counts, strict=True)])
        for field in (1, 2)
    )
    # With an anchor's row and points negated, every demand is a lower bound.
    values[starts[counts[0]] :] *= -1
    is_anchor = np.arange(len(points)) >= counts[0]
    bounds = np.where(is_anchor, -points, points)
    squares = np.add.reduceat(values * values, starts[:-1]) + 1e-6
    weights, pulls = np.zeros(len(keys) + 1, np.float32), np.zeros(len(points))
    chance = np.random.default_rng(0)
    for last_rounds in range(_ROUNDS, 0, -1):
        short = bounds - np.add.reduceat(weights[columns] * values, starts[:-1])
        is_due = np.where(short > 0, pulls < caps, pulls > 0) & (abs(short) > _TOLERANCE)
        new = np.flatnonzero(is_due & is_anchor & (pulls == 0))
        is_due[new[np.argsort(-short[new], kind="stable")[_NEW_A_ROUND:]]] = False
        # Good mail has the last word.
        is_due &= is_anchor | (last_rounds > _LAST_WORD)
        for row in chance.permutation(np.flatnonzero(is_due)).tolist():
            span = slice(starts[row], starts[row + 1])
            at, by = columns[span], values[span]
            wanted = pulls[row] + (bounds[row] - weights.take(at) @ by) / squares[row]
            pull = min(max(wanted, 0.0), caps[row])
            weights[at] += by * np.float32(pull - pulls[row])
            pulls[row] = pull
        if not is_due.any():
            break
    return Table(keys, weights[1:].astype(np.float16))


def _restricted(
    groups: Sequence[Rows], keys: Buckets
) -> tuple[NDArray[np.int32], Floats, NDArray[np.intp]]:
    """Each row's columns among the keys, and its values. All rows open with a zero in column 0."""
    column_of = np.zeros(BUCKETS, np.int32)
    column_of[keys] = np.arange(1, len(keys) + 1)
    parts = []
    for buckets, values, lengths in groups:
        columns = column_of[buckets]
        kept = np.flatnonzero((columns > 0) & (values > 0))
        starts = kept.searchsorted(lengths.cumsum() - lengths)
        sizes = np.diff(starts, append=len(kept)) + 1
        parts.append(
            (np.insert(columns[kept], starts, 0), np.insert(values[kept], starts, 0), sizes)
        )
    columns, values, sizes = map(np.concatenate, zip(*parts, strict=True))
    return columns, values, np.append(0, sizes.cumsum())
