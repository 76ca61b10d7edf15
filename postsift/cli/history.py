"""postsift history"""

import json
import re
import time
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Any

import click

from postsift.cli import options
from postsift.cli.check import for_people, weights
from postsift.cli.options import printable
from postsift.engine.errors import PostsiftError

if TYPE_CHECKING:
    from postsift.engine.store.database import Database
    from postsift.engine.store.entries import HistoryEntry
    from postsift.engine.store.history import Search

ACTIONS = ("accept", "tag", "quarantine", "reject", "tempfail")
_UNITS = {"m": 60, "h": 3600, "d": 86400}
_NAMESAKES = 10


def _moment(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if not text:
        return None
    if ago := re.fullmatch(r"(\d{1,4})([mhd])", text):
        return time.time() - int(ago[1]) * _UNITS[ago[2]]
    try:
        return min(max(datetime.fromisoformat(text).timestamp(), 0), 2**33)
    except (ValueError, OverflowError):
        raise click.BadParameter(
            "write it as 30m, 12h, 2d, 2027-01-31 or 2027-01-31T14:00"
        ) from None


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
@click.option("--action", type=click.Choice(ACTIONS))
@click.option("--text", default="", help="In the subject, the Message-ID or the kept text.")
@click.option("--host", default="", help="Judged by this host.")
@click.option("--since", callback=_moment, metavar="TIME", help="Such as 12h, 2d or 2027-01-31.")
@click.option("--until", callback=_moment, metavar="TIME", help="The same forms; not included.")
@click.option("--limit", type=click.IntRange(1, 10**9), default=50, show_default=True, metavar="N")
@click.option("--summary", is_flag=True, help="Count the actions of each day.")
@click.option("--corrections", is_flag=True, help="List the corrections in force instead.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@options.site_options
def history(
    name: str | None,
    since: float | None,
    until: float | None,
    limit: int,
    summary: bool,
    corrections: bool,
    as_json: bool,
    **wanted: Any,
) -> None:
    """Search past verdicts, the newest first. Times are local."""
    from postsift.engine.store.entries import first_id_at
    from postsift.engine.store.history import Search, latest

    search = Search(**wanted, since=first_id_at(since) if since else 0)
    search = search if until is None else replace(search, until=first_id_at(until))
    if not (database := options.current_databases().site_if_any()):
        if name:
            raise PostsiftError(f"there is no {name} in the history, which is empty")
        click.echo("The history is empty.", err=True)
        return
    with database:
        if name:
            facts = _explained(find_record(database, name, search.host))
            click.echo(json.dumps(facts) if as_json else _in_full(facts))
        elif corrections:
            _list_corrections(database, limit, as_json)
        elif summary:
            _summarise(database, search, as_json)
        else:
            records = latest(database, search, limit + 1)
            for record in records[:limit]:
                click.echo(json.dumps(_facts(record)) if as_json else _in_short(record))
            if not records or len(records) > limit:
                click.echo(
                    f"There are more than {limit}; see --limit." if records else "Nothing matches.",
                    err=True,
                )


def find_record(database: "Database", name: str, host: str = "") -> "HistoryEntry":
    """`name` is QUEUE_ID or HOST/QUEUE_ID, or the id that `history --json` gives."""
    from postsift.engine.store.history import Search, latest, pages

    prefix, _, queue_id = name.rpartition("/")
    search = Search(host=prefix.lower() or host, queue_id=queue_id or "?")
    if re.fullmatch(r"@\d{1,19}", queue_id) and int(queue_id[1:]) < search.until:
        search = replace(search, queue_id="", since=int(queue_id[1:]), until=int(queue_id[1:]) + 1)
    found = latest(database, search, _NAMESAKES)
    # A recipient that was refused at RCPT has a row under the message's queue id too.
    found = [record for record in found if record.details.sender] or found
    if not found:
        raise PostsiftError(f"there is no {name} in the history")
    if len(found) > 1:
        choices = "".join(f"\n--id {r.host}/@{r.id}  {_in_short(r)}" for r in found)
        raise PostsiftError(f"several messages have the queue id {name}; choose one:{choices}")
    return next(
        pages(database, Search(host=found[0].host, since=found[0].id, until=found[0].id + 1))
    )[0]


def _facts(record: "HistoryEntry") -> dict[str, Any]:
    return {
        "id": f"{record.host}/@{record.id}",
        "time": _local_time(record.time),
        "host": record.host,
        "queue_id": record.queue_id,
        "action": record.action,
        "score": record.score,
        "stage": record.stage,
        "reasons": [reason._asdict() for reason in record.details.reasons],
        "client": record.client,
        "helo": record.details.helo,
        "sender": record.sender,
        "recipients": record.recipients,
        "from": record.author,
        "message_id": record.message_id,
        "subject": record.subject,
    }


def _explained(record: "HistoryEntry") -> dict[str, Any]:
    facts = _facts(record) | {
        "text": "",
        "authentication": " ".join(record.details.authentication.split()),
    }
    if kept := record.text:
        facts["text"] = kept.lesson.extract.text
        facts["attachments"] = [{"name": name, "type": kind} for name, kind in kept.attachments]
        facts |= weights(options.current_state().load_model(), kept.lesson.extract, record.stage)
    return facts


def _in_full(facts: dict[str, Any]) -> str:
    envelope = {
        "Time": facts["time"],
        "Client": f"{facts['client']} {facts['helo']}".strip(),
        "Sender": facts["sender"],
        "To": ", ".join(facts["recipients"]),
        "Id": facts["message_id"],
    }
    return for_people(
        facts | {"path": f"{facts['host']}/{facts['queue_id']}", "recipients": {}}, envelope
    )


def _in_short(record: "HistoryEntry") -> str:
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.time))
    name = f"{record.host}/{record.queue_id or f'@{record.id}'}"
    route = f"{record.sender or record.author or '<>'} -> {','.join(record.recipients[:3])}"
    return printable(
        f"{when}  {name}  {record.action:10} {record.score:6.1f}  {route}  {record.subject[:60]}"
    )


def correction_id(digest: str) -> str:
    return f"correction:{digest[:12]}"


def _list_corrections(database: "Database", limit: int, as_json: bool) -> None:
    from postsift.engine.store.corrections import lessons

    for correction, lesson in list(lessons(database))[::-1][:limit]:
        facts = {
            "time": _local_time(correction.time),
            "id": correction_id(correction.digest),
            "label": "spam" if correction.is_spam else "ham",
            "user": correction.user,
            "from": lesson.author,
            "subject": lesson.extract.subject,
        }
        for_site = facts | {"user": correction.user or "(site)"}
        click.echo(json.dumps(facts) if as_json else printable("  ".join(for_site.values())))


def _local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")


def _summarise(database: "Database", search: "Search", as_json: bool) -> None:
    from postsift.engine.store.entries import first_id_at
    from postsift.engine.store.history import count_actions, first_time

    if not as_json:
        click.echo("day       " + "".join(f"{action:>12}" for action in ACTIONS))
    day = date.fromtimestamp(first_time(database) or time.time())
    while day <= date.today():
        start, end = (first_id_at(time.mktime((day + timedelta(n)).timetuple())) for n in (0, 1))
        of_day = replace(search, since=max(search.since, start), until=min(search.until, end))
        if any(counts := count_actions(database, of_day, ACTIONS)):
            row = {"day": str(day), **dict(zip(ACTIONS, counts, strict=True))}
            click.echo(
                json.dumps(row) if as_json else str(day) + "".join(f"{n:12}" for n in counts)
            )
        day += timedelta(1)
