"""Carries history from a host's local copy to the shared database, and all else back."""

import time
from collections.abc import Callable
from itertools import islice

from postsift.engine.settings.sections import History
from postsift.engine.store import history
from postsift.engine.store.corrections import Cursor, copy_changes
from postsift.engine.store.database import Database, StoreError
from postsift.engine.store.databases import Databases
from postsift.engine.store.keeper import PRUNE_EVERY, Retrying, prune_all
from postsift.engine.store.models import Models

# A backlog goes in portions, so that corrections do not wait behind it.
_PAGES_A_ROUND = 5
_REFUSED_MODEL_SECONDS = 30.0


class Courier:
    def __init__(self, databases: Databases, limits: Callable[[], History]) -> None:
        self._databases = databases
        self._limits = limits
        self._shared = Retrying("the shared database", databases.site)
        self._pulled: Cursor = ("", 0)
        self._pushed: Cursor = ("", 0)
        self._pruned = 0.0
        self._refused: tuple[list[str], float] = ([], 0.0)

    def make_round(self) -> None:
        self._shared.run(self._exchange)

    def _exchange(self, shared: Database) -> None:
        try:
            with self._databases.local() as local:
                self._pulled = copy_changes(shared, local, self._pulled)
                self._pushed = copy_changes(local, shared, self._pushed)
                for records in islice(history.pages(local, history.Search()), _PAGES_A_ROUND):
                    history.copy_records(shared, records)
                    history.remove_records(local, records)
        except StoreError:
            # It may come back restored from a backup, with its change numbers wound back.
            self._pulled = self._pushed = ("", 0)
            raise
        if time.monotonic() > self._pruned + PRUNE_EVERY:
            self._pruned = time.monotonic()
            prune_all(shared, self._limits())
        self._follow(Models(self._databases.state, shared))

    def _follow(self, models: Models) -> None:
        names = models.in_order_of_use()
        if names != self._refused[0] or time.monotonic() > self._refused[1]:
            # Not fetched again in every round if it turns out to be damaged.
            self._refused = names, time.monotonic() + _REFUSED_MODEL_SECONDS
            models.follow()
            self._refused = [], 0.0


def move_to_shared(own: Database, shared: Database, models: Models) -> int:
    """Copies everything, and can be run again. Returns the number of verdicts."""
    copy_changes(own, shared, ("", 0))
    models.publish_all()
    verdicts = 0
    for records in history.pages(own, history.Search()):
        history.copy_records(shared, records)
        verdicts += len(records)
    return verdicts
