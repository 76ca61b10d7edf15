"""Held mail."""

from datetime import datetime
from typing import Annotated, Literal, Self

import msgspec

from postsift.engine.errors import NotFound
from postsift.engine.mail.addresses import canonical_address
from postsift.engine.site.deeds import Done
from postsift.engine.store import held
from postsift.web.operation import Asked, Visit, about, operation
from postsift.web.operations.messages import Ids, Limit, One, Reason, moment
from postsift.web.preview import Content, Preview, content_of, preview_of

Skip = Annotated[int, about("How many to pass over.", ge=0, le=10**9)]
Learns = Annotated[bool, about("Also correct the filter.")]
Wait = Annotated[float, about("Seconds before it leaves, in which it can be undone.", ge=0, le=60)]
To = Annotated[str, about("Only this recipient's copy.")]


class Copy(msgspec.Struct):
    """One recipient's. `fault` says why the latest hand-over failed."""

    recipient: str
    state: held.State
    score: float
    reasons: list[Reason]
    who: str
    fault: str


class Held(msgspec.Struct, rename={"author": "from"}):
    id: str
    time: datetime
    history_id: str
    sender: str
    author: str
    subject: str
    size: int
    copies: list[Copy]

    @classmethod
    def of(cls, message: held.Held) -> Self:
        copies = [
            Copy(
                c.recipient,
                c.state,
                round(c.score, 2),
                [*map(Reason.of, c.reasons)],
                c.who,
                c.fault,
            )
            for c in message.copies
        ]
        facts = message.sender, message.author, message.subject, message.size
        return cls(message.id, moment(message.time), message.entry_name, *facts, copies)


class HeldMail(msgspec.Struct):
    messages: list[Held]
    total: int


class Opened(msgspec.Struct):
    """`content` is null once every copy has been released or deleted for a while."""

    message: Held
    content: Content | None


class HeldFilters(Asked):
    sender: Annotated[str, about("Any part of the envelope sender or From.", max_length=320)] = ""
    recipient: Annotated[str, about("Exactly this recipient.")] = ""
    subject: Annotated[str, about("Any part of the subject.", max_length=320)] = ""
    state: Annotated[Literal["held", "released", "deleted"], about("Of a copy.")] = "held"
    skip: Skip = 0
    limit: Limit = 50


class Deleting(Asked):
    ids: Ids
    recipient: To = ""
    learn: Learns = False


class Releasing(Deleting):
    wait: Wait = 0


@operation("GET", "/quarantine")
def quarantine(visit: Visit, asked: HeldFilters) -> HeldMail:
    """Held mail, the newest first."""
    search = held.HeldSearch(
        canonical_address(asked.recipient),
        asked.sender.strip(),
        asked.subject.strip(),
        held.WAITING if asked.state == "held" else (asked.state,),
    )
    found = visit.site.quarantine.list(search, asked.limit, asked.skip)
    return HeldMail(list(map(Held.of, found)), visit.site.quarantine.count(search))


@operation("GET", "/quarantine/<id>")
def held_message(visit: Visit, asked: One) -> Opened:
    """One held message, with its text, links and attachments."""
    message, raw = visit.site.quarantine.show(asked.id)
    return Opened(Held.of(message), content_of(raw) if raw else None)


@operation("GET", "/quarantine/<id>/preview")
def preview(visit: Visit, asked: One) -> Preview:
    """Its HTML, made harmless."""
    return preview_of(visit.site.quarantine.show(asked.id).raw)


@operation("POST", "/quarantine/release")
def release(visit: Visit, asked: Releasing) -> Done:
    """Delivers held mail. An id may also be the history's."""
    to = canonical_address(asked.recipient)
    return visit.deeds.release(_held_ids(visit, asked.ids), asked.wait, asked.learn, to)


@operation("POST", "/quarantine/delete")
def delete(visit: Visit, asked: Deleting) -> Done:
    """Deletes held mail. That can be undone for an hour."""
    to = canonical_address(asked.recipient)
    return visit.deeds.delete(_held_ids(visit, asked.ids), asked.learn, to)


def _held_ids(visit: Visit, names: list[str]) -> list[str]:
    entries = [visit.site.history.entry(name) for name in names if "/" in name]
    found = [each.id for each in map(visit.site.quarantine.of_entry, entries) if each]
    if not (found := found + [name for name in names if "/" not in name]):
        raise NotFound("none of that mail is held")
    return found
