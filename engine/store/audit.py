"""The audit log: who did what and when, and the steps that would take it back."""

import secrets
import time
from typing import NamedTuple

import msgspec
from sqlalchemy import delete, insert, or_, select, update

from postsift.engine.store.database import Database
from postsift.engine.store.tables import audit

KEPT_DAYS = 400


class Actor(NamedTuple):
    name: str
    client: str = ""
    # For one who came by a digest's link: the address whose mail alone they may touch.
    mailbox: str = ""


class Record(msgspec.Struct, frozen=True):
    id: str
    time: float
    who: str
    client: str
    kind: str
    text: str
    undo: str | None
    undo_until: float

    @property
    def can_be_undone(self) -> bool:
        return bool(self.undo) and time.time() < self.undo_until


def add(
    database: Database,
    actor: Actor,
    kind: str,
    text: str,
    undo: str | None = None,
    seconds: float = 0,
) -> Record:
    """`undo` can be taken for so many `seconds`."""
    now, text = time.time(), text.replace("\0", " ")
    record = Record(
        secrets.token_hex(8), now, actor.name, actor.client, kind, text, undo, now + seconds
    )
    with database.transaction():
        database.execute(delete(audit).where(audit.c.time < record.time - KEPT_DAYS * 86400))
        database.execute(insert(audit).values(msgspec.structs.asdict(record)))
    return record


def get(database: Database, name: str) -> Record | None:
    return next((Record(*r) for r in database.rows(select(audit).where(audit.c.id == name))), None)


def claim_undo(database: Database, name: str) -> bool:
    """False if it is too late. Of two who try at once, one gets it."""
    is_open = audit.c.id == name, audit.c.undo_until > time.time()
    return bool(database.execute(update(audit).where(*is_open).values(undo_until=0)))


def allow_undo(database: Database, name: str, until: float) -> None:
    database.execute(update(audit).where(audit.c.id == name).values(undo_until=until))


def latest(database: Database, text: str, before: float, most: int) -> list[Record]:
    query = select(audit).where(audit.c.time < before).order_by(audit.c.time.desc())
    if text:
        columns = audit.c["who", "client", "kind", "text"]
        query = query.where(or_(*(database.contains(column, text) for column in columns)))
    return [Record(*row) for row in database.rows(query.limit(most))]


def has_done(database: Database, actor: Actor, kind: str) -> bool:
    same = audit.c.who == actor.name, audit.c.client == actor.client, audit.c.kind == kind
    return bool(database.rows(select(audit.c.id).where(*same).limit(1)))
