"""postsift learn"""

import click

from postsift.cli import options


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
    from postsift.engine.mail.mailboxes import read_paths

    if user is not None and not (user := canonical_address(user)):
        raise click.BadParameter("it must be an address or a mailbox name", param_hint="--user")
    if all_users and (user or label != "forget"):
        raise click.UsageError("--all-users goes with forget, and without --user")
    learning = options.current_site(create=True).learning
    lessons = learning.lessons_in(read_paths(paths or (() if ids else ("-",))))
    lessons += map(learning.lesson_named, ids)
    is_spam = None if label == "forget" else label == "spam"
    changed, others = learning.learn(lessons, is_spam, user or "", all_users)
    done = f"Forgot {changed}" if is_spam is None else f"Learnt {changed} as {label}"
    rest = "had no correction" if is_spam is None else "had that label already"
    unchanged = f"; {len(lessons) - changed} {rest}" if changed < len(lessons) else ""
    click.echo(f"{done} for {user or 'the site'}{unchanged}.")
    if others:
        names = options.printable(", ".join(others[:10]))
        click.echo(f"Users' own corrections stay ({names}); `learn forget --all-users` ends them.")
