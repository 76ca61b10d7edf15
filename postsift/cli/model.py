"""postsift model"""

import click

from postsift.cli import options


@click.group()
@options.site_options
def model() -> None:
    """List models, and choose the one in use. A running daemon follows within seconds."""


@model.command("list")
@options.site_options
def list_models() -> None:
    """List the models; * marks the current one. A name is the time of training, in UTC."""
    current, manifests = options.current_site().models.listed()
    for name, manifest in manifests.items():
        about = f"{manifest.ham} ham, {manifest.spam} spam" if manifest else "cannot be read"
        about += ", on the starter" if manifest and len(manifest.tiers) > 1 else ""
        click.echo(f"{'*' if name == current else ' '} {name:16} {about}")


@model.command()
@click.argument("name")
@options.site_options
def use(name: str) -> None:
    """Make a model current. The shipped one is called starter."""
    options.current_site().models.use(name)
    click.echo(f"Model {name} is now current.")


@model.command()
@options.site_options
def rollback() -> None:
    """Go back to the model that was in use before, and set aside the training sets added since."""
    name, sets_aside, passed_over = options.current_site().models.roll_back()
    for each in passed_over:
        click.echo(f"Model {each} is passed over: it learnt from a set that was dropped.")
    for each in sets_aside:
        click.echo(f"Training set {each} is set aside; `postsift sets restore {each}` undoes that.")
    click.echo(f"Model {name} is now current.")
