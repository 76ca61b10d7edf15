"""Replays labelled mail as a site would get it, with each mistake corrected at once."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from postsift.engine.checks.corrections import quorum_of
from postsift.engine.content.model import Model
from postsift.engine.evaluation.pupil import Pupil
from postsift.engine.evaluation.trials import Trial, require_both_classes, try_current
from postsift.engine.feedback.feedback import Feedback
from postsift.engine.feedback.lesson import lesson_of
from postsift.engine.feedback.provenance import provenance_of
from postsift.engine.feedback.teaching import ORDINARY_POINTS
from postsift.engine.mail.message import read_head
from postsift.engine.settings.policy import Policy
from postsift.engine.training.examples import Labelled, date_of
from postsift.engine.training.progress import Track
from postsift.engine.training.splits import time_order


@dataclass(frozen=True)
class Replay:
    shuffle: bool
    seed: int
    # Corrections are made in this first share of the mail, and the rest is measured.
    # With None, all mail is measured, each message before it is corrected.
    learn_share: float | None
    most_corrections: int | None
    wrong_share: float


def try_online(
    mail: Sequence[Labelled], replay: Replay, policy: Policy, model: Model, track: Track
) -> list[Trial]:
    """The model alone, and the model with the corrections, on the same messages."""
    chance = random.Random(replay.seed)
    order = time_order([date_of(read_head(each.raw)) for each in mail]).tolist()
    if replay.shuffle:
        chance.shuffle(order)
    first_measured = int((replay.learn_share or 0) * len(order))
    online, unmeasured, pupil = Trial("online"), Trial(""), Pupil(model, quorum_of(policy))
    made = wrong = 0
    for position, row in enumerate(track(order, "replaying")):
        each = mail[row]
        verdict = (unmeasured if position < first_measured else online).scan(
            each, policy, model, pupil.feedback
        )
        is_learning = replay.learn_share is None or position < first_measured
        if (
            not (is_learning and verdict.message and verdict.extract and verdict.sender)
            or made == replay.most_corrections
        ):
            continue
        # A wrong correction turns a right verdict around: the kind that does harm.
        is_wrong = verdict.is_spam == each.is_spam
        provenance = provenance_of(verdict.sender, verdict.reasons)
        lesson = lesson_of(verdict.message, verdict.extract, provenance)
        if not is_wrong or wrong + 1 <= replay.wrong_share * (made + 1):
            pupil.learn([(lesson, each.is_spam != is_wrong, "")])
            made, wrong = made + 1, wrong + is_wrong
        elif not verdict.is_spam and verdict.score < ORDINARY_POINTS:
            pupil.accept(lesson)
    require_both_classes(online.arrays()[1], 1, "the measured mail")
    online.notes.append(f"{made} corrections were made, {wrong} of them wrong")
    measured = (mail[row] for row in track(order[first_measured:], "scanning"))
    return [try_current(measured, policy, model, Feedback()), online]
