"""Held mail: listing, reading, releasing and deleting it, and sending the digests.

A message is named by its id or its queue id. Where `recipients` are given, only their copies are
seen or touched, and a message that has none of theirs does not exist.
"""

import time
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

from postsift.engine.errors import NotFound, PostsiftError
from postsift.engine.mail.addresses import canonical_address
from postsift.engine.mail.mailboxes import Stored
from postsift.engine.quarantine.carrying import Carrier
from postsift.engine.quarantine.digests import Sent, send_digests
from postsift.engine.quarantine.expiry import expire
from postsift.engine.site import Site
from postsift.engine.store import held
from postsift.engine.store.database import Database
from postsift.engine.store.entries import HistoryEntry
from postsift.engine.store.held import ANY_STATE, ON_THE_WAY, Copy, Held, HeldSearch


class NotHeld(NotFound):
    """There is no such message, or none of its copies is in a state for what was asked."""


class Shown(NamedTuple):
    message: Held
    # What a release would send. Empty once it has been released or deleted for a while.
    raw: bytes


class Released(NamedTuple):
    # Each is now `released`, or has a `fault` and is `held` again or still on its way.
    copies: Sequence[Copy]
    # Why ham was asked for, but not learnt.
    not_learnt: str = ""


@dataclass(frozen=True)
class Quarantine:
    site: Site

    def list(self, search: HeldSearch, most: int, skip: int = 0) -> Sequence[Held]:
        """The newest first."""
        with self.site.databases.site_if_any() or nullcontext() as database:
            return held.find(database, self._by_mailbox(search), most, skip) if database else []

    def count(self, search: HeldSearch) -> int:
        with self.site.databases.site_if_any() or nullcontext() as database:
            return held.count(database, self._by_mailbox(search)) if database else 0

    def show(self, name: str, recipients: Collection[str] = ()) -> Shown:
        with self._database(name) as database:
            message = _named(database, name, recipients)
            data = held.data_of(database, message.id)
        return Shown(message, data.head + data.body if data else b"")

    def release(
        self, name: str, who: str, recipients: Collection[str] = (), learn: bool = False
    ) -> Released:
        """Hands it over now. What the MTA cannot take yet, the daemon tries again.

        With `learn` it is ham: for each of `recipients`, or without any for the site.
        """
        policy = self.site.policy
        with self._database(name) as database:
            with database.transaction():
                held.count_bytes(database, 0)
                message = _named(database, name, recipients)
                _change(database, message, ("held",), state="releasing", who=who, carrier="")
                asked = held.hasten(database, message.id, _addresses(message))
                _require(asked, message, "released")
                data = held.data_of(database, message.id)
            Carrier(database, policy, self.site.state).carry(message.id)
            now = held.find(database, HeldSearch(name=message.id, states=ANY_STATE), 1)
        # A split copy leaves no row behind.
        after = {copy.address: copy for each in now for copy in each.copies}
        copies = [
            after.get(copy.address, copy._replace(state="released", fault=""))
            for copy in message.copies
            if copy.address in asked
        ]
        if learn and data:
            users = {copy.recipient for copy in copies} if recipients else {""}
            return Released(copies, self._learn_ham(Stored(name, data.head + data.body), users))
        return Released(copies)

    def release_later(
        self, name: str, who: str, recipients: Collection[str], seconds: float
    ) -> Sequence[str]:
        """Returns for whom. Until it is carried, by `carry` or the daemon, `recall` undoes it."""
        with self._database(name) as database:
            message = _named(database, name, recipients)
            then = {"who": who, "carrier": "", "due": time.time() + seconds}
            done = _change(database, message, ("held",), state="releasing", **then)
        return _require(done, message, "released")

    def carry(self, name: str) -> None:
        with self._database(name) as database:
            Carrier(database, self.site.policy, self.site.state).carry(name)

    def recall(self, name: str, who: str, recipients: Collection[str]) -> Sequence[str]:
        with self._database(name) as database, database.transaction():
            held.count_bytes(database, 0)
            message = _named(database, name, recipients)
            idle = held.hasten(database, message.id, _addresses(message))
            done = held.change(database, message.id, idle, ("releasing",), state="held", who=who)
            return _require(done, message, "called back")

    def of_entry(self, entry: HistoryEntry) -> Held | None:
        namesakes = self.list(HeldSearch(name=entry.queue_id or "?", states=ANY_STATE), 10)
        return next((each for each in namesakes if each.entry_name == entry.name), None)

    def delete(self, name: str, who: str, recipients: Collection[str] = ()) -> Sequence[str]:
        """Returns for whom. `restore` undoes it for `expiry.UNDO_SECONDS`, unless room runs out."""
        with self._database(name) as database:
            message = _named(database, name, recipients)
            done = _change(database, message, ("held", *ON_THE_WAY), state="deleted", who=who)
        return _require(done, message, "deleted")

    def restore(self, name: str, who: str, recipients: Collection[str] = ()) -> Sequence[str]:
        with self._database(name) as database:
            message = _named(database, name, recipients)
            done = _change(database, message, ("deleted",), state="held", who=who)
        return _require(done, message, "restored")

    def send_digests(self, again: bool = False) -> Sent:
        """Now, and not at the policy's hour. With `again`, also to those who had one today."""
        policy = self.site.policy
        with self.site.databases.site() as database:
            sent = send_digests(database, policy, time.time(), again)
            expire(database, policy)
        return sent

    def _by_mailbox(self, search: HeldSearch) -> HeldSearch:
        recipient = search.recipient and self.site.policy.mailbox_of(search.recipient)
        return replace(search, recipient=recipient)

    def _database(self, name: str) -> Database:
        if not (database := self.site.databases.site_if_any()):
            raise NotHeld(f"there is no {name} in the quarantine")
        return database

    def _learn_ham(self, mail: Stored, users: Collection[str]) -> str:
        learning = self.site.learning
        try:
            lessons = learning.lessons_in([mail])
            for user in users:
                learning.learn(lessons, False, user)
        except PostsiftError as error:
            return str(error)
        return ""


def _named(database: Database, name: str, recipients: Collection[str]) -> Held:
    wanted = set(map(canonical_address, recipients))
    search = HeldSearch(name=name if name.isprintable() and name else "?", states=ANY_STATE)
    found = [
        each._replace(copies=tuple(c for c in each.copies if not wanted or wanted & _names(c)))
        for each in held.find(database, search, 10)
    ]
    if len(found := [each for each in found if each.copies]) > 1:
        ids = ", ".join(each.id for each in found)
        raise NotHeld(f"several held messages have the queue id {name}; choose one of {ids}")
    missing = wanted.difference(*(_names(copy) for each in found for copy in each.copies))
    if missing or not found:
        whose = f" for {', '.join(sorted(missing))}" if missing else ""
        raise NotHeld(f"there is no {name} in the quarantine{whose}")
    return found[0]


def _names(copy: Copy) -> set[str]:
    return {copy.recipient, canonical_address(copy.address)}


def _addresses(message: Held) -> set[str]:
    return {copy.address for copy in message.copies}


def _change(
    database: Database, message: Held, before: tuple[held.State, ...], **values: object
) -> list[str]:
    return held.change(database, message.id, _addresses(message), before, **values)


def _require(done: list[str], message: Held, verb: str) -> list[str]:
    if done:
        return done
    copy = message.copies[0]
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(copy.changed))
    state = f"was {copy.state} by {copy.who} on {when}"
    if copy.state not in held.FINISHED:
        state = "is held" if copy.state == "held" else "is being handed over"
    raise NotHeld(f"{message.id} cannot be {verb}: it {state}")
