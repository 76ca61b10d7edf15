"""A scan's deadline, and what its caller does while it waits for DNS."""

import math
import re
import time
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple


class Clock(NamedTuple):
    deadline: float = math.inf
    while_waiting: Callable[[], None] = lambda: None

    def check(self) -> None:
        """Called between the steps of a scan, each of which is bounded by the limits."""
        if time.monotonic() > self.deadline:
            raise TimeoutError


UNLIMITED = Clock()


def parse_moment(text: str) -> float:
    """A time as people type it: so long ago, or a date. Without a zone it is local."""
    if ago := re.fullmatch(r"(\d{1,4})([mhd])", text):
        return time.time() - int(ago[1]) * {"m": 60, "h": 3600, "d": 86400}[ago[2]]
    try:
        return min(max(datetime.fromisoformat(text).timestamp(), 0), 2**33)
    except (ValueError, OverflowError):
        raise ValueError("write it as 30m, 12h, 2d, 2027-01-31 or 2027-01-31T14:00") from None
