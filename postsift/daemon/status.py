"""Memory that the supervisor and its workers share: signs of life, counts, and fatal messages."""

import math
import mmap
import threading
import time
from bisect import bisect_left
from typing import get_args

from postsift.engine.verdict import Action, Stage

ACTIONS: tuple[Action, ...] = get_args(Action)
STAGES: tuple[Stage, ...] = get_args(Stage)
SECONDS_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10.0)
# A worker that has shown no life for this long gets no share of the mail.
SILENCE = 2.0

_SCANS = 64
_SUSPECTS = 256
# The cells of a worker's row.
_BEAT, _SECONDS, _VERDICTS = range(3)
_HISTOGRAM = _VERDICTS + len(ACTIONS) * len(STAGES)
_SCANNING = _HISTOGRAM + len(SECONDS_BUCKETS) + 1
_ROW = _SCANNING + _SCANS


def _shared(cells: int) -> "memoryview[float]":
    return memoryview(mmap.mmap(-1, 8 * cells)).cast("d")


class WorkerStatus:
    """One worker's cells. Its counts pass to the next worker, so that totals never fall."""

    def __init__(self) -> None:
        self._cells = _shared(_ROW)
        self._lock = threading.Lock()
        self._free = list(range(_SCANNING, _ROW))

    def beat(self) -> None:
        self._cells[_BEAT] = time.monotonic()

    @property
    def last_beat(self) -> float:
        return self._cells[_BEAT]

    @property
    def is_alive(self) -> bool:
        return self.last_beat > 0 and time.monotonic() - self.last_beat < SILENCE

    def count(self, action: Action, stage: Stage, seconds: float) -> None:
        with self._lock:
            self._cells[_VERDICTS + ACTIONS.index(action) * len(STAGES) + STAGES.index(stage)] += 1
            self._cells[_HISTOGRAM + bisect_left(SECONDS_BUCKETS, seconds)] += 1
            self._cells[_SECONDS] += seconds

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
        for cell in (_BEAT, *range(_SCANNING, _ROW)):
            self._cells[cell] = 0
        return scanning

    def counts(self) -> list[float]:
        return list(self._cells[_SECONDS:_SCANNING])


class DaemonStatus:
    def __init__(self, rows: int) -> None:
        self.rows = [WorkerStatus() for _ in range(rows)]
        # The count of replaced workers, the count of fatal messages, and their fingerprints.
        self._cells = _shared(2 + _SUSPECTS)
        self._suspects: list[float] = []

    @property
    def replacements(self) -> int:
        return int(self._cells[0])

    def count_replacement(self) -> None:
        self._cells[0] += 1

    def suspect(self, fingerprints: set[float]) -> None:
        """A message counts as fatal once two workers have died while scanning it."""
        for fingerprint in fingerprints.intersection(self._suspects):
            self._cells[2 + int(self._cells[1]) % _SUSPECTS] = fingerprint
            self._cells[1] += 1
        self._suspects = [*self._suspects, *fingerprints][-_SUSPECTS:]

    def is_fatal(self, fingerprint: int) -> bool:
        return self._cells[1] > 0 and float(fingerprint) in self._cells[2:].tolist()

    def totals(self) -> tuple[float, dict[tuple[Action, Stage], float], list[float]]:
        """Seconds spent, messages by action and stage, and messages by duration."""
        columns = zip(*(row.counts() for row in self.rows), strict=True)
        seconds, *counts = map(math.fsum, columns)
        kinds = [(action, stage) for action in ACTIONS for stage in STAGES]
        return seconds, dict(zip(kinds, counts, strict=False)), counts[len(kinds) :]
