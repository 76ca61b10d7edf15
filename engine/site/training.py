"""Training a model for the site, and deciding whether it goes live. Needs the `train` extra."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from postsift.engine.checks.corrections import quorum_of
from postsift.engine.content import STARTER
from postsift.engine.content.guard import beyond_usual
from postsift.engine.content.model import TAG_POINTS, Model
from postsift.engine.content.model_files import load_model, save_model
from postsift.engine.content.reference import anchors
from postsift.engine.errors import PostsiftError, StoreError
from postsift.engine.files import locked_folder
from postsift.engine.site import Site
from postsift.engine.site.models import mail_learnt_by
from postsift.engine.state import new_name, time_of
from postsift.engine.store import corrections
from postsift.engine.store.models import Models
from postsift.engine.store.training_sets import Status
from postsift.engine.training import comparison, retrain
from postsift.engine.training.arrays import Labels
from postsift.engine.training.comparison import Comparison
from postsift.engine.training.examples import (
    Example,
    Inputs,
    TooLittleMail,
    checked,
    kept_examples,
    packed,
)
from postsift.engine.training.progress import Track, quietly

_BUSY = "another `postsift train` is running"
_UPSIDE_DOWN = (
    "the current model flags more of this ham than of this spam: either --ham and --spam are "
    "swapped, or these are its mistakes, which are for `postsift learn`"
)
# The current model catches all the spam that it has learnt, so that says little. It is consulted
# only if less than this is held out.
_ENOUGH_HELD_OUT = 20
log = logging.getLogger(__name__)


class Trained(NamedTuple):
    name: str
    ham: int
    spam: int
    comparisons: list[Comparison]
    # Why it stays unused. Empty if it is now current.
    objection: str


class _Fitted(NamedTuple):
    model: Model
    examples: list[Example]
    # What it did with each before it learnt it. None if it held nothing out.
    flagged: Labels | None

    def held_out(self, passed_over: list[Example]) -> tuple[list[Example], Labels]:
        """The latest of its mail, but for some that the current model has learnt."""
        if self.flagged is None:
            return [], np.zeros(0, bool)
        known = {(each.extract.identity, each.is_spam) for each in passed_over}
        rows = [
            n for n, e in enumerate(self.examples) if (e.extract.identity, e.is_spam) not in known
        ]
        rows = [rows[n] for n in _latest([self.examples[row] for row in rows])]
        return [self.examples[row] for row in rows], self.flagged[rows]


@dataclass(frozen=True)
class Training:
    site: Site

    def train(self, inputs: Inputs, on_starter: bool = True, track: Track = quietly) -> Trained:
        """Learns from these inputs alone, and keeps them as a training set."""
        state, tag = self.site.state, self.site.policy.actions.subject_prefix.strip()
        with self._as_only_trainer() as models:
            examples = checked(track(inputs.read(tag), "reading"), needs_ham=not on_starter)
            current, learnt = self._current(models)
            fitted = _fit(examples, on_starter, track)
            unseen, flagged = fitted.held_out(learnt)
            held_out = comparison.on_held_out(flagged, current, unseen)
            relabelled = {each.extract.identity: each.is_spam for each in examples}
            earlier = [
                each
                for each in learnt
                if relabelled.get(each.extract.identity, each.is_spam) == each.is_spam
                and not (each.is_spam and held_out.spam >= _ENOUGH_HELD_OUT)
            ]
            found = [
                held_out,
                comparison.on_reference(fitted.model, current),
                comparison.on_earlier(
                    fitted.model, current, [earlier[n] for n in _latest(earlier)]
                ),
            ]
            objection = comparison.objection(found) if on_starter else ""
            if on_starter and held_out.is_upside_down:
                objection = _UPSIDE_DOWN
            name = new_name(state.models)
            models.sets.add(name, packed(examples))
            return self._add(fitted, name, [name], found, objection, models)

    def retrain(
        self, on_starter: bool = True, only_if_needed: bool = False, track: Track = quietly
    ) -> Trained:
        """Learns from the kept training sets and the corrections that hold for the site."""
        state, quorum = self.site.state, quorum_of(self.site.policy)
        with self._as_only_trainer() as models:
            with self.site.databases.site_if_any() or nullcontext() as database:
                corrected = retrain.site_corrections(database, quorum) if database else []
                changed = corrections.last_change_time(database) if database else -1
                accepted = retrain.recently_accepted(database) if database else []
            current, learnt = self._current(models)
            sets, trained_at = models.sets.in_use(), time_of(current.name)
            material = retrain.gather(kept_examples(models.sets, sets), corrected, trained_at)
            if not material.training:
                has_others = bool(models.sets.named(Status.ASIDE))
                raise TooLittleMail(
                    "there is nothing to train on: give --ham and --spam, or --table"
                    + ", or restore a set that `postsift sets list` names" * has_others
                )
            newest = max(models.manifests(), key=time_of)
            if (
                only_if_needed
                and changed <= time_of(newest)
                and not models.has_learnt_a_dropped_set(newest)
            ):
                raise TooLittleMail("there is no correction since the last training")
            builds_on = on_starter and (current.name == STARTER.name or len(current.fast) > 1)
            gently = builds_on and material.is_mostly_corrections
            examples = checked(material.training, needs_ham=gently or not builds_on)
            fitted = _fit(examples, builds_on, track, gently)
            model = fitted.model
            unseen, flagged = fitted.held_out([*learnt, *corrected])
            flagged = np.concatenate((flagged, comparison.flags(model, material.held_out)))
            labelled = {each.extract.identity for each in (*examples, *material.held_out)}
            unchallenged = [each for each in accepted if each.extract.identity not in labelled]
            public = comparison.on_reference(model, current)
            found = [
                comparison.on_held_out(flagged, current, [*unseen, *material.held_out]),
                # A model without the starter was never meant for any mail but the site's.
                public if builds_on else public._replace(slack=math.inf),
                comparison.on_earlier(model, current, [examples[n] for n in _latest(examples)]),
                comparison.on_accepted(model, current, unchallenged),
            ]
            return self._add(
                fitted, new_name(state.models), sets, found, comparison.objection(found), models
            )

    def _current(self, models: Models) -> tuple[Model, list[Example]]:
        """The model to beat, and the mail that it has learnt. Training must mend a damaged one."""
        try:
            models.follow()
            current = self.site.state.load_model()
            return current, mail_learnt_by(models, current.name)
        except StoreError:
            raise
        except PostsiftError as error:
            log.warning("%s; the new model is compared with the starter", error)
            return load_model(STARTER), []

    @contextmanager
    def _as_only_trainer(self) -> Iterator[Models]:
        state = self.site.state
        with (
            locked_folder(state.folder, busy=_BUSY),
            self.site.databases.shared(patience=600) as shared,
            shared.training_lock() if shared else nullcontext(True) as may_train,
        ):
            if not may_train:
                raise PostsiftError(f"{_BUSY} on another host")
            state.remove_drafts()
            models = Models(state, shared)
            models.sets.publish_all()
            yield models

    def _add(
        self,
        fitted: _Fitted,
        name: str,
        sets: list[str],
        found: list[Comparison],
        objection: str,
        models: Models,
    ) -> Trained:
        spam = sum(example.is_spam for example in fitted.examples)
        ham = len(fitted.examples) - spam
        self.site.state.add_model(
            partial(save_model, fitted.model, ham=ham, spam=spam, sets=sets), name
        )
        if objection:
            models.publish(name)
        else:
            models.use(name)
        models.prune()
        return Trained(name, ham, spam, [each for each in found if each.ham + each.spam], objection)


def _latest(examples: list[Example]) -> list[int]:
    """The rows of the latest messages of each class."""
    order = sorted(range(len(examples)), key=lambda n: examples[n].date or 0)
    classes = ([n for n in order if examples[n].is_spam == label] for label in (False, True))
    return [row for rows in classes for row in rows[-retrain.RECENT :]]


def _fit(examples: list[Example], on_starter: bool, track: Track, gently: bool = False) -> _Fitted:
    # Imported late: torch takes seconds to load, and the nightly run seldom gets this far.
    from postsift.engine.training.cascade import nudge_starter, train_cascade
    from postsift.engine.training.data import TrainingSet
    from postsift.engine.training.on_starter import train_on_starter

    data, signs = TrainingSet.by_time(examples), np.array([each.signs for each in examples])
    if gently:
        return _Fitted(nudge_starter(data, load_model(STARTER), track), examples, None)
    model: Model
    if on_starter:
        model, points = train_on_starter(data, signs, load_model(STARTER), anchors(), track)
    else:
        model, _, points = train_cascade(data, track=track)
        points += [beyond_usual(each, model.calibration.usual_signs) for each in signs]
    return _Fitted(model, examples, points >= TAG_POINTS)
