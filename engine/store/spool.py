"""A durable queue, for mail and other work that must outlive a crash.

An item is on disk when `put` returns, and stays until it is removed. Whoever takes one has it to
themselves for a while; if they die, it comes due again.
"""

import secrets
import time
from typing import NamedTuple

from sqlalchemy import delete, insert, select, update

from postsift.engine.store.database import Database
from postsift.engine.store.tables import spool


class Item(NamedTuple):
    id: str
    # How often it has been taken.
    tries: int
    about: str
    data: bytes


_ITEM = select(*(spool.c[name] for name in Item._fields))


def put(database: Database, kind: str, about: str, data: bytes, due: float = 0.0) -> str:
    """Returns its id, which cannot be guessed."""
    name = secrets.token_hex(12)
    values = {"kind": kind, "due": due or time.time(), "tries": 0, "about": about, "data": data}
    database.execute(insert(spool).values(id=name, **values))
    return name


def get(database: Database, name: str) -> Item | None:
    return next(map(Item._make, database.rows(_ITEM.where(spool.c.id == name))), None)


def take(database: Database, kind: str, seconds: float) -> Item | None:
    """The item that has been due longest. It is due again after `seconds`, unless it is removed."""
    now = time.time()
    due = select(spool.c.id).where(spool.c.kind == kind, spool.c.due <= now).order_by(spool.c.due)
    with database.transaction():
        if not (name := database.value(due.limit(1).with_for_update(skip_locked=True))):
            return None
        taken = {"due": now + seconds, "tries": spool.c.tries + 1}
        database.execute(update(spool).where(spool.c.id == name).values(taken))
        return get(database, name)


def remove(database: Database, name: str) -> bool:
    return database.execute(delete(spool).where(spool.c.id == name)) > 0


def put_off(database: Database, name: str, seconds: float) -> None:
    database.execute(update(spool).where(spool.c.id == name).values(due=time.time() + seconds))


def has_any(database: Database, kind: str) -> bool:
    return database.value(select(spool.c.id).where(spool.c.kind == kind).limit(1)) is not None
