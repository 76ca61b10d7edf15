"""A site's model on top of the starter, kept from judging mail that it knows nothing about.

A model that has seen one kind of good mail takes every other kind for spam. So what it says is
capped by a second SVM, which has also learnt broad good mail. What the starter is sure of stands,
unless the site's model knows the message for good mail.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import msgspec

from postsift.engine.content.features import Features
from postsift.engine.content.lstm import SecondTier
from postsift.engine.content.model import TAG_POINTS, Calibration, ContentScore, Model

# The site's own threshold is set without the signs, and this many points of them are passed over.
_USUAL_SIGNS = 3.0
_DOUBT = 3.0
# The starter's mistakes lie just past the threshold. For each point that the site's model stays
# below it, the starter loses this much.
_DISSENT, _MOST_DISSENT = 0.5, 3.0
# With no ham to show otherwise, what marks all of a site's mail, such as its name, passes for a
# sign of spam. So only mail that is much like the junk gains, and too little to be tagged by that.
_LIKE_JUNK, _LIFT_PER_MARGIN, _MOST_LIFT = 0.3, 7.0, 4.5
# Whatever the cap, a message keeps a little of its points, and so its place in the ranking.
_SHARE_KEPT, _MOST_KEPT = 0.2, 2.5


class TierMargins(NamedTuple):
    # From the site's mail alone. None if that had too little ham.
    own: float | None
    # From the words of the site's mail and of the reference mail.
    anchored: float
    starter: float

    @classmethod
    def of(cls, margins: list[float]) -> "TierMargins":
        *own, anchored, starter = margins
        return cls(own[0] if own else None, anchored, starter)

    @property
    def cautious(self) -> float:
        return (self.anchored + self.starter) / 2


class Guard(msgspec.Struct, frozen=True):
    starter: Calibration
    # For the cautious margin.
    cap: Calibration
    # Below this own margin, a message is like the site's good mail.
    vouched: float

    def total(self, margins: TierMargins, site: float, starter: float, signs: float) -> float:
        """The points of content and signs together. `site` and `starter` are for content."""
        if margins.own is None:
            lift = _LIFT_PER_MARGIN * (margins.anchored - _LIKE_JUNK)
            return starter + signs + min(max(lift, 0.0), _MOST_LIFT)
        cap = _doubted(self.cap.points(margins.cautious) + signs)
        site += beyond_usual(signs)
        dissent = min(_DISSENT * max(TAG_POINTS - site, 0.0), _MOST_DISSENT)
        site = min(site, max(cap, min(_SHARE_KEPT * site, _MOST_KEPT)))
        if margins.own < self.vouched:
            return site
        return max(site, _doubted(starter + signs - dissent))


def beyond_usual(signs: float, usual: float = _USUAL_SIGNS) -> float:
    return signs - min(max(signs, 0.0), usual)


def _doubted(points: float) -> float:
    """Falls quickly below the threshold, where the other opinion ranks mail better."""
    return min(points, TAG_POINTS - _DOUBT * (TAG_POINTS - points))


@dataclass(frozen=True, kw_only=True)
class GuardedModel(Model):
    """Its tiers are the site's own if there is one, the anchored one, and the starter's."""

    guard: Guard
    starter_second: SecondTier

    def score(self, features: Features, signs: float = 0.0) -> ContentScore:
        found = [tier.margin(features) for tier in self.fast]
        margins = TierMargins.of(found)
        site = prior = self.guard.starter.score(
            margins.starter, signs, lambda: self.starter_second.log_odds(features)
        )

        def total(site: ContentScore) -> float:
            return self.guard.total(margins, site.points, prior.points, signs)

        if margins.own is not None:
            mixed = sum(w * each for w, each in zip(self.fast_weights, found, strict=True))
            given = partial(self.calibration.score, mixed, beyond_usual(signs))
            site, at_worst = given(lambda: -math.inf), given(lambda: math.inf)
            # The site's model is unsure of most mail that is unlike the site's. The cap or the
            # floor then decides, whatever its LSTM would say.
            if total(site) == total(at_worst):
                site = site._replace(escalated=False)
            else:
                site = given(lambda: self.second.log_odds(features))
        return ContentScore(total(site) - signs, site.escalated or prior.escalated, site.margin)
