"""Figures on the history: what arrived, and what other thresholds would have made of it.

Counts by action are exact. The rest comes from a sample once the history is large.
"""

import math
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Literal, NamedTuple, get_args

import msgspec

from postsift.engine.feedback.lesson import TRAP
from postsift.engine.mail.addresses import domain_of
from postsift.engine.policy.decide import ONLY_TAGGED, action_for
from postsift.engine.settings.fields import OFF
from postsift.engine.settings.policy import Policy, RecipientPolicy
from postsift.engine.settings.sections import Thresholds
from postsift.engine.site import Site
from postsift.engine.store import history, samples
from postsift.engine.store.entries import HistoryEntry, Outcome, Search, first_id_at
from postsift.engine.verdict import Action

Period = Literal["24h", "7d", "30d"]
ACTIONS: tuple[Outcome, ...] = ("accept", "released", *get_args(Action)[1:])
# The scores that the histogram spans. Its end bars take what lies beyond.
LOWEST, HIGHEST = -1, 25
# The hours of one bar, and the number of bars.
_BARS: dict[Period, tuple[int, int]] = {"24h": (1, 24), "7d": (6, 28), "30d": (24, 30)}
_TOP, _CHANGES, _CANDIDATES = 8, 100, 2000
_KEPT_SECONDS = 60.0
# Lists, rules with an action and corrections decide whatever the thresholds are.
_BY_SCORE = ("svm", "lstm")


class Interval(msgspec.Struct):
    start: datetime
    counts: dict[Outcome, int]


class Share(msgspec.Struct):
    name: str
    messages: int
    # Those of them that were tagged, or did not arrive.
    flagged: int


class Overview(msgspec.Struct):
    """Where `sampled` is not null, the four rankings are estimated from that many messages."""

    total: int
    counts: dict[Outcome, int]
    intervals: list[Interval]
    called_ham: int
    called_spam: int
    sampled: int | None
    senders: list[Share]
    recipients: list[Share]
    reasons: list[Share]
    domains: list[Share]


class Bar(msgspec.Struct):
    score: int
    # By the action that they would get, those that keep theirs; and those that would not.
    kept: dict[Outcome, int]
    changed: int


class Change(NamedTuple):
    entry: HistoryEntry
    now: Action
    then: Action


class WhatIf(NamedTuple):
    bars: list[Bar]
    sampled: int | None
    # The latest of those that would change.
    changes: list[Change]


class _Survey(NamedTuple):
    time: float
    span: Search
    intervals: list[Interval]
    total: int
    sample: list[HistoryEntry]

    @property
    def sampled(self) -> int | None:
        return len(self.sample) if self.total > samples.MOST else None

    @property
    def weight(self) -> float:
        """How many verdicts each one of the sample stands for."""
        return self.total / self.sampled if self.sampled else 1.0


@dataclass(frozen=True)
class Statistics:
    site: Site
    # Whether a period ends at this moment, and not with the round hour to come.
    ends_now: bool = False
    _large: dict[Period, _Survey] = field(default_factory=dict)

    def overview(self, period: Period) -> Overview:
        survey = self._survey(period)
        intervals, sample, weight = survey.intervals, survey.sample, survey.weight
        with self.site.databases.site() as database:
            corrected = samples.count_corrections(database, intervals[0].start.timestamp(), TRAP)
        addressed = [pair for entry in sample for pair in entry.actions.items()]
        reasons = ((code, entry.action) for entry in sample for code in _causes(entry))
        return Overview(
            survey.total,
            {action: sum(each.counts[action] for each in intervals) for action in ACTIONS},
            intervals,
            *corrected,
            survey.sampled,
            _ranked(((entry.author or entry.sender, entry.action) for entry in sample), weight),
            _ranked(addressed, weight),
            _ranked(reasons, weight),
            _ranked(((domain_of(to), action) for to, action in addressed), weight, most=None),
        )

    def what_if(self, proposed: Thresholds, period: Period) -> WhatIf:
        """Goes by the scores as they were given, and by each recipient's own thresholds."""
        current = self.site.policy
        other = replace(current, actions=replace(current.actions, **vars(proposed)))
        survey = self._survey(period)
        moved = [
            score
            for name, new in vars(proposed).items()
            if new != (old := getattr(current.actions, name))
            for score in (old, new)
        ]
        candidates = survey.sample
        if moved and survey.sampled:
            with self.site.databases.site() as database:
                between = min(moved), max(moved)
                candidates = samples.scored_within(database, survey.span, *between, _CANDIDATES)
        changes = [each for each in _judged(candidates, current, other) if each.now != each.then]
        bars = _bars(_judged(survey.sample, current, other), survey.weight)
        return WhatIf(bars, survey.sampled, changes[:_CHANGES])

    def _survey(self, period: Period) -> _Survey:
        """That of a large history is kept for a minute, so that a slider moves freely."""
        if (survey := self._large.get(period)) and time.monotonic() < survey.time + _KEPT_SECONDS:
            return survey
        edges, intervals = _edges(period, self.ends_now), []
        span = _between(edges[0], edges[-1])
        with self.site.databases.site() as database:
            for start, end in pairwise(edges):
                counts = history.count_actions(database, _between(start, end), ACTIONS)
                intervals.append(Interval(start, dict(zip(ACTIONS, counts, strict=True))))
            total = sum(sum(each.counts.values()) for each in intervals)
            sample = samples.sample(database, span, total)
        survey = _Survey(time.monotonic(), span, intervals, total, sample)
        if survey.sampled:
            self._large[period] = survey
        return survey


def policy_lines(thresholds: Thresholds) -> str:
    """As they stand in the policy file."""
    lines = (
        f"{name} = {'false' if points == OFF else points}\n"
        for name, points in vars(thresholds).items()
    )
    return "[actions]\n" + "".join(lines)


def _edges(period: Period, ends_now: bool) -> list[datetime]:
    """On round hours of local time. The last bar holds this moment."""
    hours, bars = _BARS[period]
    now = datetime.now()
    last = now.replace(hour=now.hour - now.hour % hours, minute=0, second=0, microsecond=0)
    last = now - timedelta(hours=hours) if ends_now else last
    return [(last + timedelta(hours=hours * n)).astimezone() for n in range(1 - bars, 2)]


def _between(start: datetime, end: datetime) -> Search:
    return Search(since=first_id_at(start.timestamp()), until=first_id_at(end.timestamp()))


def _causes(entry: HistoryEntry) -> set[str]:
    """The codes that counted against mail that was not accepted."""
    reasons = entry.details.reasons if entry.action != "accept" else ()
    return {each.code for each in reasons if each.points > 0 or entry.stage not in _BY_SCORE}


def _ranked(
    pairs: Iterable[tuple[str, Outcome]], weight: float, most: int | None = _TOP
) -> list[Share]:
    seen = [pair for pair in pairs if pair[0]]
    flagged = Counter(name for name, action in seen if action not in ("accept", "released"))
    return [
        Share(name, round(count * weight), round(flagged[name] * weight))
        for name, count in Counter(name for name, _ in seen).most_common(most)
    ]


def _judged(entries: list[HistoryEntry], current: Policy, other: Policy) -> Iterable[Change]:
    """Of several recipients, one whose action changes stands for the message."""
    policies: dict[str, list[RecipientPolicy]] = {}
    for entry in (entry for entry in entries if entry.stage in _BY_SCORE):
        outcomes = []
        for to in entry.recipients or [""]:
            if to not in policies:
                policies[to] = [each.for_recipient(to) for each in (current, other)]
            outcomes.append([_action_under(each, entry, to) for each in policies[to]])
        yield Change(entry, *max(outcomes, key=lambda pair: pair[0] != pair[1]))


def _action_under(policy: RecipientPolicy, entry: HistoryEntry, to: str) -> Action:
    """Some mail is at worst tagged, whatever the thresholds are."""
    was_spared = any(each.code == ONLY_TAGGED.name for each in entry.details.reasons)
    is_spared = policy.is_complaints_desk or (was_spared and entry.actions.get(to) == "tag")
    action = action_for(entry.score, policy.thresholds, 0)
    return "tag" if is_spared and action != "accept" else action


def _bars(judged: Iterable[Change], weight: float) -> list[Bar]:
    counted: Counter[tuple[int, Outcome | None]] = Counter(
        (min(max(math.floor(entry.score), LOWEST), HIGHEST), then if now == then else None)
        for entry, now, then in judged
    )
    return [
        Bar(
            score,
            {a: round(counted[score, a] * weight) for a in ACTIONS if counted[score, a]},
            round(counted[score, None] * weight),
        )
        for score in range(LOWEST, HIGHEST + 1)
    ]
