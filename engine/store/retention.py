"""Removes what is past the policy's limits, and never more than every host wants removed."""

import time
from dataclasses import replace

import msgspec
from sqlalchemy import ColumnElement, Table, and_, bindparam, delete, or_, select, true, update

from postsift.engine.reasons import CODES
from postsift.engine.settings.sections import History
from postsift.engine.store import accounts, corrections, counters, greylist, sieves
from postsift.engine.store.database import Database
from postsift.engine.store.entries import IDS_A_MINUTE, Details, first_id_at
from postsift.engine.store.history import first_id
from postsift.engine.store.recording import without_quotations
from postsift.engine.store.schema import set_setting, setting
from postsift.engine.store.tables import extracts, history, hosts, recipients, sizes

# In place of a size, for a minute whose subjects are gone as well as its extracts.
_WIPED = -1
_MINUTES_AT_ONCE = 10
_LONGEST_STEP = 600.0
_SILENT_HOST_DAYS = 30


def prune(database: Database, limits: History, host: str | None = None) -> History:
    """Give `host` for a database that several share. Returns the limits that were applied."""
    now = steady_time(database)
    if host is not None:
        limits = _limits_of_site(database, host, limits, now)
    has_wiped = _prune_history(database, limits, now)
    corrections.prune_contacts(database, now)
    counters.prune(database, now)
    accounts.prune(database, now)
    greylist.prune(database, now)
    scrubbed = setting(database, "scrubbed")
    if has_wiped or (scrubbed and limits.keeps_text):
        set_setting(database, "scrubbed", scrubbed := "")
    if not (limits.keeps_text or scrubbed) and database.settle(scrubs=True):
        set_setting(database, "scrubbed", "yes")
    return limits


def steady_time(database: Database) -> float:
    """The time by which things expire. It follows the clock, but not its jumps.

    A clock that was set forward cannot be told from a long stop. So this time catches up at double
    speed, and all at once when nothing from before the gap is left to lose.
    """
    with database.transaction():
        steady, before = map(float, setting(database, "clock").split())
        now = time.time()
        steady = min(steady + 2 * min(max(now - before, 0), _LONGEST_STEP), now)
        if (oldest := first_id(database)) is None or oldest > first_id_at(steady):
            steady = now
        set_setting(database, "clock", f"{steady} {now}")
    return steady


def announce(database: Database, host: str, limits: History, now: float) -> None:
    """Says what a host wants kept. If that is no text, its own goes whatever the others want."""
    wanted = {
        "days": limits.days,
        "megabytes": limits.megabytes,
        "keeps_text": int(limits.keeps_text),
        "seen": now,
    }
    kept_text = database.value(select(hosts.c.keeps_text).where(hosts.c.name == host))
    if kept_text != 0 and not limits.keeps_text:
        for minutes in _in_portions([row.minute for row in database.rows(_SIZES)]):
            _wipe(database, minutes, host)
    insert = database.insert(hosts).values(name=host, **wanted)
    database.execute(insert.on_conflict_do_update(index_elements=["name"], set_=wanted))


_SIZES = select(sizes).order_by(sizes.c.minute)


def _limits_of_site(database: Database, host: str, own: History, now: float) -> History:
    announce(database, host, own, now)
    database.execute(delete(hosts).where(hosts.c.seen < now - _SILENT_HOST_DAYS * 86400))
    wanted = database.rows(select(hosts))
    return replace(
        own,
        days=max(row.days for row in wanted),
        megabytes=max(row.megabytes for row in wanted),
        text=any(row.keeps_text for row in wanted),
    )


def _prune_history(database: Database, limits: History, now: float) -> bool:
    """By age, and then by size: old extracts go before any verdict does.

    Returns whether text went that is not to be kept at all.
    """
    minutes = database.rows(_SIZES)
    oldest = first_id_at(now - limits.days * 86400) // IDS_A_MINUTE
    # Some room is left for what comes in before the next pruning.
    excess = sum(row.history + row.extracts for row in minutes) - 0.95 * limits.megabytes * 1e6
    whole, text_only = [], []
    for row in minutes:
        if row.minute < oldest or not limits.days:
            whole.append(row.minute)
            excess -= row.history + row.extracts
        elif (row.extracts > 0 and excess > 0) or not (limits.text or row.extracts == _WIPED):
            text_only.append(row.minute)
            excess -= row.extracts
    for row in minutes[len(whole) :]:
        if excess > 0:
            whole.append(row.minute)
            excess -= row.history
    gone = 0
    for span in _in_portions(text_only):
        with database.transaction():
            gone += _delete(database, span, extracts) if limits.text else _wipe(database, span)
            sieves.drop_until(database, _ids(span)[1], sieves.TEXT)
            size = 0 if limits.text else _WIPED
            database.execute(
                update(sizes).where(sizes.c.minute.between(*span)).values(extracts=size)
            )
    for span in _in_portions(whole):
        with database.transaction():
            gone += _delete(database, span, extracts)
            _delete(database, span, recipients, history)
            sieves.drop_until(database, _ids(span)[1], sieves.FIELDS, sieves.TEXT)
            database.execute(delete(sizes).where(sizes.c.minute.between(*span)))
    return gone > 0 and not limits.keeps_text


def _in_portions(minutes: list[int]) -> list[tuple[int, int]]:
    """The first and last of a few minutes at a time, so that no writer waits long."""
    portions = (
        minutes[at : at + _MINUTES_AT_ONCE] for at in range(0, len(minutes), _MINUTES_AT_ONCE)
    )
    return [(portion[0], portion[-1]) for portion in portions]


def _within(table: Table, span: tuple[int, int], host: str | None = None) -> ColumnElement[bool]:
    return and_(table.c.id.between(*_ids(span)), true() if host is None else table.c.host == host)


def _ids(minutes: tuple[int, int]) -> sieves.Span:
    return minutes[0] * IDS_A_MINUTE, (minutes[1] + 1) * IDS_A_MINUTE - 1


def _delete(database: Database, span: tuple[int, int], *tables: Table) -> int:
    return sum(database.execute(delete(table).where(_within(table, span))) for table in tables)


def _wipe(database: Database, span: tuple[int, int], host: str | None = None) -> int:
    """Takes out the text, the subjects, and the sentences of reasons that quote mail."""
    chosen = _within(history, span, host)
    quoting = [f'["{code.name}","' for code in CODES.values() if code.quotes_mail]
    quotes = or_(*(history.c.details.contains(start, autoescape=True) for start in quoting))
    with database.transaction():
        gone = database.execute(delete(extracts).where(_within(extracts, span, host)))
        gone += database.execute(
            update(history).where(chosen, history.c.subject != "").values(subject="")
        )
        if gone:
            sieves.wipe(database, _ids(span))
        changes = []
        for row in database.rows(select(history).where(chosen, quotes)):
            details = msgspec.json.decode(row.details, type=Details)
            if (wiped := without_quotations(details)) != details:
                encoded = msgspec.json.encode(wiped).decode()
                changes.append({"its_id": row.id, "its_host": row.host, "details": encoded})
        same = history.c.id == bindparam("its_id"), history.c.host == bindparam("its_host")
        database.for_each(update(history).where(*same), changes)
    return gone + len(changes)
