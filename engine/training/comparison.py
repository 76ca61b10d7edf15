"""Holds a new model against the current one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from postsift.engine.content import STARTER
from postsift.engine.content.features import features
from postsift.engine.content.guard import GuardedModel, TierMargins, beyond_usual
from postsift.engine.content.model import TAG_POINTS, Model
from postsift.engine.content.reference import GoodMail, never_learnt
from postsift.engine.training.arrays import Labels
from postsift.engine.training.examples import Example

# A good message that is flagged costs as much as this many spams that are missed.
_HAM_COST = 5
# Where the current model has learnt the mail, one message in 100 may fall either way. A model that
# heeds public good mail also misses some of the very spam that it has learnt.
_EARLIER_SLACK, _EARLIER_SPAM_SLACK = 0.01, 0.1
# The share of unlabelled or public good mail that a new model may flag beyond the current one's.
_NEWLY_ACCEPTED, _NEWLY_REFERENCE = 0.01, 0.005
# Two models that flag much of the reference mail differ by chance.
_OF_THOSE_FLAGGED = 0.2
_PUBLIC = "public good mail"


class Mistakes(NamedTuple):
    ham_flagged: int
    spam_missed: int

    @classmethod
    def of(cls, flagged: Labels, is_spam: Labels) -> "Mistakes":
        return cls(int((flagged & ~is_spam).sum()), int((~flagged & is_spam).sum()))

    @property
    def cost(self) -> int:
        return _HAM_COST * self.ham_flagged + self.spam_missed


class Comparison(NamedTuple):
    mail: str
    ham: int
    spam: int
    new: Mistakes
    current: Mistakes
    # How much more the new model's mistakes may cost.
    slack: float = 0.0

    @property
    def is_upside_down(self) -> bool:
        """Whether the current model gets most of it wrong, and flags the ham more than the spam."""
        flagged, missed = self.current
        return (
            flagged > max(self.ham / 5, 2) and flagged * self.spam > (self.spam - missed) * self.ham
        )


def objection(found: Sequence[Comparison]) -> str:
    """Why the new model must not go live; empty if it may.

    A current model that flags much public good mail catches spam cheaply, and that is set off.
    """
    gains = (c.current.cost - c.new.cost - c.slack for c in found if c.mail == _PUBLIC)
    gain = max([0.0, *gains])
    worse = [c.mail for c in found if c.new.cost > c.current.cost + c.slack + gain]
    return f"it is worse on {' and on '.join(worse)}" if worse else ""


def flags(model: Model, examples: Sequence[Example]) -> Labels:
    signs = [beyond_usual(each.signs, model.calibration.usual_signs) for each in examples]
    scores = (model.score(features(e.extract), s) for e, s in zip(examples, signs, strict=True))
    return np.array(
        [s.points + more >= TAG_POINTS for s, more in zip(scores, signs, strict=True)], bool
    )


def on_held_out(flagged: Labels, current: Model, examples: Sequence[Example]) -> Comparison:
    """`flagged` is what the new model did before it learnt this mail."""
    return _compared("held-out mail", examples, flagged, flags(current, examples))


def on_earlier(new: Model, current: Model, examples: Sequence[Example]) -> Comparison:
    found = _compared("earlier mail", examples, flags(new, examples), flags(current, examples))
    more_missed = max(found.new.spam_missed - found.current.spam_missed, 0)
    forgiven = min(more_missed, _EARLIER_SPAM_SLACK * found.spam)
    return found._replace(slack=_EARLIER_SLACK * len(examples) + forgiven)


def on_accepted(new: Model, current: Model, examples: Sequence[Example]) -> Comparison:
    both = flags(new, examples), flags(current, examples)
    found = _compared("recently accepted mail", examples, *both)
    return found._replace(slack=_HAM_COST * max(_NEWLY_ACCEPTED * len(examples), 1))


def on_reference(new: Model, current: Model) -> Comparison:
    mail = never_learnt()
    after, before = (
        sum(_reference_points(model, each) >= TAG_POINTS for each in mail)
        for model in (new, current)
    )
    slack = _HAM_COST * max(_NEWLY_REFERENCE * len(mail), _OF_THOSE_FLAGGED * before)
    return Comparison(_PUBLIC, len(mail), 0, Mistakes(after, 0), Mistakes(before, 0), slack)


def _compared(mail: str, examples: Sequence[Example], new: Labels, current: Labels) -> Comparison:
    is_spam = np.array([example.is_spam for example in examples], bool)
    counts = int((~is_spam).sum()), int(is_spam.sum())
    return Comparison(mail, *counts, Mistakes.of(new, is_spam), Mistakes.of(current, is_spam))


def _reference_points(model: Model, mail: GoodMail) -> float:
    """As if the starter had not learnt it. It has no word order, so no LSTM has a say."""
    margins = [tier.margin(mail.features) for tier in model.fast]
    if len(margins) > 1 or model.name == STARTER.name:
        margins[-1] = mail.starter_margin
    signs = beyond_usual(mail.signs, model.calibration.usual_signs)
    mixed = float(np.dot(margins, model.fast_weights))
    points = model.calibration.score(mixed, signs, lambda: 0.0).points
    if not isinstance(model, GuardedModel):
        return points + signs
    by_starter = model.guard.starter.score(mail.starter_margin, signs, lambda: 0.0).points
    return model.guard.total(TierMargins.of(margins), points, by_starter, signs)
