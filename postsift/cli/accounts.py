"""postsift accounts"""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from postsift.cli import options
from postsift.cli.history import local_time
from postsift.cli.options import printable

if TYPE_CHECKING:
    from postsift.engine.site.accounts import Account, Changed

_COLUMNS = ("last hour", "today", "35 days", "messages", "like spam", "stopped")


@click.group()
@options.site_options
def accounts() -> None:
    """See, suspend and resume the logins that send mail."""


@accounts.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@options.site_options
def list_accounts(as_json: bool) -> None:
    """List the logins of the last 35 days, those with an alert first.

    The first three figures count recipients, and the others are for the 35 days.
    """
    if not (found := options.current_site().accounts.list()):
        click.echo("No login has sent mail yet.", err=True)
    elif as_json:
        click.echo("\n".join(json.dumps(_facts(each)) for each in found))
    else:
        click.echo("state    " + "".join(f"{name:>11}" for name in _COLUMNS) + "  login")
        click.echo("\n".join(printable(line) for each in found for line in _lines(each)))


@accounts.command()
@click.argument("login")
@options.site_options
def suspend(login: str) -> None:
    """Defer all mail of a login with 451, until it is resumed."""
    changed = options.current_site().accounts.suspend(login, options.acting_user())
    was = changed.before.is_suspended
    _say(changed, "{} is suspended already." if was else "Suspended {}. Its mail is deferred.")


@accounts.command()
@click.argument("login")
@options.site_options
def resume(login: str) -> None:
    """Let a login send again. This also ends its alert, and starts its hourly counts again."""
    changed = options.current_site().accounts.resume(login, options.acting_user())
    done = "Resumed {}." if changed.before.is_suspended else "{} was not suspended."
    _say(changed, f"{done} Its hourly counts start again.")


def _say(changed: "Changed", text: str) -> None:
    click.echo(text.format(printable(changed.login)))
    for warning in changed.warnings:
        click.echo(f"warning: {printable(warning)}", err=True)


def _state(account: "Account") -> str:
    if account.suspension.is_suspended:
        return "suspended"
    return "alert" if account.open_alert else "active"


def _lines(account: "Account") -> list[str]:
    total, (is_suspended, who, when) = account.total, account.suspension
    figures = account.last_hour, account.today.recipients, total.recipients
    row = "".join(f"{n:11}" for n in (*figures, total.messages, total.spam, total.stopped))
    notes = [(each.time, f"alert: {each.text}") for each in account.alerts[:1]]
    notes += [(when, f"{'suspended' if is_suspended else 'resumed'} by {who}")] if when else []
    below = [f"{'':11}{local_time(moment)}  {text}" for moment, text in sorted(notes)]
    return [f"{_state(account):9}{row}  {account.login}", *below]


def _facts(account: "Account") -> dict[str, Any]:
    total, today = asdict(account.total), asdict(account.today)
    latest, _ = total.pop("time"), today.pop("time")
    is_suspended, who, when = account.suspension
    return {
        "login": account.login,
        "state": _state(account),
        "suspended": is_suspended,
        "changed_by": who or None,
        "changed": local_time(when) if when else None,
        "last_message": local_time(latest) if latest else None,
        "last_hour": account.last_hour,
        **total,
        "today": today,
        "alerts": [each._asdict() | {"time": local_time(each.time)} for each in account.alerts],
    }
