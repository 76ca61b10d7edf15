"""Faults that every message may bring again, logged at a rate that no sender can raise."""

import logging
import time

_QUIET_SECONDS = 3600
_next_line: dict[object, float] = {}
_unlogged: dict[object, int] = {}
# How many questions this process has put to name servers, and how many got no answer.
dns_counts = [0, 0]
log = logging.getLogger(__name__)


class DnsFailure(Exception):
    """No answer in time, or a server error. It omits the name, which may hold an account key."""


def warn_hourly(text: str) -> None:
    """The text must hold nothing that a sender chooses."""
    if _is_due(text):
        log.warning("%s", text)


def log_fault(step: str, domain: str, error: Exception) -> None:
    """For what bad input does not explain, and is thus a bug here or in a library."""
    kind = step, type(error)
    if _is_due(kind):
        more = _unlogged.pop(kind, 0)
        since = f", and {more} more times since the last such line" if more else ""
        log.error("%s failed for %.253r%s", step, domain, since, exc_info=error)
    else:
        _unlogged[kind] = _unlogged.get(kind, 0) + 1


def _is_due(kind: object) -> bool:
    now = time.monotonic()
    if now < _next_line.get(kind, now):
        return False
    _next_line[kind] = now + _QUIET_SECONDS
    return True
