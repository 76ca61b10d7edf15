"""Mail that postsift has taken from the MTA, and what has become of it for each recipient.

    held -> releasing -> released       A copy that the MTA refuses for good is held again.
    held <-> deleted                    A delete can be undone while the message is still there.
    tagging -> (no row)                 The tagged copy of a split message.

A change that moves several rows first locks the count of bytes, so that on PostgreSQL too only
one happens at a time.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import msgspec
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Text,
    and_,
    cast,
    delete,
    exists,
    func,
    or_,
    select,
    update,
)

from postsift.engine.errors import PostsiftError
from postsift.engine.reasons import Reason
from postsift.engine.store.database import AnyRow, Database
from postsift.engine.store.schema import setting
from postsift.engine.store.tables import held, held_copies, held_data, settings

State = Literal["held", "releasing", "tagging", "released", "deleted"]
ON_THE_WAY: tuple[State, ...] = ("releasing", "tagging")
WAITING: tuple[State, ...] = ("held", *ON_THE_WAY)
FINISHED: tuple[State, ...] = ("released", "deleted")
ANY_STATE = (*WAITING, *FINISHED)

ID_CHARS = 16
ITS_COPY = held_copies.c.id == held.c.id
_ROOM = "held_bytes"
_MESSAGE_BYTES, _COPY_BYTES = 2000, 300
_reasons = msgspec.json.Decoder(tuple[Reason, ...]).decode


class QuarantineFull(PostsiftError):
    pass


class Copy(NamedTuple):
    """One recipient's share of a message."""

    # As the sender wrote it, and as `Policy.mailbox_of` gives it.
    address: str
    recipient: str
    state: State
    score: float
    reasons: tuple[Reason, ...]
    # When the state last changed, and by whom.
    changed: float
    who: str = ""
    # When a digest listed it, or zero.
    told: float = 0.0
    # Why the latest hand-over failed.
    fault: str = ""
    tries: int = 0


class Held(NamedTuple):
    id: str
    time: float
    host: str
    # The id of its entry in the history.
    entry: int
    queue_id: str
    client: str
    login: str
    # As in MAIL FROM, without brackets.
    sender: str
    author: str
    subject: str
    size: int
    # Whether it came with SMTPUTF8.
    is_utf8: bool
    copies: tuple[Copy, ...]

    @property
    def entry_name(self) -> str:
        """For `Site.history.entry`."""
        return f"{self.host}/@{self.entry}"


class Data(NamedTuple):
    """The header block without spam marks, with them if a copy is tagged, and the rest."""

    head: bytes
    tagged_head: bytes
    body: bytes


@dataclass(frozen=True)
class HeldSearch:
    """A message comes with only those of its copies that match."""

    # Exactly this recipient, as `Policy.mailbox_of` gives it.
    recipient: str = ""
    # Any part of the envelope sender or From, and of the subject.
    sender: str = ""
    text: str = ""
    states: tuple[State, ...] = WAITING
    # The quarantine's id, or the MTA's queue id.
    name: str = ""


def add(database: Database, message: Held, data: Data, most_bytes: float) -> None:
    """A message that is there already is left as it is."""
    row = message._asdict() | {"is_utf8": int(message.is_utf8)}
    del row["copies"]
    copies: list[dict[str, Any]] = [
        copy._asdict()
        | {"id": message.id, "reasons": msgspec.json.encode(copy.reasons).decode()}
        | {"due": 0.0, "carrier": ""}
        for copy in message.copies
    ]
    room = _MESSAGE_BYTES + sum(map(len, data))
    room += sum(_COPY_BYTES + len(copy["reasons"]) for copy in copies)
    with database.transaction():
        count_bytes(database, room)
        if database.value(select(held.c.id).where(held.c.id == message.id)):
            count_bytes(database, -room)
            return
        if bytes_used(database) > most_bytes:
            raise QuarantineFull(f"the quarantine has no room within {most_bytes / 1e6:g} MB")
        database.for_each(held.insert(), [row])
        database.for_each(held_data.insert(), [{"id": message.id, "room": room, **data._asdict()}])
        database.for_each(held_copies.insert(), copies)


def find(database: Database, search: HeldSearch, most: int, skip: int = 0) -> list[Held]:
    """The newest first."""
    query = select(held).where(*_conditions(database, search))
    with database.transaction(writes=False):
        rows = database.rows(query.order_by(held.c.time.desc(), held.c.id).limit(most).offset(skip))
        copies = defaultdict(list)
        for ids in in_portions([row.id for row in rows]):
            chosen = select(held_copies).where(held_copies.c.id.in_(ids), _copies_of(search))
            for row in database.rows(chosen.order_by(held_copies.c.address)):
                copies[row.id].append(_copy(row))
    return [
        Held._make((*row[:-1], bool(row.is_utf8), tuple(copies[row.id])))
        for row in rows
        if row.id in copies
    ]


def count(database: Database, search: HeldSearch) -> int:
    counted = select(func.count()).select_from(held)
    return int(database.value(counted.where(*_conditions(database, search))))


def data_of(database: Database, name: str) -> Data | None:
    """None once every copy has been released or deleted for a while."""
    query = select(*(held_data.c[field] for field in Data._fields)).where(held_data.c.id == name)
    return next(map(Data._make, database.rows(query)), None)


def change(
    database: Database,
    name: str,
    addresses: Collection[str],
    before: tuple[State, ...],
    **values: Any,
) -> list[str]:
    """Changes those of the copies that are in one of the states `before`, and returns them."""
    its = held_copies.c.id == name
    with database.transaction():
        count_bytes(database, 0)
        if not database.value(select(held_data.c.id).where(held_data.c.id == name)):
            return []
        query = select(held_copies.c.address).where(its, held_copies.c.state.in_(before))
        found = [row.address for row in database.rows(query) if row.address in addresses]
        values |= {"changed": time.time()} if "state" in values else {}
        for some in in_portions(found):
            database.execute(
                update(held_copies).where(its, held_copies.c.address.in_(some)).values(values)
            )
    return found


def hasten(database: Database, name: str, addresses: Collection[str]) -> list[str]:
    """Ends the pause of those that wait for another try, and returns them."""
    idle = select(held_copies.c.address).where(
        held_copies.c.id == name, held_copies.c.carrier == ""
    )
    waiting = {row.address for row in database.rows(idle)}.intersection(addresses)
    return change(database, name, waiting, ON_THE_WAY, due=0.0)


def remove_copies(database: Database, name: str, addresses: Sequence[str]) -> None:
    """The message goes with its last copy."""
    its = held_copies.c.id == name
    with database.transaction():
        count_bytes(database, 0)
        for some in in_portions(addresses):
            database.execute(delete(held_copies).where(its, held_copies.c.address.in_(some)))
        if not database.value(select(held_copies.c.id).where(its).limit(1)):
            remove(database, [name])


def remove(database: Database, names: Sequence[str]) -> None:
    for some in in_portions(names):
        with database.transaction():
            remove_data(database, some)
            for table in (held_copies, held):
                database.execute(delete(table).where(table.c.id.in_(some)))


def remove_data(database: Database, names: Sequence[str]) -> None:
    """For one portion. The rows that say who released or deleted them stay."""
    theirs = held_data.c.id.in_(names)
    with database.transaction():
        count_bytes(database, 0)
        count_bytes(
            database, -int(database.value(select(func.sum(held_data.c.room)).where(theirs)) or 0)
        )
        database.execute(delete(held_data).where(theirs))


def move(source: Database, target: Database, arrived: set[str], most: int = 2**31 - 1) -> None:
    """Whatever room the target has. `arrived` keeps those that the source has yet to remove."""
    for message in find(source, HeldSearch(states=ANY_STATE), most):
        if message.id not in arrived and (data := data_of(source, message.id)):
            add(target, message, data, float("inf"))
            arrived.add(message.id)
        remove(source, [message.id])
        arrived.discard(message.id)


def bytes_used(database: Database) -> int:
    return int(setting(database, _ROOM) or 0)


def count_bytes(database: Database, more: int) -> None:
    """Locks the count until the transaction ends."""
    total = cast(cast(settings.c.value, BigInteger) + more, Text)
    insert = database.insert(settings).values(name=_ROOM, value=str(more))
    database.execute(insert.on_conflict_do_update(index_elements=["name"], set_={"value": total}))


def in_portions(names: Sequence[str], size: int = 200) -> Iterator[Sequence[str]]:
    return (names[at : at + size] for at in range(0, len(names), size))


def _copies_of(search: HeldSearch) -> ColumnElement[bool]:
    is_in_state = held_copies.c.state.in_(search.states)
    if search.recipient:
        return and_(is_in_state, held_copies.c.recipient == search.recipient)
    return is_in_state


def _conditions(database: Database, search: HeldSearch) -> Iterator[ColumnElement[bool]]:
    if search.recipient:
        yield held.c.id.in_(select(held_copies.c.id).where(_copies_of(search)))
    else:
        yield exists().where(ITS_COPY, _copies_of(search))
    if search.name:
        is_id = len(search.name) == ID_CHARS and search.name == search.name.lower()
        yield (held.c.id if is_id else held.c.queue_id) == search.name
    if search.sender:
        yield or_(*(database.contains(c, search.sender) for c in (held.c.sender, held.c.author)))
    if search.text:
        yield database.contains(held.c.subject, search.text)


def _copy(row: AnyRow) -> Copy:
    values = row._asdict() | {"reasons": _reasons(row.reasons)}
    return Copy._make(values[field] for field in Copy._fields)
