"""Models across the site: on disk, and in the shared database if there is one."""

import hashlib
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import msgspec
from sqlalchemy import delete, insert, select

from postsift.engine.content import STARTER
from postsift.engine.content.model_files import MANIFEST, NETWORK, WEIGHTS, Manifest, read_manifest
from postsift.engine.errors import PostsiftError
from postsift.engine.files import write_atomically
from postsift.engine.state import StateFolder, is_model_name, time_of
from postsift.engine.store.database import Database
from postsift.engine.store.schema import set_setting, setting
from postsift.engine.store.tables import model_files
from postsift.engine.store.training_sets import Status, TrainingSets

_FILES = (MANIFEST, WEIGHTS, NETWORK)
_KEPT = 10
_SECONDS_TO_SAVE = 60


class RolledBack(NamedTuple):
    name: str
    sets_aside: list[str]
    # Models that had learnt from a set that is now dropped.
    passed_over: list[str]


class Models:
    def __init__(self, state: StateFolder, shared: Database | None) -> None:
        self._state = state
        self._shared = shared
        self.sets = TrainingSets(state, shared)

    def in_order_of_use(self) -> list[str]:
        """The current model, and then those to roll back to."""
        published = setting(self._shared, "models").split() if self._shared else []
        return published or self._state.names_in_use()

    def manifests(self) -> dict[str, Manifest | None]:
        """None for a model that cannot be read."""
        found: dict[str, Manifest | None] = {}
        for name in (STARTER.name, *self._state.model_names()):
            try:
                found[name] = read_manifest(self._state.model_folder(name))
            except PostsiftError:
                found[name] = None
        if self._shared:
            rows = self._shared.rows(select(model_files).where(model_files.c.file == MANIFEST))
            found |= {row.model: msgspec.json.decode(row.data, type=Manifest) for row in rows}
        return found

    def use(self, name: str) -> None:
        if name not in self.manifests():
            raise PostsiftError(f"there is no model {name!r}; `postsift model list` names them")
        earlier = [each for each in self.in_order_of_use() if each != name]
        self._put_in_use([name, *earlier][:_KEPT])
        for each in self.learnt_by(name) & {*self.sets.named(Status.ASIDE)}:
            self.sets.mark(each, Status.IN_USE)

    def roll_back(self) -> RolledBack:
        """Retraining would bring the model back, so the sets that it added are set aside."""
        current, *earlier = self.in_order_of_use()
        if not earlier:
            raise PostsiftError("no model was in use before this one")
        passed_over = list(takewhile(self.has_learnt_a_dropped_set, earlier))
        earlier = earlier[len(passed_over) :] or [STARTER.name]
        added = self.learnt_by(current)
        self._put_in_use(earlier)
        aside = [n for n in self.sets.in_use() if n in added and time_of(n) > time_of(earlier[0])]
        for name in aside:
            self.sets.mark(name, Status.ASIDE)
        return RolledBack(earlier[0], aside, passed_over)

    def learnt_by(self, name: str) -> set[str]:
        """The names of a model's training sets."""
        manifest = self.manifests().get(name)
        if manifest and manifest.sets is not None:
            return set(manifest.sets)
        # Release 0.1.0 kept a set just before its model, and retrained on all that it had.
        older = [each for each in self.sets.statuses() if time_of(each) <= time_of(name)]
        is_its_own = older and time_of(name) - time_of(older[-1]) <= _SECONDS_TO_SAVE
        return set(older[-1:] if is_its_own else older)

    def has_learnt_a_dropped_set(self, name: str) -> bool:
        return not self.learnt_by(name).isdisjoint(self.sets.named(Status.DROPPED))

    def follow(self) -> None:
        """Makes the model that the site uses this host's."""
        if (names := self.in_order_of_use()) != self._state.names_in_use():
            self._fetch(names[0])
            self._state.use_models(names)
            self.prune(everywhere=False)

    def publish(self, name: str) -> None:
        published = select(model_files.c.file).where(model_files.c.model == name)
        if self._shared and name != STARTER.name and not self._shared.rows(published):
            files = {file: (self._state.model_folder(name) / file).read_bytes() for file in _FILES}
            rows = [
                {"model": name, "file": file, "sha256": _checksum(data), "data": data}
                for file, data in files.items()
            ]
            self._shared.for_each(insert(model_files), rows)

    def publish_all(self) -> None:
        """The site's choice of model stays, if it has made one."""
        self.sets.publish_all()
        for name in self._state.model_names():
            self.publish(name)
        if self._shared and self._state.pointer.exists():
            set_setting(self._shared, "models", " ".join(self.in_order_of_use()))

    def fetch_all(self) -> None:
        """Gives the state folder all that the shared database has, for use without it."""
        self.sets.fetch_all()
        for name in self.manifests():
            self._fetch(name)
        self.follow()

    def prune(self, everywhere: bool = True) -> None:
        """Keeps the newest models, and those that a rollback can reach."""
        names = sorted(self.manifests().keys() - {STARTER.name})
        for name in set(names[:-_KEPT]) - set(self.in_order_of_use()):
            self._state.remove_model(name)
            if self._shared and everywhere:
                self._shared.execute(delete(model_files).where(model_files.c.model == name))

    def _put_in_use(self, names: list[str]) -> None:
        self._fetch(names[0])
        if self._shared:
            self._state.check_model(names[0])
            self.publish(names[0])
            set_setting(self._shared, "models", " ".join(names))
        self._state.use_models(names)

    def _fetch(self, name: str) -> None:
        if not self._shared or not is_model_name(name) or self._state.model_folder(name).exists():
            return
        shared = self._shared

        def write(folder: Path) -> None:
            rows = shared.rows(select(model_files).where(model_files.c.model == name))
            sound = {row.file: row.data for row in rows if _checksum(row.data) == row.sha256}
            for file in _FILES:
                if file not in sound:
                    raise PostsiftError(
                        f"{shared.name}: model {name}: {file} is missing or fails its checksum"
                    )
                write_atomically(folder / file, sound[file])

        self._state.add_model(write, name)


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
