"""Counts over stretches of time, which all workers and hosts share.

A scan reads and adds in memory. A background job exchanges the counts with the database, so what
other hosts add shows within a second or two.

A burst can pass a limit many times over in that second. So the workers of one host also write each
count on a board in shared memory, and go by the higher of the two. The board has no lock, so that a
frozen worker blocks no other. A cell may be overwritten, and the database then mends the count.
"""

import math
import mmap
import threading
import time

from postsift.engine.first_seen import FirstSeen

# What is counted, and the second at which that count ends.
Key = tuple[str, int]
HOURLY = "/hourly"

# An hour moves on in steps, so a count stays in it for 60 to 70 minutes.
_HOUR, _STEP = 3600, 600
# A cell holds the upper bits of a key's hash, and its count in the others.
_CELLS, _COUNT_BITS = 1 << 16, 24
_MOST, _TAGS = (1 << _COUNT_BITS) - 1, 1 << (64 - _COUNT_BITS)


class Counters:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._stored: dict[Key, dict[str, int]] = {}
        self._unsent: dict[Key, int] = {}
        self._board: memoryview | None = None
        # Has a job of its own. Without that, as in a trial, nothing is greylisted.
        self.first_seen = FirstSeen()

    def share_with_children(self) -> None:
        """With the processes that are forked from now on."""
        self._board = memoryview(mmap.mmap(-1, 8 * _CELLS)).cast("Q")

    def add(self, name: str, seconds: int, amount: int = 1) -> int:
        """Adds to the count for the current stretch of that many seconds, and returns the count."""
        return self._add((f"{name}/{seconds}", (int(time.time()) // seconds + 1) * seconds), amount)

    def get(self, name: str, seconds: int) -> int:
        return self.add(name, seconds, 0)

    def hourly(self, name: str, amount: int = 0) -> int:
        """Adds to the count for the last hour, and returns the count."""
        name, end = name + HOURLY, (int(time.time()) // _STEP + 1) * _STEP
        earlier = sum([self._add((name, until), 0) for until in range(end, end + _HOUR, _STEP)])
        return earlier + self._add((name, end + _HOUR), amount)

    def take(self, name: str, amount: int, most: float = math.inf) -> bool:
        """Adds to the count for the last hour, unless it would then be over `most`."""
        with self._lock:
            if fits := self.hourly(name) + amount <= most:
                self.hourly(name, amount)
            return fits

    def _add(self, key: Key, amount: int) -> int:
        with self._lock:
            count = sum(self._stored.get(key, {}).values()) + self._unsent.get(key, 0)
            if amount > 0:
                self._unsent[key] = self._unsent.get(key, 0) + amount
            if not self._board:
                return count + amount
            tag, place = divmod(hash(key) % (_TAGS * _CELLS), _CELLS)
            if (cell := self._board[place]) >> _COUNT_BITS == tag:
                count = max(count, cell & _MOST)
            if amount > 0:
                self._board[place] = tag << _COUNT_BITS | min(count + amount, _MOST)
            return count + amount

    def unsent(self) -> dict[Key, int]:
        with self._lock:
            return dict(self._unsent)

    def settle(self, sent: dict[Key, int], stored: list[tuple[Key, str, int]]) -> None:
        """Takes in hosts' counts from the database, which now include what was `sent`."""
        with self._lock:
            for key, amount in sent.items():
                if left := self._unsent.pop(key, amount) - amount:
                    self._unsent[key] = left
            for key, host, value in stored:
                self._stored.setdefault(key, {})[host] = value

    def drop_expired(self) -> None:
        now = time.time()
        with self._lock:
            self._stored = {key: each for key, each in self._stored.items() if key[1] > now}
            self._unsent = {key: each for key, each in self._unsent.items() if key[1] > now}
