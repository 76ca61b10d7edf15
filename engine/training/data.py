"""Training mail as features, with the folds in which it is held out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from postsift.engine.content.features import BLOCK_STARTS, BOUNDS, Features, Floats, features
from postsift.engine.training.arrays import Indices, Labels
from postsift.engine.training.examples import Example
from postsift.engine.training.splits import folds_in_order, keep_duplicates_together, time_order

_FOLDS = 5
_WITHOUT_ROUTE = 0.05


@dataclass(frozen=True)
class TrainingSet:
    mail: Sequence[Features]
    is_spam: Labels
    # The mail of each fold is scored by an SVM that has not seen it; -1 is never held out.
    folds: Indices
    importance: Floats

    @classmethod
    def by_time(cls, examples: Sequence[Example]) -> "TrainingSet":
        extracts = [example.extract for example in examples]
        # Where only newer sets have routes, having one would pass for a sign of their label.
        if sum(not each.route for each in extracts) > _WITHOUT_ROUTE * len(extracts):
            extracts = [structs.replace(each, route="") for each in extracts]
        mail = list(map(features, extracts))
        is_spam = np.array([example.is_spam for example in examples])
        order = time_order([example.date for example in examples])
        folds = folds_in_order(order, is_spam, _FOLDS)
        apart = keep_duplicates_together(folds, mail, order)
        # If a class is nearly all copies of one message, they cannot be kept on one side.
        classes = (rows for rows in (is_spam, ~is_spam) if rows.any())
        if all(np.bincount(apart[rows]).max() < 0.8 * rows.sum() for rows in classes):
            folds = apart
        return cls(mail, is_spam, folds, np.ones(len(mail), np.float32))

    def log_ratios(
        self, rows: Indices, blocks: int = len(BLOCK_STARTS), smoothing: float = 1.0
    ) -> Floats:
        """Naive Bayes: how much likelier each feature is in spam than in ham, among these rows."""
        counts = np.zeros((2, BOUNDS[blocks]), np.float32)
        for row in rows.tolist():
            counts[int(self.is_spam[row])][self.mail[row].in_blocks(blocks)] += self.importance[row]
        totals = np.bincount(self.is_spam[rows], self.importance[rows]).astype(np.float32)
        ham, spam = counts / totals[:, None] + smoothing / totals.min()
        ratios: Floats = np.log(spam / ham)
        return ratios
