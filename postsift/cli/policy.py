"""postsift policy"""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from postsift.cli import options
from postsift.cli.options import printable
from postsift.engine.errors import PostsiftError

if TYPE_CHECKING:
    from postsift.engine.mail.mailboxes import Stored
    from postsift.engine.origin.listed import ListName
    from postsift.engine.settings.policy import Policy
    from postsift.engine.site import Site
    from postsift.engine.verdict import Envelope

# The action now, the action then, and which message it is. An action is None if it is not known.
Change = tuple[str | None, str | None, str]

_SUSPEND = "`postsift accounts suspend {}`"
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
def block(entry: str, recipient: str | None, remove: bool) -> None:
    """Refuse an address, domain, *.domain, IP address or network, or suspend a login.

    For a user who logs in, only their address or their login counts.
    """
    from postsift.engine.site.blocking import key_if_any, known_logins, login_meant, logins_missed

    site, key = options.current_site(), key_if_any(entry)
    logins = known_logins(site)
    if login := "" if recipient else login_meant(entry, logins):
        (site.accounts.resume if remove else site.accounts.suspend)(login, options.acting_user())
        done = (
            "Resumed the login {}." if remove else "Suspended the login {}. Its mail is deferred."
        )
        click.echo(done.format(printable(login)))
        # A login such as pat.smith reads as a domain too.
        if not key:
            return
    try:
        _edit("block", entry, recipient, remove)
    except PostsiftError:
        if not key:
            click.echo(f"To stop a login, use {_SUSPEND.format('LOGIN')}.", err=True)
        raise
    if remove or login or not logins:
        return
    if "@" not in str(key):
        click.echo(f"It does not apply to users who log in; {_SUSPEND.format('LOGIN')} stops one.")
        return
    for missed in logins_missed(str(key), logins, site.policy):
        text = f"the login {missed} can still send under any other address"
        remedy = f"{_SUSPEND.format(shlex.quote(missed))} stops all of its mail"
        click.echo(printable(f"warning: {text}; {remedy}"), err=True)


def _edit(name: "ListName", entry: str, recipient: str | None, remove: bool) -> None:
    changed, warnings = options.current_site().lists.edit(name, entry, recipient, remove)
    if changed:
        done = f"Removed {entry} from" if remove else f"Added {entry} to"
        click.echo(f"{done} {name} in {', '.join(map(str, changed))}.")
    else:
        click.echo(f"{entry} is in {name} already.")
    for warning in warnings:
        click.echo(f"warning: {printable(warning)}", err=True)


@policy.command()
@click.argument("new", type=options.FILE, metavar="NEW.toml")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@options.envelope_options
@options.site_options
def preview(new: Path, paths: tuple[str, ...], **given: Any) -> None:
    """List the messages whose action a new policy would change. Without PATH: in the history."""
    from postsift.engine.policy.load import load_policy

    site, proposed = options.current_site(), load_policy(new)
    if paths:
        changes = _in_mail(site, proposed, paths, options.envelope(**given))
    else:
        changes = (
            (now, then, f"{entry.host}/{entry.queue_id}  {entry.sender}  {entry.subject[:60]}")
            for entry, now, then in site.history.preview(proposed)
        )
    total = changed = unknown = 0
    for before, after, about in changes:
        total += 1
        unknown += not after
        if after and before != after:
            changed += 1
            click.echo(printable(f"{before or 'unknown'} -> {after}  {about}"))
        elif before and not after:
            click.echo(printable(f"{before} -> unknown  {about}"))
    click.echo(f"{changed} of {total} messages would get another action.")
    if unknown:
        click.echo(f"For {unknown} that is unknown: it depends on text that the history lacks.")


def _in_mail(
    site: "Site", proposed: "Policy", paths: tuple[str, ...], envelope: "Envelope"
) -> Iterator[Change]:
    from postsift.cli.parallel import map_mail
    from postsift.engine.mail.mailboxes import read_paths
    from postsift.engine.scan import scan

    model, feedback = site.model, site.feedback
    policies = site.policy_in_force, proposed.with_listed(feedback.listed)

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
