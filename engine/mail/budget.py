"""What is left to spend on one message, and the steps of reading it that failed."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from postsift.engine.mail import limits

log = logging.getLogger(__name__)

_UNTIMED_SECONDS = 0.02

Result = TypeVar("Result")


class TooCostly(Exception):
    """A step would cost more than the message has left. A cruder reading takes its place."""


class Budget:
    """Shared by all parts of a message, so that their number does not multiply the cost."""

    def __init__(self, tags: int = limits.HTML_TAGS) -> None:
        self.tags = tags
        self.css_chars = limits.CSS_CHARS
        self.escaped_css_chars = limits.ESCAPED_CSS_CHARS
        self.links = limits.LINKS_EXAMINED
        self.faults: list[str] = []
        self._css_start = self._css_deadline = 0.0

    def attempt(
        self, step: str, careful: Callable[[], Result], crude: Callable[[], Result]
    ) -> Result:
        """The careful result, or the crude one if that fails. A step is logged once a message."""
        try:
            return careful()
        except (limits.LimitError, TimeoutError):
            raise
        except Exception as error:
            if step not in self.faults:
                self.faults.append(step)
                is_costly = isinstance(error, TooCostly)
                cause = str(error) if is_costly else type(error).__name__
                log.warning("read a message's %s crudely: %s", step, cause, exc_info=not is_costly)
        return crude()

    def spend_css(self, chars: int) -> None:
        self.css_chars -= chars
        if self.css_chars < 0:
            raise TooCostly(f"it has more than {limits.CSS_CHARS} characters")

    def spend_escaped_css(self, chars: int) -> None:
        self.escaped_css_chars -= chars
        if self.escaped_css_chars < 0:
            raise TooCostly(f"more than {limits.ESCAPED_CSS_CHARS} characters need a tokenizer")

    def check_css_time(self) -> None:
        """What a selector costs cannot be told from its text, so CPU time is the measure.

        Reading that takes a system call, which ordinary mail is done too soon to need.
        """
        now = time.monotonic()
        self._css_start = self._css_start or now
        if now - self._css_start < _UNTIMED_SECONDS:
            return
        used = time.thread_time()
        self._css_deadline = self._css_deadline or used + limits.CSS_SECONDS - _UNTIMED_SECONDS
        if used > self._css_deadline:
            raise TooCostly(f"applying it took more than {limits.CSS_SECONDS} s")
