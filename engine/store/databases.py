"""Which databases a host has: its own SQLite file, and perhaps one that it shares.

SQLAlchemy is slow to import, and is loaded only when one of them is opened.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from postsift.engine.errors import StoreError
from postsift.engine.state import StateFolder

if TYPE_CHECKING:
    from postsift.engine.store.database import Database

OWN_FILE, LOCAL_COPY = "postsift.db", "local-copy.db"
_PATIENCE = 15.0


@dataclass(frozen=True)
class Databases:
    """With a shared database, workers still use only a local file. The courier joins the two."""

    state: StateFolder
    url: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.url:
            sqlite_path(self.url)  # refuses any other kind of URL

    @property
    def local_path(self) -> Path:
        return self.state.folder / (LOCAL_COPY if self.url else OWN_FILE)

    def local(self, patience: float = _PATIENCE, is_durable: bool = True) -> "Database":
        return _ready(_sqlite(self.local_path, patience, True, is_durable))

    def local_if_any(self, patience: float = _PATIENCE) -> "Database | None":
        """For reading: nothing is created."""
        return _existing(self.local_path, patience)

    def local_to_read(self, patience: float = _PATIENCE) -> "Database":
        """Works on a read-only disk too."""
        return self.local_if_any(patience) or self.local(patience)

    def site(self, patience: float = _PATIENCE) -> "Database":
        """The database that has the last word."""
        if not self.url:
            return self.local(patience)
        path = sqlite_path(self.url)
        return _ready(_sqlite(path, patience, True) if path else _postgres(self.url, patience))

    def shared(self, patience: float = _PATIENCE) -> "AbstractContextManager[Database | None]":
        return self.site(patience) if self.url else nullcontext()

    def site_if_any(self, patience: float = _PATIENCE) -> "Database | None":
        path = sqlite_path(self.url) if self.url else self.local_path
        return _existing(path, patience) if path else self.site(patience)

    def site_as_it_is(self, patience: float = _PATIENCE) -> "Database | None":
        """Not migrated, since an older release may still be using it."""
        if path := sqlite_path(self.url) if self.url else self.local_path:
            return _sqlite(path, patience, writes=False) if path.exists() else None
        return _postgres(self.url or "", patience)


class Link:
    """A lasting connection, which is made again after a fault or when its file is replaced."""

    def __init__(self, connect: "Callable[[], Database]") -> None:
        self._connect = connect
        self._database: Database | None = None

    @contextmanager
    def use(self) -> "Iterator[Database]":
        if self._database and self._database.is_replaced():
            self.close()
        self._database = self._database or self._connect()
        try:
            yield self._database
        except Exception:
            self.close()
            raise

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None


def sqlite_path(url: str) -> Path | None:
    if url.startswith("sqlite:///"):
        return Path("/" + url.removeprefix("sqlite:///").lstrip("/"))
    if not url.startswith(("postgresql://", "postgres://")):
        raise StoreError("the database must be postgresql://... or sqlite:///ABSOLUTE/PATH")
    return None


def _sqlite(path: Path, patience: float, writes: bool, is_durable: bool = True) -> "Database":
    from postsift.engine.store.sqlite import Sqlite

    return Sqlite(path, patience, writes, is_durable)


def _postgres(url: str, patience: float) -> "Database":
    if not find_spec("psycopg"):
        from postsift.engine.installation import how_to_add

        raise StoreError(f"PostgreSQL needs the postgres extra; {how_to_add('postgres')}")
    from postsift.engine.store.postgres import Postgres

    return Postgres(url, patience)


def _ready(database: "Database") -> "Database":
    from postsift.engine.store.schema import migrate

    try:
        migrate(database)
    except BaseException:
        database.close()
        raise
    return database


def _existing(path: Path, patience: float) -> "Database | None":
    if not path.exists():
        return None
    from postsift.engine.store.schema import version

    database = _sqlite(path, patience, writes=False)
    if version(database):
        return _ready(database)
    database.close()
    return None
