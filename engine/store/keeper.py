"""A worker's link to its local database. Scans only ever touch its memory."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable

from postsift.engine.feedback.feedback import Feedback
from postsift.engine.settings.sections import History
from postsift.engine.store import corrections, history
from postsift.engine.store.database import Database
from postsift.engine.store.databases import Databases
from postsift.engine.store.entries import HistoryEntry

WAITING_RECORDS = 10_000
PRUNE_EVERY = 30.0
_PAUSE = 0.25
_COMPLAIN_EVERY = 60.0
log = logging.getLogger(__name__)


class Retrying:
    """Runs a step with a connection. After a fault it complains, now and then, and reconnects."""

    def __init__(self, what: str, connect: Callable[[], Database | None]) -> None:
        self._what = what
        self._connect = connect
        self._database: Database | None = None
        self._complained = -_COMPLAIN_EVERY
        self._is_failing = False

    def run(self, step: Callable[[Database], object]) -> None:
        try:
            if self._database and self._database.is_replaced():
                self.close()
            self._database = self._database or self._connect()
            if self._database:
                step(self._database)
        except Exception as error:  # whatever is wrong with a database, filtering goes on
            self.close()
            if time.monotonic() > self._complained + _COMPLAIN_EVERY:
                self._complained, self._is_failing = time.monotonic(), True
                log.warning("%s fails, and will be tried again: %s", self._what, error)
        else:
            if self._is_failing:
                self._is_failing = False
                log.info("%s works again", self._what)

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None


class FeedbackReader:
    def __init__(self, databases: Databases) -> None:
        self.feedback = Feedback()
        self._link = Retrying("reading corrections", lambda: databases.local_if_any(patience=0.2))

    def refresh(self) -> None:
        self._link.run(self._catch_up)

    def close(self) -> None:
        """An SQLite connection must not cross a fork."""
        self._link.close()

    def _catch_up(self, database: Database) -> None:
        self.feedback = corrections.caught_up(self.feedback, database)


class HistoryWriter:
    def __init__(self, databases: Databases, limits: Callable[[], History]) -> None:
        self._databases = databases
        self._limits = limits
        self._waiting: deque[HistoryEntry] = deque()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="history", daemon=True)
        self._thread.start()

    def add(self, record: HistoryEntry) -> None:
        if len(self._waiting) < WAITING_RECORDS:
            self._waiting.append(record)

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(5)

    def _run(self) -> None:
        link = Retrying("writing history", self._connect)
        pruned, pruned_under = 0.0, None
        is_last = False
        while not is_last:
            is_last = self._stopping.wait(_PAUSE)
            if self._waiting:
                link.run(self._write)
            limits = self._limits()
            is_due = limits != pruned_under or time.monotonic() > pruned + PRUNE_EVERY
            if is_due and self._databases.local_path.exists():
                pruned, pruned_under = time.monotonic(), limits
                link.run(lambda database: prune_all(database, self._limits()))
        link.close()

    def _connect(self) -> Database:
        database = self._databases.local(patience=2)
        # A power cut may cost the last verdicts, but never the database.
        database.query("PRAGMA synchronous = NORMAL")
        return database

    def _write(self, database: Database) -> None:
        records = [self._waiting[index] for index in range(len(self._waiting))]
        with database.transaction():
            if self._limits().days:
                history.add_records(database, records)
            corrections.add_contacts(database, [(c, r.time) for r in records for c in r.contacts])
        for _ in records:
            self._waiting.popleft()


def prune_all(database: Database, limits: History) -> None:
    history.prune(database, limits)
    corrections.prune_contacts(database)
