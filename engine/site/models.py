"""The choice of model and of training sets, which reaches every host."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from postsift.engine.content.model_files import Manifest
from postsift.engine.errors import PostsiftError
from postsift.engine.store.databases import Databases
from postsift.engine.store.models import Models, RolledBack
from postsift.engine.store.training_sets import Status
from postsift.engine.training.examples import Example, kept_examples, read_set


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

    def can_roll_back(self) -> bool:
        with self._opened() as models:
            return len(models.in_order_of_use()) > 1

    def roll_back(self) -> RolledBack:
        with self._opened() as models:
            return models.roll_back()

    def training_sets(self) -> Iterator[tuple[str, Status, list[Example] | None]]:
        """The oldest first, each with its mail if that can be read."""
        with self._opened() as models:
            models.sets.publish_all()
            for name, status in models.sets.statuses().items():
                if status is not Status.DROPPED:
                    try:
                        yield name, status, read_set(models.sets, name)
                    except PostsiftError:
                        yield name, status, None

    def mark_set(self, name: str, status: Status) -> bool:
        """Returns whether the current model has learnt from it."""
        with self._opened() as models:
            models.sets.mark(name, status)
            return name in models.learnt_by(models.in_order_of_use()[0])

    def learnt_mail(self) -> list[Example]:
        """The training sets that this host's model has learnt, as far as they are kept."""
        with self._opened() as models:
            return mail_learnt_by(models, self.databases.state.current_name())

    @contextmanager
    def _opened(self) -> Iterator[Models]:
        with self.databases.shared() as shared:
            yield Models(self.databases.state, shared)


def mail_learnt_by(models: Models, name: str) -> list[Example]:
    kept = models.learnt_by(name) & models.sets.statuses().keys()
    return kept_examples(models.sets, kept - {*models.sets.named(Status.DROPPED)})
