"""Sets the starter's thresholds on mail that was held out, with its sender and link signs."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from postsift.engine.content.model import TAG_POINTS, Calibration, ContentScore
from postsift.engine.training.calibrate import even_margin
from starter.fit import Fitted
from starter.samples import Sample

# The share of held-out good mail that may reach 5 points. A site may get little but one kind.
_FLAGGED = {"list": 0.0015, "newsletter": 0.01, "commercial": 0.01, "bounce": 0.01}
# From 5 points to 15, in margin. It also sets how much text a point of signs is worth.
_TO_CERTAIN = 1.25
_LSTM_WEIGHT = 0.3
# Around the threshold. Below it the LSTM could not get mail tagged; above it, too much is spam.
_UNSURE = (-0.25, 0.05)
# Text that merely looks unlike the spam it knows proves little on a site that it does not know.
_CREDIT_SHARE = 0.5


def calibration(samples: Sequence[Sample], fitted: Fitted) -> Calibration:
    held_out = [n for n, sample in enumerate(samples) if sample.source.fold >= 0]

    def at(tag: float, even: float = 0.0) -> Calibration:
        low, high = (tag + offset for offset in _UNSURE)
        certain = tag + _TO_CERTAIN
        return Calibration(
            even, tag, certain, low, high, _LSTM_WEIGHT, _CREDIT_SHARE, usual_signs=0.0
        )

    def score(trial: Calibration, n: int) -> ContentScore:
        return trial.score(fitted.margins[n], samples[n].signs, lambda: fitted.log_odds[n])

    def is_safe(tag: float) -> bool:
        trial = at(tag)
        for kind, most in _FLAGGED.items():
            ham = (n for n in held_out if samples[n].source.kind == kind)
            flagged = [score(trial, n).points + samples[n].signs >= TAG_POINTS for n in ham]
            if sum(flagged) > most * len(flagged):
                return False
        return True

    tag = bisect_left(range(300), True, key=lambda hundredths: is_safe(hundredths / 100)) / 100
    margins = np.array([score(at(tag), n).margin for n in held_out])
    is_spam = np.array([samples[n].source.is_spam for n in held_out])
    return at(tag, even_margin(margins, is_spam))
