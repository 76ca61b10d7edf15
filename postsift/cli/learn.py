"""postsift learn"""

import click

from postsift.cli import options


@click.command()
@click.argument("label", type=click.Choice(["spam", "ham", "forget"]))
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--attached", is_flag=True, help="The messages that each input carries, not itself.")
@click.option("--id", "ids", multiple=True, metavar="QUEUE_ID", help="A message in the history.")
@click.option("--user", metavar="A", help="For this recipient, not for the site.")
@click.option("--all-users", is_flag=True, help="With forget: every user's correction too.")
@options.site_options
def learn(
    label: str,
    paths: tuple[str, ...],
    attached: bool,
    ids: tuple[str, ...],
    user: str | None,
    all_users: bool,
) -> None:
    """Correct a verdict, or take a correction back. Without PATH or --id, reads standard input."""
    from postsift.engine.mail.addresses import canonical_address
    from postsift.engine.mail.mailboxes import read_attached, read_paths

    if user is not None and not (user := canonical_address(user)):
        raise click.BadParameter("it must be an address or a mailbox name", param_hint="--user")
    if all_users and (user or label != "forget"):
        raise click.UsageError("--all-users goes with forget, and without --user")
    if attached and ids:
        raise click.UsageError("--attached goes with PATH; the history keeps no attachments")
    paths = paths or (() if ids else ("-",))
    # Release 0.1.0 learnt any text, and that can still be forgotten.
    mail = (
        read_attached(paths)
        if attached
        else read_paths(paths, label != "forget", as_ham=label == "ham")
    )
    learning = options.current_site(create=True).learning
    lessons = learning.lessons_in(mail)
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
