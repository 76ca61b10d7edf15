"""One worker process: serves until it is told to retire or stop, then finishes its mail."""

import logging
import os
import signal
import socket
import time

from postsift.daemon.greylisting import Greylisting
from postsift.daemon.jobs import LocalJobs
from postsift.daemon.log import Journal
from postsift.daemon.reloader import Reloader
from postsift.daemon.scheduler import Scheduler
from postsift.daemon.service import Service
from postsift.daemon.spamd.server import Spamd
from postsift.daemon.status import DaemonStatus, ProcessStatus
from postsift.engine.origin.faults import dns_counts
from postsift.milter import session
from postsift.milter.listener import SharedListener
from postsift.sockets import Sockets

TICK = 0.25
RETIRE = signal.SIGUSR1
STOP_SECONDS = 60.0
# Postfix does not reconnect, so a retiring worker outwaits its idle SMTP clients (300 s).
_RETIRE_SECONDS = 900.0
log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self,
        sockets: Sockets,
        reloader: Reloader,
        status: DaemonStatus,
        own_status: ProcessStatus,
        journal: Journal,
    ) -> None:
        shared = sockets.milter
        self._supervisor = os.getppid()
        self._reloader = reloader
        self._own_status = own_status
        self._journal = journal
        self._dns_counts = dns_counts.copy()
        self._signals: set[int] = set()
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, RETIRE):
            signal.signal(number, lambda number, frame: self._signals.add(number))
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        journal.write_in_background()
        # The supervisor reads the same files, and reports on them once.
        logging.getLogger(Reloader.__module__).disabled = True
        self._scheduler = Scheduler()
        self._jobs = LocalJobs(
            self._scheduler, reloader, own_status.count_dropped, own_status.count_alert
        )
        self._greylisting = Greylisting(
            self._scheduler, reloader, lambda: status.courier.database_fails
        )
        self._greylisting.start_if_wanted()
        self._service = Service(
            reloader, status, own_status, self._jobs, journal, lambda: self._listener.wake_pool()
        )
        session.register(self._service, over_tcp=shared.family != socket.AF_UNIX)
        self._listener: SharedListener = SharedListener(shared)
        self._spamd = Spamd(sockets.spamd, self._service) if sockets.spamd else None
        self._scheduler.every(TICK, "reloading", self._reload)

    def run(self) -> None:
        while not (self._must_stop or RETIRE in self._signals):
            self._tick()
        self._listener.stop_accepting()
        if self._spamd:
            self._spamd.is_accepting = False
        self._tick()  # for a connection that was accepted just now to show up
        patience = time.monotonic() + _RETIRE_SECONDS
        while self._listener.connections and not self._must_stop and time.monotonic() < patience:
            self._tick()
        patience = time.monotonic() + STOP_SECONDS
        while self._service.in_flight and time.monotonic() < patience:
            self._tick(0.02)
        time.sleep(0.1)  # libmilter sends the last answer after the callback returns
        # Killed for its silence in the middle of a hand-over, it would double that copy.
        self._scheduler.stop(self._beat)
        if lost := len(self._jobs.history.waiting):
            log.warning("%d verdicts could not be written to the history", lost)
            self._own_status.count_dropped(lost)
        self._journal.drain()

    @property
    def _must_stop(self) -> bool:
        orphaned = os.getppid() != self._supervisor
        return orphaned or not self._signals.isdisjoint((signal.SIGINT, signal.SIGTERM))

    def _reload(self) -> None:
        if forced := signal.SIGHUP in self._signals:
            self._signals.discard(signal.SIGHUP)
        self._reloader.refresh(forced)
        self._greylisting.start_if_wanted()

    def _beat(self) -> None:
        self._own_status.beat(self._jobs.is_failing, len(self._jobs.history.waiting))

    def _tick(self, seconds: float = TICK) -> None:
        if not self._listener.is_alive:
            raise RuntimeError("libmilter has stopped")
        if self._service.is_stuck:
            # A thread cannot be stopped. With the worker gone, the MTA applies its own default.
            raise RuntimeError("a scan is stuck past its deadline")
        self._beat()
        (asked, failed), self._dns_counts = self._dns_counts, dns_counts.copy()
        self._own_status.count_dns(self._dns_counts[0] - asked, self._dns_counts[1] - failed)
        self._listener.wake_pool()
        time.sleep(seconds)
