"""postsift train"""

from typing import TYPE_CHECKING, Any

import click

from postsift.cli import options
from postsift.engine.errors import PostsiftError

if TYPE_CHECKING:
    from postsift.engine.training.comparison import Comparison


@click.command()
@options.input_options
@click.option(
    "--no-starter", is_flag=True, help="Learn from this mail alone, and go live in any case."
)
@click.option("--if-needed", is_flag=True, help="Do nothing unless there is enough that is new.")
@options.site_options
def train(no_starter: bool, if_needed: bool, **given: Any) -> None:
    """Build a model, and make it current if it is no worse than the current one.

    A PATH is a message, an mbox (also .gz or .xz), a Maildir, a folder of those, or - for
    standard input. --spam alone is enough. With no inputs it learns from the kept training sets and
    the corrections.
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
    name, ham, spam, comparisons, objection = trained
    click.echo(f"Model {name} learnt from {ham + spam} messages: {ham} ham and {spam} spam.")
    _print_comparisons(comparisons)
    if objection:
        click.echo(
            f"It stays unused, because {objection}. `postsift model use {name}` overrules that."
        )
    else:
        click.echo(f"It is now current in {site.state.folder}.")


def _print_comparisons(comparisons: "list[Comparison]") -> None:
    click.echo(f"{'':48}{'new model':>16}{'current model':>16}")
    for each in comparisons:
        kinds = ("ham flagged", each.ham), ("spam missed", each.spam)
        for (kind, total), *counts in zip(kinds, each.new, each.current, strict=True):
            if total:
                cells = "".join(f"{count} ({count / total:.1%})".rjust(16) for count in counts)
                click.echo(f"{f'{each.mail}: {kind} of {total}':48}{cells}")
