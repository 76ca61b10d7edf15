"""postsift history"""

import json
from dataclasses import replace
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

import click

from postsift.cli import options
from postsift.cli.check import for_people, weights
from postsift.cli.options import printable

if TYPE_CHECKING:
    from postsift.engine.feedback.lesson import Correction, Lesson
    from postsift.engine.site import Site
    from postsift.engine.site.history import Compared
    from postsift.engine.store.entries import HistoryEntry

ACTIONS = ("accept", "tag", "quarantine", "reject", "tempfail", "released")
_SAID = {True: "spam", False: "good", None: "no mark"}


def _moment(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    from postsift.engine.clock import parse_moment

    try:
        return parse_moment(text) if text else None
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@click.option("--id", "name", metavar="QUEUE_ID", help="Explain this message in full.")
@click.option(
    "--from",
    "--sender",
    "sender",
    default="",
    metavar="TEXT",
    help="In the envelope sender or From.",
)
@click.option(
    "--to", "--recipient", "recipient", default="", metavar="TEXT", help="In a recipient."
)
@click.option("--login", default="", help="Sent with this SMTP AUTH login.")
@click.option("--action", type=click.Choice(ACTIONS))
@click.option("--text", default="", help="In the subject, the Message-ID or the kept text.")
@click.option("--host", default="", help="Judged by this host.")
@click.option(
    "--since",
    callback=_moment,
    metavar="TIME",
    help="Such as 12h, 2d, yesterday, monday or 2027-01-31.",
)
@click.option("--until", callback=_moment, metavar="TIME", help="The same forms; not included.")
@click.option("--limit", type=click.IntRange(1, 10**9), default=50, show_default=True, metavar="N")
@click.option("--summary", is_flag=True, help="Count the actions of each day.")
@click.option("--corrections", is_flag=True, help="List the corrections in force instead.")
@click.option("--compare", is_flag=True, help="Compare with the filter that runs before postsift.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@options.site_options
def history(
    name: str | None,
    since: float | None,
    until: float | None,
    limit: int,
    summary: bool,
    corrections: bool,
    compare: bool,
    as_json: bool,
    **wanted: Any,
) -> None:
    """Search past verdicts, the newest first. Times are local."""
    from postsift.engine.store.entries import Search, first_id_at

    search = Search(**wanted, since=first_id_at(since) if since else 0)
    search = replace(search, action=search.action or "")
    search = search if until is None else replace(search, until=first_id_at(until))
    if corrections and (name or summary or search.action or search.host or search.login):
        raise click.UsageError(
            "--corrections does not go with --id, --summary, --action, --host or --login"
        )
    if compare and (name or summary or corrections):
        raise click.UsageError("--compare does not go with --id, --summary or --corrections")
    site = options.current_site()
    if compare:
        _compare(site.history.compare(search, limit + 1), limit, as_json)
    elif name:
        facts = _explained(site.history.entry(name, search.host), site)
        click.echo(json.dumps(facts) if as_json else _in_full(facts))
    elif summary:
        _summarise(site.history.counts_by_day(search, ACTIONS), as_json)
    elif corrections:
        found = site.learning.corrections(search)[: limit + 1]
        print_lines([_correction_line(*each, as_json) for each in found], limit)
    else:
        entries = site.history.search(search, limit + 1)
        print_lines(
            [json.dumps(_facts(e)) if as_json else printable(e.in_short()) for e in entries], limit
        )


def print_lines(lines: list[str], limit: int) -> None:
    for line in lines[:limit]:
        click.echo(line)
    if not lines or len(lines) > limit:
        note = f"There are more than {limit}; see --limit." if lines else "Nothing matches."
        click.echo(note, err=True)


def _facts(entry: "HistoryEntry") -> dict[str, Any]:
    return {
        "id": entry.name,
        "time": local_time(entry.time),
        "host": entry.host,
        "queue_id": entry.queue_id,
        "action": entry.action,
        "score": entry.score,
        "stage": entry.stage,
        "reasons": [reason._asdict() for reason in entry.details.reasons],
        "client": entry.client,
        "helo": entry.details.helo,
        "login": entry.details.login,
        "sender": entry.sender,
        "recipients": entry.recipients,
        "actions": entry.actions,
        "from": entry.author,
        "message_id": entry.message_id,
        "subject": entry.subject,
    } | _old_filter(entry)


def _old_filter(entry: "HistoryEntry") -> dict[str, Any]:
    other = entry.details.other_filter
    return {"old_filter": {"is_spam": other[0], "score": other[1]}} if other else {}


def _compare(compared: "Compared", limit: int, as_json: bool) -> None:
    counts, lines = compared.counts, []
    click.echo(f"{'old filter':12}{'postsift: spam':>16}{'postsift: good':>16}", err=as_json)
    for said, word in _SAID.items():
        click.echo(f"{word:12}{counts[said, True]:16}{counts[said, False]:16}", err=as_json)
    if all(said is None for said, _ in counts):
        hint = "postsift must run after it, with `observe = true` under [actions]"
        click.echo(f"No mail has the old filter's marks: {hint}.", err=True)
        return
    for entry in compared.disputed:
        said, score = entry.details.other_filter or (None, None)
        old = f"old: {_SAID[said]}" + ("" if score is None else f" {score:.1f}")
        line = printable(f"{old:16}  {entry.in_short(entry.intended)}")
        lines.append(json.dumps(_facts(entry)) if as_json else line)
    if lines:
        click.echo("\nThey disagree on:", err=as_json)
        print_lines(lines, limit)


def _explained(entry: "HistoryEntry", site: "Site") -> dict[str, Any]:
    facts = _facts(entry) | {
        "text": "",
        "authentication": " ".join(entry.details.authentication.split()),
    }
    if text := entry.text:
        facts["text"] = text.lesson.extract.text
        facts["attachments"] = [{"name": name, "type": kind} for name, kind in text.attachments]
        facts |= weights(site.model, text.lesson.extract, entry.stage)
    return facts


def _in_full(facts: dict[str, Any]) -> str:
    envelope = {
        "Time": facts["time"],
        "Client": f"{facts['client']} {facts['helo']}".strip(),
        "Login": facts["login"],
        "Sender": facts["sender"],
        "To": ", ".join(facts["recipients"]),
        "Id": facts["message_id"],
    }
    return for_people(
        facts | {"path": f"{facts['host']}/{facts['queue_id']}", "recipients": facts["actions"]},
        envelope,
    )


def _correction_line(correction: "Correction", lesson: "Lesson", as_json: bool) -> str:
    from postsift.engine.site.learning import correction_id

    facts = {
        "time": local_time(correction.time),
        "id": correction_id(correction),
        "label": "spam" if correction.is_spam else "ham",
        "user": correction.user,
        "from": lesson.author,
        "subject": lesson.extract.subject,
    }
    if as_json:
        return json.dumps(facts | {"told_by": correction.voter})
    who = (correction.user or "(site)") + (
        f" (told by {correction.voter})" * bool(correction.voter)
    )
    return printable("  ".join((facts | {"user": who}).values()))


def local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")


def _summarise(days: dict[date, list[int]], as_json: bool) -> None:
    if not as_json:
        click.echo("day       " + "".join(f"{action:>12}" for action in ACTIONS))
    for day, counts in days.items():
        row = {"day": str(day), **dict(zip(ACTIONS, counts, strict=True))}
        click.echo(json.dumps(row) if as_json else str(day) + "".join(f"{n:12}" for n in counts))
