"""Keeps the stored layers in step with the corrections. Scans only ever load them."""

import hashlib
import time
from collections.abc import Collection, Iterator
from itertools import pairwise

from sqlalchemy import delete, func, select

from postsift.engine.checks import traps
from postsift.engine.feedback import teaching
from postsift.engine.feedback.lesson import TRAP
from postsift.engine.feedback.resemblance import Quorum
from postsift.engine.feedback.teaching import Accepted, Syllabus
from postsift.engine.feedback.traits import TRAITS_VERSION
from postsift.engine.store import corrections, history, tables
from postsift.engine.store.database import Database
from postsift.engine.store.entries import Search, first_id_at
from postsift.engine.store.recording import is_own_merit
from postsift.engine.store.schema import next_change, set_setting, setting
from postsift.engine.store.tables import layers

SITE = ""
# In the state folder. Whoever fits layers holds it.
LOCK = "learning.lock"
# Ordinary mail is taken from just before a correction, and from each of the seven days before.
_LATEST, _A_DAY, _DAYS = 200, 35, 7
# How many corrections are looked through for the site's layer, and for a user's.
_OF_ALL, _OF_A_USER = 10_000, 1_000
_FITTED_TO = "layers_fitted_to"


def last_change(database: Database) -> int:
    return int(database.value(select(func.max(tables.corrections.c.change))) or 0)


def are_fitted_to(database: Database, change: int) -> bool:
    return setting(database, _FITTED_TO) == str(change)


def discard_all(database: Database) -> None:
    """They are then fitted again from the corrections that are left."""
    database.execute(delete(layers))
    set_setting(database, _FITTED_TO, "")


def refit_stale(
    database: Database, quorum: Quorum, only: Collection[str] | None = None
) -> Iterator[str]:
    """Fits one layer a step: that of the user who corrected last, the site's, and the others'."""
    # Of two processes that fit at once, the one that began later has read more, and must win.
    began = max(time.time(), (database.value(select(func.max(layers.c.time))) or 0) + 0.001)
    change = func.max(tables.corrections.c.change)
    by_person = select(tables.corrections.c.person, change).group_by(tables.corrections.c.person)
    if not (changes := database.rows(by_person.order_by(change.desc()))):
        return
    fitted = {row.person: row.basis for row in database.rows(select(*layers.c["person", "basis"]))}
    bases = [(person, f"{TRAITS_VERSION} {change}") for person, change in changes]
    stale = [
        pair for pair in bases if pair[0] not in (SITE, TRAP) and fitted.get(pair[0]) != pair[1]
    ]
    users = [pair for pair in stale if only is None or pair[0] in only]
    for person, basis in [*users[:1], (SITE, ""), *users[1:]]:
        if person:
            syllabus = teaching.syllabus_of_user(corrections.latest(database, person, _OF_A_USER))
        else:
            syllabus = _syllabus_of_site(database, quorum)
            basis = _basis_of(syllabus)
        if basis != fitted.get(person):
            row = {"person": person, "time": began, "basis": basis}
            row["data"] = _fitted(database, syllabus)
            with database.transaction():
                corrections.put_layers(database, [row], next_change(database))
            yield person
    if users == stale:
        set_setting(database, _FITTED_TO, str(changes[0][1]))


def _syllabus_of_site(database: Database, quorum: Quorum) -> Syllabus:
    latest = corrections.latest
    by_users = [each for each in latest(database, None, _OF_ALL) if each.user not in (SITE, TRAP)]
    by_admin = latest(database, SITE, teaching.VOTES)
    trapped = latest(database, TRAP, teaching.TRAP_LESSONS)
    return teaching.syllabus_of_site(by_admin, by_users, trapped, quorum)


def _basis_of(syllabus: Syllabus) -> str:
    """Most corrections by users change nothing for the site, and then it is not fitted again."""
    taught = [(each.digest, each.is_spam, each.time) for each in syllabus.taught]
    summary = repr((taught, sorted(syllabus.votes.items())))
    return f"{TRAITS_VERSION} {hashlib.sha256(summary.encode()).hexdigest()[:32]}"


def _fitted(database: Database, syllabus: Syllabus) -> bytes | None:
    if not (syllabus.taught or syllabus.votes):
        return None
    lessons = corrections.lessons_of(database, syllabus.taught)
    return teaching.layer_from(syllabus, lessons, _ordinary(database, syllabus.time)).encoded()


def _ordinary(database: Database, before: float) -> Iterator[Accepted]:
    """Mail from before the newest correction, so that forgetting it brings the last layer back."""
    if (oldest := database.value(select(func.min(tables.extracts.c.id)))) is None:
        return
    ends = [first_id_at(before - days * 86400) for days in range(_DAYS + 1)]
    for day, (until, since) in enumerate(pairwise([*ends, 0])):
        search = Search(action="accept", since=max(since, oldest), until=until)
        most = _A_DAY if day else _LATEST
        for entry in history.latest_with_text(database, search, teaching.ORDINARY_POINTS, most):
            reasons = entry.details.reasons
            is_good = is_own_merit(entry.stage, reasons) and not traps.CHECK.own(reasons)
            if is_good and (lesson := entry.lesson):
                yield Accepted(entry.time, lesson)
