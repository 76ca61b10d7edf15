"""When doubtful mail first came, as all workers and hosts share it, for greylisting.

A scan reads and adds in memory, and a background job exchanges the times with the database. Mail
may be deferred only while that works, since no other worker would know its retry.
"""

import threading
import time
from collections.abc import Collection, Iterable

KEPT_SECONDS = 2 * 86400
MOST = 100_000
# To make room the oldest go, but none whose retry may still be on its way.
_LEAST_SECONDS = 4 * 3600
_SILENCE = 5.0


class FirstSeen:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._times: dict[int, float] = {}
        self._unsent: dict[int, float] = {}
        self._works_until = 0.0

    def note(self, keys: Collection[int]) -> float | None:
        """The time of the earliest of these, which may be now. None if they cannot be kept."""
        now = time.time()
        with self._lock:
            new = [key for key in keys if self._times.get(key, 0) < now - KEPT_SECONDS]
            if time.monotonic() > self._works_until or (new and len(self._times) >= MOST):
                return None
            for key in new:
                self._times[key] = self._unsent[key] = now
            return min(self._times[key] for key in keys)

    def unsent(self) -> dict[int, float]:
        with self._lock:
            return dict(self._unsent)

    def settle(self, sent: Iterable[int], stored: Iterable[tuple[int, float]]) -> None:
        """Takes in times from the database, which now has those that were `sent`."""
        oldest = time.time() - KEPT_SECONDS
        with self._lock:
            for key in sent:
                self._unsent.pop(key, None)
            for key, seen in stored:
                if seen >= oldest and not oldest <= self._times.get(key, 0) <= seen:
                    self._times[key] = seen

    def set_working(self, works: bool) -> None:
        """It has to be said again every few seconds, so that a job that hangs counts as failed."""
        self._works_until = time.monotonic() + _SILENCE if works else 0.0

    def drop_oldest(self) -> None:
        now = time.time()
        with self._lock:
            oldest, times = now - KEPT_SECONDS, self._times
            if len(times) > 0.9 * MOST:
                oldest = max(oldest, min(sorted(times.values())[MOST // 4], now - _LEAST_SECONDS))
            self._times = {key: seen for key, seen in times.items() if seen >= oldest}
