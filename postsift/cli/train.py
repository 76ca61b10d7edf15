"""postsift train"""

from typing import Any

import click

from postsift.cli import options
from postsift.engine.errors import PostsiftError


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
    from postsift.engine.training.examples import Inputs, TooLittleMail

    try:
        require_train_extra()
    except PostsiftError as error:
        if not if_needed:
            raise
        click.echo(f"Nothing to do: {error}")
        return
    options.current_state(create=True)
    site, inputs = options.current_site(), Inputs(**given)
    try:
        with progress_bars() as track:
            if inputs:
                trained = site.training.train(inputs, not no_starter, track)
            else:
                trained = site.training.retrain(not no_starter, if_needed, track)
    except TooLittleMail as error:
        if inputs or not if_needed:
            raise
        click.echo(f"Nothing to do: {error}")
        return
    name, ham, spam, objection = trained
    click.echo(f"Model {name} learnt from {ham + spam} messages: {ham} ham and {spam} spam.")
    if objection:
        click.echo(
            f"It stays unused, because {objection}. `postsift model use {name}` overrules that."
        )
    else:
        click.echo(f"It is now current in {site.state.folder}.")
