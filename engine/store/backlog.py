"""How much held mail there is, and how much of it needs the admin."""

import time
from typing import NamedTuple

from sqlalchemy import func, select

from postsift.engine.store import held
from postsift.engine.store.database import Database
from postsift.engine.store.tables import held_copies

UNTOLD_DAYS = 2


class Backlog(NamedTuple):
    bytes: int
    copies: dict[held.State, int]
    # Copies whose latest hand-over failed, and the reason for one of them.
    stuck: int
    fault: str
    # Copies that no digest has listed within UNTOLD_DAYS.
    untold: int


def backlog_of(database: Database) -> Backlog:
    state, counted = held_copies.c.state, select(func.count(), func.max(held_copies.c.fault))
    is_old = held_copies.c.changed < time.time() - UNTOLD_DAYS * 86400
    with database.transaction(writes=False):
        by_state = select(state, func.count()).where(state.in_(held.WAITING)).group_by(state)
        copies = dict.fromkeys(held.WAITING, 0) | {
            row[0]: row[1] for row in database.rows(by_state)
        }
        is_stuck = state.in_(held.ON_THE_WAY), held_copies.c.fault != ""
        ((stuck, fault),) = database.rows(counted.where(*is_stuck))
        untold = database.value(counted.where(state == "held", held_copies.c.told == 0, is_old))
        return Backlog(held.bytes_used(database), copies, stuck, fault or "", untold)
