"""postsift learn"""

from typing import TYPE_CHECKING

import click

from postsift.cli import options
from postsift.engine.errors import PostsiftError

if TYPE_CHECKING:
    from postsift.engine.feedback.lesson import Lesson
    from postsift.engine.store.database import Database


@click.command()
@click.argument("label", type=click.Choice(["spam", "ham", "forget"]))
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--id", "ids", multiple=True, metavar="QUEUE_ID", help="A message in the history.")
@click.option("--user", metavar="A", help="For this recipient, not for the site.")
@click.option("--all-users", is_flag=True, help="With forget: every user's correction too.")
@options.site_options
def learn(
    label: str, paths: tuple[str, ...], ids: tuple[str, ...], user: str | None, all_users: bool
) -> None:
    """Correct a verdict, or take a correction back. Without PATH or --id, reads standard input."""
    from postsift.engine.mail.addresses import canonical_address
    from postsift.engine.store import corrections

    if user is not None and not (user := canonical_address(user)):
        raise click.BadParameter("it must be an address or a mailbox name", param_hint="--user")
    if all_users and (user or label != "forget"):
        raise click.UsageError("--all-users goes with forget, and without --user")
    databases = options.current_databases(create=True)
    lessons, model = _read(paths or (() if ids else ("-",))), databases.state.load_model()
    is_spam = None if label == "forget" else label == "spam"
    with databases.site() as database:
        lessons += [_from_history(database, name) for name in ids]
        users = corrections.users_of(database, lessons) if all_users else [user or ""]
        changed = sum(corrections.learn(database, lessons, each, is_spam, model) for each in users)
        others = [each for each in corrections.users_of(database, lessons) if each and not user]
    done = f"Forgot {changed}" if is_spam is None else f"Learnt {changed} as {label}"
    rest = "had no correction" if is_spam is None else "had that label already"
    unchanged = f"; {len(lessons) - changed} {rest}" if changed < len(lessons) else ""
    click.echo(f"{done} for {user or 'the site'}{unchanged}.")
    if others:
        names = options.printable(", ".join(others[:10]))
        click.echo(f"Users' own corrections stay ({names}); `learn forget --all-users` ends them.")


def _read(paths: tuple[str, ...]) -> list["Lesson"]:
    from postsift.engine.feedback.lesson import read_lesson
    from postsift.engine.mail.limits import LimitError
    from postsift.engine.mail.mailboxes import read_paths

    tag, lessons = options.current_policy().actions.subject_prefix, []
    for name, raw in read_paths(paths):
        try:
            lessons.append(read_lesson(raw, tag))
        except LimitError as error:
            raise PostsiftError(f"{name}: {error}; nothing was learnt") from error
    return lessons


def _from_history(database: "Database", name: str) -> "Lesson":
    from postsift.cli.history import correction_id, find_record
    from postsift.engine.store.corrections import lessons

    if name.startswith(correction_id("")):
        for correction, lesson in lessons(database):
            if correction_id(correction.digest) == name:
                return lesson
        raise PostsiftError(f"there is no correction {name}")
    if not (kept := find_record(database, name).text):
        raise PostsiftError(f"the history has no text for {name}; give the message itself")
    return kept.lesson
