"""The logins that send mail through the site: their figures and alerts, and suspending one."""

from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from postsift.engine.errors import PostsiftError, StoreError
from postsift.engine.feedback.suspensions import (
    NEVER_SUSPENDED,
    Suspension,
    canonical_login,
    namesakes,
    tally_name,
)
from postsift.engine.store import accounts, counters
from postsift.engine.store.accounts import KEPT_DAYS, Alert, Figures
from postsift.engine.store.database import Database
from postsift.engine.store.databases import Databases

_PATIENCE = 5.0


class Account(NamedTuple):
    # Anyone's text: escape it wherever it is shown.
    login: str
    # Who last suspended or resumed it, and when.
    suspension: Suspension
    # The recipients that count against `recipients_per_hour` now.
    last_hour: int
    today: Figures
    # Over the last KEPT_DAYS days.
    total: Figures
    # The newest first.
    alerts: list[Alert]

    @property
    def open_alert(self) -> Alert | None:
        """The latest, unless the admin has suspended or resumed the login since."""
        return next((each for each in self.alerts if each.time > self.suspension.time), None)


class Changed(NamedTuple):
    login: str
    before: Suspension
    warnings: list[str]


@dataclass(frozen=True)
class SiteAccounts:
    databases: Databases

    def list(self) -> list[Account]:
        """Those with an open alert first, then the suspended, then the busiest."""
        with self.databases.site_if_any() or nullcontext() as database:
            if not database:
                return []
            total = accounts.figures_since(database, 0)
            today = accounts.figures_since(database, accounts.today())
            said, hourly = accounts.suspensions_since(database, 0), counters.last_hour(database)
            alerts = defaultdict(list)
            for alert in accounts.latest_alerts(database):
                alerts[alert.login].append(alert)
        found = [
            Account(
                login,
                suspension := said.get(login, NEVER_SUSPENDED),
                hourly.get(tally_name("sent", login, suspension), 0),
                today.get(login, Figures()),
                total.get(login, Figures()),
                alerts[login],
            )
            for login in sorted({*total, *alerts, *(k for k, s in said.items() if s.is_suspended)})
        ]
        return sorted(found, key=_urgency, reverse=True)

    def suspend(self, login: str, who: str) -> Changed:
        """Its mail is deferred from then on."""
        return self._set(login, True, who)

    def resume(self, login: str, who: str) -> Changed:
        """Also ends its incident, and starts its hourly counts again."""
        return self._set(login, False, who)

    def _set(self, given: str, is_suspended: bool, who: str) -> Changed:
        if not (login := canonical_login(given)) or "\0" in login:
            raise PostsiftError(f"{given!r} is no login; `accounts list` shows them")
        try:
            with self.databases.site(_PATIENCE) as database:
                return _set_in(database, login, is_suspended, who)
        except StoreError as error:
            if not (self.databases.url and self.databases.local_path.exists()):
                raise
            # A thief does not wait for the shared database. The courier carries this over later.
            with self.databases.local(_PATIENCE) as database:
                changed = _set_in(database, login, is_suspended, who)
            changed.warnings.append(f"this holds on this host only, until it reaches {error}")
            return changed


def _set_in(database: Database, login: str, is_suspended: bool, who: str) -> Changed:
    known, warnings = accounts.figures_since(database, 0), []
    if login not in known and not accounts.suspension_of(database, login).is_suspended:
        close = namesakes(login, known) or get_close_matches(login, known, 1)
        hint = f"; did you mean {close[0]}?" if close else ""
        warnings.append(f"{login} has sent no mail in the last {KEPT_DAYS} days{hint}")
    return Changed(login, accounts.set_suspension(database, login, is_suspended, who), warnings)


def _urgency(account: Account) -> tuple[bool, bool, int, int]:
    is_suspended = account.suspension.is_suspended
    return bool(account.open_alert), is_suspended, account.last_hour, account.total.recipients
