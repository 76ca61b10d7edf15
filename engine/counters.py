"""Counts over fixed stretches of time, which all workers and hosts share.

A scan reads and adds in memory. A background job exchanges the counts with the database, so what
others add shows within a second or two.
"""

import threading
import time

# What is counted, and the second at which that count ends.
Key = tuple[str, int]


class Counters:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stored: dict[Key, dict[str, int]] = {}
        self._unsent: dict[Key, int] = {}

    def add(self, name: str, seconds: int, amount: int = 1) -> int:
        """Adds to the count for the current stretch of that many seconds, and returns the count."""
        key = f"{name}/{seconds}", (int(time.time()) // seconds + 1) * seconds
        with self._lock:
            if amount > 0:
                self._unsent[key] = self._unsent.get(key, 0) + amount
            return sum(self._stored.get(key, {}).values()) + self._unsent.get(key, 0)

    def get(self, name: str, seconds: int) -> int:
        return self.add(name, seconds, 0)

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
