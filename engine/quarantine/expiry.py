"""Removes held mail that has had its time. Mail of which nobody was told stays."""

import time

from sqlalchemy import ColumnElement, and_, exists, not_, or_, select, update

from postsift.engine.quarantine import passes
from postsift.engine.settings.fields import OFF
from postsift.engine.settings.policy import Policy
from postsift.engine.settings.sections import QuarantineSettings
from postsift.engine.store import held, retention, tables
from postsift.engine.store.database import Database
from postsift.engine.store.held import FINISHED, ITS_COPY
from postsift.engine.store.tables import held_copies, held_data

# How long a delete can be undone.
UNDO_SECONDS = 3600.0
_DAY = 86400.0
# Room is made from this share of the limit on, so that new mail still finds some.
_NEARLY_FULL = 0.9
_IS_FINISHED = held_copies.c.state.in_(FINISHED)
_IS_HELD = held_copies.c.state == "held"
_HAS_DATA = exists().where(held_data.c.id == tables.held.c.id)


def expire(database: Database, policy: Policy) -> None:
    settings, now = policy[QuarantineSettings], retention.steady_time(database)
    passes.prune(database)
    since = now - settings.days * _DAY
    is_over = or_(_finished_before(min(since, now - UNDO_SECONDS)), _told_before(since))
    if settings.most_days < OFF:
        is_old = tables.held.c.time < now - settings.most_days * _DAY
        is_over = or_(is_over, and_(is_old, or_(_IS_HELD, _IS_FINISHED)))
    while _remove(database, _all_copies(is_over)):
        pass
    is_done = and_(_HAS_DATA, _all_copies(_finished_before(time.time() - UNDO_SECONDS)))
    while _remove_data(database, is_done, policy):
        pass
    room = _NEARLY_FULL * settings.megabytes * 1e6
    for is_spare in (_IS_FINISHED, or_(_IS_FINISHED, _told_before(now - _DAY))):
        while 0 < room < held.bytes_used(database):
            if not _remove(database, and_(_HAS_DATA, _all_copies(is_spare)), 20):
                break


def _told_before(moment: float) -> ColumnElement[bool]:
    return and_(_IS_HELD, held_copies.c.told > 0, held_copies.c.told < moment)


def _finished_before(moment: float) -> ColumnElement[bool]:
    return and_(_IS_FINISHED, held_copies.c.changed < moment)


def _all_copies(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    return not_(exists().where(ITS_COPY, not_(condition)).correlate(tables.held))


def _oldest(database: Database, condition: ColumnElement[bool], most: int) -> list[str]:
    """The search keeps no writer waiting, so what it found is checked again under the lock."""
    query = select(tables.held.c.id).where(condition).order_by(tables.held.c.time).limit(most)
    return [row.id for row in database.rows(query)]


def _locked(database: Database, names: list[str], condition: ColumnElement[bool]) -> list[str]:
    held.count_bytes(database, 0)
    return _oldest(database, and_(tables.held.c.id.in_(names), condition), len(names))


def _remove(database: Database, condition: ColumnElement[bool], most: int = 200) -> bool:
    if names := _oldest(database, condition, most):
        with database.transaction():
            held.remove(database, _locked(database, names, condition))
    return bool(names)


def _remove_data(database: Database, condition: ColumnElement[bool], policy: Policy) -> bool:
    if names := _oldest(database, condition, 200):
        with database.transaction():
            held.remove_data(database, sure := _locked(database, names, condition))
            if not policy.history.keeps_text:
                for table, text in (
                    (tables.held, {"subject": ""}),
                    (held_copies, {"reasons": "[]"}),
                ):
                    database.execute(update(table).where(table.c.id.in_(sure)).values(text))
    return bool(names)
