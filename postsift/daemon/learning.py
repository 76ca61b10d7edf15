"""The jobs by which the daemon learns: from its traps, and from any new correction."""

import time
from collections import deque

from postsift.daemon.reloader import Reloader
from postsift.engine.checks.corrections import quorum_of
from postsift.engine.checks.traps import TRAPPED
from postsift.engine.feedback.lesson import Lesson, lesson_of
from postsift.engine.feedback.provenance import provenance_of
from postsift.engine.feedback.resemblance import Quorum
from postsift.engine.files import locked_if_free
from postsift.engine.store import layers, traps
from postsift.engine.store.database import Database
from postsift.engine.store.databases import Link
from postsift.engine.verdict import Verdict

# A backlog goes in portions, so that a new correction does not wait behind it.
_PORTION_SECONDS = 0.5


class Traps:
    def __init__(self, reloader: Reloader) -> None:
        self._reloader = reloader
        self._caught: deque[Lesson] = deque(maxlen=traps.A_DAY)

    def notice(self, verdict: Verdict) -> None:
        message, extract, sender = verdict.message, verdict.extract, verdict.sender
        if message and extract and sender and any(r.code == TRAPPED.name for r in verdict.reasons):
            self._caught.append(lesson_of(message, extract, provenance_of(sender, verdict.reasons)))

    def write(self, database: Database) -> None:
        if caught := [self._caught.popleft() for _ in range(len(self._caught))]:
            traps.learn_from_traps(database, caught, self._reloader.model)


class Refitting:
    """Of a host's processes, whichever comes first fits the layers for all."""

    def __init__(self, reloader: Reloader, link: Link) -> None:
        self._reloader = reloader
        self._link = link
        self._done: tuple[int, Quorum] | None = None
        self._seen: object = None

    def run(self) -> None:
        quorum = quorum_of(self._reloader.policy)
        with self._link.use() as database:
            if (seen := (database.revision(), quorum)) == self._seen:
                return
            change = layers.last_change(database)
            if not change or self._done == (change, quorum):
                self._seen = seen
                return
            # A new release or a new quorum can outdate layers that have all the corrections.
            is_same_site = self._done is not None and self._done[1] == quorum
            if (is_same_site and layers.are_fitted_to(database, change)) or self._fit(
                database, quorum
            ):
                self._done = change, quorum

    def _fit(self, database: Database, quorum: Quorum) -> bool:
        """Returns whether all is done."""
        with locked_if_free(self._reloader.state.folder / layers.LOCK) as is_free:
            patience = time.monotonic() + _PORTION_SECONDS
            steps = enumerate(layers.refit_stale(database, quorum))
            return is_free and not any(step and time.monotonic() > patience for step, _ in steps)
