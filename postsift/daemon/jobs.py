"""What the daemon does with its databases behind the scans, which only ever touch memory."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from sqlalchemy import select

from postsift.daemon.accounts import AccountWatch
from postsift.daemon.learning import Refitting, Traps
from postsift.daemon.reloader import Reloader
from postsift.daemon.scheduler import Scheduler
from postsift.engine.errors import BusyStore
from postsift.engine.settings.sections import History
from postsift.engine.store import corrections, counters, retention, tables
from postsift.engine.store.catching_up import caught_up
from postsift.engine.store.courier import Courier
from postsift.engine.store.database import Database
from postsift.engine.store.databases import Link
from postsift.engine.store.models import Models
from postsift.engine.store.schema import START
from postsift.engine.store.writer import HistoryWriter

if TYPE_CHECKING:
    from postsift.daemon.keeper import Keeper

_SOON = 0.25
_PRUNE_EVERY = 30.0
_EXPIRE_EVERY = 3600.0
_SILENCE = 5.0
_ANY_HELD = select(tables.held.c.id).limit(1)
_HELD_A_ROUND = 50
log = logging.getLogger(__name__)


class LocalJobs:
    """A worker's jobs, on the database in the state folder."""

    def __init__(
        self,
        scheduler: Scheduler,
        reloader: Reloader,
        count_dropped: Callable[[int], None],
        count_alert: Callable[[], None] = lambda: None,
    ) -> None:
        self.history = HistoryWriter(count_dropped)
        self.counters = reloader.counters
        self.accounts = AccountWatch(scheduler, reloader, count_alert)
        self.traps = Traps(reloader)
        self._reloader = reloader
        local = reloader.databases.local
        self._reading = Link(partial(reloader.databases.local_to_read, patience=0.2))
        self._writing = Link(partial(local, patience=2, is_durable=False))
        self._counted = START
        self._revision: object = None
        self._expired = time.monotonic()
        self.held = HeldJobs(scheduler, reloader)
        pruning = _Pruning(reloader, Link(partial(local, patience=2)), self.held, is_shared=False)
        self._jobs = [
            scheduler.every(_SOON, "reading corrections", self._read),
            scheduler.every(_SOON, "writing history", self._write, runs_at_stop=True),
            scheduler.every(_SOON, "pruning history", pruning.run),
        ]
        # With a shared database, the history that anchors a layer is there, and the courier fits.
        if not reloader.databases.url:
            refitting = Refitting(reloader, Link(partial(local, patience=2)))
            self._jobs.append(scheduler.every(_SOON, "learning", refitting.run))

    @property
    def is_failing(self) -> bool:
        """A database that is only busy will come back by itself."""
        return any(job.fault and not isinstance(job.fault, BusyStore) for job in self._jobs)

    def _read(self) -> None:
        with self._reading.use() as database:
            feedback, revision = self._reloader.feedback, database.revision()
            if revision != self._revision:
                feedback = caught_up(feedback, database)
            if time.monotonic() > self._expired + _EXPIRE_EVERY:
                feedback = replace(feedback, contacts=corrections.current_contacts(database))
                self.counters.drop_expired()
                self._expired = time.monotonic()
            self._reloader.take(feedback)
            self._revision = revision

    def _write(self) -> None:
        policy = self._reloader.policy
        with self._writing.use() as database:
            if self.history.waiting:
                self.history.write(database, policy.history)
            self.traps.write(database)
            self.accounts.write(database)
            if self.counters.unsent() or self._counted != self._reloader.feedback.cursor:
                self._counted = counters.exchange(
                    database, self.counters, policy.host, self._counted
                )


class SharedJobs:
    """The courier's jobs, which join the local database to the shared one."""

    def __init__(
        self, scheduler: Scheduler, reloader: Reloader, count_dropped: Callable[[int], None]
    ) -> None:
        self._state = reloader.databases.state
        self._courier = Courier(count_dropped)
        self._local, self._shared = Link(reloader.databases.local), Link(reloader.databases.site)
        self._held = HeldJobs(scheduler, reloader)
        self._pruning = _Pruning(reloader, self._shared, self._held, is_shared=True)
        self._last_round = time.monotonic()
        self._job = scheduler.every(2 * _SOON, "the shared database", self._run, runs_at_stop=True)
        scheduler.every(_SOON, "learning", Refitting(reloader, Link(reloader.databases.site)).run)

    @property
    def is_failing(self) -> bool:
        """A server that is frozen raises nothing."""
        return bool(self._job.fault) or time.monotonic() > self._last_round + _SILENCE

    def _run(self) -> None:
        self._last_round = time.monotonic()
        try:
            # First, so that this host's limits are known before its verdicts arrive.
            self._pruning.run()
        finally:
            with self._shared.use() as shared, self._local.use() as local:
                self._courier.heed(local, shared, partial(self._erase, local, shared))
                self._courier.exchange(local, shared)
                self._held.take_over(local, shared)
                self._courier.follow(Models(self._state, shared))

    def _erase(self, local: Database, shared: Database) -> None:
        from postsift.engine.care.hosts import obey

        obey(self._state, local, shared)


class HeldJobs:
    """The way to held mail. Until there is some, nothing is imported and no thread is started."""

    def __init__(self, scheduler: Scheduler, reloader: Reloader) -> None:
        self._scheduler = scheduler
        self._reloader = reloader
        self._starting = threading.Lock()
        self._arrived: set[str] = set()
        self._keeper: Keeper | None = None
        self._call: Callable[[], None] | None = None

    @property
    def keeper(self) -> "Keeper":
        with self._starting:
            from postsift.daemon.keeper import Keeper

            self._keeper = self._keeper or Keeper(self._reloader, self.tend)
            return self._keeper

    def tend(self) -> None:
        with self._starting:
            if self._call:
                self._call()
                return
            from postsift.daemon.tending import Tending

            tending = Tending(self._reloader, self._scheduler.is_stopping)
            self._call = self._scheduler.on_call("tending held mail", tending.run)

    def take_over(self, local: Database, shared: Database) -> None:
        """What the workers kept while the shared database was down."""
        if local.value(_ANY_HELD):
            from postsift.engine.store import held

            held.move(local, shared, self._arrived, _HELD_A_ROUND)
            self.tend()


class _Pruning:
    """Prunes now and then, and at once when the limits change."""

    def __init__(self, reloader: Reloader, link: Link, held: HeldJobs, is_shared: bool) -> None:
        self._held = held
        self._reloader = reloader
        self._link = link
        self._is_shared = is_shared
        self._due = 0.0
        self._own: History | None = None
        self._applied: History | None = None

    def run(self) -> None:
        policy = self._reloader.policy
        if policy.history == self._own and time.monotonic() < self._due:
            return
        with self._link.use() as database:
            is_the_sites = self._is_shared or not self._reloader.databases.url
            if is_the_sites and database.value(_ANY_HELD):
                self._held.tend()
            host = policy.host if self._is_shared else None
            applied = retention.prune(database, policy.history, host)
        if applied not in (policy.history, self._applied):
            log.info(
                "the shared history keeps %g days and %g MB, %s text: the most that any host wants",
                *(applied.days, applied.megabytes, "with" if applied.text else "without"),
            )
        self._own, self._applied = policy.history, applied
        self._due = time.monotonic() + _PRUNE_EVERY
