"""postsift quarantine"""

import json
import sys
import time
from typing import TYPE_CHECKING, Any

import click

from postsift.cli import options
from postsift.cli.history import local_time, print_lines
from postsift.cli.options import printable
from postsift.engine.errors import PostsiftError

if TYPE_CHECKING:
    from collections.abc import Callable

    from postsift.engine.store.held import Copy, Held

_STATES = {"releasing": "to be released", "tagging": "to be sent tagged"}
_ids = click.argument("names", nargs=-1, required=True, metavar="ID...")
_to = click.option("--to", multiple=True, metavar="A", help="Only for this recipient; repeatable.")


@click.group()
@options.site_options
def quarantine() -> None:
    """Held mail. An ID is the one that `list` gives, or the MTA's queue id."""


@quarantine.command("list")
@click.option("--to", default="", metavar="A", help="Held for this mailbox.")
@click.option("--from", "sender", default="", metavar="TEXT", help="In the sender or From.")
@click.option("--text", default="", help="In the subject.")
@click.option("--all", "everything", is_flag=True, help="Released and deleted mail too.")
@click.option("--limit", type=click.IntRange(1, 10**9), metavar="N", help="Default: all of it.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@options.site_options
def list_(
    to: str, sender: str, text: str, everything: bool, limit: int | None, as_json: bool
) -> None:
    """List held mail, the newest first."""
    from postsift.engine.store.held import ANY_STATE, WAITING, HeldSearch

    search = HeldSearch(to, sender, text, ANY_STATE if everything else WAITING)
    limit = limit or 10**9
    found = options.current_site().quarantine.list(search, limit + 1)
    print_lines([json.dumps(_facts(each)) if as_json else _in_short(each) for each in found], limit)


@quarantine.command()
@click.argument("name", metavar="ID")
@click.option("--raw", is_flag=True, help="Only the message, byte for byte. Not for a terminal.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@options.site_options
def show(name: str, raw: bool, as_json: bool) -> None:
    """Show a held message, and why it is held for each recipient."""
    from postsift.engine.store.held import FINISHED

    message, data = options.current_site().quarantine.show(name)
    if raw and not data:
        raise PostsiftError(f"{message.id} was released or deleted, and its bytes are gone")
    if raw and not sys.stdout.isatty():
        click.echo(data, nl=False)
        return
    # What was deleted is there only to be restored.
    is_over = all(copy.state in FINISHED for copy in message.copies)
    text = "" if is_over and not raw else data.decode(errors="replace").replace("\r\n", "\n")
    if as_json:
        click.echo(json.dumps(_facts(message) | {"message": text}))
        return
    for line in [*([] if raw else _in_full(message)), *text.splitlines()]:
        click.echo(printable(line.expandtabs()))


@quarantine.command()
@_ids
@_to
@click.option(
    "--learn", "--ham", is_flag=True, help="Also learn it as ham: for the site, or for each --to."
)
@options.site_options
def release(names: tuple[str, ...], to: tuple[str, ...], learn: bool) -> None:
    """Deliver held mail to its recipients, without spam marks."""
    site = options.current_site()

    def release_one(name: str) -> None:
        copies, not_learnt = site.quarantine.release(name, _who(), to, learn)
        if done := [copy.address for copy in copies if copy.state == "released"]:
            click.echo(printable(f"Released {name} to {', '.join(done)}."))
        if learn and not not_learnt:
            click.echo(printable(f"Learnt it as ham for {', '.join(to) or 'the site'}."))
        faults = [_not_released(name, copy) for copy in copies if copy.state != "released"]
        if faults := faults + [f"{name} was not learnt: {not_learnt}"] * bool(not_learnt):
            raise PostsiftError("\n".join(faults))

    _for_each(names, release_one)


@quarantine.command()
@_ids
@_to
@options.site_options
def delete(names: tuple[str, ...], to: tuple[str, ...]) -> None:
    """Delete held mail. `restore` brings it back within an hour."""
    held = options.current_site().quarantine
    _for_each(names, lambda name: _report("Deleted", name, *held.delete(name, _who(), to)))


@quarantine.command()
@_ids
@_to
@options.site_options
def restore(names: tuple[str, ...], to: tuple[str, ...]) -> None:
    """Undo a delete."""
    held = options.current_site().quarantine
    _for_each(names, lambda name: _report("Restored", name, *held.restore(name, _who(), to)))


@quarantine.command()
@click.option("--again", is_flag=True, help="Also to those who have had one today.")
@options.site_options
def digest(again: bool) -> None:
    """Send today's digests now. The daemon sends them by itself at `digest_hour`."""
    sent = options.current_site(create=True).quarantine.send_digests(again)
    for address, count in sent.listed.items():
        click.echo(printable(f"Told {address} of {count} held message{'s' * (count != 1)}."))
    for address in sent.postponed:
        click.echo(printable(f"{address} has had today's digest; --again sends another."))
    if sent.faults:
        raise PostsiftError("\n".join(sent.faults))
    if not (sent.listed or sent.postponed):
        click.echo("No mail was held since the last digests.")


def _for_each(names: tuple[str, ...], act: "Callable[[str], None]") -> None:
    """One that fails does not stop the others."""
    faults = []
    for name in names:
        try:
            act(name)
        except PostsiftError as error:
            faults.append(str(error))
    if faults:
        raise PostsiftError("\n".join(faults))


def _report(verb: str, name: str, *addresses: str) -> None:
    click.echo(printable(f"{verb} {name} for {', '.join(addresses)}."))


def _not_released(name: str, copy: "Copy") -> str:
    then = "It is still held" if copy.state == "held" else "It is kept, and the daemon tries again"
    return f"{name} was not handed over for {copy.address}: {copy.fault or 'not yet'}. {then}."


def _who() -> str:
    return printable(options.acting_user())


def _facts(message: "Held") -> dict[str, Any]:
    return {
        "id": message.id,
        "time": local_time(message.time),
        "host": message.host,
        "queue_id": message.queue_id,
        "client": message.client,
        "sender": message.sender,
        "from": message.author,
        "subject": message.subject,
        "size": message.size,
        "score": max(copy.score for copy in message.copies),
        "recipients": [copy.address for copy in message.copies],
        "copies": [
            {
                "recipient": copy.address,
                "state": copy.state,
                "score": copy.score,
                "reasons": [reason._asdict() for reason in copy.reasons],
                "changed": local_time(copy.changed),
                "by": copy.who,
                "told": local_time(copy.told) if copy.told else None,
                "fault": copy.fault,
            }
            for copy in message.copies
        ],
    }


def _in_short(message: "Held") -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(message.time))
    shown = [
        copy.address + f"({_STATES.get(copy.state, copy.state)})" * (copy.state != "held")
        for copy in message.copies[:3]
    ]
    more = f",+{len(message.copies) - 3}" * (len(message.copies) > 3)
    route = f"{message.sender or message.author or '<>'} -> {','.join(shown)}{more}"
    score = max(copy.score for copy in message.copies)
    return printable(f"{message.id}  {when}  {score:6.1f}  {route}  {message.subject[:60]}")


def _in_full(message: "Held") -> list[str]:
    lines = [
        f"Id:      {message.id}, and {message.host}/{message.queue_id} in the history",
        f"Time:    {local_time(message.time)}",
        f"Client:  {message.client} {message.login}".rstrip(),
        f"Sender:  {message.sender or '<>'}",
    ]
    for copy in message.copies:
        state = _STATES.get(copy.state, copy.state)
        state += f" by {copy.who} at {local_time(copy.changed)}" * (
            copy.state != "held" and bool(copy.who)
        )
        state += f", told at {local_time(copy.told)}" * bool(copy.told)
        lines.append(f"To:      {copy.address}: {copy.score:.1f} points, {state}")
        lines += [f"         the last hand-over failed: {copy.fault}"] * bool(copy.fault)
        lines += [f"         {r.points:+6.1f}  {r.code}: {r.text}" for r in copy.reasons]
    return [*lines, ""]
