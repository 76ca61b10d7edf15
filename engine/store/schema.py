"""Brings a database to today's format, and keeps its few named values."""

import secrets
import threading
import time
from pathlib import Path

from sqlalchemy import BigInteger, Text, cast, inspect, select, update

from postsift.engine.errors import StoreError
from postsift.engine.store import tables
from postsift.engine.store.database import Database
from postsift.engine.store.tables import settings

# A database's identity, and the last of its changes that a reader has seen.
Cursor = tuple[str, int]
START: Cursor = ("", 0)

# Alembic keeps the running migration in module globals.
_migrating = threading.Lock()


def version(database: Database) -> int:
    """Zero for an empty database."""
    with database.transaction(writes=False):
        has_tables = inspect(database.connection).has_table(settings.name)
        found = int(setting(database, "version") or 0) if has_tables else 0
    if found > tables.FORMAT:
        raise StoreError(
            f"{database.name}: the database has format {found}, but this postsift reads up to "
            f"format {tables.FORMAT}; upgrade postsift"
        )
    return found


def migrate(database: Database) -> None:
    """All of it happens, or nothing."""
    if version(database) == tables.FORMAT:
        return
    with database.transaction():
        database.lock_schema()
        if found := version(database):
            _upgrade(database, found)
        else:
            tables.metadata.create_all(database.connection)
            renew_identity(database)
            set_setting(database, "change", "0")
            set_setting(database, "clock", f"{time.time()} {time.time()}")
        set_setting(database, "version", str(tables.FORMAT))


def setting(database: Database, name: str) -> str:
    return database.value(select(settings.c.value).where(settings.c.name == name)) or ""


def set_setting(database: Database, name: str, value: str) -> None:
    insert = database.insert(settings).values(name=name, value=value)
    database.execute(insert.on_conflict_do_update(index_elements=["name"], set_={"value": value}))


def renew_identity(database: Database) -> None:
    """Makes every process read it all again, and so notice rows that are gone."""
    set_setting(database, "identity", secrets.token_hex(8))


def next_change(database: Database) -> int:
    """Holds the counter's row until the commit, so changes become visible in their order."""
    counted = cast(cast(settings.c.value, BigInteger) + 1, Text)
    database.execute(update(settings).where(settings.c.name == "change").values(value=counted))
    return int(setting(database, "change"))


_POSITION = select(settings).where(settings.c.name.in_(["identity", "change"]))


def changes_since(database: Database, cursor: Cursor) -> tuple[Cursor, int]:
    """Where the database stands, and the change to go on from: 0 if it was replaced or restored."""
    found = {row.name: row.value for row in database.rows(_POSITION)}
    identity, change = found["identity"], int(found["change"])
    return (identity, change), cursor[1] if identity == cursor[0] and cursor[1] <= change else 0


def _upgrade(database: Database, found: int) -> None:
    # Imported late: it is large, and needed once in a release.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": database.connection})
    config.set_main_option(
        "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
    )
    # The version among the settings is the one that every release can read, so Alembic's own
    # table lasts only as long as it runs.
    with _migrating:
        command.stamp(config, str(found))
        command.upgrade(config, str(tables.FORMAT))
    database.connection.exec_driver_sql("DROP TABLE alembic_version")
