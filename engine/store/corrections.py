"""Databases corrections and contacts, each under a change number by which readers catch up."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

import msgspec

from postsift.engine.content.model import Model
from postsift.engine.feedback.feedback import Feedback
from postsift.engine.feedback.lesson import Correction, Lesson, Sketch, correction_of
from postsift.engine.store.database import Database, Row
from postsift.engine.store.schema import next_change

CONTACT_DAYS = 180
_CORRECTION = "digest, person, is_spam, time, sketch"
_sketch = msgspec.msgpack.Decoder(Sketch).decode

Cursor = tuple[str, int]


def learn(
    database: Database, lessons: Iterable[Lesson], user: str, is_spam: bool | None, model: Model
) -> int:
    """None forgets. Returns how many messages changed their label; all is stored, or nothing."""
    made = [(correction_of(each, user, is_spam, time.time(), model), each) for each in lessons]
    label = None if is_spam is None else int(is_spam)
    rows = []
    with database.transaction():
        change = next_change(database)
        for correction, lesson in {pair[0].digest: pair for pair in made}.values():
            key = correction.digest, correction.user
            before = database.query(
                "SELECT is_spam, time FROM corrections WHERE digest = ? AND person = ?", *key
            )
            old_label, old_time = before[0] if before else (None, 0.0)
            if old_label != label:
                blobs = [
                    None if label is None else msgspec.msgpack.encode(x)
                    for x in (correction.sketch, lesson)
                ]
                # Later than what it replaces, whatever this host's clock says.
                rows.append((*key, label, max(correction.time, old_time + 0.001), *blobs))
        _put_corrections(database, rows, change)
    return len(rows)


def add_contacts(database: Database, contacts: list[Row]) -> None:
    """Within a transaction. Each is a hash and a time."""
    if contacts:
        change = next_change(database)
        database.for_each(
            "INSERT INTO contacts VALUES (?, ?, ?) ON CONFLICT (hash) DO UPDATE SET "
            "time = excluded.time, change = excluded.change "
            "WHERE excluded.time > contacts.time",
            [(*contact, change) for contact in contacts],
        )


def prune_contacts(database: Database) -> None:
    database.query("DELETE FROM contacts WHERE time < ?", time.time() - CONTACT_DAYS * 86400)


def caught_up(feedback: Feedback, database: Database) -> Feedback:
    cursor, since = _changes(database, feedback.cursor)
    if cursor == feedback.cursor:
        return feedback
    feedback = feedback if since else Feedback()
    if rows := database.query(f"SELECT {_CORRECTION} FROM corrections WHERE change > ?", since):
        feedback = feedback.with_corrections(map(_correction, rows))
    feedback.contacts.update(
        h for (h,) in database.query("SELECT hash FROM contacts WHERE change > ?", since)
    )
    return replace(feedback, cursor=cursor)


def copy_changes(source: Database, target: Database, cursor: Cursor) -> Cursor:
    """The later version of a correction or contact stays, so copying twice is harmless."""
    now, since = _changes(source, cursor)
    if now != cursor:
        rows = source.query(
            f"SELECT {_CORRECTION}, lesson FROM corrections WHERE change > ?", since
        )
        contacts = source.query("SELECT hash, time FROM contacts WHERE change > ?", since)
        if rows or contacts:
            with target.transaction():
                _put_corrections(target, rows, next_change(target))
                add_contacts(target, contacts)
    return now


def lessons(database: Database) -> Iterator[tuple[Correction, Lesson]]:
    """The corrections in force, the oldest first."""
    statement = (
        f"SELECT {_CORRECTION}, lesson FROM corrections WHERE is_spam IS NOT NULL ORDER BY time"
    )
    for row in database.query(statement):
        yield _correction(row), msgspec.msgpack.decode(row[5], type=Lesson)


def users_of(database: Database, messages: Iterable[Lesson]) -> list[str]:
    statement = "SELECT person FROM corrections WHERE digest = ? AND is_spam IS NOT NULL"
    return sorted({user for each in messages for (user,) in database.query(statement, each.digest)})


def last_change_time(database: Database) -> float:
    """Forgetting counts too."""
    return float(database.query("SELECT max(time) FROM corrections")[0][0] or 0)


def _changes(database: Database, cursor: Cursor) -> tuple[Cursor, int]:
    """Where the database stands, and the change to go on from: 0 if it was replaced or restored."""
    found: dict[str, str] = dict(
        database.query("SELECT name, value FROM settings WHERE name IN ('identity', 'change')")
    )
    identity, change = found["identity"], int(found["change"])
    return (identity, change), cursor[1] if identity == cursor[0] and cursor[1] <= change else 0


def _put_corrections(database: Database, rows: list[Row], change: int) -> None:
    database.for_each(
        f"INSERT INTO corrections ({_CORRECTION}, lesson, change) VALUES (?, ?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (digest, person) DO UPDATE SET is_spam = excluded.is_spam, "
        "time = excluded.time, sketch = excluded.sketch, lesson = excluded.lesson, "
        "change = excluded.change WHERE excluded.time > corrections.time",
        [(*row, change) for row in rows],
    )


def _correction(row: Row) -> Correction:
    digest, user, label, when, sketch = row[:5]
    if label is None:
        return Correction(digest, user, None, when)
    return Correction(digest, user, bool(label), when, _sketch(sketch))
