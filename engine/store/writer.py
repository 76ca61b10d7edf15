"""Writes verdicts to the history behind the scan, in batches."""

import logging
from collections import deque
from collections.abc import Callable
from functools import partial

from postsift.engine.settings.sections import History
from postsift.engine.store import corrections, history
from postsift.engine.store.database import Database
from postsift.engine.store.entries import HistoryEntry
from postsift.engine.store.recording import without_text
from postsift.engine.store.schema import next_change

MOST_WAITING = 10_000
log = logging.getLogger(__name__)


class HistoryWriter:
    def __init__(self, count_dropped: Callable[[int], None]) -> None:
        self.waiting: deque[HistoryEntry] = deque()
        self._count_dropped = count_dropped
        self._is_full = False

    def add(self, entry: HistoryEntry) -> None:
        was_full, self._is_full = self._is_full, len(self.waiting) >= MOST_WAITING
        if not self._is_full:
            self.waiting.append(entry)
            return
        self._count_dropped(1)
        if not was_full:
            log.warning("%d verdicts wait for the database, and more are dropped", MOST_WAITING)

    def write(self, database: Database, limits: History) -> None:
        """If this raises, the batch stays for the next time."""
        batch = [self.waiting[index] for index in range(len(self.waiting))]
        if contacts := [{"hash": c, "time": each.time} for each in batch for c in each.contacts]:
            with database.transaction():
                corrections.put_contacts(database, contacts, next_change(database))
        if limits.days:
            entries = batch if limits.text else [without_text(entry) for entry in batch]

            if refused := database.write_what_fits(entries, partial(history.add_entries, database)):
                log.warning("the history would not take %d verdicts", refused)
                self._count_dropped(refused)
        for _ in batch:
            self.waiting.popleft()
