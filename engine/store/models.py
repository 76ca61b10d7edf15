"""Models across the site: on disk, and in the shared database if there is one."""

import hashlib
from pathlib import Path

import msgspec
from sqlalchemy import delete, insert, select

from postsift.engine.content.model_files import (
    MANIFEST,
    NETWORK,
    STARTER,
    WEIGHTS,
    Manifest,
    read_manifest,
)
from postsift.engine.errors import PostsiftError
from postsift.engine.files import write_atomically
from postsift.engine.state import StateFolder, is_model_name
from postsift.engine.store.database import Database
from postsift.engine.store.schema import set_setting, setting
from postsift.engine.store.tables import model_files

_FILES = (MANIFEST, WEIGHTS, NETWORK)
_KEPT = 10


class Models:
    def __init__(self, state: StateFolder, shared: Database | None) -> None:
        self._state = state
        self._shared = shared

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

    def roll_back(self) -> str:
        if not (earlier := self.in_order_of_use()[1:]):
            raise PostsiftError("no model was in use before this one")
        self._put_in_use(earlier)
        return earlier[0]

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
        for name in self._state.model_names():
            self.publish(name)
        if self._shared and self._state.pointer.exists():
            set_setting(self._shared, "models", " ".join(self.in_order_of_use()))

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
