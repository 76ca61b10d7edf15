"""Training a model for the site, and deciding whether it goes live. Needs the `train` extra."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from postsift.engine.checks.corrections import quorum_of
from postsift.engine.content.model import Model
from postsift.engine.content.model_files import STARTER, load_model, save_model
from postsift.engine.errors import PostsiftError
from postsift.engine.files import locked_folder
from postsift.engine.site import Site
from postsift.engine.state import time_of
from postsift.engine.store import corrections
from postsift.engine.store.models import Models
from postsift.engine.training import retrain
from postsift.engine.training.examples import (
    Example,
    Inputs,
    TooLittleMail,
    checked,
    keep_examples,
    kept_examples,
)
from postsift.engine.training.progress import Track, quietly

_BUSY = "another `postsift train` is running"


class Trained(NamedTuple):
    name: str
    ham: int
    spam: int
    # Why it stays unused. Empty if it is now current.
    objection: str


@dataclass(frozen=True)
class Training:
    site: Site

    def train(self, inputs: Inputs, on_starter: bool = True, track: Track = quietly) -> Trained:
        """Learns from these inputs alone, and keeps them as a training set."""
        tag = self.site.policy.actions.subject_prefix.strip()
        with self._as_only_trainer() as models:
            examples = checked(track(inputs.read(tag), "reading"))
            model = _fit(examples, on_starter, track)
            keep_examples(self.site.state, examples)
            return self._add(model, examples, "", models)

    def retrain(
        self, on_starter: bool = True, only_if_needed: bool = False, track: Track = quietly
    ) -> Trained:
        """Learns from the kept training sets and the corrections that hold for the site."""
        state, quorum = self.site.state, quorum_of(self.site.policy)
        with self._as_only_trainer() as models:
            models.follow()
            current = state.load_model()
            with self.site.databases.site_if_any() or nullcontext() as database:
                corrected = retrain.site_corrections(database, quorum) if database else []
                changed = corrections.last_change_time(database) if database else -1
                accepted = retrain.recently_accepted(database) if database else []
            material = retrain.gather(kept_examples(state), corrected, time_of(current.name))
            if not material.training:
                raise TooLittleMail(
                    "there is nothing to train on: give --ham and --spam, or --table"
                )
            if only_if_needed and changed <= max(map(time_of, models.manifests())):
                raise TooLittleMail("there is no correction since the last training")
            examples = checked(material.training)
            on_starter &= current.name == STARTER.name or len(current.fast) > 1
            model = _fit(examples, on_starter, track, gently=material.is_mostly_corrections)
            objection = retrain.objection(model, current, material, accepted)
            return self._add(model, examples, objection, models)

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
            yield Models(state, shared)

    def _add(
        self, model: Model, examples: list[Example], objection: str, models: Models
    ) -> Trained:
        spam = sum(example.is_spam for example in examples)
        ham = len(examples) - spam
        name = self.site.state.add_model(partial(save_model, model, ham=ham, spam=spam))
        if not objection:
            models.use(name)
        models.prune()
        return Trained(name, ham, spam, objection)


def _fit(examples: list[Example], on_starter: bool, track: Track, gently: bool = False) -> Model:
    # Imported late: torch takes seconds to load, and the nightly run seldom gets this far.
    from postsift.engine.training.cascade import nudge_starter, train_cascade
    from postsift.engine.training.data import TrainingSet

    data = TrainingSet.by_time(examples, track)
    starter = load_model(STARTER) if on_starter else None
    if starter and gently:
        return nudge_starter(data, starter, track)
    return train_cascade(data, starter, track)
