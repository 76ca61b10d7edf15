"""Reads the history for statistics, at a cost that hardly grows with its size."""

from sqlalchemy import ColumnElement, case, func, or_, select

from postsift.engine.store import history as verdicts
from postsift.engine.store.database import Database
from postsift.engine.store.entries import HistoryEntry, Search
from postsift.engine.store.tables import corrections, history, recipients

# Up to this many verdicts, figures are exact.
MOST = 20_000
_PRIME, _GOLDEN_STEP = 1_000_000_007, 618_033_993


def sample(database: Database, period: Search, total: int) -> list[HistoryEntry]:
    """All of a period's `total` verdicts, or past MOST an even share of them."""
    if total <= MOST:
        return verdicts.latest(database, period, 2 * MOST)
    # Ids are times, and much mail is sent by the clock. So they are scattered first.
    scattered = history.c.id % _PRIME * _GOLDEN_STEP % _PRIME
    return verdicts.latest_where(
        database, period, 2 * MOST, scattered < _PRIME * MOST // (2 * total)
    )


def scored_within(
    database: Database, period: Search, low: float, high: float, most: int
) -> list[HistoryEntry]:
    return verdicts.latest_where(database, period, most, history.c.score.between(low, high))


def given_to(
    database: Database, mailbox: str, delimiters: str, action: str, most: int
) -> list[HistoryEntry]:
    """The latest mail on which this was the verdict for a mailbox, under any tag."""
    address, (local, at, domain) = recipients.c.address, mailbox.partition("@")
    with_tag = (address.startswith(local + each, autoescape=True) for each in delimiters)
    names = or_(address == mailbox, *with_tag), address.endswith(at + domain, autoescape=True)
    theirs = select(recipients.c.id, recipients.c.host).order_by(recipients.c.id.desc()).limit(most)
    theirs = theirs.where(recipients.c.action == action, *names)
    keys = [tuple(row) for row in database.rows(theirs)]
    is_theirs = history.c.id.in_([key[0] for key in keys])
    found = verdicts.latest_where(database, Search(), 2 * most, is_theirs)
    return [entry for entry in found if (entry.id, entry.host) in keys]


def count_corrections(database: Database, since: float, but_by: str) -> tuple[int, int]:
    """How many messages were called ham since then, and how many spam."""
    labels: list[ColumnElement[int]] = [
        func.count(case((corrections.c.is_spam == label, corrections.c.digest)).distinct())
        for label in (0, 1)
    ]
    chosen = corrections.c.time >= since, corrections.c.person != but_by
    ham, spam = database.rows(select(*labels).where(*chosen))[0]
    return ham, spam
