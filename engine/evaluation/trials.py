"""Scores labelled mail: with the current model, or with methods trained on other mail."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from postsift.engine.content.extract import Extract
from postsift.engine.content.model import Model, bounded
from postsift.engine.errors import PostsiftError
from postsift.engine.evaluation import metrics
from postsift.engine.feedback.feedback import Feedback
from postsift.engine.scan import scan
from postsift.engine.settings.policy import Policy
from postsift.engine.training.arrays import Indices, Labels, Margins
from postsift.engine.training.examples import LEAST_OF_A_CLASS, Example, Labelled
from postsift.engine.training.methods import make_method
from postsift.engine.training.progress import Track, quietly
from postsift.engine.training.splits import folds_in_order, time_order
from postsift.engine.verdict import Envelope, Verdict

CURRENT = "current"
_TEST_TENTHS = 3

Split = tuple[Indices, Indices]


@dataclass
class Trial:
    """One model's scores for all the test mail. With folds, each part has its own training."""

    name: str
    examples: list[Example] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    # At even odds, whatever the policy says.
    says_spam: list[bool] = field(default_factory=list)
    # What the policy does with each message. Empty for the papers' methods, which give no points.
    actions: list[str] = field(default_factory=list)
    # The postsift model that scored each message. Empty for the papers' methods.
    models: list[Model] = field(default_factory=list)
    train_seconds: list[float] = field(default_factory=list)
    reduction_seconds: list[float] = field(default_factory=list)
    score_seconds: float = 0.0
    notes: list[str] = field(default_factory=list)

    def scan(self, mail: Labelled, policy: Policy, model: Model, feedback: Feedback) -> Verdict:
        """Adds the very score that `check` gives, lists, rules and corrections included."""
        started = time.perf_counter()
        verdict = scan(Envelope(), mail.raw, policy, model, feedback)
        self.score_seconds += time.perf_counter() - started
        self.examples.append(
            Example(verdict.extract or Extract("", ""), mail.is_spam, None, mail.name)
        )
        self.scores.append(verdict.score)
        self.actions.append(verdict.action)
        even = bounded(model.even_points)
        self.says_spam.append(
            verdict.is_spam if verdict.stage == "feedback" else verdict.score > even
        )
        self.models.append(model)
        return verdict

    def arrays(self) -> tuple[Margins, Labels]:
        return np.array(self.scores), np.array([example.is_spam for example in self.examples])

    def flagged(self) -> Labels:
        """By the policy, where that applies."""
        return np.array(self.actions) != "accept" if self.actions else np.array(self.says_spam)

    def apply(self, in_force: dict[str, float]) -> None:
        """Gives actions to points that no scan gave. `in_force` goes from mild to harsh."""
        if self.models and not self.actions:
            for score in self.scores:
                reached = [action for action, points in in_force.items() if score >= points]
                self.actions.append(reached[-1] if reached else "accept")

    def summary(self, in_force: dict[str, float]) -> dict[str, Any]:
        scores, is_spam = self.arrays()
        found: dict[str, Any] = {"model": self.name}
        if self.actions:
            found["policy"] = metrics.policy_figures(self.actions, is_spam)
            found["policy"]["thresholds"] = in_force
        found |= metrics.figures(scores, np.array(self.says_spam), is_spam)
        found["notes"] = [*dict.fromkeys(self.notes), *found["notes"]]
        for key in ("train_seconds", "reduction_seconds"):
            found[key] = float(np.mean(times)) if (times := getattr(self, key)) else None
        found["ms_per_message"] = 1000 * self.score_seconds / len(scores)
        if self.models:
            thresholds = sorted({*metrics.THRESHOLDS, *in_force.values()})
            found["thresholds"] = metrics.threshold_costs(scores, is_spam, thresholds)
        return found


def try_current(
    mail: Iterable[Labelled], policy: Policy, model: Model, feedback: Feedback
) -> Trial:
    trial = Trial(CURRENT)
    for each in mail:
        trial.scan(each, policy, model, feedback)
    require_both_classes(trial.arrays()[1], 1, "the mail")
    return trial


def try_method(
    name: str, examples: Sequence[Example], splits: list[Split], track: Track = quietly
) -> Trial:
    trial = Trial(name)
    for training, test in track(splits, name):
        method = make_method(name)
        started = time.perf_counter()
        method.fit([examples[row] for row in training.tolist()])
        fitted = time.perf_counter()
        tested = [examples[row] for row in test.tolist()]
        scores = method.score([example.extract for example in tested])
        trial.score_seconds += time.perf_counter() - fitted
        trial.train_seconds.append(fitted - started)
        trial.reduction_seconds += [method.reduction_seconds] if method.reduction_seconds else []
        trial.examples += tested
        trial.scores += scores.tolist()
        trial.says_spam += (scores > method.even_score).tolist()
        trial.models += [method.model] * len(tested) if method.model else []
        trial.notes += method.notes
    return trial


def given_split(examples: Sequence[Example], training: int) -> list[Split]:
    return _splits(examples, [np.arange(len(examples)) >= training])


def time_split(examples: Sequence[Example]) -> list[Split]:
    """The latest 30% of each class is the test mail."""
    order = time_order([example.date for example in examples])
    tenths = folds_in_order(order, np.array([example.is_spam for example in examples]), 10)
    return _splits(examples, [tenths >= 10 - _TEST_TENTHS])


def fold_splits(examples: Sequence[Example], count: int, seed: int) -> list[Split]:
    order = np.random.default_rng(seed).permutation(len(examples))
    folds = folds_in_order(order, np.array([example.is_spam for example in examples]), count)
    return _splits(examples, [folds == fold for fold in range(count)])


def _splits(examples: Sequence[Example], tests: list[Labels]) -> list[Split]:
    is_spam = np.array([example.is_spam for example in examples])
    for test in tests:
        require_both_classes(is_spam[test], 1, "a test part")
        require_both_classes(is_spam[~test], LEAST_OF_A_CLASS, "a training part")
    return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]


def require_both_classes(is_spam: Labels, least: int, what: str) -> None:
    spam = int(is_spam.sum())
    if min(spam, len(is_spam) - spam) < least:
        raise PostsiftError(
            f"{what} has {len(is_spam) - spam} ham and {spam} spam, but needs {least} of each"
        )
