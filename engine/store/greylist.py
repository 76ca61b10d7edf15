"""Exchanges the times of first attempts between a worker's memory and the database."""

import time
from collections.abc import Sequence

from sqlalchemy import delete, or_, select

from postsift.engine.first_seen import KEPT_SECONDS, MOST, FirstSeen
from postsift.engine.store.database import Database, Values
from postsift.engine.store.schema import Cursor, changes_since, next_change
from postsift.engine.store.tables import greylist


def exchange(database: Database, first_seen: FirstSeen, cursor: Cursor) -> Cursor:
    if unsent := first_seen.unsent():
        with database.transaction():
            rows = [{"hash": key, "time": seen} for key, seen in unsent.items()]
            put_times(database, rows, next_change(database))
    now, since = changes_since(database, cursor)
    changed = select(*greylist.c["hash", "time"]).where(greylist.c.change > since)
    stored = database.rows(changed) if now != cursor else []
    first_seen.settle(unsent, [(row.hash, row.time) for row in stored])
    return now


def put_times(database: Database, rows: Sequence[Values], change: int) -> None:
    """The earlier of two times stays, unless it has expired."""
    insert, oldest = database.insert(greylist), time.time() - KEPT_SECONDS
    database.for_each(
        insert.on_conflict_do_update(
            index_elements=greylist.primary_key,
            set_={"time": insert.excluded.time, "change": change},
            where=or_(insert.excluded.time < greylist.c.time, greylist.c.time < oldest),
        ),
        [{**row, "change": change} for row in rows if row["time"] >= oldest],
    )


def prune(database: Database, now: float) -> None:
    newest_first = select(greylist.c.time).order_by(greylist.c.time.desc())
    first_too_many = database.value(newest_first.offset(MOST).limit(1)) or 0
    oldest = max(now - KEPT_SECONDS, first_too_many)
    database.execute(delete(greylist).where(greylist.c.time <= oldest))
