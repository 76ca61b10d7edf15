"""Runs a process's background jobs, each on a thread of its own so that none waits for another."""

import logging
import threading
import time
from collections.abc import Callable

_COMPLAIN_EVERY = 60.0
_STOP_SECONDS = 5.0
_AFTER_FAULT = 2.0
log = logging.getLogger(__name__)


class Job:
    """A step that is run again and again. A fault is logged, now and then, and ends nothing."""

    def __init__(self, what: str, step: Callable[[], object]) -> None:
        self.what = what
        # What the latest run raised.
        self.fault: Exception | None = None
        self._step = step
        self._complained = -_COMPLAIN_EVERY
        self._owes_good_news = False

    def run(self) -> None:
        try:
            self._step()
        except Exception as error:
            self.fault = error
            if time.monotonic() > self._complained + _COMPLAIN_EVERY:
                self._complained, self._owes_good_news = time.monotonic(), True
                log.warning("%s fails, and will be tried again: %s", self.what, error)
        else:
            self.fault = None
            if self._owes_good_news:
                self._owes_good_news = False
                log.info("%s works again", self.what)


class Scheduler:
    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._finishing: list[threading.Thread] = []
        self._calls: list[threading.Event] = []

    def is_stopping(self) -> bool:
        return self._stopping.is_set()

    def every(
        self, seconds: float, what: str, step: Callable[[], object], runs_at_stop: bool = False
    ) -> Job:
        """The pause is counted from the end of a run, and the first comes before any run."""
        job = Job(what, step)

        def repeat() -> None:
            while not self._stopping.wait(seconds):
                job.run()
            if runs_at_stop:
                job.run()

        thread = threading.Thread(target=repeat, name=what, daemon=True)
        thread.start()
        self._finishing += [thread] if runs_at_stop else []
        return job

    def on_call(self, what: str, step: Callable[[], float | None]) -> Callable[[], None]:
        """Runs the step now, on each call of the result, and after any pause that it returns."""
        call, pauses = threading.Event(), []
        job = Job(what, lambda: pauses.append(step()))

        def repeat() -> None:
            while not self._stopping.is_set():
                job.run()
                call.wait(pauses.pop() if pauses else _AFTER_FAULT)
                call.clear()

        self._calls.append(call)
        thread = threading.Thread(target=repeat, name=what, daemon=True)
        thread.start()
        self._finishing.append(thread)
        return call.set

    def stop(self, while_waiting: Callable[[], None] = lambda: None) -> None:
        """Waits a few seconds for the last runs."""
        self._stopping.set()
        for call in self._calls:
            call.set()
        for thread in self._finishing:
            patience = time.monotonic() + _STOP_SECONDS
            while thread.is_alive() and time.monotonic() < patience:
                while_waiting()
                thread.join(0.25)
