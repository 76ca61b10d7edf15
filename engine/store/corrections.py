"""Stores corrections, layers and contacts, each under a change number for catching up."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec
from sqlalchemy import delete, func, select

from postsift.engine.content.model import Model
from postsift.engine.feedback.lesson import (
    EXTRACT_VERSION,
    SKETCH_VERSION,
    TRAP,
    Correction,
    Lesson,
    Sketch,
    correction_of,
    sketch_of,
)
from postsift.engine.store.database import AnyRow, Database, Values
from postsift.engine.store.schema import next_change
from postsift.engine.store.tables import contacts, corrections, layers

CONTACT_DAYS = 180
_IS_IN_FORCE = corrections.c.is_spam.is_not(None)
_WITHOUT_LESSONS = select(*corrections.c["digest", "person", "is_spam", "time", "sketch", "voter"])
_PAGE = 500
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
    put_if_later(database, corrections, rows, change)


def put_layers(database: Database, rows: Sequence[Values], change: int) -> None:
    put_if_later(database, layers, rows, change)


def put_contacts(database: Database, rows: Sequence[Values], change: int) -> None:
    put_if_later(database, contacts, rows, change)


def prune_contacts(database: Database, now: float) -> None:
    database.execute(delete(contacts).where(contacts.c.time < now - CONTACT_DAYS * 86400))


def current_contacts(database: Database, since: int = 0) -> set[int]:
    is_recent = contacts.c.time >= time.time() - CONTACT_DAYS * 86400
    query = select(contacts.c.hash).where(contacts.c.change > since, is_recent)
    return {row.hash for row in database.rows(query)}


def latest(database: Database, person: str | None, most: int) -> list[Correction]:
    """The latest of the corrections in force, of one person or of all, the newest first."""
    query = _WITHOUT_LESSONS.where(_IS_IN_FORCE).order_by(corrections.c.change.desc())
    query = query if person is None else query.where(corrections.c.person == person)
    found = _renewed_all(database, database.rows(query.limit(most)))
    return sorted(found, key=lambda each: (-each.time, each.digest))


def lessons_of(database: Database, wanted: Sequence[Correction]) -> dict[tuple[str, str], Lesson]:
    """By digest and user. One that was forgotten meanwhile is missing."""
    keys, found = {(each.digest, each.user) for each in wanted}, {}
    digests = sorted({digest for digest, _ in keys})
    query = select(*corrections.c["digest", "person", "lesson"]).where(_IS_IN_FORCE)
    for start in range(0, len(digests), _PAGE):
        page = query.where(corrections.c.digest.in_(digests[start : start + _PAGE]))
        for digest, person, lesson in database.rows(page):
            if (digest, person) in keys:
                found[digest, person] = _lesson(lesson)
    return found


def made_before(database: Database, before: float, most: int) -> list[tuple[Correction, Lesson]]:
    """The corrections in force from before a time, the newest first."""
    query = _WITHOUT_LESSONS.where(_IS_IN_FORCE, corrections.c.time < before)
    rows = database.rows(query.order_by(corrections.c.time.desc()).limit(most))
    kept = lessons_of(database, found := list(map(_correction, rows)))
    return [(c, kept[c.digest, c.user]) for c in found if (c.digest, c.user) in kept]


def changed_since(database: Database, since: int, most: int) -> list[Correction] | None:
    """The forgotten ones too. None if there are more than `most`."""
    rows = database.rows(_WITHOUT_LESSONS.where(corrections.c.change > since).limit(most + 1))
    return _renewed_all(database, rows) if len(rows) <= most else None


def in_order_of_weight(database: Database) -> Iterator[Correction]:
    """All that people made and that are in force, as `Index` wants them, a page at a time."""
    by_users = corrections.c.person.not_in(["", TRAP])
    for group in (
        (corrections.c.person == "", _IS_IN_FORCE),
        (by_users, corrections.c.is_spam == 0),
        (by_users, corrections.c.is_spam == 1),
    ):
        query = _WITHOUT_LESSONS.where(*group).order_by(corrections.c.change.desc())
        for page in database.pages(query, _PAGE):
            yield from _renewed_all(database, page)


def lessons(database: Database) -> Iterator[tuple[Correction, Lesson]]:
    """The corrections in force, the oldest first."""
    query = _WITHOUT_LESSONS.add_columns(corrections.c.lesson).where(_IS_IN_FORCE)
    for row in database.rows(query.order_by(corrections.c.time)):
        lesson = _lesson(row.lesson)
        yield _renewed(_correction(row), lesson), lesson


def users_of(database: Database, messages: Iterable[Lesson]) -> list[str]:
    rows = (row for each in messages for row in _of_message(database, each))
    return sorted({row.person for row in rows if row.is_spam is not None})


def labels_of(database: Database, lesson: Lesson) -> dict[str, bool]:
    """Whether it is spam, by each user who has said so."""
    rows = _of_message(database, lesson)
    return {row.person: bool(row.is_spam) for row in rows if row.is_spam is not None}


def names_used(
    database: Database, messages: Iterable[Lesson], user: str, owner: Callable[[str], str]
) -> list[str]:
    """The user, and those of their aliases under which these messages were corrected."""
    others = (each for each in users_of(database, messages) if each != user)
    return [user, *(each for each in others if user and each and owner(each) == owner(user))]


def last_change_time(database: Database) -> float:
    """Of those by people. Forgetting counts too."""
    by_people = select(func.max(corrections.c.time)).where(corrections.c.person != TRAP)
    return float(database.value(by_people) or 0)


def _of_message(database: Database, lesson: Lesson) -> list[AnyRow]:
    """Everyone's rows for a message, also where another release read it differently."""
    others = [lesson.heading(v) for v in range(1, EXTRACT_VERSION + 1) if v != lesson.version]
    same = (corrections.c.digest == lesson.digest) | corrections.c.heading.in_(others)
    return [
        row
        for row in database.rows(select(corrections).where(same))
        if row.digest == lesson.digest or lesson.has_words_of(_lesson(row.lesson))
    ]


def _renewed_all(database: Database, rows: Sequence[AnyRow]) -> list[Correction]:
    found = list(map(_correction, rows))
    kept = lessons_of(database, list(filter(_is_outdated, found)))
    return [_renewed(c, kept[c.digest, c.user]) if (c.digest, c.user) in kept else c for c in found]


def _is_outdated(correction: Correction) -> bool:
    return correction.sketch is not None and correction.sketch.version != SKETCH_VERSION


def _renewed(correction: Correction, lesson: Lesson) -> Correction:
    if not (correction.sketch and _is_outdated(correction)):
        return correction
    return msgspec.structs.replace(correction, sketch=sketch_of(lesson, correction.sketch.points))


def put_if_later(database: Database, table: Any, rows: Sequence[Values], change: int) -> None:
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


def _correction(row: AnyRow) -> Correction:
    digest, person, is_spam, time, sketch, voter, *_ = row
    if is_spam is None:
        return Correction(digest, person, None, time)
    return Correction(digest, person, bool(is_spam), time, _sketch(sketch), voter)
