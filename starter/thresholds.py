"""Sets the starter's thresholds on mail that was held out, with its sender and link signs."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from postsift.engine.content.model import TAG_POINTS, Calibration, ContentScore
from postsift.engine.training.calibrate import even_margin
from starter.fit import Fitted
from starter.samples import Sample

# The share of held-out good mail that may reach 5 points. A site may get little but one kind.
_FLAGGED = {"list": 0.0015, "newsletter": 0.01, "commercial": 0.01, "bounce": 0.01}
# Good mail in real inboxes is harder than any that is public enough to hold out.
_SAFETY = 0.1
# From 5 points to 15, in margin. It also sets how much text a point of signs is worth.
_TO_CERTAIN = 1.5
_LSTM_WEIGHT = 0.3
# Around the threshold. Below it the LSTM could not get mail tagged; above it, too much is spam.
_UNSURE = (-0.25, 0.05)
# Text that merely looks unlike the spam it knows proves little on a site that it does not know.
_CREDIT_SHARE = 0.5


@dataclass(frozen=True)
class HeldOut:
    samples: Sequence[Sample]
    fitted: Fitted

    def calibration(self) -> Calibration:
        tag = self._lowest_safe_tag(_LSTM_WEIGHT) + _SAFETY
        trial = _calibration(tag, _LSTM_WEIGHT)
        rows = [n for n, sample in enumerate(self.samples) if sample.source.fold >= 0]
        margins = np.array([self._score(trial, n).margin for n in rows])
        is_spam = np.array([self.samples[n].source.is_spam for n in rows])
        return _calibration(tag, _LSTM_WEIGHT, even_margin(margins, is_spam))

    def report(self) -> str:
        """What the LSTM adds, where each has the lowest threshold that the good mail allows."""
        cascade, alone = (
            self._flagged(_calibration(self._lowest_safe_tag(weight), weight), "spam")
            for weight in (_LSTM_WEIGHT, 0.0)
        )
        return f"Held-out spam caught: {cascade:.1%}, and without the LSTM {alone:.1%}."

    def _lowest_safe_tag(self, lstm_weight: float) -> float:
        def is_safe(hundredths: int) -> bool:
            trial = _calibration(hundredths / 100, lstm_weight)
            return all(self._flagged(trial, kind) <= most for kind, most in _FLAGGED.items())

        return bisect_left(range(300), True, key=is_safe) / 100

    def _flagged(self, trial: Calibration, kind: str) -> float:
        rows = ((n, s) for n, s in enumerate(self.samples) if s.source.kind == kind)
        points = [self._score(trial, n).points + sample.signs for n, sample in rows]
        return sum(each >= TAG_POINTS for each in points) / max(len(points), 1)

    def _score(self, trial: Calibration, n: int) -> ContentScore:
        margin, log_odds = self.fitted.margins[n], self.fitted.log_odds[n]
        return trial.score(margin, self.samples[n].signs, lambda: log_odds)


def _calibration(tag: float, lstm_weight: float, even: float = 0.0) -> Calibration:
    certain, low, high = (round(tag + offset, 2) for offset in (_TO_CERTAIN, *_UNSURE))
    return Calibration(
        even, round(tag, 2), certain, low, high, lstm_weight, _CREDIT_SHARE, usual_signs=0.0
    )
