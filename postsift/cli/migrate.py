"""postsift migrate"""

import click

from postsift.cli import options
from postsift.engine.errors import PostsiftError


@click.command()
@options.site_options
def migrate() -> None:
    """Copy this host's history, corrections and models into the shared --database.

    The state folder keeps its own copy, and running this again adds only what is new.
    """
    from postsift.engine.store import corrections
    from postsift.engine.store.courier import move_to_shared
    from postsift.engine.store.databases import Databases
    from postsift.engine.store.models import Models

    databases = options.current_databases()
    if not databases.url:
        raise PostsiftError("name the shared database with --database or POSTSIFT_DATABASE")
    with databases.site(patience=600) as shared, Databases(databases.state).local() as own:
        verdicts = move_to_shared(own, shared, Models(databases.state, shared))
        learnt = sum(1 for _ in corrections.lessons(own))
        models = len(databases.state.model_names())
        click.echo(
            f"{shared.name} now has this host's {verdicts} verdicts, "
            f"{learnt} corrections and {models} models."
        )
