"""What is kept of each login: its figures by day, its alerts, and whether it is suspended."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from typing import Literal, NamedTuple, get_args

from sqlalchemy import case, delete, func, select

from postsift.engine.feedback.suspensions import NEVER_SUSPENDED, Suspension
from postsift.engine.store.corrections import put_if_later
from postsift.engine.store.database import Database, Values
from postsift.engine.store.schema import next_change
from postsift.engine.store.tables import alerts, sendings, suspensions

# Long enough to know a monthly newsletter again.
KEPT_DAYS = 35
# An alert stands for this long. Only a graver one follows it, and not as part of the same burst.
INCIDENT_SECONDS, _BURST_SECONDS = 86400, 600
# From the mildest to the gravest.
AlertKind = Literal["volume", "limit", "spam"]
_SUMMED = ("messages", "recipients", "spam", "stopped")


class Alert(NamedTuple):
    login: str
    time: float
    host: str
    kind: AlertKind
    text: str
    client: str

    @property
    def gravity(self) -> int:
        return get_args(AlertKind).index(self.kind)

    def covers(self, later: "Alert", suspension: Suspension) -> bool:
        """Whether the two are one incident. The admin's `resume` ends an incident."""
        if not suspension.is_suspended and suspension.time > self.time:
            return False
        is_graver = later.gravity > self.gravity
        return later.time - self.time < (_BURST_SECONDS if is_graver else INCIDENT_SECONDS)


@dataclass
class Figures:
    # The messages that were passed, and their recipients.
    messages: int = 0
    recipients: int = 0
    # The messages that looked like spam, passed or not.
    spam: int = 0
    # The recipients that were deferred or refused, each time that they were tried.
    stopped: int = 0
    # The most recipients within an hour, on all hosts together.
    busiest_hour: int = 0
    # Of the latest message.
    time: float = 0.0

    def add(self, more: "Figures") -> None:
        for name in _SUMMED:
            setattr(self, name, getattr(self, name) + getattr(more, name))
        self.busiest_hour = max(self.busiest_hour, more.busiest_hour)
        self.time = max(self.time, more.time)


def today() -> int:
    return date.today().toordinal()


def add_figures(database: Database, host: str, figures: Mapping[str, Figures]) -> None:
    insert = database.insert(sendings)
    old, new = sendings.c, insert.excluded
    added = {name: old[name] + new[name] for name in _SUMMED} | {
        name: case((new[name] > old[name], new[name]), else_=old[name])
        for name in ("busiest_hour", "time", "change")
    }
    with database.transaction():
        common = {"day": today(), "host": host, "change": next_change(database)}
        database.for_each(
            insert.on_conflict_do_update(index_elements=sendings.primary_key, set_=added),
            [{"login": login, **common, **asdict(each)} for login, each in figures.items()],
        )


def figures_since(database: Database, day: int) -> dict[str, Figures]:
    sums = [func.sum(sendings.c[name]) for name in _SUMMED]
    query = select(sendings.c.login, func.max(sendings.c.time), *sums)
    query = query.add_columns(func.max(sendings.c.busiest_hour)).where(sendings.c.day >= day)
    return {
        login: Figures(int(messages), int(recipients), int(spam), int(stopped), busiest, latest)
        for login, latest, messages, recipients, spam, stopped, busiest in database.rows(
            query.group_by(sendings.c.login)
        )
    }


def usual_volume(database: Database, login: str) -> int:
    """Its busiest hour before today, or before the admin last said that all is well."""
    is_recent = suspensions.c.time > time.time() - KEPT_DAYS * 86400
    accepted = select(suspensions.c.volume).where(suspensions.c.login == login, is_recent)
    return max(_busiest_hour(database, login, today() - 1), database.value(accepted) or 0)


def _busiest_hour(database: Database, login: str, last_day: int) -> int:
    """Days on which it sent mostly spam set no standard."""
    is_sound = sendings.c.spam * 2 < sendings.c.messages
    days = sendings.c.login == login, sendings.c.day <= last_day, is_sound
    return int(database.value(select(func.max(sendings.c.busiest_hour)).where(*days)) or 0)


def raise_alert(database: Database, alert: Alert) -> Alert:
    """Returns the alert that stands for the incident: this one, unless another came first."""
    with database.transaction():
        # Before looking, since this keeps out other workers and hosts until the commit.
        change = next_change(database)
        suspension = suspension_of(database, alert.login)
        for earlier in latest_alerts(database, alert.login):
            if earlier.covers(alert, suspension):
                return earlier
        put_alerts(database, [alert._asdict()], change)
    return alert


def latest_alerts(database: Database, login: str | None = None) -> list[Alert]:
    query = select(*alerts.c[Alert._fields]).order_by(alerts.c.time.desc())
    query = query if login is None else query.where(alerts.c.login == login)
    return list(map(Alert._make, database.rows(query)))


def set_suspension(database: Database, login: str, is_suspended: bool, who: str) -> Suspension:
    """Returns what held before."""
    with database.transaction():
        change, before = next_change(database), suspension_of(database, login)
        # The later word wins on every host, even if this one's clock is behind.
        said = {"is_suspended": int(is_suspended), "time": max(time.time(), before.time + 0.001)}
        is_all_well = not (is_suspended or before.is_suspended)
        said["volume"] = _busiest_hour(database, login, today()) if is_all_well else 0
        if not (is_suspended and before.is_suspended):
            put_suspensions(database, [{"login": login, "who": who, **said}], change)
    return before


def suspension_of(database: Database, login: str) -> Suspension:
    rows = database.rows(select(suspensions).where(suspensions.c.login == login))
    return next((Suspension(bool(r.is_suspended), r.who, r.time) for r in rows), NEVER_SUSPENDED)


_SUSPENSIONS = select(suspensions)


def suspensions_since(database: Database, change: int) -> dict[str, Suspension]:
    rows = database.rows(_SUSPENSIONS.where(suspensions.c.change > change))
    return {row.login: Suspension(bool(row.is_suspended), row.who, row.time) for row in rows}


def put_suspensions(database: Database, rows: Sequence[Values], change: int) -> None:
    put_if_later(database, suspensions, rows, change)


def put_sendings(database: Database, rows: Sequence[Values], change: int) -> None:
    """A host's figures only grow, so the higher of two copies is the later."""
    insert = database.insert(sendings)
    old, new = (sum(row[name] for name in _SUMMED) for row in (sendings.c, insert.excluded))
    database.for_each(
        insert.on_conflict_do_update(
            index_elements=sendings.primary_key, set_=dict(insert.excluded), where=new > old
        ),
        [{**row, "change": change} for row in rows],
    )


def put_alerts(database: Database, rows: Sequence[Values], change: int) -> None:
    insert = database.insert(alerts).on_conflict_do_nothing()
    database.for_each(insert, [{**row, "change": change} for row in rows])


def prune(database: Database, now: float) -> None:
    """A suspension never expires. A `resume` is kept too, so that no old copy can undo it."""
    for table in (sendings, alerts):
        database.execute(delete(table).where(table.c.time < now - KEPT_DAYS * 86400))
