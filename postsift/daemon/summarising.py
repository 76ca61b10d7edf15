"""Has the weekly summary sent by a process of its own, since it reads much of the history."""

import logging
import time
from collections.abc import Callable

from postsift.daemon.reloader import Reloader
from postsift.engine.errors import PostsiftError
from postsift.engine.settings.summary import SummarySettings

_LOOK_EVERY = 600
log = logging.getLogger(__name__)


class Summarising:
    def __init__(self, reloader: Reloader, send_if_due: Callable[[], bool]) -> None:
        self._reloader = reloader
        self._send_if_due = send_if_due
        self._latest: object = None

    def is_time_to_look(self) -> bool:
        """By the clock, so that the hour is kept, and whenever the settings change."""
        settings = self._reloader.policy[SummarySettings]
        before, self._latest = self._latest, (settings, time.time() // _LOOK_EVERY)
        return bool(settings.to) and before != self._latest

    def run(self) -> None:
        try:
            if self._send_if_due():
                log.info("the weekly summary was sent")
        except PostsiftError as error:
            log.warning("the weekly summary failed, and will be tried again: %s", error)
