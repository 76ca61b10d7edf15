"""A database in PostgreSQL.

Nothing outlives a transaction: no setting, lock or prepared statement. A pooler such as pgbouncer
may give each transaction another connection.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import psycopg
from sqlalchemy import ColumnElement, Engine, NullPool, Table, create_engine, func, select
from sqlalchemy.dialects.postgresql import insert

from postsift.engine.errors import StoreError, UnstorableData
from postsift.engine.store.database import Database, like_pattern
from postsift.engine.store.tables import metadata

_SCHEMA_LOCK, _TRAINING_LOCK = 0x706F7374, 0x73696674


class Postgres(Database):
    def __init__(self, url: str, patience: float) -> None:
        # libpq's complaints about a URL quote it, and it takes what follows a bare @ or / in the
        # password for the host or the database, which later errors would name.
        try:
            given = psycopg.conninfo.conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            given = {"host": "@"}
        if "@" in f"{given.get('host')}{given.get('port')}{given.get('dbname')}":
            raise StoreError(
                "the database URL is malformed; write any of @ / ? & % in the password as "
                "%40 %2F %3F %26 %25"
            )
        self._url, self._patience = url, patience
        self._rewritten: set[str] = set()
        name = f"PostgreSQL database {given.get('dbname', '')} on {given.get('host', 'this host')}"
        super().__init__(name, _engine(url, patience))
        driver: Any = self.connection.connection.driver_connection
        if (encoding := driver.info.parameter_status("server_encoding")) != "UTF8":
            self.close()
            raise StoreError(
                f"{name}: its encoding is {encoding}, but mail needs UTF8; make one with `createdb "
                "--encoding UTF8 --template template0`, and fill it with `pg_dump OLD | psql NEW`"
            )

    def insert(self, table: Table) -> Any:
        return insert(table)

    def contains(self, column: ColumnElement[Any], text: str) -> ColumnElement[bool]:
        return column.ilike(like_pattern(text), escape="|")

    def has_bit(self, column: ColumnElement[Any], bit: int) -> ColumnElement[bool]:
        return func.get_bit(column, bit) == 1

    def lock_schema(self) -> None:
        self.rows(select(func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
        self.connection.exec_driver_sql("SET LOCAL statement_timeout = 0")

    @contextmanager
    def training_lock(self) -> Iterator[bool]:
        with Postgres(self._url, self._patience) as holder, holder.transaction():
            holder.connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            yield bool(holder.value(select(func.pg_try_advisory_xact_lock(_TRAINING_LOCK))))

    def is_replaced(self) -> bool:
        return False

    def size(self) -> int:
        return int(self.value(select(func.pg_database_size(func.current_database()))))

    def settle(self, scrubs: bool = False) -> bool:
        """The server looks after its own files."""
        return True

    def rewrite(self) -> bool:
        """A table that is in use is passed over, so that no host queues up behind the lock."""
        driver: Any = self.connection.connection.driver_connection
        skipped: list[object] = []
        driver.add_notice_handler(skipped.append)
        driver.autocommit = True
        try:
            for name in sorted(metadata.tables.keys() - self._rewritten - {"model_files"}):
                skipped.clear()
                driver.execute(f"VACUUM (FULL, ANALYZE, SKIP_LOCKED) {name}")
                self._rewritten |= set() if skipped else {name}
        except psycopg.Error as error:
            raise StoreError(f"{self.name}: {str(error).splitlines()[0]}") from None
        finally:
            driver.remove_notice_handler(skipped.append)
            with suppress(psycopg.Error):
                driver.autocommit = False
        if is_done := len(self._rewritten) == len(metadata.tables) - 1:
            self._rewritten.clear()
        return is_done

    def _begin(self, writes: bool) -> None:
        milliseconds = int(1000 * self._patience)
        self.connection.exec_driver_sql(f"SET LOCAL statement_timeout = {milliseconds}")

    def _kind_of(self, error: BaseException) -> type[StoreError]:
        is_too_long = isinstance(error, psycopg.errors.ProgramLimitExceeded)
        return UnstorableData if is_too_long else StoreError


@lru_cache(maxsize=16)
def _engine(url: str, patience: float) -> Engine:
    """It holds compiled statements and no connection, so it may cross a fork."""
    return create_engine(
        "postgresql+psycopg://",
        poolclass=NullPool,
        use_native_hstore=False,
        creator=lambda: psycopg.connect(
            url,
            prepare_threshold=None,
            client_encoding="UTF8",
            connect_timeout=int(min(max(patience, 2), 5)),
            keepalives_idle=10,
            tcp_user_timeout=30_000,
        ),
    )
