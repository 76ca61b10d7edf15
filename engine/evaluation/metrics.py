"""Figures for a set of scores, each with its 95% confidence interval."""

import math
from collections import Counter
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from postsift.engine.training.arrays import Labels, Margins

_Z = 1.96
# The shares of ham that may be flagged, by their keys in the figures.
HAM_BUDGETS = {"caught_at_0": 0.0, "caught_at_0.1": 0.001, "caught_at_1": 0.01}
ACTIONS = ("accept", "tag", "quarantine", "reject")
THRESHOLDS = (0.0, 2.5, 5.0, 7.5, 10.0, 15.0)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def share(hits: int, total: int) -> Estimate | None:
    """With Wilson's interval, which stays sound at 0 and 1."""
    if not total:
        return None
    centre = (hits + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * math.sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    return Estimate(hits / total, max(centre - reach, 0.0), min(centre + reach, 1.0))


def roc_error(scores: Margins, is_spam: Labels) -> Estimate:
    """(1-ROCA)%: how often a ham outscores a spam. DeLong's interval, on the logit scale."""
    ham, spam = np.sort(scores[~is_spam]), np.sort(scores[is_spam])
    of_ham, of_spam = _share_below(spam, ham), 1 - _share_below(ham, spam)
    error = float(of_ham.mean())
    if not 1e-12 < error < 1 - 1e-12:
        unseen = min(3 / min(len(ham), len(spam)), 1.0)
        low, high = max(error - unseen, 0.0), min(error + unseen, 1.0)
    else:
        spread = math.sqrt(of_ham.var() / len(ham) + of_spam.var() / len(spam))
        factor = math.exp(min(_Z * spread / (error * (1 - error)), 50))
        low, high = (error * f / (1 - error + error * f) for f in (1 / factor, factor))
    return Estimate(100 * error, 100 * low, 100 * high)


def caught(scores: Margins, is_spam: Labels, budget: float) -> Estimate | None:
    """The spam above all but `budget` of the ham. None if that is less than one message."""
    ham = np.sort(scores[~is_spam])
    allowed = int(budget * len(ham) + 1e-9)
    if budget and not allowed:
        return None
    return share(int((scores[is_spam] > ham[-1 - allowed]).sum()), int(is_spam.sum()))


def figures(scores: Margins, says_spam: Labels, is_spam: Labels) -> dict[str, Any]:
    (ham_passed, ham_flagged), (spam_missed, spam_caught) = (
        np.bincount(2 * is_spam + says_spam, minlength=4).reshape(2, 2).tolist()
    )
    estimates = {
        "accuracy": share(ham_passed + spam_caught, len(scores)),
        "precision": share(spam_caught, spam_caught + ham_flagged),
        "recall": share(spam_caught, spam_caught + spam_missed),
        "roc_error": roc_error(scores, is_spam),
    }
    estimates |= {key: caught(scores, is_spam, budget) for key, budget in HAM_BUDGETS.items()}
    return {
        **{key: estimate.value if estimate else None for key, estimate in estimates.items()},
        "intervals": {key: estimate[1:] for key, estimate in estimates.items() if estimate},
        "confusion": {
            "ham_passed": ham_passed,
            "ham_flagged": ham_flagged,
            "spam_missed": spam_missed,
            "spam_caught": spam_caught,
        },
        "notes": [
            f"too little ham to flag {budget:.1%} of it: that takes {round(1 / budget)} messages"
            for key, budget in HAM_BUDGETS.items()
            if not estimates[key]
        ],
    }


def policy_figures(actions: list[str], is_spam: Labels) -> dict[str, Any]:
    """Mail is flagged if it is not simply accepted."""
    ham, spam = (
        dict.fromkeys(ACTIONS, 0) | Counter(compress(actions, rows)) for rows in (~is_spam, is_spam)
    )
    flagged, stopped = (sum(counts.values()) - counts["accept"] for counts in (ham, spam))
    return {
        "ham_flagged": flagged,
        "spam_caught": stopped,
        "ham_share": share(flagged, sum(ham.values())),
        "spam_share": share(stopped, sum(spam.values())),
        "ham": ham,
        "spam": spam,
    }


def threshold_costs(
    points: Margins, is_spam: Labels, thresholds: list[float]
) -> list[dict[str, Any]]:
    ham, spam = points[~is_spam], points[is_spam]
    return [
        {
            "points": threshold,
            "ham_flagged": (flagged := int((ham >= threshold).sum())),
            "ham": share(flagged, len(ham)),
            "spam_missed": (missed := int((spam < threshold).sum())),
            "spam": share(missed, len(spam)),
        }
        for threshold in thresholds
    ]


def _share_below(ordered: Margins, values: Margins) -> Margins:
    """A tie counts as half."""
    ranks = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    return ranks / (2 * len(ordered))
