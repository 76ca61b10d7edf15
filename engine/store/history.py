"""Writes, searches and prunes the history."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from postsift.engine.settings.sections import History
from postsift.engine.store.database import Database, Row
from postsift.engine.store.entries import Details, HistoryEntry, StoredText, first_id_at

_COLUMNS = ", ".join(f"h.{name}" for name in HistoryEntry._fields[:13])
_SAME_ROW = "e.id = h.id AND e.host = h.host"
_IDS_A_MINUTE = first_id_at(60) - first_id_at(0)
# What a row takes beyond its text: its indexes, and pages that are not full.
_ROW_BYTES, _SLACK = 120, 1.3
# In place of a size, for a minute whose subjects are gone as well as its extracts.
_WIPED = -1
_PAGE = 2000
_PRUNED_MINUTES = 10
_encode = msgspec.json.Encoder().encode
_details, _kept = msgspec.json.Decoder(Details).decode, msgspec.json.Decoder(StoredText).decode


@dataclass(frozen=True)
class Search:
    sender: str = ""
    recipient: str = ""
    action: str = ""
    text: str = ""
    queue_id: str = ""
    host: str = ""
    since: int = 0
    until: int = 2**63 - 1

    def where(self) -> tuple[str, list[object]]:
        clauses = ["h.id >= ? AND h.id < ?"]
        values: list[object] = [self.since, self.until]
        for column in ("action", "queue_id", "host"):
            if value := getattr(self, column):
                clauses.append(f"h.{column} = ?")
                values.append(value)
        for wanted, columns in (
            (self.sender.lower(), ["h.sender", "h.author"]),
            (self.recipient.lower(), ["h.recipients"]),
            (
                self.text,
                ["h.subject", "h.message_id", f"(SELECT body FROM extracts e WHERE {_SAME_ROW})"],
            ),
        ):
            if wanted:
                clauses.append(
                    "(" + " OR ".join(f"{c} {{like}} ? ESCAPE '|'" for c in columns) + ")"
                )
                escaped = wanted.replace("|", "||").replace("%", "|%").replace("_", "|_")
                values += [f"%{escaped}%"] * len(columns)
        return " AND ".join(clauses), values


def add_records(database: Database, records: Sequence[HistoryEntry]) -> None:
    """Within a transaction. A record that is there already is left as it is."""
    rows, extracts = _rows(records)
    database.for_each(
        f"INSERT INTO history VALUES ({', '.join('?' * 13)}) ON CONFLICT DO NOTHING", rows
    )
    database.for_each("INSERT INTO extracts VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", extracts)
    _count_sizes(database, rows, extracts, 1)


def copy_records(database: Database, records: Sequence[HistoryEntry]) -> None:
    """For records in order of id, some of which an interrupted copy may have brought already."""
    with database.transaction():
        span = records[0].id, records[-1].id
        known = set(database.query("SELECT id, host FROM history WHERE id BETWEEN ? AND ?", *span))
        add_records(database, [record for record in records if record[:2] not in known])


def remove_records(database: Database, records: Sequence[HistoryEntry]) -> None:
    with database.transaction():
        for table in ("history", "extracts"):
            database.for_each(
                f"DELETE FROM {table} WHERE id = ? AND host = ?", [r[:2] for r in records]
            )
        _count_sizes(database, *_rows(records), -1)


def latest(database: Database, search: Search, most: int) -> list[HistoryEntry]:
    """The newest first, without their extracts."""
    where, values = search.where()
    # With an order asked for, SQLite would pass over the index of queue ids.
    order = "h.id + 0" if search.queue_id else "h.id"
    statement = f"SELECT {_COLUMNS} FROM history h WHERE {where} ORDER BY {order} DESC LIMIT ?"
    return list(map(_record, database.query(statement, *values, most)))


def pages(database: Database, search: Search) -> Iterator[list[HistoryEntry]]:
    """The oldest first, with their extracts."""
    where, values = search.where()
    after: Row = (-(2**63), "")
    while rows := database.query(
        f"SELECT {_COLUMNS}, e.body, e.rest FROM history h LEFT JOIN extracts e ON {_SAME_ROW} "
        f"WHERE (h.id, h.host) > (?, ?) AND {where} ORDER BY h.id, h.host LIMIT {_PAGE}",
        *after,
        *values,
    ):
        yield list(map(_record, rows))
        after = rows[-1][:2]


def count_actions(database: Database, search: Search, actions: Sequence[str]) -> list[int]:
    where, values = search.where()
    counts = ", ".join("count(*) FILTER (WHERE h.action = ?)" for _ in actions)
    return list(
        database.query(f"SELECT {counts} FROM history h WHERE {where}", *actions, *values)[0]
    )


def first_time(database: Database) -> float | None:
    rows = database.query(f"SELECT {_COLUMNS} FROM history h ORDER BY h.id LIMIT 1")
    return _record(rows[0]).time if rows else None


def prune(database: Database, limits: History) -> None:
    """By age, and then by size: old extracts go before any verdict does."""
    sizes = database.query("SELECT minute, history, extracts FROM sizes ORDER BY minute")
    oldest = first_id_at(time.time() - limits.days * 86400) // _IDS_A_MINUTE
    # Some room is left for what comes in before the next pruning.
    excess = sum(row[1] + row[2] for row in sizes) - 0.95 * limits.megabytes * 1e6
    whole, text_only = [], []
    for minute, history, extracts in sizes:
        if minute < oldest or not limits.days:
            whole.append(minute)
            excess -= history + extracts
        elif (extracts > 0 and excess > 0) or not (limits.text or extracts == _WIPED):
            text_only.append(minute)
            excess -= extracts
    for minute, history, _ in sizes[len(whole) :]:
        if excess > 0:
            whole.append(minute)
            excess -= history
    if limits.text:
        _drop(database, text_only, "UPDATE sizes SET extracts = 0")
    else:
        _drop(
            database,
            text_only,
            f"UPDATE sizes SET extracts = {_WIPED}",
            "UPDATE history SET subject = ''",
        )
    _drop(database, whole, "DELETE FROM sizes", "DELETE FROM history")


def _drop(database: Database, minutes: list[int], of_sizes: str, *of_history: str) -> None:
    """A few minutes at a time, so that no writer waits long."""
    for start in range(0, len(minutes), _PRUNED_MINUTES):
        first, last = minutes[start], minutes[start : start + _PRUNED_MINUTES][-1]
        with database.transaction():
            for statement in ("DELETE FROM extracts", *of_history):
                span = first * _IDS_A_MINUTE, (last + 1) * _IDS_A_MINUTE
                database.query(f"{statement} WHERE id >= ? AND id < ?", *span)
            database.query(f"{of_sizes} WHERE minute BETWEEN ? AND ?", first, last)


def _count_sizes(database: Database, rows: list[Row], extracts: list[Row], sign: int) -> None:
    sizes: dict[int, list[int]] = {}
    for column, table in enumerate((rows, extracts)):
        for row in table:
            size = sum([len(v) if v.isascii() else len(v.encode()) for v in row if type(v) is str])
            sizes.setdefault(row[0] // _IDS_A_MINUTE, [0, 0])[column] += sign * int(
                _ROW_BYTES + _SLACK * size
            )
    database.for_each(
        "INSERT INTO sizes VALUES (?, ?, ?) ON CONFLICT (minute) DO UPDATE SET "
        "history = sizes.history + excluded.history, extracts = sizes.extracts + excluded.extracts",
        [(minute, *both) for minute, both in sorted(sizes.items())],
    )


def _rows(records: Sequence[HistoryEntry]) -> tuple[list[Row], list[Row]]:
    rows, extracts = [], []
    for record in records:
        # PostgreSQL's text cannot hold NUL.
        texts = (*record[6:9], "\n".join(record.recipients), *record[10:12])
        cleaned = [text.replace("\0", " ") for text in texts]
        rows.append((*record[:6], *cleaned, _encode(record.details).decode()))
        if kept := record.text:
            read = kept.lesson.extract
            rest = replace(kept, lesson=replace(kept.lesson, extract=replace(read, text="")))
            extracts.append((*record[:2], read.text.replace("\0", " "), _encode(rest).decode()))
    return rows, extracts


def _record(row: Row) -> HistoryEntry:
    kept = None
    if row[13:] and row[14]:
        rest = _kept(row[14])
        read = replace(rest.lesson.extract, text=row[13])
        kept = replace(rest, lesson=replace(rest.lesson, extract=read))
    recipients = tuple(filter(None, row[9].split("\n")))
    return HistoryEntry._make((*row[:9], recipients, *row[10:12], _details(row[12]), kept, ()))
