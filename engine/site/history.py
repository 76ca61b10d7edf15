"""Past verdicts: searching them, judging them again, and moving them to a shared database.

What a search does not need is imported late, since it would take most of a search's time.
"""

import re
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import TYPE_CHECKING, NamedTuple

from postsift.engine.errors import NotFound, PostsiftError
from postsift.engine.site import Site
from postsift.engine.store import history
from postsift.engine.store.databases import Databases
from postsift.engine.store.entries import HistoryEntry, Search, first_id_at, time_of_id
from postsift.engine.verdict import Action

if TYPE_CHECKING:
    from postsift.engine.settings.policy import Policy

_NAMESAKES = 10


class Previewed(NamedTuple):
    entry: HistoryEntry
    # None where the action depends on text that was not kept.
    now: Action | None
    then: Action | None


class Compared(NamedTuple):
    # By what the old filter said (None where it left no mark), and whether postsift said spam.
    counts: Counter[tuple[bool | None, bool]]
    # The newest first.
    disputed: list[HistoryEntry]


class Moved(NamedTuple):
    database: str
    verdicts: int
    corrections: int
    models: int


@dataclass(frozen=True)
class SiteHistory:
    site: Site

    def search(self, search: Search, most: int) -> list[HistoryEntry]:
        """The newest first, without their text."""
        with self.site.databases.site_if_any() or nullcontext() as database:
            return history.latest(database, search, most) if database else []

    def entries(self, search: Search) -> Iterator[HistoryEntry]:
        """The oldest first, with their text."""
        with self.site.databases.site_if_any() or nullcontext() as database:
            for page in history.pages(database, search) if database else ():
                yield from page

    def entry(self, name: str, host: str = "") -> HistoryEntry:
        """The entry that QUEUE_ID, HOST/QUEUE_ID or its own `name` stands for, with its text."""
        prefix, _, queue_id = name.rpartition("/")
        search = Search(host=prefix.lower() or host, queue_id=queue_id or "?")
        if re.fullmatch(r"@\d{1,19}", queue_id) and (number := int(queue_id[1:])) < search.until:
            search = replace(search, queue_id="", since=number, until=number + 1)
        found = self.search(search, _NAMESAKES)
        # A recipient that was refused at RCPT has an entry under the message's queue id too.
        found = [entry for entry in found if entry.details.sender] or found
        if not found:
            raise NotFound(f"there is no {name} in the history")
        if len(found) > 1:
            choices = "".join(f"\n--id {entry.name}  {entry.in_short()}" for entry in found)
            raise PostsiftError(f"several messages have the queue id {name}; choose one:{choices}")
        only = Search(host=found[0].host, since=found[0].id, until=found[0].id + 1)
        return next(iter([*self.entries(only), *found]))

    def counts_by_day(self, search: Search, actions: Sequence[str]) -> dict[date, list[int]]:
        """In local time. Days without mail are left out."""
        counts = {}
        with self.site.databases.site_if_any() or nullcontext() as database:
            if not database or (first := history.first_id(database)) is None:
                return {}
            day = date.fromtimestamp(time_of_id(first))
            while day <= date.today():
                since, until = _first_id_on(day), _first_id_on(day + timedelta(1))
                of_day = replace(
                    search, since=max(search.since, since), until=min(search.until, until)
                )
                counts[day] = history.count_actions(database, of_day, actions)
                day += timedelta(1)
        return {day: row for day, row in counts.items() if any(row)}

    def compare(self, search: Search, most: int) -> Compared:
        """With the filter that runs before postsift. Mail from logins is left out."""
        counts: Counter[tuple[bool | None, bool]] = Counter()
        disputed: deque[HistoryEntry] = deque(maxlen=most)
        for entry in self.entries(search):
            if entry.details.login or entry.intended == "tempfail":
                continue
            other, is_spam = entry.details.other_filter, entry.intended != "accept"
            counts[other[0] if other else None, is_spam] += 1
            if bool(other and other[0]) != is_spam:
                disputed.appendleft(entry)
        return Compared(counts, list(disputed))

    def preview(self, policy: "Policy") -> Iterator[Previewed]:
        """What the current policy and another make of each entry."""
        from postsift.engine.site.preview import action_under

        current, model, feedback = self.site.policy_in_force, self.site.model, self.site.feedback
        policy = policy.with_listed(feedback.listed)
        for entry in self.entries(Search()):
            now, then = (
                action_under(p, entry, current, model, feedback) for p in (current, policy)
            )
            yield Previewed(entry, now, then)

    def move_to_shared(self) -> Moved:
        """Copies this host's own database and models. It can be run again."""
        from postsift.engine.store import corrections, retention
        from postsift.engine.store.courier import move_to_shared
        from postsift.engine.store.models import Models

        databases, state, policy = self.site.databases, self.site.state, self.site.policy
        if not databases.url:
            raise PostsiftError("name the shared database with --database or POSTSIFT_DATABASE")
        with databases.site(patience=600) as shared, Databases(state).local() as own:
            # First, or another host's shorter limits would prune what arrives.
            retention.announce(shared, policy.host, policy.history, retention.steady_time(shared))
            verdicts = move_to_shared(own, shared, Models(state, shared))
            learnt = sum(1 for _ in corrections.lessons(own))
            return Moved(shared.name, verdicts, learnt, len(state.model_names()))


def _first_id_on(day: date) -> int:
    return first_id_at(time.mktime(day.timetuple()))
