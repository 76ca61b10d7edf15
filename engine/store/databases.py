"""Where a host keeps things: its own SQLite file, and perhaps a database that it shares."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from postsift.engine.state import StateFolder
from postsift.engine.store.database import Database, Postgres, Sqlite, StoreError, sqlite_path
from postsift.engine.store.schema import migrate, version

OWN_FILE, LOCAL_COPY = "postsift.db", "local-copy.db"
_PATIENCE = 15.0


@dataclass(frozen=True)
class Databases:
    """With a shared database, workers still use only a local file. The courier joins the two."""

    state: StateFolder
    url: str | None = field(default=None, repr=False)

    @property
    def local_path(self) -> Path:
        return self.state.folder / (LOCAL_COPY if self.url else OWN_FILE)

    def local(self, patience: float = _PATIENCE) -> Database:
        return _ready(Sqlite(self.local_path, patience, writes=True))

    def local_if_any(self, patience: float = _PATIENCE) -> Database | None:
        """For reading: nothing is created."""
        return _existing(self.local_path, patience)

    def site(self, patience: float = _PATIENCE) -> Database:
        """The database that has the last word."""
        if not self.url:
            return self.local(patience)
        path = sqlite_path(self.url)
        return _ready(Sqlite(path, patience, writes=True) if path else Postgres(self.url, patience))

    def shared(self, patience: float = _PATIENCE) -> AbstractContextManager[Database | None]:
        return self.site(patience) if self.url else nullcontext()

    def site_if_any(self, patience: float = _PATIENCE) -> Database | None:
        path = sqlite_path(self.url) if self.url else self.local_path
        return _existing(path, patience) if path else self.site(patience)


def _ready(database: Database) -> Database:
    try:
        migrate(database)
    except StoreError:
        database.close()
        raise
    return database


def _existing(path: Path, patience: float) -> Database | None:
    if not path.exists():
        return None
    database = Sqlite(path, patience, writes=False)
    if version(database):
        return _ready(database)
    database.close()
    return None
