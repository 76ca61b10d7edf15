"""A scan's deadline, and what its caller does while it waits for DNS; times as people type them."""

import math
import re
import time
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import NamedTuple


class Clock(NamedTuple):
    deadline: float = math.inf
    while_waiting: Callable[[], None] = lambda: None

    def check(self) -> None:
        """Called between the steps of a scan, each of which is bounded by the limits."""
        if time.monotonic() > self.deadline:
            raise TimeoutError


UNLIMITED = Clock()


WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_HOUR, _DAY = 3600, 86400
_UNITS = {
    name: seconds
    for names, seconds in (
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", _HOUR),
        ("d day days", _DAY),
        ("w week weeks", 7 * _DAY),
        ("month months", 30 * _DAY),
        ("y year years", 365 * _DAY),
    )
    for name in names.split()
}
_AGO = r"(?:-?(\d{1,6}(?:\.\d+)?) ?|(?:an?|last) )([a-z]+)(?: ago)?"
_DAY_AND_TIME = r"(last )?([a-z]*) ?(?:(\d\d?):(\d\d)(?::(\d\d))?)?"


def parse_moment(text: str) -> float:
    """A time as people type it: so long ago, a day, or a date. Without a zone it is local."""
    words = " ".join(text.lower().split())
    try:
        if words == "now":
            moment = time.time()
        elif (ago := re.fullmatch(_AGO, words)) and ago[2] in _UNITS:
            moment = time.time() - float(ago[1] or 1) * _UNITS[ago[2]]
        elif words and (named := re.fullmatch(_DAY_AND_TIME, words)):
            hour, minute, second = (int(part or 0) for part in named.groups()[2:])
            day = _day_called(named[2], is_past=bool(named[1]))
            moment = datetime(day.year, day.month, day.day, hour, minute, second).timestamp()
        else:
            moment = datetime.fromisoformat(words.upper()).timestamp()
    except (ValueError, OverflowError):
        raise ValueError(
            "write it as 30m, 12h, 2d, 3 weeks ago, today, yesterday, monday, 14:00, 2027-01-31 or "
            "2027-01-31T14:00"
        ) from None
    return min(max(moment, 0), 2**33)


def _day_called(name: str, is_past: bool) -> date:
    """A weekday is the latest one, which is today unless it `is_past`."""
    today = date.fromtimestamp(time.time())
    for number, weekday in enumerate(WEEKDAYS):
        if name in (weekday, weekday[:3]):
            return today - timedelta((today.weekday() - number) % 7 or 7 * is_past)
    if is_past or name not in ("", "today", "yesterday"):
        raise ValueError(name)
    return today - timedelta(name == "yesterday")
