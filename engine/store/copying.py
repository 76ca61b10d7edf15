"""Copies a whole database. It walks the tables, so none can be forgotten."""

from pathlib import Path

from sqlalchemy import LargeBinary, MetaData, Table, delete, func, literal, select

from postsift.engine.store import tables
from postsift.engine.store.database import Database
from postsift.engine.store.schema import renew_identity, version
from postsift.engine.store.sqlite import Sqlite

_PAGE_BYTES, _PAGE_ROWS = 8_000_000, 1000
# What a daemon writes even if it never sees any mail.
_BOOKKEEPING = (tables.settings, tables.hosts)


def snapshot(source: Database, path: Path) -> None:
    """Writes a new SQLite file with the state of one moment, in the format that the source has."""
    if isinstance(source, Sqlite):
        source.copy_to(path)
        return
    with Sqlite(path, 0, writes=True, is_durable=False) as target:
        with source.transaction(writes=False):
            source.connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            is_current = version(source) == tables.FORMAT
            metadata = tables.metadata if is_current else _as_found(source)
            with target.transaction():
                metadata.create_all(target.connection)
            for table in metadata.sorted_tables:
                _copy_rows(source, target, table)
        target.settle()


def replace_all(source: Database, target: Database) -> None:
    """Both have today's format. Call it in a transaction of the target."""
    # The settings first: whoever counts a change then waits for the end.
    for table in tables.metadata.tables.values():
        target.execute(delete(table))
        _copy_rows(source, target, table)
    renew_identity(target)


def has_content(database: Database) -> bool:
    kept = (table for table in tables.metadata.sorted_tables if table not in _BOOKKEEPING)
    return any(database.value(select(literal(1)).select_from(table).limit(1)) for table in kept)


def rows_a_page(database: Database, table: Table) -> int:
    """As many as fit in memory, even if all are as large as the largest."""
    blobs = [func.max(func.length(c)) for c in table.c if isinstance(c.type, LargeBinary)]
    largest = sum(filter(None, database.rows(select(*blobs))[0])) if blobs else 0
    return min(_PAGE_BYTES // (largest + 1) + 1, _PAGE_ROWS)


def _copy_rows(source: Database, target: Database, table: Table) -> None:
    for page in source.pages(select(table), rows_a_page(source, table)):
        target.for_each(table.insert(), [row._asdict() for row in page])


def _as_found(database: Database) -> MetaData:
    found = MetaData()
    found.reflect(database.connection, only=lambda name, _: name in tables.metadata.tables)
    for column in (column for table in found.tables.values() for column in table.c):
        column.type, column.server_default = column.type.as_generic(), None
    return found
