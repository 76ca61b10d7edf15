"""The cascade: the fast tier for all mail, the LSTM where it is unsure, one score in points."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from postsift.engine.content.fast import FastTier
from postsift.engine.content.features import Features
from postsift.engine.content.lep import WordVectors
from postsift.engine.content.lstm import SecondTier

TAG_POINTS = 5.0
CERTAIN_POINTS = 15.0


class Calibration(msgspec.Struct, frozen=True):
    """Margins that were measured on mail held out from training."""

    even: float  # spam and ham are equally likely
    tag: float  # one good message in 1,000 gets this far
    certain: float
    unsure_low: float
    unsure_high: float
    lstm_weight: float
    # How much of the points below zero counts. A model that knows the site can be believed whole.
    credit_share: float = 1.0
    # The points of sender and link signs that one good message in 1,000 gathers. They are passed
    # over, unless the thresholds were set with them counted.
    usual_signs: float = 5.0

    def points(self, margin: float) -> float:
        points = TAG_POINTS + (margin - self.tag) * self.points_per_margin
        return points if points > 0 else points * self.credit_share

    def score(self, margin: float, signs: float, log_odds: Callable[[], float]) -> "ContentScore":
        """Asks for the LSTM's `log_odds` only where the margin and the signs leave it unsure."""
        low, high = self.points(self.unsure_low), self.points(self.unsure_high)
        # A band that was measured without the signs is entered without them.
        so_far = self.points(margin) + (0.0 if self.usual_signs else signs)
        if escalated := low <= so_far <= high:
            vote = lstm_vote(log_odds())
        else:
            # As if the LSTM agreed, so that unsure mail never overtakes sure mail.
            vote = 1.0 if so_far > high else -1.0
        margin += self.lstm_weight * vote
        return ContentScore(self.points(margin), escalated, margin)

    @property
    def points_per_margin(self) -> float:
        return (CERTAIN_POINTS - TAG_POINTS) / (self.certain - self.tag)


class ContentScore(NamedTuple):
    # Before `bounded`.
    points: float
    escalated: bool
    margin: float


def bounded(points: float) -> float:
    """Keeps credit above -1 point, and every message in its place in the ranking."""
    return points if points >= 0 else points / (1 - points)


def lstm_vote(log_odds: float) -> float:
    """Bounded, because a network is often sure and wrong."""
    return math.tanh(log_odds / 4)


@dataclass(frozen=True)
class Model:
    # A model that builds on the starter has the starter's tier after its own.
    fast: tuple[FastTier, ...]
    fast_weights: tuple[float, ...]
    second: SecondTier
    calibration: Calibration
    name: str = ""

    @property
    def words(self) -> WordVectors:
        """The vectors that have seen the most kinds of mail."""
        return self.fast[-1].words

    @property
    def even_points(self) -> float:
        return self.calibration.points(self.calibration.even)

    def fast_margin(self, features: Features) -> float:
        pairs = zip(self.fast, self.fast_weights, strict=True)
        return sum(weight * tier.margin(features) for tier, weight in pairs)

    def score(self, features: Features, signs: float = 0.0) -> ContentScore:
        """The points of the content alone. Those of other `signs` help to tell what is unsure."""
        margin = self.fast_margin(features)
        return self.calibration.score(margin, signs, lambda: self.second.log_odds(features))
