"""Owns the socket, and keeps the right number of healthy workers on it."""

import gc
import logging
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from postsift.daemon.jobs import SharedJobs
from postsift.daemon.launching import SharedLauncher
from postsift.daemon.log import Journal
from postsift.daemon.memory import give_back_free_memory
from postsift.daemon.reloader import Reloader
from postsift.daemon.scheduler import Scheduler
from postsift.daemon.status import SILENCE, DaemonStatus, ProcessStatus
from postsift.daemon.summarising import Summarising
from postsift.daemon.warm_up import warm_up
from postsift.daemon.worker import RETIRE, STOP_SECONDS, TICK, Worker
from postsift.engine.errors import StoreError
from postsift.sockets import Sockets

# How far a worker's own memory may outgrow the supervisor's.
MOST_GROWTH = 400_000_000
# Retiring workers keep their status until they have finished.
_STATUSES_A_WORKER = 8
_START_SECONDS = 10.0
_LAST_ROUND_SECONDS = 3.0
_SIGNALS = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGCHLD, signal.SIGIO}
log = logging.getLogger(__name__)


@dataclass
class _Child:
    pid: int
    status: ProcessStatus
    model: str
    core: int | None
    started: float = field(default_factory=time.monotonic)
    is_retiring: bool = False

    @property
    def silent_for(self) -> float:
        return time.monotonic() - (self.status.last_beat or self.started + _START_SECONDS)


class Supervisor:
    def __init__(
        self,
        sockets: Sockets,
        reloader: Reloader,
        journal: Journal,
        workers: int,
        summarising: Summarising,
    ) -> None:
        self._summarising = summarising
        self._sockets = sockets
        self._reloader = reloader
        self._journal = journal
        self._wanted = workers
        self._status = DaemonStatus(workers * _STATUSES_A_WORKER)
        self._children: dict[int, _Child] = {}
        self._launcher = SharedLauncher()
        # The processes beside the workers, each with its pid or 0.
        self._helpers: dict[Callable[[], None], int] = {}
        if sockets.metrics:
            self._helpers[self._serve_metrics] = 0
        if reloader.databases.url:
            self._helpers[self._carry] = 0

    def run(self, on_ready: Callable[[], None]) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        is_ready = False
        while True:
            self._reap()
            self._inspect()
            self._start_what_is_missing()
            self._launcher.start_if_asked()
            if not is_ready and any(child.status.is_alive for child in self._children.values()):
                is_ready = True
                on_ready()
                _notify("READY=1")
            if is_ready:
                _notify("WATCHDOG=1")
                if self._summarising.is_time_to_look():
                    _fork(self._summarise)
            received = signal.sigtimedwait(_SIGNALS, TICK if is_ready else 0.02)
            number = received.si_signo if received else None
            if number in (signal.SIGINT, signal.SIGTERM):
                break
            if number == signal.SIGHUP:
                self._signal_all(signal.SIGHUP)
            self._reloader.refresh(force=number == signal.SIGHUP)
        _notify("STOPPING=1")

    def stop(self) -> None:
        self._signal_all(signal.SIGTERM)
        # Once the workers have closed theirs too, new connections fail at once.
        self._close_all_but()
        deadline = time.monotonic() + STOP_SECONDS + 5
        for child in self._children.values():
            child.is_retiring = True
        while self._children and time.monotonic() < deadline:
            signal.sigtimedwait({signal.SIGCHLD}, TICK)
            self._reap()
            self._inspect()
            self._launcher.start_if_asked()
        self._signal_all(signal.SIGKILL)
        self._launcher.close()
        for pid in filter(None, self._helpers.values()):
            os.kill(pid, signal.SIGTERM)
        # The courier makes a last round, for the workers' last verdicts.
        deadline = time.monotonic() + _LAST_ROUND_SECONDS
        while self._helpers.get(self._carry) and time.monotonic() < deadline:
            signal.sigtimedwait({signal.SIGCHLD}, TICK)
            self._reap()
        for pid in filter(None, self._helpers.values()):
            os.kill(pid, signal.SIGKILL)
        self._settle_database()

    def _settle_database(self) -> None:
        """After a clean stop, a copy of the one file has everything."""
        with suppress(StoreError), self._reloader.databases.local(patience=2) as database:
            database.settle()

    def _signal_all(self, number: int) -> None:
        for pid in self._children:
            os.kill(pid, number)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ended
                if pid in self._helpers.values():
                    self._helpers = {job: 0 if p == pid else p for job, p in self._helpers.items()}
                elif child := self._children.pop(pid, None):
                    never_started = not child.status.last_beat
                    self._status.suspect(child.status.vacate())
                    if not child.is_retiring:
                        self._status.count_replacement()
                        code = os.waitstatus_to_exitcode(status)
                        log.warning("worker %d ended with status %d, and is replaced", pid, code)
                        time.sleep(0.5 * never_started)

    def _inspect(self) -> None:
        most_memory = _own_memory(os.getpid()) + MOST_GROWTH
        for child in self._children.values():
            if child.silent_for > SILENCE + self._reloader.policy.actions.deadline:
                log.warning("worker %d is still silent, and is killed", child.pid)
                os.kill(child.pid, signal.SIGKILL)
            elif child.is_retiring or not (child.status.last_beat or child.silent_for > 0):
                continue
            elif child.silent_for > SILENCE:
                self._retire(child, "hangs")
            elif _own_memory(child.pid) > most_memory:
                self._retire(child, f"has grown by over {MOST_GROWTH // 10**6} MB")
            elif child.model != self._reloader.model.name:
                # It has loaded the new model itself, but only a new worker shares our copy.
                self._retire(child)

    def _retire(self, child: _Child, fault: str = "") -> None:
        if len(self._children) == len(self._status.workers) and not fault:
            return
        if fault:
            self._status.count_replacement()
            log.warning("worker %d %s, and is replaced", child.pid, fault)
        child.is_retiring = True
        os.kill(child.pid, RETIRE)

    def _start_what_is_missing(self) -> None:
        for job, pid in self._helpers.items():
            self._helpers[job] = pid or _fork(job)
        serving = sum(not child.is_retiring for child in self._children.values())
        taken = [child.status for child in self._children.values()]
        free = [each for each in self._status.workers if each not in taken]
        if serving < self._wanted:
            warm_up(self._reloader)
            # Keeps the collector from writing to, and so copying, the pages that workers share.
            gc.collect()
            gc.freeze()
            give_back_free_memory()
            if not free:  # the oldest has had longest to finish
                os.kill(next(iter(self._children)), signal.SIGTERM)
        for status in free[: self._wanted - serving]:
            core = self._idlest_core()
            if pid := _fork(partial(self._work, status, core)):
                self._children[pid] = _Child(pid, status, self._reloader.model.name, core)

    def _idlest_core(self) -> int | None:
        """A worker's threads share one lock, and pass it on most cheaply on one core.

        With fewer workers than cores, the kernel is left to find them a free one.
        """
        cores = sorted(os.sched_getaffinity(0))
        taken = [child.core for child in self._children.values() if not child.is_retiring]
        return min(cores, key=taken.count) if self._wanted >= len(cores) else None

    def _work(self, status: ProcessStatus, core: int | None) -> None:
        if core is not None:
            with suppress(OSError):
                os.sched_setaffinity(0, {core})
        self._close_all_but(self._sockets.milter, self._sockets.spamd)
        self._launcher.use_in_worker()
        Worker(self._sockets, self._reloader, self._status, status, self._journal).run()

    def _serve_metrics(self) -> None:
        from postsift.daemon.metrics import serve_metrics

        assert self._sockets.metrics
        self._close_all_but(self._sockets.metrics)
        logging.getLogger(Reloader.__module__).disabled = True
        serve_metrics(self._sockets.metrics, self._status, self._reloader)

    def _summarise(self) -> None:
        self._close_all_but()
        os.nice(19)
        self._summarising.run()

    def _carry(self) -> None:
        self._close_all_but()
        logging.getLogger(Reloader.__module__).disabled = True
        supervisor, scheduler, status = os.getppid(), Scheduler(), self._status.courier
        jobs = SharedJobs(scheduler, self._reloader, status.count_dropped)
        scheduler.every(TICK, "reloading", self._reloader.refresh_policy)
        while os.getppid() == supervisor and not signal.sigtimedwait({signal.SIGTERM}, TICK):
            status.beat(jobs.is_failing)
        scheduler.stop()

    def _close_all_but(self, *kept: socket.socket | None) -> None:
        for listener in self._sockets:
            if listener and listener not in kept:
                listener.close()


def _fork(job: Callable[[], None]) -> int:
    """Returns 0 if no process can be started now. The child inherits our blocked signals."""
    try:
        if pid := os.fork():
            return pid
    except OSError as error:
        log.error("cannot start a process: %s", error)
        return 0
    try:
        job()
    except BaseException:
        log.exception("process %d failed", os.getpid())
        time.sleep(TICK)  # for the log line to be written
        os._exit(1)
    os._exit(0)


def _own_memory(pid: int) -> int:
    """Resident bytes that no file backs."""
    try:
        _, resident, from_files, *_ = Path(f"/proc/{pid}/statm").read_text().split()
    except OSError:
        return 0
    return (int(resident) - int(from_files)) * os.sysconf("SC_PAGE_SIZE")


def _notify(state: str) -> None:
    """sd_notify(3): one datagram."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            target = "\0" + address[1:] if address.startswith("@") else address
            systemd.sendto(state.encode(), socket.MSG_DONTWAIT, target)
