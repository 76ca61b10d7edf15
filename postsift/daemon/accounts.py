"""Keeps each login's figures, and turns what the outbound guard finds into one alert an incident.

Every worker, on every host, sees a part of the same burst. Each offers its alert to the site's
database, and only the one that gets it stored logs it, counts it and mails it. The mail waits in
this host's spool until the MTA takes it.

Nothing here runs, and there is no thread for it, until a login gives cause.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from postsift.daemon.reloader import Reloader
from postsift.daemon.scheduler import Job, Scheduler
from postsift.engine.checks import outbound
from postsift.engine.checks.outbound import OutboundSettings
from postsift.engine.errors import PostsiftError, StoreError
from postsift.engine.feedback.suspensions import NEVER_SUSPENDED, canonical_login, tally_name
from postsift.engine.store import accounts, spool
from postsift.engine.store.accounts import Alert, AlertKind, Figures
from postsift.engine.store.database import Database
from postsift.engine.verdict import Envelope, Verdict

_KINDS: dict[str, AlertKind] = {
    outbound.OUTBOUND_SPAM_RUN.name: "spam",
    outbound.OUTBOUND_LIMIT.name: "limit",
}
_SPOOLED = "alert"
_JUMP = 3
_SOON, _PATIENCE = 0.25, 2.0
# The longest pause between two looks at the spool, and the time that a slow MTA may take.
_LOOK_EVERY, _HAND_OVER_SECONDS = 15.0, 900.0
log = logging.getLogger(__name__)


class AccountWatch:
    def __init__(
        self, scheduler: Scheduler, reloader: Reloader, count_alert: Callable[[], None]
    ) -> None:
        self._scheduler = scheduler
        self._reloader = reloader
        self._count_alert = count_alert
        self._lock = threading.Lock()
        self._figures: dict[str, Figures] = {}
        # By login: the gravest alert that is to be offered, with its recipients in the last hour.
        self._due: dict[str, tuple[Alert, int]] = {}
        self._standing: dict[str, Alert] = {}
        self._unspooled: list[Alert] = []
        self._jobs: list[Job] = []
        self._has_looked = False
        self._next_mailing, self._pause = 0.0, 1.0

    def notice(self, envelope: Envelope, verdict: Verdict) -> None:
        """For each verdict on a login's mail, at RCPT too."""
        login, now = canonical_login(envelope.login), time.time()
        suspension = self._reloader.feedback.suspensions.get(login, NEVER_SUSPENDED)
        last_hour = self._reloader.counters.hourly(tally_name("sent", login, suspension))
        is_passed = verdict.action not in ("tempfail", "reject")
        is_spam = any(reason.code == outbound.OUTBOUND_SPAM.name for reason in verdict.reasons)
        count = len(envelope.recipients)
        figures = Figures(is_passed, count * is_passed, is_spam, count * (not is_passed))
        causes = [(_KINDS[r.code], r.text) for r in verdict.reasons if r.code in _KINDS]
        settings, host = self._reloader.policy[OutboundSettings], self._reloader.policy.host
        if last_hour > settings.alert_recipients and login not in settings.exempt_logins:
            causes.append(("volume", f"it wrote to {last_hour} recipients within an hour"))
        figures.busiest_hour, figures.time = last_hour, now
        with self._lock:
            self._figures.setdefault(login, Figures()).add(figures)
            for kind, text in () if suspension.is_suspended else causes:
                alert = Alert(login, now, host, kind, text, envelope.client_ip)
                standing, due = self._standing.get(login), self._due.get(login)
                is_known = standing and standing.covers(alert, suspension)
                if not is_known and (not due or alert.gravity >= due[0].gravity):
                    self._due[login] = alert, last_hour
                    self._start()

    def write(self, database: Database) -> None:
        """If this raises, the figures stay for the next time."""
        if not self._has_looked:
            # For mail that an earlier worker could not hand over.
            if spool.has_any(database, _SPOOLED):
                with self._lock:
                    self._start()
            self._has_looked = True
        if not self._figures:
            return
        with self._lock:
            figures, self._figures = self._figures, {}
        try:
            accounts.add_figures(database, self._reloader.policy.host, figures)
        except StoreError:
            with self._lock:
                for login, each in figures.items():
                    self._figures.setdefault(login, Figures()).add(each)
            raise

    def _start(self) -> None:
        self._jobs = self._jobs or [
            self._scheduler.every(_SOON, "raising alerts", self._raise, runs_at_stop=True),
            self._scheduler.every(_SOON, "mailing an alert", self._mail),
        ]

    def _raise(self) -> None:
        with self._lock:
            due, self._due = self._due, {}
        for alert, last_hour in due.values():
            if alert.kind == "volume" and not self._is_jump(alert.login, last_hour):
                continue
            self._standing[alert.login], is_first = self._offer(alert)
            if is_first:
                log.warning("outbound alert for the login %r: %s", alert.login, alert.text)
                self._count_alert()
                self._unspooled.append(alert)
        while self._unspooled:
            with self._reloader.databases.local(_PATIENCE) as database:
                alert = self._unspooled[0]
                spool.put(database, _SPOOLED, alert.login, msgspec.json.encode(alert))
            self._unspooled.pop(0)
            self._next_mailing, self._pause = 0.0, 1.0

    def _is_jump(self, login: str, last_hour: int) -> bool:
        with suppress(StoreError), self._reloader.databases.local_to_read(_PATIENCE) as database:
            return last_hour > _JUMP * accounts.usual_volume(database, login)
        return True

    def _offer(self, alert: Alert) -> tuple[Alert, bool]:
        """The alert that stands for the incident, and whether that is news."""
        databases = self._reloader.databases
        for connect in (databases.site, databases.local)[: 2 if databases.url else 1]:
            with suppress(StoreError), connect(_PATIENCE) as database:
                standing = accounts.raise_alert(database, alert)
                return standing, standing is alert
        # Without any database, this host's workers can still agree among themselves.
        return alert, self._reloader.counters.take(f"alerts {alert.login}", 1, most=1)

    def _mail(self) -> None:
        if time.monotonic() < self._next_mailing:
            return
        # Imported late: a worker has no other use for an SMTP client.
        from postsift.engine.quarantine.alerts import mail_alert

        databases = self._reloader.databases
        self._next_mailing = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, _LOOK_EVERY)
        with databases.local(_PATIENCE) as local:
            while item := spool.take(local, _SPOOLED, _HAND_OVER_SECONDS):
                alert = msgspec.json.decode(item.data, type=Alert)
                try:
                    if alert.time > time.time() - accounts.INCIDENT_SECONDS:
                        mail_alert(databases, self._reloader.policy, alert)
                except PostsiftError as error:
                    spool.put_off(local, item.id, min(item.tries**2 / 2, 600))
                    if item.tries % 10 == 1:
                        log.warning("mailing an alert fails, and will be tried again: %s", error)
                    return
                spool.remove(local, item.id)
