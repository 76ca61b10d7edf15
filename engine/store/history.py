"""Writes and searches the history."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Select, and_, bindparam, delete, func, or_, select, tuple_

from postsift.engine.store import sieves
from postsift.engine.store.database import AnyRow, Database, Values
from postsift.engine.store.entries import IDS_A_MINUTE, Details, HistoryEntry, Search
from postsift.engine.store.tables import extracts, history, recipients, sizes

if TYPE_CHECKING:
    from postsift.engine.store.recording import StoredText

# What a row takes beyond its text: its indexes and sieves, and pages that are not full.
_ROW_BYTES, _RECIPIENT_BYTES, _SLACK = 120, 60, 1.3
_FEW_IDS = 10
_PAGE = 2000
_OF_SPLIT_COPIES = ("tag", "quarantine", "released")
_ITS_EXTRACT = and_(extracts.c.id == history.c.id, extracts.c.host == history.c.host)
_encode = msgspec.json.Encoder().encode
_details = msgspec.json.Decoder(Details).decode


def add_entries(database: Database, entries: Sequence[HistoryEntry]) -> None:
    """An entry that is there already is left as it is."""
    rows = _rows(entries)
    with database.transaction():
        for table, values in zip((history, recipients, extracts), rows, strict=True):
            database.for_each(database.insert(table).on_conflict_do_nothing(), values)
        _count_sizes(database, *rows, 1)
        fields = [(row["id"], _fields(row, e)) for row, e in zip(rows[0], entries, strict=True)]
        sieves.add(database, sieves.FIELDS, fields)
        sieves.add(database, sieves.TEXT, [(row["id"], [row["body"]]) for row in rows[2]])


def copy_entries(database: Database, entries: Sequence[HistoryEntry]) -> int:
    """For entries in order of id, some of which an interrupted copy may have brought already.

    Returns how many the database would not take.
    """
    span = history.c.id.between(entries[0].id, entries[-1].id)
    known = set(map(tuple, database.rows(select(history.c.id, history.c.host).where(span))))
    new = [entry for entry in entries if (entry.id, entry.host) not in known]
    return database.write_what_fits(new, lambda some: add_entries(database, some))


def remove_entries(database: Database, entries: Sequence[HistoryEntry]) -> None:
    keys = [{"its_id": entry.id, "its_host": entry.host} for entry in entries]
    with database.transaction():
        for table in (history, recipients, extracts):
            same = table.c.id == bindparam("its_id"), table.c.host == bindparam("its_host")
            database.for_each(delete(table).where(*same), keys)
        _count_sizes(database, *_rows(entries), -1)


def latest(database: Database, search: Search, most: int) -> list[HistoryEntry]:
    """The newest first, without their text."""
    query = select(history).where(*_terms(database, search)).limit(most)
    if search.queue_id or search.address:
        query = query.where(_in_time(search))
        # With an order asked for, SQLite would pass over the index of queue ids.
        order = history.c.id + 0 if search.queue_id else history.c.id
        return [_entry(row) for row in database.rows(query.order_by(order.desc()))]
    rows = _sifted(database, query, (search.since, search.until - 1), _wanted(search), most)
    return [_entry(row) for row in rows]


def latest_where(
    database: Database, search: Search, most: int, condition: ColumnElement[bool]
) -> list[HistoryEntry]:
    """Like `latest`, for a condition with which no sieve can help."""
    query = select(history).where(*_conditions(database, search), condition)
    return [_entry(row) for row in database.rows(query.order_by(history.c.id.desc()).limit(most))]


def latest_with_text(
    database: Database, search: Search, below: float, most: int
) -> list[HistoryEntry]:
    """The newest of those that still have their text, and a score `below` this."""
    query = (
        select(history, extracts.c.body, extracts.c.rest)
        .join(extracts, _ITS_EXTRACT)
        .where(*_conditions(database, search), history.c.score < below)
        .order_by(history.c.id.desc())
    )
    return [_entry(row)._replace(text=_text(row)) for row in database.rows(query.limit(most))]


def with_message_ids(database: Database, message_ids: Sequence[str]) -> list[HistoryEntry]:
    query = select(history, extracts.c.body, extracts.c.rest).outerjoin(extracts, _ITS_EXTRACT)
    ids = list(map(_storable, message_ids))
    query = query.where(history.c.message_id.in_(ids)).limit(10 * _PAGE)
    # For many it is quicker to read the whole history once.
    texts = ids if 0 < len(ids) <= _FEW_IDS else [""]
    wanted = [sieves.Wanted(sieves.FIELDS, ("", "", text)) for text in texts]
    rows = _sifted(database, query, (0, Search().until), wanted, 10 * _PAGE)
    return [_entry(row)._replace(text=_text(row)) for row in rows]


def pages(
    database: Database, search: Search, *conditions: ColumnElement[bool]
) -> Iterator[list[HistoryEntry]]:
    """The oldest first, with their text."""
    key = tuple_(history.c.id, history.c.host)
    query = (
        select(history, extracts.c.body, extracts.c.rest)
        .outerjoin(extracts, _ITS_EXTRACT)
        .where(*_conditions(database, search), *conditions)
        .order_by(history.c.id, history.c.host)
        .limit(_PAGE)
    )
    rows = database.rows(query)
    while rows:
        yield [_entry(row)._replace(text=_text(row)) for row in rows]
        rows = database.rows(query.where(key > (rows[-1].id, rows[-1].host)))


def count_actions(database: Database, search: Search, actions: Sequence[str]) -> list[int]:
    counts = [func.count().filter(history.c.action == action) for action in actions]
    return list(database.rows(select(*counts).where(*_conditions(database, search)))[0])


def first_id(database: Database) -> int | None:
    found: int | None = database.value(select(func.min(history.c.id)))
    return found


def _conditions(database: Database, search: Search) -> list[ColumnElement[bool]]:
    return [_in_time(search), *_terms(database, search)]


def _in_time(search: Search) -> ColumnElement[bool]:
    return and_(history.c.id >= search.since, history.c.id < search.until)


def _terms(database: Database, search: Search) -> Iterator[ColumnElement[bool]]:
    if action := search.action:
        # A split message has the action of its mildest copy, and is found by the others' too.
        for_some = history.c.details.like(f'%"differing":{{%":"{action}"%')
        yield or_(history.c.action == action, *[for_some] * (action in _OF_SPLIT_COPIES))
    for column in (history.c.queue_id, history.c.host):
        if wanted := getattr(search, column.name):
            yield column == wanted
    if search.address:
        theirs = select(recipients.c.id, recipients.c.host)
        yield tuple_(history.c.id, history.c.host).in_(
            theirs.where(recipients.c.address == search.address)
        )
    if search.login:
        yield database.contains(history.c.details, f'"login":{_encode(search.login).decode()}')
    body = select(extracts.c.body).where(_ITS_EXTRACT).correlate(history).scalar_subquery()
    parts: list[tuple[str, list[ColumnElement[Any]]]] = [
        (search.sender.lower(), [history.c.sender, history.c.author]),
        (search.recipient.lower(), [history.c.recipients]),
        (search.subject, [history.c.subject]),
        (search.text, [history.c.subject, history.c.message_id, body]),
    ]
    for text, columns in parts:
        if text:
            yield or_(*(database.contains(column, text) for column in columns))


def _fields(row: Values, entry: HistoryEntry) -> tuple[str, ...]:
    return (
        f"{row['sender']} {row['author']}",
        row["recipients"],
        f"{row['subject']} {row['message_id']}",
        "".join(map(_label, {entry.action, *entry.details.differing.values()})),
        _label(entry.host),
        _label(entry.details.login),
    )


def _label(name: str) -> str:
    """Long enough for a sieve, however short the name is."""
    return name and f"<<{name}>>"


def _wanted(search: Search) -> list[sieves.Wanted]:
    labels = map(_label, (search.action, search.host, search.login))
    fields = search.sender, search.recipient, search.text or search.subject, *labels
    in_text = [sieves.Wanted(sieves.TEXT, [search.text])] if search.text else []
    return [sieves.Wanted(sieves.FIELDS, fields), *in_text]


def _sifted(
    database: Database,
    query: Select[*tuple[Any, ...]],
    within: sieves.Span,
    wanted: list[sieves.Wanted],
    most: int,
) -> list[AnyRow]:
    """The newest rows of the query, from the stretches that may hold what is wanted."""
    in_span = history.c.id.between(bindparam("first"), bindparam("last"))
    query = query.where(in_span).order_by(history.c.id.desc())
    rows: list[AnyRow] = []
    with database.transaction(writes=False):
        for first, last in sieves.spans(database, within, wanted):
            rows += database.rows(query, {"first": first, "last": last})
            if len(rows) >= most:
                break
    return rows[:most]


def _count_sizes(
    database: Database, rows: list[Values], addressed: list[Values], texts: list[Values], sign: int
) -> None:
    minutes: dict[int, dict[str, int]] = {}
    for column, table, overhead in (
        ("history", rows, _ROW_BYTES),
        ("history", addressed, _RECIPIENT_BYTES),
        ("extracts", texts, _ROW_BYTES),
    ):
        for row in table:
            strings = [value for value in row.values() if type(value) is str]
            size = sum([len(each) if each.isascii() else len(each.encode()) for each in strings])
            totals = minutes.setdefault(row["id"] // IDS_A_MINUTE, {"history": 0, "extracts": 0})
            totals[column] += sign * int(overhead + _SLACK * size)
    insert = database.insert(sizes)
    added = {name: sizes.c[name] + insert.excluded[name] for name in ("history", "extracts")}
    database.for_each(
        insert.on_conflict_do_update(index_elements=["minute"], set_=added),
        [{"minute": minute, **totals} for minute, totals in sorted(minutes.items())],
    )


def _rows(entries: Sequence[HistoryEntry]) -> tuple[list[Values], list[Values], list[Values]]:
    rows: list[Values] = []
    addressed: list[Values] = []
    texts: list[Values] = []
    for entry in entries:
        key = {"id": entry.id, "host": entry.host}
        rows.append(
            key
            | {
                "queue_id": entry.queue_id,
                "action": entry.action,
                "stage": entry.stage,
                "score": entry.score,
                "client": entry.client,
                "sender": _storable(entry.sender),
                "author": _storable(entry.author),
                "recipients": _storable("\n".join(entry.recipients)),
                "message_id": _storable(entry.message_id),
                "subject": _storable(entry.subject),
                "details": _encode(entry.details).decode(),
            }
        )
        for address, action in entry.actions.items():
            addressed.append(key | {"address": _storable(address), "action": action})
        if text := entry.text:
            extract = text.lesson.extract
            rest = replace(text, lesson=replace(text.lesson, extract=replace(extract, text="")))
            texts.append(key | {"body": _storable(extract.text), "rest": _encode(rest).decode()})
    return rows, addressed, texts


def _storable(text: str) -> str:
    """PostgreSQL's text cannot hold NUL."""
    return text.replace("\0", " ")


def _entry(row: AnyRow) -> HistoryEntry:
    return HistoryEntry(
        row.id,
        row.host,
        row.queue_id,
        row.action,
        row.stage,
        row.score,
        row.client,
        row.sender,
        row.author,
        tuple(filter(None, row.recipients.split("\n"))),
        row.message_id,
        row.subject,
        _details(row.details),
    )


def _text(row: AnyRow) -> "StoredText | None":
    from postsift.engine.store.recording import StoredText

    if not row.rest:
        return None
    rest = msgspec.json.decode(row.rest, type=StoredText)
    extract = replace(rest.lesson.extract, text=row.body)
    return replace(rest, lesson=replace(rest.lesson, extract=extract))
