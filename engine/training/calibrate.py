"""Turns held-out margins into thresholds, the unsure band and the LSTM's say."""

import math

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from postsift.engine.training.arrays import Labels, Margins

# The models that score held-out mail lack a fifth of the mail and whole stretches of time, and
# so flag more than the final one.
_HELD_OUT_TAGGED = 0.0015
_ESCALATED = 0.075
_LSTM_WEIGHTS = (0.1, 0.2, 0.3)
_BAYES_SHARES = (0.0, 0.15, 0.3, 0.45)
_ENOUGH_TO_CHOOSE = 100
_RANKED_PAIRS = 1500


def even_margin(margins: Margins, is_spam: Labels) -> float:
    """Where the odds are even; pulled toward the SVM's own zero when there is little mail."""
    curve = LogisticRegression(C=10).fit(margins[:, None], is_spam)
    slope, intercept = curve.coef_[0, 0], curve.intercept_[0]
    return float(np.clip(-intercept / slope, -1, 1)) if slope > 1 else 0.0


def tag_margin(margins: Margins, is_spam: Labels) -> float:
    """The margin for 5 points, which about one later good message in 1,000 should reach."""
    ham = np.sort(margins[~is_spam])
    # Inboxes hold some spam, which must not set the threshold. Half of it lies beyond the median
    # of the spam, where true ham hardly ever does.
    mislabelled = min(2 * int((ham > np.median(margins[is_spam])).sum()), len(ham) // 30)
    plausible = ham[: len(ham) - mislabelled]
    # A few hundred messages do not show the one in a thousand.
    unseen = min(20 / len(ham), 0.5)
    return float(np.quantile(plausible, 1 - _HELD_OUT_TAGGED)) + unseen


def even_and_tag(margins: Margins, is_spam: Labels) -> tuple[float, float]:
    even = even_margin(margins, is_spam)
    return even, max(tag_margin(margins, is_spam), even + 0.05)


def room_for_the_starter(is_spam: Labels) -> float:
    """The starter's mistakes come on top of a site's own, and its spam is caught in any case."""
    return min(2 / math.sqrt((~is_spam).sum()), 0.1)


def certain_margin(tag: float, lstm_weight: float) -> float:
    """The margin for 15 points: well past the threshold, and past where training spam begins."""
    return max(tag + 0.8, 1.2 + lstm_weight)


def unsure_band(margins: Margins, even: float, tag: float) -> tuple[float, float]:
    """A fixed share of the mail, around the way from even odds to just past the threshold."""
    centre = (even + tag) / 2
    high = max(centre + float(np.quantile(np.abs(margins - centre), _ESCALATED)), tag + 0.1)
    return float(np.quantile(margins, max(np.mean(margins <= high) - _ESCALATED, 0))), high


def lstm_weight(margins: Margins, votes: Margins, is_spam: Labels) -> float:
    """The weight that ranks held-out mail best."""
    return min(_LSTM_WEIGHTS, key=lambda weight: ranking_loss(margins + weight * votes, is_spam))


def bayes_share(svm: Margins, bayes: Margins, is_spam: Labels) -> float:
    """Naive Bayes steadies an SVM on short texts and small sets, and blurs it on others."""
    return _best_share(_BAYES_SHARES, svm, bayes, is_spam)


def starter_share(own: Margins, starter: Margins, is_spam: Labels) -> float:
    """The starter's say fades as the site's mail grows, and faster if it fits that mail badly."""
    usual = float(np.clip(0.3 * (200 / len(own)) ** 0.4, 0.06, 0.6))
    shares = (usual * 1.3, usual, usual * 0.6, usual * 0.3)
    return usual if len(own) < _ENOUGH_TO_CHOOSE else _best_share(shares, own, starter, is_spam)


def _best_share(shares: tuple[float, ...], own: Margins, other: Margins, is_spam: Labels) -> float:
    return min(shares, key=lambda share: ranking_loss((1 - share) * own + share * other, is_spam))


def ranking_loss(margins: Margins, is_spam: Labels) -> float:
    """A smooth 1-ROCA, which still tells models apart when they make few mistakes."""
    ham = np.sort(margins[~is_spam])[-_RANKED_PAIRS:]
    spam = np.sort(margins[is_spam])[:_RANKED_PAIRS]
    return float(expit((ham[:, None] - spam) / (0.08 * margins.std() + 1e-9)).sum())
