"""Exchanges counts between a worker's memory and the database."""

import time
from collections.abc import Sequence

from sqlalchemy import delete, func, select

from postsift.engine.counters import HOURLY, Counters
from postsift.engine.store.database import Database, Values
from postsift.engine.store.schema import Cursor, changes_since, next_change
from postsift.engine.store.tables import counters


def exchange(database: Database, counted: Counters, host: str, cursor: Cursor) -> Cursor:
    unsent = counted.unsent()
    with database.transaction(writes=bool(unsent)):
        if unsent:
            change, insert = next_change(database), database.insert(counters)
            added = {"value": counters.c.value + insert.excluded.value, "change": change}
            rows = [
                {"name": name, "until": until, "host": host, "value": amount, "change": change}
                for (name, until), amount in unsent.items()
            ]
            database.for_each(
                insert.on_conflict_do_update(index_elements=counters.primary_key, set_=added), rows
            )
        now, since = changes_since(database, cursor)
        changed = select(counters).where(counters.c.change > since)
        stored = database.rows(changed) if now != cursor else []
    counted.settle(unsent, [((row.name, row.until), row.host, row.value) for row in stored])
    return now


def put_counts(database: Database, rows: Sequence[Values], change: int) -> None:
    """A host's count only grows, so the higher of two copies is the later."""
    insert = database.insert(counters)
    database.for_each(
        insert.on_conflict_do_update(
            index_elements=counters.primary_key,
            set_={"value": insert.excluded.value, "change": change},
            where=insert.excluded.value > counters.c.value,
        ),
        [{**row, "change": change} for row in rows],
    )


def last_hour(database: Database) -> dict[str, int]:
    """What `Counters.hourly` gives, for every name."""
    query = select(counters.c.name, func.sum(counters.c.value)).group_by(counters.c.name)
    current = counters.c.until > int(time.time()), counters.c.name.endswith(HOURLY)
    rows = database.rows(query.where(*current))
    return {name.removesuffix(HOURLY): int(total) for name, total in rows}


def prune(database: Database, now: float) -> None:
    database.execute(delete(counters).where(counters.c.until < int(now)))
