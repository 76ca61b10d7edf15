"""postsift policy"""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from postsift.cli import options
from postsift.cli.options import printable
from postsift.engine.errors import PostsiftError

if TYPE_CHECKING:
    from postsift.engine.mail.mailboxes import Stored
    from postsift.engine.settings.policy import Policy
    from postsift.engine.verdict import Envelope

# The action now, the action then, and which message it is.
Change = tuple[str, str, str]

_edit_options = options.group_of(
    click.argument("entry"),
    click.option("--remove", is_flag=True, help="Take the entry out, of list files too."),
    click.option("--recipient", metavar="A", help="Only for this recipient or domain."),
    options.site_options,
)


@click.group()
@options.site_options
def policy() -> None:
    """Validate, edit and try out the policy."""


@policy.command()
@click.argument("file", type=options.FILE, required=False)
@options.site_options
def check(file: Path | None) -> None:
    """Report every mistake, and entries that can never match or reach too far."""
    from postsift.engine.policy.lint import warnings
    from postsift.engine.policy.load import load_policy

    file = file or options.policy_file()
    for warning in warnings(load_policy(file)):
        click.echo(f"warning: {printable(warning)}", err=True)
    click.echo(f"{file or 'The built-in default policy'} is valid.")


@policy.command()
@click.option("--unverified", is_flag=True, help="Do not require SPF or DKIM: forgeable.")
@_edit_options
def allow(unverified: bool, **given: Any) -> None:
    """Trust an address, domain, *.domain, IP address or network."""
    _edit("allow_unverified" if unverified else "allow", **given)


@policy.command()
@_edit_options
def block(**given: Any) -> None:
    """Refuse an address, domain, *.domain, IP address or network."""
    _edit("block", **given)


def _edit(name: str, entry: str, recipient: str | None, remove: bool) -> None:
    from postsift.engine.origin.lists import parse_entry
    from postsift.engine.policy.edit import edit_list
    from postsift.engine.policy.lint import entry_warnings

    if not (file := options.policy_file()):
        raise PostsiftError("there is no policy file to edit; name one with --policy")
    if changed := edit_list(file, name, entry, recipient, remove):
        done = f"Removed {entry} from" if remove else f"Added {entry} to"
        click.echo(f"{done} {name} in {', '.join(map(str, changed))}.")
    elif remove:
        raise PostsiftError(f"{entry} is not in {name}")
    else:
        click.echo(f"{entry} is in {name} already.")
    for warning in entry_warnings(options.current_policy(), parse_entry(entry)):
        click.echo(f"warning: {printable(warning)}", err=True)


@policy.command()
@click.argument("new", type=options.FILE, metavar="NEW.toml")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@options.envelope_options
@options.site_options
def preview(new: Path, paths: tuple[str, ...], **given: Any) -> None:
    """List the messages whose action a new policy would change. Without PATH: in the history."""
    from postsift.engine.policy.load import load_policy

    policies = options.current_policy(), load_policy(new)
    changes = (
        _in_mail(policies, paths, options.envelope(**given)) if paths else _in_history(policies)
    )
    total = changed = 0
    for before, after, about in changes:
        total += 1
        if before != after:
            changed += 1
            click.echo(printable(f"{before} -> {after}  {about}"))
    click.echo(f"{changed} of {total} messages would get another action.")


def _in_mail(
    policies: Sequence["Policy"], paths: tuple[str, ...], envelope: "Envelope"
) -> Iterator[Change]:
    from postsift.cli.parallel import map_mail
    from postsift.engine.mail.mailboxes import read_paths
    from postsift.engine.scan import scan

    model, feedback = options.current_state().load_model(), options.current_feedback()

    def change(stored: "Stored") -> Change:
        before, after = (scan(envelope, stored.raw, each, model, feedback) for each in policies)
        message = before.message or after.message
        codes = ",".join(reason.code for reason in after.reasons)
        return (
            before.action,
            after.action,
            f"{stored.name}  {codes}  {message.subject[:60] if message else ''}",
        )

    return map_mail(change, read_paths(paths), spread=not envelope.client_ip)


def _in_history(policies: Sequence["Policy"]) -> Iterator[Change]:
    from postsift.engine.preview import action_under
    from postsift.engine.store.history import Search, pages

    model, feedback = options.current_state().load_model(), options.current_feedback()
    with options.current_databases().site_if_any() or nullcontext() as database:
        for page in pages(database, Search()) if database else ():
            for record in page:
                before, after = (
                    action_under(each, record, policies[0], model, feedback) or "unknown"
                    for each in policies
                )
                yield (
                    before,
                    after,
                    f"{record.host}/{record.queue_id}  {record.sender}  {record.subject[:60]}",
                )
