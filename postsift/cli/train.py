"""postsift train"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from postsift.cli import options
from postsift.engine.errors import PostsiftError

if TYPE_CHECKING:
    from postsift.engine.content.model import Model
    from postsift.engine.store.databases import Databases
    from postsift.engine.store.models import Models
    from postsift.engine.training.examples import Example
    from postsift.engine.training.progress import Track

_BUSY = "another `postsift train` is running"


@click.command()
@options.input_options
@click.option("--no-starter", is_flag=True, help="Learn from this mail alone.")
@click.option("--if-needed", is_flag=True, help="Do nothing unless there is enough that is new.")
@options.site_options
def train(no_starter: bool, if_needed: bool, **given: Any) -> None:
    """Build a model and make it current.

    A PATH is a message, an mbox (also .gz or .xz), a Maildir, a folder of those, or - for
    standard input. With no inputs it learns from the earlier training mail and the corrections,
    and the model goes live only if it is no worse than the current one.
    """
    from postsift.cli.progress import progress_bars, require_train_extra
    from postsift.engine.training.examples import Inputs, TooLittleMail, checked, keep_examples

    try:
        require_train_extra()
    except PostsiftError as error:
        if not if_needed:
            raise
        click.echo(f"Nothing to do: {error}")
        return
    tag = options.current_policy().actions.subject_prefix.strip()
    options.current_state(create=True)
    databases = options.current_databases()
    with _only_trainer(databases) as models:
        if inputs := Inputs(**given):
            with progress_bars() as track:
                examples = checked(track(inputs.read(tag), "reading"))
                model = _fit(examples, not no_starter, track)
            keep_examples(databases.state, examples)
            _add(model, examples, "", databases, models)
            return
        try:
            _retrain(databases, models, no_starter, if_needed)
        except TooLittleMail as error:
            if not if_needed:
                raise
            click.echo(f"Nothing to do: {error}")


@contextmanager
def _only_trainer(databases: "Databases") -> Iterator["Models"]:
    from postsift.engine.files import locked_folder
    from postsift.engine.store.models import Models

    with (
        locked_folder(databases.state.folder, busy=_BUSY),
        databases.shared(patience=600) as shared,
    ):
        if shared and not shared.claim_training():
            raise PostsiftError(f"{_BUSY} on another host")
        databases.state.remove_drafts()
        yield Models(databases.state, shared)


def _retrain(databases: "Databases", models: "Models", no_starter: bool, if_needed: bool) -> None:
    from postsift.cli.progress import progress_bars
    from postsift.engine.checks.corrections import quorum_of
    from postsift.engine.content.model_files import STARTER
    from postsift.engine.state import time_of
    from postsift.engine.store import corrections
    from postsift.engine.training import retrain
    from postsift.engine.training.examples import TooLittleMail, checked, kept_examples

    models.follow()
    current, quorum = databases.state.load_model(), quorum_of(options.current_policy())
    with databases.site_if_any() or nullcontext() as database:
        corrected = retrain.site_corrections(database, current, quorum) if database else []
        changed = corrections.last_change_time(database) if database else -1
        accepted = retrain.recently_accepted(database) if database else []
    material = retrain.gather(kept_examples(databases.state), corrected, time_of(current.name))
    if not material.training:
        raise TooLittleMail("there is nothing to train on: give --ham and --spam, or --table")
    last_try = max(map(time_of, models.manifests()))
    if if_needed and changed <= last_try:
        raise TooLittleMail("there is no correction since the last training")
    examples = checked(material.training)
    on_starter = not no_starter and (current.name == STARTER.name or len(current.fast) > 1)
    with progress_bars() as track:
        model = _fit(examples, on_starter, track, gently=material.is_mostly_corrections)
    _add(model, examples, retrain.objection(model, current, material, accepted), databases, models)


def _fit(
    examples: list["Example"], on_starter: bool, track: "Track", gently: bool = False
) -> "Model":
    from postsift.engine.content.model_files import STARTER, load_model
    from postsift.engine.training.cascade import nudge_starter, train_cascade
    from postsift.engine.training.data import TrainingSet

    data = TrainingSet.by_time(examples, track)
    starter = load_model(STARTER) if on_starter else None
    return (
        nudge_starter(data, starter, track)
        if starter and gently
        else train_cascade(data, starter, track)
    )


def _add(
    model: "Model",
    examples: list["Example"],
    objection: str,
    databases: "Databases",
    models: "Models",
) -> None:
    from postsift.engine.content.model_files import save_model

    spam = sum(example.is_spam for example in examples)
    ham = len(examples) - spam
    name = databases.state.add_model(partial(save_model, model, ham=ham, spam=spam))
    click.echo(f"Model {name} learnt from {len(examples)} messages: {ham} ham and {spam} spam.")
    if objection:
        click.echo(
            f"It stays unused, because {objection}. `postsift model use {name}` overrules that."
        )
    else:
        models.use(name)
        click.echo(f"It is now current in {databases.state.folder}.")
    models.prune()
