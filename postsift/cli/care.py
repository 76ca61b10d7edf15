"""postsift backup, restore and erase"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from postsift.cli import options
from postsift.cli.history import local_time
from postsift.cli.options import printable
from postsift.engine.errors import PostsiftError

if TYPE_CHECKING:
    from postsift.engine.care.backup import Contents


@click.command()
@click.argument("file", type=options.FILE)
@options.site_options
def backup(file: Path) -> None:
    """Write the database, held mail, models, training sets and policy into one private FILE.

    The daemon may go on running. An earlier backup of that name is replaced.
    """
    contents = options.current_site().care.back_up(file)
    click.echo(f"{file} ({file.stat().st_size / 1e6:,.1f} MB) holds {_in_words(contents)}.")


@click.command()
@click.argument("file", type=options.FILE)
@click.option("--force", is_flag=True, help="Write over the state and the policy that are there.")
@options.site_options
def restore(file: Path, force: bool) -> None:
    """Make this site what it was when the backup FILE was taken. Stop the daemon first."""
    from postsift.engine.site import Site
    from postsift.engine.state import SYSTEM_STATE, StateFolder
    from postsift.engine.store.databases import Databases

    named = options.site_setting("state")
    state = StateFolder(Path(named).absolute()) if named else StateFolder.find(None)
    usual_policy = options.SYSTEM_POLICY if state.folder == SYSTEM_STATE else None
    databases = Databases(state, options.site_setting("database"))
    site = Site(databases, options.policy_file() or usual_policy)
    manifest, contents, notes = site.care.restore(file, force)
    origin = printable(f"{manifest.host} at {local_time(manifest.time)}")
    click.echo(f"{state.folder} now has {_in_words(contents)}, from {origin}.")
    for note in notes:
        click.echo(printable(note), err=True)


@click.command()
@click.argument("address")
@click.option("--yes", is_flag=True, help="Do not ask.")
@options.site_options
def erase(address: str, yes: bool) -> None:
    """Remove all that is kept of the person with this ADDRESS or login. It first shows what."""
    care = options.current_site(create=True).care
    erasure = care.erasure_of(address)
    names = printable(", ".join(erasure.names))
    found = "This goes" if erasure.counts else "Nothing is kept"
    click.echo(f"Looked for {names}, with any tag. {found}{':' if erasure.counts else '.'}")
    for what, count in erasure.counts.items():
        click.echo(f"  - {what}: {count:,}")
    click.echo("This remains:")
    for what in erasure.remains:
        click.echo(f"  - {printable(what)}")
    if not yes and not (erasure.counts and sys.stdin.isatty() and click.confirm("Erase it?")):
        click.echo("Nothing was changed." + " Give --yes to erase it." * bool(erasure.counts))
        return
    care.erase(erasure, options.acting_user())
    if erasure.unfinished:
        raise PostsiftError("\n".join([*erasure.unfinished, "all else is erased; run this again"]))
    click.echo("Erased.")


def _in_words(contents: "Contents") -> str:
    kinds = ("verdict", "correction", "model", "policy file")
    said = [f"{n} {kind}{'s' * (n != 1)}" for n, kind in zip(contents, kinds, strict=True)]
    return f"{', '.join(said[:-1])} and {said[-1]}"
