"""Carries an erasure to every host's own files, by a notice in the shared database.

A host reads the notices before it exchanges anything, or its copies would come back.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import nullcontext

import msgspec
from msgspec import structs
from sqlalchemy import select

from postsift.engine.care import sets
from postsift.engine.care.erasing import Erasing
from postsift.engine.care.person import Person
from postsift.engine.errors import BusyStore, PostsiftError
from postsift.engine.state import StateFolder
from postsift.engine.store.courier import ERASURE
from postsift.engine.store.database import Database
from postsift.engine.store.databases import Databases
from postsift.engine.store.schema import set_setting, setting
from postsift.engine.store.tables import settings

_SCRUB_SECONDS = 30.0
log = logging.getLogger(__name__)


class Notice(msgspec.Struct, frozen=True):
    person: Person
    time: float
    keys: set[int]


def post(shared: Database, notice: Notice) -> None:
    person = structs.replace(notice.person, hints=())
    text = msgspec.json.encode(structs.replace(notice, person=person)).decode()
    set_setting(shared, ERASURE + person.salt, text)


def obey(state: StateFolder, local: Database, shared: Database) -> None:
    """Carries out the erasures that this host has yet to."""
    posted = shared.rows(select(settings).where(settings.c.name.startswith(ERASURE)))
    if not (due := [row for row in posted if not setting(local, row.name)]):
        return
    notices = [msgspec.json.decode(row.value, type=Notice) for row in due]
    for database in own_databases(state, local):
        for notice in notices:
            erasing = Erasing(database, notice.person, is_real=True)
            erasing.mail()
            with erasing.all_else(notice.keys):
                pass
        if not scrub(database):
            raise BusyStore(f"{database.name}: a reader keeps erased data in the log for now")
    for row, notice in zip(due, notices, strict=True):
        try:
            sets.erase_from_files(state, notice.person, notice.time, is_real=True)
        except (PostsiftError, OSError) as error:  # it must not cut this host off
            log.error("a person is not erased from this host's training sets: %s", error)
        set_setting(local, row.name, "done")


def own_databases(state: StateFolder, local: Database | None) -> Iterator[Database]:
    """The local copy, and the database that `postsift migrate` left behind."""
    with Databases(state).local_if_any() or nullcontext() as left:
        yield from filter(None, (local, left))


def scrub(database: Database) -> bool:
    deadline = time.monotonic() + _SCRUB_SECONDS
    while not database.rewrite():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.5)
    return True
