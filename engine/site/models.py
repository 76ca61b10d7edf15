"""The choice of model, which reaches every host."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from postsift.engine.content.model_files import Manifest
from postsift.engine.store.databases import Databases
from postsift.engine.store.models import Models


@dataclass(frozen=True)
class SiteModels:
    databases: Databases

    def listed(self) -> tuple[str, dict[str, Manifest | None]]:
        """The current one's name, and each one's manifest if that can be read."""
        with self._opened() as models:
            return models.in_order_of_use()[0], models.manifests()

    def use(self, name: str) -> None:
        with self._opened() as models:
            models.use(name)

    def roll_back(self) -> str:
        with self._opened() as models:
            return models.roll_back()

    @contextmanager
    def _opened(self) -> Iterator[Models]:
        with self.databases.shared() as shared:
            yield Models(self.databases.state, shared)
