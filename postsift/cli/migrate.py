"""postsift migrate"""

import click

from postsift.cli import options


@click.command()
@options.site_options
def migrate() -> None:
    """Copy this host's history, corrections, models and training sets into the shared --database.

    The state folder keeps its own copy, and running this again adds only what is new.
    """
    name, verdicts, learnt, models = options.current_site().history.move_to_shared()
    click.echo(
        f"{name} now has this host's {verdicts} verdicts, {learnt} corrections and {models} models."
    )
