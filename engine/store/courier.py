"""Carries history from a host's local copy to the shared database, and all else both ways."""

import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

from sqlalchemy import delete, select

from postsift.engine.errors import BusyStore, StoreError
from postsift.engine.store import accounts, greylist, history, list_entries, tables
from postsift.engine.store.corrections import put_contacts, put_corrections, put_layers
from postsift.engine.store.counters import put_counts
from postsift.engine.store.database import Database, Values
from postsift.engine.store.entries import Search
from postsift.engine.store.models import Models
from postsift.engine.store.schema import (
    START,
    Cursor,
    changes_since,
    next_change,
    renew_identity,
    set_setting,
    setting,
)

Put = Callable[[Database, Sequence[Values], int], None]

# Among the shared database's settings: the mark of its latest restore, and how the name of each
# erasure's notice starts.
RESTORED, ERASURE = "restored", "erasure "
# A backlog goes in portions, so that corrections do not wait behind it.
_PAGES_A_ROUND = 5
_REFUSED_MODEL_SECONDS = 30.0
_BOTH_WAYS = {
    tables.corrections: put_corrections,
    tables.layers: put_layers,
    tables.contacts: put_contacts,
    tables.counters: put_counts,
    tables.list_entries: list_entries.put_rows,
    tables.suspensions: accounts.put_suspensions,
    tables.sendings: accounts.put_sendings,
    tables.alerts: accounts.put_alerts,
    tables.greylist: greylist.put_times,
}
log = logging.getLogger(__name__)


class Courier:
    def __init__(self, count_dropped: Callable[[int], None]) -> None:
        self._count_dropped = count_dropped
        self._pulled = self._pushed = START
        self._identity = ""
        self._refused: tuple[list[str], float] = ([], 0.0)

    def heed(self, local: Database, shared: Database, erase: Callable[[], None]) -> None:
        """After a restore or an erasure, drops the copies that `exchange` would bring back."""
        if (identity := setting(shared, "identity")) == self._identity:
            return
        if (restored := setting(shared, RESTORED)) != setting(local, RESTORED):
            with local.transaction():
                for table in _BOTH_WAYS:
                    local.execute(delete(table))
                renew_identity(local)
                set_setting(local, RESTORED, restored)
        notices = select(tables.settings.c.name).where(tables.settings.c.name.startswith(ERASURE))
        if shared.value(notices.limit(1)):
            erase()
        self._identity, self._pulled, self._pushed = identity, START, START

    def exchange(self, local: Database, shared: Database) -> None:
        try:
            self._pulled = copy_changes(shared, local, self._pulled)
            self._pushed = copy_changes(local, shared, self._pushed, self._identity)
            for entries in islice(history.pages(local, Search()), _PAGES_A_ROUND):
                if refused := history.copy_entries(shared, entries):
                    log.warning("%s would not take %d verdicts", shared.name, refused)
                    self._count_dropped(refused)
                history.remove_entries(local, entries)
        except StoreError:
            # It may come back restored from a backup, with its change numbers wound back.
            self._pulled = self._pushed = START
            raise

    def follow(self, models: Models) -> None:
        names = models.in_order_of_use()
        if names != self._refused[0] or time.monotonic() > self._refused[1]:
            # Not fetched again in every round if it turns out to be damaged.
            self._refused = names, time.monotonic() + _REFUSED_MODEL_SECONDS
            models.follow()
            self._refused = [], 0.0


def copy_changes(source: Database, target: Database, cursor: Cursor, identity: str = "") -> Cursor:
    """With an `identity`, only while the target still has that one."""
    now, since = changes_since(source, cursor)
    for table, put in _BOTH_WAYS.items() if now != cursor else ():
        rows = [row._asdict() for row in source.rows(select(table).where(table.c.change > since))]
        if rows and (refused := target.write_what_fits(rows, partial(_put, put, target, identity))):
            log.warning("%s would not take %d %s", target.name, refused, table.name)
    return now


def move_to_shared(own: Database, shared: Database, models: Models) -> int:
    """Copies everything, and can be run again. Returns the number of verdicts."""
    copy_changes(own, shared, START)
    models.publish_all()
    # Imported late, as everywhere in the daemon: most sites hold no mail.
    from postsift.engine.store import held

    # Not copied, or a second run would bring back what has been released since.
    held.move(own, shared, set())
    return sum(
        len(page) - history.copy_entries(shared, page) for page in history.pages(own, Search())
    )


def _put(put: Put, target: Database, identity: str, rows: Sequence[Values]) -> None:
    change = next_change(target)
    # That may have waited for a restore or an erasure, which these rows would undo.
    if identity and setting(target, "identity") != identity:
        raise BusyStore(f"{target.name}: it has just been restored, or erased from")
    put(target, rows, change)
