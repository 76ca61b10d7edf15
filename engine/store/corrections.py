"""Stores corrections and contacts, each under a change number by which readers catch up."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec
from sqlalchemy import Row, delete, func, select

from postsift.engine.content.model import Model
from postsift.engine.feedback.feedback import Feedback
from postsift.engine.feedback.lesson import (
    EXTRACT_VERSION,
    SKETCH_VERSION,
    Correction,
    Lesson,
    Sketch,
    correction_of,
    sketch_of,
)
from postsift.engine.store.database import Database, Values
from postsift.engine.store.schema import changes_since, next_change
from postsift.engine.store.tables import contacts, corrections

CONTACT_DAYS = 180
_IS_IN_FORCE = corrections.c.is_spam.is_not(None)
_WITHOUT_LESSONS = select(*(column for column in corrections.c if column.name != "lesson"))
_encode = msgspec.msgpack.Encoder().encode
_sketch = msgspec.msgpack.Decoder(Sketch).decode
_lesson = msgspec.msgpack.Decoder(Lesson).decode


def learn(
    database: Database,
    lessons: Iterable[Lesson],
    user: str,
    is_spam: bool | None,
    model: Model,
    voter: str = "",
) -> int:
    """Labels messages, or with None forgets them. Returns how many changed their label.

    All is stored, or nothing.
    """
    distinct = {lesson.digest: lesson for lesson in lessons}.values()
    made = [
        (correction_of(each, user, is_spam, time.time(), model, voter), each) for each in distinct
    ]
    rows, changed = [], 0
    with database.transaction():
        change = next_change(database)
        for correction, lesson in made:
            earlier = [row for row in _of_message(database, lesson) if row.person == user]
            if {row.is_spam for row in earlier} - {None} == {is_spam} - {None}:
                continue
            changed += 1
            # Later than what it replaces, whatever this host's clock says.
            when = max([correction.time, *(row.time + 0.001 for row in earlier)])
            others = {row.digest for row in earlier} - {correction.digest}
            rows += [_values(Correction(digest, user, None, when), None) for digest in others]
            rows.append(_values(msgspec.structs.replace(correction, time=when), lesson))
        put_corrections(database, rows, change)
    return changed


def put_corrections(database: Database, rows: Sequence[Values], change: int) -> None:
    """The later version of each stays, so putting one twice is harmless."""
    _put_if_later(database, corrections, rows, change)


def put_contacts(database: Database, rows: Sequence[Values], change: int) -> None:
    _put_if_later(database, contacts, rows, change)


def prune_contacts(database: Database, now: float) -> None:
    database.execute(delete(contacts).where(contacts.c.time < now - CONTACT_DAYS * 86400))


def current_contacts(database: Database, since: int = 0) -> set[int]:
    is_recent = contacts.c.time >= time.time() - CONTACT_DAYS * 86400
    query = select(contacts.c.hash).where(contacts.c.change > since, is_recent)
    return {row.hash for row in database.rows(query)}


def caught_up(feedback: Feedback, database: Database) -> Feedback:
    cursor, since = changes_since(database, feedback.cursor)
    if cursor == feedback.cursor:
        return feedback
    feedback = feedback if since else Feedback()
    if rows := database.rows(_WITHOUT_LESSONS.where(corrections.c.change > since)):
        found = _with_current_sketches(database, list(map(_correction, rows)), since)
        feedback = feedback.with_corrections(found)
    feedback.contacts.update(current_contacts(database, since))
    return replace(feedback, cursor=cursor)


def lessons(database: Database) -> Iterator[tuple[Correction, Lesson]]:
    """The corrections in force, the oldest first."""
    query = select(corrections).where(_IS_IN_FORCE).order_by(corrections.c.time)
    for row in database.rows(query):
        lesson = _lesson(row.lesson)
        yield _renewed(_correction(row), lesson), lesson


def users_of(database: Database, messages: Iterable[Lesson]) -> list[str]:
    rows = (row for each in messages for row in _of_message(database, each))
    return sorted({row.person for row in rows if row.is_spam is not None})


def last_change_time(database: Database) -> float:
    """Forgetting counts too."""
    return float(database.value(select(func.max(corrections.c.time))) or 0)


def _of_message(database: Database, lesson: Lesson) -> list[Row[Any]]:
    """Everyone's rows for a message, also where another release read it differently."""
    others = [lesson.heading(v) for v in range(1, EXTRACT_VERSION + 1) if v != lesson.version]
    same = (corrections.c.digest == lesson.digest) | corrections.c.heading.in_(others)
    return [
        row
        for row in database.rows(select(corrections).where(same))
        if row.digest == lesson.digest or lesson.has_words_of(_lesson(row.lesson))
    ]


def _with_current_sketches(
    database: Database, found: list[Correction], since: int
) -> list[Correction]:
    if not any(map(_is_outdated, found)):
        return found
    query = select(corrections.c.digest, corrections.c.lesson)
    rows = database.rows(query.where(_IS_IN_FORCE, corrections.c.change > since))
    kept = {row.digest: row.lesson for row in rows}
    return [_renewed(c, _lesson(kept[c.digest])) if c.digest in kept else c for c in found]


def _is_outdated(correction: Correction) -> bool:
    return correction.sketch is not None and correction.sketch.version != SKETCH_VERSION


def _renewed(correction: Correction, lesson: Lesson) -> Correction:
    if not (correction.sketch and _is_outdated(correction)):
        return correction
    return msgspec.structs.replace(correction, sketch=sketch_of(lesson, correction.sketch.points))


def _put_if_later(database: Database, table: Any, rows: Sequence[Values], change: int) -> None:
    insert = database.insert(table)
    later = {c.name: insert.excluded[c.name] for c in table.c if not c.primary_key}
    database.for_each(
        insert.on_conflict_do_update(
            index_elements=list(table.primary_key),
            set_=later,
            where=insert.excluded.time > table.c.time,
        ),
        [{**row, "change": change} for row in rows],
    )


def _values(correction: Correction, lesson: Lesson | None) -> Values:
    """Of a forgotten correction, nothing of the message stays."""
    kept = lesson if correction.sketch else None
    return {
        "digest": correction.digest,
        "person": correction.user,
        "voter": correction.voter,
        "is_spam": None if correction.is_spam is None else int(correction.is_spam),
        "time": correction.time,
        "sketch": kept and _encode(correction.sketch),
        "lesson": kept and _encode(kept),
        "heading": kept and kept.heading(kept.version),
    }


def _correction(row: Row[Any]) -> Correction:
    if row.is_spam is None:
        return Correction(row.digest, row.person, None, row.time)
    sketch = _sketch(row.sketch)
    return Correction(row.digest, row.person, bool(row.is_spam), row.time, sketch, row.voter)
