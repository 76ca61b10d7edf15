"""A database in an SQLite file. It uses nothing that is newer than SQLite 3.34."""

import os
import sqlite3
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from sqlalchemy import ColumnElement, Engine, NullPool, Table, create_engine, func
from sqlalchemy.dialects.sqlite import insert

from postsift.engine.errors import BusyStore, StoreError
from postsift.engine.store.database import Database, like_pattern


class Sqlite(Database):
    def __init__(self, path: Path, patience: float, writes: bool, is_durable: bool = True) -> None:
        """Without `is_durable` a power cut may cost the last writes, but never the database."""
        try:
            if writes and not path.exists():
                _create_private(path)
            self._inode = path.stat().st_ino
        except OSError as error:
            raise StoreError(f"{path}: {error.strerror}") from None
        # A reader needs to make the log's files, unless it is told that nothing can change.
        self.is_frozen = not (
            writes or os.access(path.parent, os.W_OK) or Path(f"{path}-shm").exists()
        )
        # Each connection counts revisions in its own way.
        self._mark = object()
        uri = f"file:{quote(str(path))}?{'immutable=1' if self.is_frozen else 'mode=rw'}"
        super().__init__(str(path), _engine(uri, patience))
        try:
            if writes and self._command("PRAGMA journal_mode") != "wal":
                self._command("PRAGMA journal_mode = WAL")
            self._command(f"PRAGMA synchronous = {'FULL' if is_durable else 'NORMAL'}")
            self._command("PRAGMA secure_delete = ON")
        except StoreError:
            self.close()
            raise

    def insert(self, table: Table) -> Any:
        return insert(table)

    def contains(self, column: ColumnElement[Any], text: str) -> ColumnElement[bool]:
        return column.like(like_pattern(text), escape="|")

    def has_bit(self, column: ColumnElement[Any], bit: int) -> ColumnElement[bool]:
        having_it = bytes(byte for byte in range(256) if byte >> bit % 8 & 1)
        return func.instr(having_it, func.substr(column, bit // 8 + 1, 1)) > 0

    def lock_schema(self) -> None:
        """Transactions that write exclude each other already."""

    def training_lock(self) -> AbstractContextManager[bool]:
        """One machine has the lock on its state folder."""
        return nullcontext(True)

    def is_replaced(self) -> bool:
        return not os.path.exists(self.name) or os.stat(self.name).st_ino != self._inode

    def revision(self) -> object:
        driver: Any = self.connection.connection.driver_connection
        try:
            return self._mark, driver.execute("PRAGMA data_version").fetchall()
        except sqlite3.Error:  # the query that follows will say what is wrong
            return object()

    def size(self) -> int:
        return int(self._command("PRAGMA page_count")) * int(self._command("PRAGMA page_size"))

    def settle(self, scrubs: bool = False) -> bool:
        if scrubs:  # pages that were freed or split keep their old bytes
            self._command("VACUUM")
        return not self._command("PRAGMA wal_checkpoint(TRUNCATE)")

    def copy_to(self, path: Path) -> None:
        """As it is at one moment, and without what was deleted. Writers need not wait."""
        with self._explained(), self.connection.begin():
            self.connection.exec_driver_sql("VACUUM INTO ?", (str(path),))

    def _begin(self, writes: bool) -> None:
        self.connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    def _kind_of(self, error: BaseException) -> type[StoreError]:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        return BusyStore if code == sqlite3.SQLITE_BUSY else StoreError

    def _command(self, command: str) -> Any:
        """Runs what SQLite allows only outside a transaction."""
        with self._explained(), self.connection.begin():
            result = self.connection.exec_driver_sql(command)
            return result.scalar() if result.returns_rows else None


@lru_cache(maxsize=16)
def _engine(uri: str, patience: float) -> Engine:
    """It holds compiled statements and no connection, so it may cross a fork."""
    return create_engine(
        "sqlite://",
        poolclass=NullPool,
        creator=lambda: sqlite3.connect(
            uri, timeout=patience, isolation_level=None, check_same_thread=False, uri=True
        ),
    )


def _create_private(path: Path) -> None:
    """For the owner of its folder, even when root makes it. SQLite's other files follow suit."""
    descriptor = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW, 0o600)
    try:
        if os.geteuid() == 0:
            folder = path.parent.stat()
            os.fchown(descriptor, folder.st_uid, folder.st_gid)
    finally:
        os.close(descriptor)
