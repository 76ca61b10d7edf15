"""postsift sets"""

import os
import re

import click

from postsift.cli import options

_PLACE_IN_FILE = re.compile(r":\d+$")


@click.group()
@options.site_options
def sets() -> None:
    """List the training sets that `train` has kept, and choose those that retraining uses."""


@sets.command("list")
@options.site_options
def list_sets() -> None:
    """List the training sets. Each has the name of the model that it first trained."""
    for name, status, mail in options.current_site().models.training_sets():
        about = [
            f"{len(names)} {label} from {_source(names)}"
            for label, is_spam in (("ham", False), ("spam", True))
            if (names := [each.name for each in mail or () if each.is_spam == is_spam])
        ]
        click.echo(options.printable(f"{name}  {status:10} {', '.join(about) or 'cannot be read'}"))


@sets.command()
@click.argument("name")
@options.site_options
def drop(name: str) -> None:
    """Delete a training set. No rollback returns to a model that learnt from it."""
    from postsift.engine.store.training_sets import Status

    is_learnt = options.current_site().models.mark_set(name, Status.DROPPED)
    click.echo(f"Training set {name} is deleted.")
    if is_learnt:
        click.echo("The current model has learnt from it: train again, or roll back.")


@sets.command()
@click.argument("name")
@options.site_options
def restore(name: str) -> None:
    """Let retraining use a set that was set aside."""
    from postsift.engine.store.training_sets import Status

    options.current_site().models.mark_set(name, Status.IN_USE)
    click.echo(f"Training set {name} is in use from the next `postsift train`.")


def _source(names: list[str]) -> str:
    files = {_PLACE_IN_FILE.sub("", name) for name in names}
    if len(files) == 1:
        return files.pop()
    is_mixed = len(set(map(os.path.isabs, files))) > 1
    return (not is_mixed and os.path.commonpath(list(files))) or f"{len(files)} files"
