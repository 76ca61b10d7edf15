"""The allow and block lists, and trying other thresholds."""

import math
from datetime import datetime
from itertools import islice
from typing import Annotated, Literal, Self

import msgspec

from postsift.engine.origin.listed import Listed, ListName
from postsift.engine.settings.fields import OFF
from postsift.engine.settings.sections import Thresholds
from postsift.engine.site.deeds import Done
from postsift.engine.site.statistics import Bar, policy_lines
from postsift.engine.verdict import Action
from postsift.web.operation import Asked, Visit, about, operation
from postsift.web.operations.messages import Message, moment
from postsift.web.operations.overview import Over

_SHOWN = 500
_NAMES = ("tag", "quarantine", "reject")
EntryText = Annotated[str, about("An address, a domain, *.domain, an IP address or a network.")]
Recipient = Annotated[str, about("For this recipient or domain, not for the site.")]
Points = Annotated[
    Annotated[float, msgspec.Meta(ge=-1000, le=1000)] | Literal["off"] | None,
    about("Points, or `off`. Left out, it stays as in the policy."),
]


class Entry(msgspec.Struct):
    list: ListName | None
    entry: str
    recipient: str
    who: str
    time: datetime

    @classmethod
    def of(cls, listed: Listed) -> Self:
        return cls(listed.list, listed.entry, listed.recipient, listed.who, moment(listed.time))


class FileEntry(msgspec.Struct):
    recipient: str
    entry: str
    list: ListName
    source: str


class Entries(msgspec.Struct):
    """At most 500 of each kind. Those `in_files` can be changed only there."""

    entries: list[Entry]
    in_files: list[FileEntry]
    has_more: bool


class Changed(msgspec.Struct):
    message: Message
    now: Action
    then: Action


class Tried(msgspec.Struct):
    """A threshold that is off is null. Where `sampled` is not, the counts are estimates."""

    current: dict[str, float | None]
    proposed: dict[str, float | None]
    # For the policy file.
    lines: str
    bars: list[Bar]
    changed: int
    sampled: int | None
    latest_changes: list[Changed]


class Looking(Asked):
    text: Annotated[str, about("Any part of the entry or its recipient.")] = ""


class Removing(Asked):
    entry: EntryText
    recipient: Recipient = ""


class Adding(Removing, kw_only=True):
    list: Annotated[ListName, about("The list. An entry that is in another one moves.")]


class Proposal(Over):
    tag: Points = None
    quarantine: Points = None
    reject: Points = None


@operation("GET", "/lists")
def lists(visit: Visit, asked: Looking) -> Entries:
    """The entries that were added here, the newest first, and those of the policy file."""
    text, site_lists = asked.text.strip().lower(), visit.site.lists
    kept = [each for each in site_lists.kept() if text in f"{each.entry} {each.recipient}"]
    matching = (each for each in site_lists.written() if text in f"{each.entry} {each.recipient}")
    written = [FileEntry(*each) for each in islice(matching, _SHOWN + 1)]
    has_more = max(len(kept), len(written)) > _SHOWN
    return Entries(list(map(Entry.of, kept[:_SHOWN])), written[:_SHOWN], has_more)


@operation("POST", "/lists/add")
def add_entry(visit: Visit, asked: Adding) -> Done:
    """Adds an entry. It is kept in the database, and every host follows within seconds."""
    return visit.deeds.put_in_list([asked.entry], asked.list, asked.recipient)


@operation("POST", "/lists/remove")
def remove_entry(visit: Visit, asked: Removing) -> Done:
    """Removes an entry that was added here."""
    return visit.deeds.put_in_list([asked.entry], None, asked.recipient)


@operation("GET", "/thresholds")
def thresholds(visit: Visit, asked: Proposal) -> Tried:
    """The histogram of scores, and the past mail that other thresholds would change."""
    current = {name: getattr(visit.site.policy.actions, name) for name in _NAMES}
    given = {name: points for name in _NAMES if (points := getattr(asked, name)) is not None}
    proposed = current | {name: OFF if each == "off" else each for name, each in given.items()}
    found = visit.site.statistics.what_if(Thresholds(**proposed), asked.period)
    return Tried(
        _without_infinity(current),
        _without_infinity(proposed),
        policy_lines(Thresholds(**proposed)),
        found.bars,
        sum(bar.changed for bar in found.bars),
        found.sampled,
        [Changed(Message.of(entry), now, then) for entry, now, then in found.changes],
    )


def _without_infinity(thresholds: dict[str, float]) -> dict[str, float | None]:
    return {name: points if math.isfinite(points) else None for name, points in thresholds.items()}
