"""The site's training sets: in the state folder, or in the shared database if there is one."""

from enum import StrEnum
from pathlib import Path

from sqlalchemy import select, update

from postsift.engine.errors import PostsiftError
from postsift.engine.files import make_folder, read_bytes, read_text, write_atomically
from postsift.engine.state import StateFolder
from postsift.engine.store.database import Database
from postsift.engine.store.tables import training_sets

_DATA, _STATUS = ".jsonl.gz", ".status"


class Status(StrEnum):
    IN_USE = "in use"
    # Its model was refused or rolled back, and retraining passes it over.
    ASIDE = "set aside"
    # Only the name stays, by which the models that learnt from it are known.
    DROPPED = "dropped"


class TrainingSets:
    def __init__(self, state: StateFolder, shared: Database | None = None) -> None:
        self._folder = state.folder / "training"
        self._shared = shared

    def statuses(self) -> dict[str, Status]:
        """The oldest first."""
        found = self._own_statuses()
        if self._shared:
            rows = self._shared.rows(select(training_sets.c.name, training_sets.c.status))
            found |= {row.name: Status(row.status) for row in rows}
        return dict(sorted(found.items()))

    def named(self, status: Status) -> list[str]:
        return [name for name, found in self.statuses().items() if found is status]

    def in_use(self) -> list[str]:
        return self.named(Status.IN_USE)

    def read(self, name: str) -> bytes:
        query = select(training_sets.c.data).where(training_sets.c.name == name)
        return (self._shared and self._shared.value(query)) or read_bytes(self._path(name, _DATA))

    def add(self, name: str, data: bytes) -> None:
        """It is set aside until its model goes live."""
        if self._shared:
            self._publish(name, Status.ASIDE, data)
        else:
            make_folder(self._folder, 0o700)
            self._mark_own(name, Status.ASIDE)
            write_atomically(self._path(name, _DATA), data, 0o600)

    def mark(self, name: str, status: Status) -> None:
        if self.statuses().get(name, Status.DROPPED) is Status.DROPPED:
            raise PostsiftError(
                f"there is no training set {name!r}; `postsift sets list` names them"
            )
        self.publish_all()
        if self._shared:
            values = {"status": status.value} | ({"data": None} if status is Status.DROPPED else {})
            self._shared.execute(
                update(training_sets).where(training_sets.c.name == name).values(values)
            )
        if name in self._own_statuses():
            self._mark_own(name, status)

    def publish_all(self) -> None:
        """Gives the site the sets that this host has, and deletes those that the site dropped."""
        if not self._shared:
            return
        published = {name for (name,) in self._shared.rows(select(training_sets.c.name))}
        own, site = self._own_statuses(), self.statuses()
        for name, status in own.items():
            if name not in published:
                self._publish(name, status, None if status is Status.DROPPED else self.read(name))
            elif site[name] is not status:
                self._mark_own(name, site[name])

    def fetch_all(self) -> None:
        for name, status in self.statuses().items():
            make_folder(self._folder, 0o700)
            if status is not Status.DROPPED:
                write_atomically(self._path(name, _DATA), self.read(name), 0o600)
            self._mark_own(name, status)

    def files(self) -> dict[str, Path]:
        """This host's own, by the name of the set."""
        return {path.name.removesuffix(_DATA): path for path in self._folder.glob(f"[!.]*{_DATA}")}

    def _publish(self, name: str, status: Status, data: bytes | None) -> None:
        assert self._shared
        row = self._shared.insert(training_sets).values(name=name, status=status.value, data=data)
        self._shared.execute(row.on_conflict_do_nothing())

    def _own_statuses(self) -> dict[str, Status]:
        """A set without a status, as release 0.1.0 left it, is in use."""
        found = {}
        for name in {path.name.partition(".")[0] for path in self._folder.glob("[!.]*")}:
            marker = self._path(name, _STATUS)
            status = read_text(marker).strip() if marker.exists() else Status.IN_USE
            if status not in tuple(Status):
                raise PostsiftError(f"{marker}: it must say one of: {', '.join(Status)}")
            if status == Status.DROPPED or self._path(name, _DATA).exists():
                found[name] = Status(status)
        return found

    def _mark_own(self, name: str, status: Status) -> None:
        write_atomically(self._path(name, _STATUS), f"{status}\n".encode(), 0o600)
        if status is Status.DROPPED:
            self._path(name, _DATA).unlink(missing_ok=True)

    def _path(self, name: str, ending: str) -> Path:
        return self._folder / f"{name}{ending}"
