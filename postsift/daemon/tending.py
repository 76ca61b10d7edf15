"""The daemon's work on held mail. It is imported, and runs, only while there is some."""

import logging
import time
from collections.abc import Callable

from postsift.daemon.reloader import Reloader
from postsift.engine.quarantine.carrying import Carrier
from postsift.engine.quarantine.digests import send_digests, todays_hour
from postsift.engine.quarantine.expiry import expire
from postsift.engine.store.database import Database
from postsift.engine.store.databases import Link

_PAUSE, _PAUSE_AFTER_FAULT = 25.0, 600.0
# A large quarantine is gone through less often, so that it takes this share of the time at most.
_EXPIRY_SHARE = 0.002
log = logging.getLogger(__name__)


class Tending:
    def __init__(self, reloader: Reloader, must_stop: Callable[[], bool]) -> None:
        self._reloader = reloader
        self._must_stop = must_stop
        self._link = Link(reloader.databases.site)
        self._digests_due = self._expiry_due = 0.0

    def run(self) -> float | None:
        """Returns the seconds until a copy is to be tried again."""
        policy = self._reloader.policy
        with self._link.use() as database:
            pause = Carrier(database, policy, self._reloader.state).carry_due(self._must_stop)
            if time.monotonic() > self._digests_due:
                self._send_digests(database)
            if (started := time.monotonic()) > self._expiry_due:
                self._expiry_due = started + _PAUSE
                expire(database, policy)
                self._expiry_due += min((time.monotonic() - started) / _EXPIRY_SHARE, 600)
        return pause

    def _send_digests(self, database: Database) -> None:
        policy = self._reloader.policy
        self._digests_due = time.monotonic() + _PAUSE
        if (hour := todays_hour(policy)) > time.time():
            return
        sent = send_digests(database, policy, hour, must_stop=self._must_stop)
        if sent.listed:
            log.info("%d digests of held mail were sent", len(sent.listed))
        for fault in sent.faults[:5]:
            log.warning("a digest failed: %s", fault)
        if sent.faults or sent.postponed:
            self._digests_due = time.monotonic() + _PAUSE_AFTER_FAULT
