"""The job that shares greylisting's first attempts. It starts when a policy first asks for it."""

import time
from collections.abc import Callable
from functools import partial

from postsift.daemon.reloader import Reloader
from postsift.daemon.scheduler import Job, Scheduler
from postsift.engine.checks.greylist import is_on
from postsift.engine.store import greylist
from postsift.engine.store.databases import Link
from postsift.engine.store.schema import START, set_setting

_SOON, _PROBE_EVERY, _EXPIRE_EVERY = 0.25, 1.0, 60.0


class Greylisting:
    def __init__(
        self, scheduler: Scheduler, reloader: Reloader, shared_fails: Callable[[], bool]
    ) -> None:
        self._scheduler = scheduler
        self._reloader = reloader
        self._shared_fails = shared_fails
        self._link = Link(partial(reloader.databases.local, patience=1, is_durable=False))
        self._job: Job | None = None
        self._cursor = START
        self._next_probe = self._next_expiry = 0.0

    def start_if_wanted(self) -> None:
        if not self._job and is_on(self._reloader.policy):
            # Once now, so that the first message is treated like the others.
            Job("greylisting", self._exchange).run()
            self._job = self._scheduler.every(_SOON, "greylisting", self._exchange, True)

    def _exchange(self) -> None:
        first_seen, now, works = self._reloader.counters.first_seen, time.monotonic(), False
        if now > self._next_expiry:
            first_seen.drop_oldest()
            self._next_expiry = now + _EXPIRE_EVERY
        try:
            if is_on(self._reloader.policy):
                with self._link.use() as database:
                    if now > self._next_probe:
                        # A locked, full or read-only database can still be read.
                        set_setting(database, "greylisting", str(time.time()))
                        self._next_probe = now + _PROBE_EVERY
                    self._cursor = greylist.exchange(database, first_seen, self._cursor)
                works = not self._shared_fails()
        finally:
            first_seen.set_working(works)
