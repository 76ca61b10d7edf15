"""postsift model"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from postsift.cli import options

if TYPE_CHECKING:
    from postsift.engine.store.models import Models


@click.group()
@options.site_options
def model() -> None:
    """List models, and choose the one in use. A running daemon follows within seconds."""


@model.command("list")
@options.site_options
def list_models() -> None:
    """List the models; * marks the current one. A name is the time of training, in UTC."""
    with _models() as models:
        current = models.in_order_of_use()[0]
        for name, manifest in models.manifests().items():
            about = f"{manifest.ham} ham, {manifest.spam} spam" if manifest else "cannot be read"
            about += ", on the starter" if manifest and len(manifest.tiers) > 1 else ""
            click.echo(f"{'*' if name == current else ' '} {name:16} {about}")


@model.command()
@click.argument("name")
@options.site_options
def use(name: str) -> None:
    """Make a model current. The shipped one is called starter."""
    with _models() as models:
        models.use(name)
    click.echo(f"Model {name} is now current.")


@model.command()
@options.site_options
def rollback() -> None:
    """Go back to the model that was in use before the current one."""
    with _models() as models:
        click.echo(f"Model {models.roll_back()} is now current.")


@contextmanager
def _models() -> Iterator["Models"]:
    from postsift.engine.store.models import Models

    databases = options.current_databases()
    with databases.shared() as shared:
        yield Models(databases.state, shared)
