"""Memory that the daemon's processes share: signs of life, counts, and fatal messages.

It is anonymous memory, mapped before the first fork. Each process writes only its own cells, each
cell is one aligned double, and nothing is locked between processes. So a process that is killed or
frozen can block no other, and at worst loses one count.

A worker notes a fingerprint of each message while it scans it. The supervisor reads what a dead
worker left there. A message under which two workers died is not scanned again, so that a sender's
retries cannot keep killing them.
"""

import math
import mmap
import threading
import time
from bisect import bisect_left
from typing import NamedTuple, get_args

from postsift.engine.verdict import Action, Stage

ACTIONS: tuple[Action, ...] = get_args(Action)
STAGES: tuple[Stage, ...] = get_args(Stage)
SECONDS_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10.0)
# A worker that has shown no life for this long gets no share of the mail.
SILENCE = 2.0

_SCANS = 64
_SUSPECTS = 256
# The cells of one process.
_BEAT, _DATABASE_FAILS, _WAITING, _SECONDS, _FAULTS, _DROPPED, _ALERTS = range(7)
_UNKEPT, _DNS_ASKED, _DNS_FAILED, _VERDICTS = range(7, 11)
_HISTOGRAM = _VERDICTS + len(ACTIONS) * len(STAGES)
_SCANNING = _HISTOGRAM + len(SECONDS_BUCKETS) + 1
_CELLS = _SCANNING + _SCANS


def _shared(cells: int) -> "memoryview[float]":
    return memoryview(mmap.mmap(-1, 8 * cells)).cast("d")


class Totals(NamedTuple):
    seconds: float
    faults: float
    dropped: float
    alerts: float
    unkept: float
    dns_asked: float
    dns_failed: float
    verdicts: dict[tuple[Action, Stage], float]
    # Messages in each of SECONDS_BUCKETS, and beyond the last.
    durations: list[float]


class ProcessStatus:
    """One process's cells. Its counts pass to its successor, so that totals never fall."""

    def __init__(self) -> None:
        self._cells = _shared(_CELLS)
        self._lock = threading.Lock()
        self._free = list(range(_SCANNING, _CELLS))

    def beat(self, database_fails: bool, waiting: int = 0) -> None:
        self._cells[_WAITING] = waiting
        self._cells[_DATABASE_FAILS] = database_fails
        self._cells[_BEAT] = time.monotonic()

    @property
    def last_beat(self) -> float:
        return self._cells[_BEAT]

    @property
    def is_alive(self) -> bool:
        return self.last_beat > 0 and time.monotonic() - self.last_beat < SILENCE

    @property
    def database_fails(self) -> bool:
        return self.is_alive and bool(self._cells[_DATABASE_FAILS])

    @property
    def waiting(self) -> float:
        """Verdicts that are not yet in the history."""
        return self._cells[_WAITING] * self.is_alive

    def count(self, action: Action, stage: Stage, seconds: float, faults: int) -> None:
        with self._lock:
            self._cells[_VERDICTS + ACTIONS.index(action) * len(STAGES) + STAGES.index(stage)] += 1
            self._cells[_HISTOGRAM + bisect_left(SECONDS_BUCKETS, seconds)] += 1
            self._cells[_SECONDS] += seconds
            self._cells[_FAULTS] += faults

    def count_dropped(self, verdicts: int) -> None:
        with self._lock:
            self._cells[_DROPPED] += verdicts

    def count_alert(self) -> None:
        with self._lock:
            self._cells[_ALERTS] += 1

    def count_unkept(self) -> None:
        with self._lock:
            self._cells[_UNKEPT] += 1

    def count_dns(self, asked: int, failed: int) -> None:
        self._cells[_DNS_ASKED] += asked
        self._cells[_DNS_FAILED] += failed

    def begin_scan(self, fingerprint: int) -> int | None:
        with self._lock:
            cell = self._free.pop() if self._free else None
        if cell:
            self._cells[cell] = fingerprint
        return cell

    def end_scan(self, cell: int | None) -> None:
        if cell:
            self._cells[cell] = 0
            self._free.append(cell)

    def vacate(self) -> set[float]:
        """Returns the fingerprints of what the worker was scanning."""
        scanning = set(self._cells[_SCANNING:]) - {0.0}
        for cell in (_BEAT, *range(_SCANNING, _CELLS)):
            self._cells[cell] = 0
        return scanning

    def counts(self) -> list[float]:
        return list(self._cells[_SECONDS:_SCANNING])


class DaemonStatus:
    def __init__(self, most_workers: int) -> None:
        self.workers = [ProcessStatus() for _ in range(most_workers)]
        self.courier = ProcessStatus()
        # The count of replaced workers, the count of fatal messages, and their fingerprints.
        self._cells = _shared(2 + _SUSPECTS)
        self._suspects: list[float] = []

    @property
    def replacements(self) -> int:
        return int(self._cells[0])

    def count_replacement(self) -> None:
        self._cells[0] += 1

    def suspect(self, fingerprints: set[float]) -> None:
        """Notes what a worker was scanning when it died."""
        for fingerprint in fingerprints.intersection(self._suspects):
            self._cells[2 + int(self._cells[1]) % _SUSPECTS] = fingerprint
            self._cells[1] += 1
        self._suspects = [*self._suspects, *fingerprints][-_SUSPECTS:]

    def is_fatal(self, fingerprint: int) -> bool:
        return self._cells[1] > 0 and float(fingerprint) in self._cells[2:].tolist()

    def totals(self) -> Totals:
        columns = zip(*(each.counts() for each in (*self.workers, self.courier)), strict=True)
        seconds, faults, dropped, alerts, unkept, asked, failed, *counts = map(math.fsum, columns)
        kinds = [(action, stage) for action in ACTIONS for stage in STAGES]
        verdicts = dict(zip(kinds, counts, strict=False))
        durations = counts[len(kinds) :]
        return Totals(seconds, faults, dropped, alerts, unkept, asked, failed, verdicts, durations)
