"""The allow and block entries that people add, each under a change number for catching up."""

import time
from collections.abc import Sequence

from msgspec import structs
from sqlalchemy import select

from postsift.engine.origin.listed import Listed
from postsift.engine.store.corrections import put_if_later
from postsift.engine.store.database import Database, Values
from postsift.engine.store.schema import next_change
from postsift.engine.store.tables import list_entries

_LISTED = select(*list_entries.c[Listed.__struct_fields__])
_A_CHANGE = select(list_entries.c.change).limit(1)


def put(database: Database, entries: Sequence[Listed]) -> list[Listed]:
    """Returns what stood in the place of each one that made a difference."""
    replaced = []
    with database.transaction():
        change = next_change(database)
        for new in entries:
            same = list_entries.c.recipient == new.recipient, list_entries.c.entry == new.entry
            rows = database.rows(_LISTED.where(*same))
            old = Listed(*rows[0]) if rows else Listed(new.recipient, new.entry, None)
            if old.list != new.list:
                # Later than what it replaces, whatever this host's clock says.
                when = max(time.time(), old.time + 0.001)
                put_rows(database, [structs.asdict(new) | {"time": when}], change)
                replaced.append(old)
    return replaced


def put_rows(database: Database, rows: Sequence[Values], change: int) -> None:
    put_if_later(database, list_entries, rows, change)


def have_changed(database: Database, since: int) -> bool:
    return bool(database.rows(_A_CHANGE.where(list_entries.c.change > since)))


def in_force(database: Database) -> tuple[Listed, ...]:
    """The newest first."""
    query = _LISTED.where(list_entries.c.list.is_not(None)).order_by(list_entries.c.time.desc())
    return tuple(Listed(*row) for row in database.rows(query))
