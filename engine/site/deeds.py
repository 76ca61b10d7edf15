"""What a person changes through the console. Each deed is logged, with the way to undo it."""

import logging
import re
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec

from postsift.engine.errors import NotFound, PostsiftError
from postsift.engine.feedback.lesson import Lesson
from postsift.engine.mail.addresses import domain_of
from postsift.engine.mail.mailboxes import Stored
from postsift.engine.origin.listed import Listed, ListName
from postsift.engine.quarantine import expiry
from postsift.engine.site import Site, undoing
from postsift.engine.site.lists import listed
from postsift.engine.site.undoing import HoldAgain, Relabel, Relist, Step, Suspend, UseModel
from postsift.engine.store import audit
from postsift.engine.store.audit import Actor, Record
from postsift.engine.store.entries import HistoryEntry
from postsift.engine.store.held import ANY_STATE, HeldSearch

Reach = Literal["address", "domain"]
_NAMED = 3
_UNDO_SECONDS = 86400.0
# A sender writes their own From, and *@example.com or a@*.com would cover far more as an entry.
_ONE_SENDER = re.compile(r"(?!\.)[^\s@*?<>]+@(?!\.)[^\s@*?<>]+")
_VERBS: dict[ListName | None, str] = {
    "allow": "Allowed",
    "allow_unverified": "Allowed, without proof,",
    "block": "Blocked",
    None: "Removed",
}
log = logging.getLogger(__name__)


class Done(msgspec.Struct):
    """`undo` is the id by which the deed can be taken back, if it can."""

    text: str
    undo: str | None = None
    warnings: list[str] = []


@dataclass(frozen=True)
class Deeds:
    site: Site
    actor: Actor

    def learn(self, entries: Sequence[HistoryEntry], is_spam: bool, user: str = "") -> Done:
        lessons = [lesson for entry in entries if (lesson := entry.lesson)]
        if not lessons:
            raise PostsiftError("nothing was learnt: the history has no text of this mail")
        label = "spam" if is_spam else "not spam"
        if not (undo := self._learn(lessons, is_spam, user)):
            return Done(f"That was learnt as {label} already.")
        senders = _some([lesson.author for lesson in lessons])
        text = f"Learnt {messages(len(lessons))} from {senders} as {label}{_for(user)}."
        done = self.record("learn", text, undo)
        if missing := len(entries) - len(lessons):
            done.warnings.append(f"The history has no text of {messages(missing)}.")
        return done

    def forget(self, digest: str, user: str) -> Done:
        """It cannot be undone: nothing of the message stays."""
        if not (lessons := self.site.learning.lessons_of([digest], user)):
            raise NotFound("there is no such correction; it may have been taken back already")
        self.site.learning.learn(lessons, None, user)
        sender = lessons[0].author or "<>"
        return self.record("forget", f"Forgot a correction of mail from {sender}{_for(user)}.")

    def list_senders(
        self, senders: Collection[str], name: ListName, reach: Reach, recipient: str = ""
    ) -> Done:
        if not (senders := set(senders) - {""}):
            raise PostsiftError("this mail has no sender that could be listed")
        if odd := [each for each in senders if not _ONE_SENDER.fullmatch(each)]:
            raise PostsiftError(f"{odd[0][:80]!r} is not the address of one sender")
        wanted = senders if reach == "address" else set(map(domain_of, senders))
        return self.put_in_list(sorted(wanted), name, recipient)

    def put_in_list(
        self, entries: Sequence[str], name: ListName | None, recipient: str = ""
    ) -> Done:
        """With no name they are removed."""
        wanted = [listed(name, entry, recipient, self.actor.name) for entry in entries]
        if self.actor.mailbox:
            self.site.lists.require_fit_for_user(wanted)
        replaced = self.site.lists.keep(wanted)
        if not (replaced or name):
            raise NotFound(f"{_entries(wanted)} is in no list that is kept here")
        if not replaced:
            return Done(f"{_entries(wanted)} is in that list already.")
        text = f"{_VERBS[name]} {_entries(replaced)}{_for(wanted[0].recipient)}."
        done = self.record(name or "unlist", text, [Relist(replaced, name)])
        # They name the admin's files.
        done.warnings += [] if self.actor.mailbox else self.site.lists.warnings(wanted)
        return done

    def release(self, names: Sequence[str], seconds: float, learns: bool, to: str = "") -> Done:
        """Mail that has gone cannot be called back, so it first waits for these `seconds`."""
        quarantine, who = self.site.quarantine, self.actor.name
        moved = _each(names, to, lambda n, only: quarantine.release_later(n, who, only, seconds))
        undo: list[Step] = [HoldAgain(name, to, False) for name, to in moved.addresses.items()]
        text = f"Released {self._described(moved.addresses)}"
        if learns:
            undo += self._learn_held(moved, False, to)
            text += ", and learnt that as not spam"
        text += f". It leaves in {seconds:g} seconds." if seconds else "."
        done = self.record("release", text, undo if seconds else (), seconds)
        if seconds:
            timer = threading.Timer(seconds, self._carry, [moved.addresses])
            timer.daemon = True  # what is left over, the daemon carries
            timer.start()
        done.warnings = moved.faults + ([] if seconds else self._carry(moved.addresses))
        return done

    def delete(self, names: Sequence[str], learns: bool, to: str = "") -> Done:
        quarantine, who = self.site.quarantine, self.actor.name
        moved = _each(names, to, lambda name, only: quarantine.delete(name, who, only))
        undo: list[Step] = [HoldAgain(name, to, True) for name, to in moved.addresses.items()]
        text = f"Deleted {self._described(moved.addresses)}"
        if learns:
            undo += self._learn_held(moved, True, to)
            text += ", and learnt that as spam"
        done = self.record("delete", f"{text}.", undo, expiry.UNDO_SECONDS)
        done.warnings = moved.faults
        return done

    def suspend(self, login: str, is_suspended: bool) -> Done:
        change = self.site.accounts.suspend if is_suspended else self.site.accounts.resume
        login, before, warnings = change(login, self.actor.name)
        undo = [Suspend(login, before.is_suspended)] if before.is_suspended != is_suspended else []
        if is_suspended:
            done = self.record("suspend", f"Suspended {login}. Its mail is deferred.", undo)
        else:
            done = self.record("resume", f"Resumed {login}. Its counts start again.", undo)
        done.warnings = warnings
        return done

    def use_model(self, name: str) -> Done:
        before = self.site.models.listed()[0]
        self.site.models.use(name)
        return self.record("model", f"Model {name} is now in use.", [UseModel(before)])

    def roll_back_model(self) -> Done:
        before = self.site.models.listed()[0]
        name, sets_aside, _ = self.site.models.roll_back()
        aside = f" Training sets that are set aside: {_some(sets_aside)}." * bool(sets_aside)
        return self.record("model", f"Went back to model {name}.{aside}", [UseModel(before)])

    def undo(self, name: str) -> Done:
        """If no step can be taken, nothing changes. Otherwise those that fail are named."""
        with self.site.databases.site() as database:
            record = audit.get(database, name)
            if not record or (self.actor.mailbox and record.who != self.actor.name):
                raise NotFound("there is no such deed in the audit log")
            if not (record.undo and audit.claim_undo(database, name)):
                raise PostsiftError("it is too late to undo that, or it was undone already")
        steps, faults = undoing.decoded(record.undo), []
        for step in steps:
            try:
                step.take(self.site, self.actor.name)
            except PostsiftError as error:
                faults.append(str(error))
        if len(faults) == len(steps):
            with self.site.databases.site() as database:
                audit.allow_undo(database, name, record.undo_until)
            raise PostsiftError(faults[0])
        text = f"{'Partly undone' if faults else 'Undone'}: {record.text.partition('. ')[0]}"
        return Done(self.record("undo", text.removesuffix(".") + ".").text, None, faults)

    def record(
        self, kind: str, text: str, undo: Sequence[Step] = (), seconds: float = _UNDO_SECONDS
    ) -> Done:
        with self.site.databases.site() as database:
            record = audit.add(database, self.actor, kind, text, undoing.encoded([*undo]), seconds)
        return Done(text, record.id if undo else None)

    def logged(self, text: str, before: float, most: int) -> Sequence[Record]:
        """Everyone's deeds, the newest first."""
        with self.site.databases.site() as database:
            return audit.latest(database, text, before, most)

    def _learn(self, lessons: list[Lesson], is_spam: bool, user: str) -> list[Step]:
        """Returns how to undo it: nothing, if they had that label already."""
        before = {
            lesson.digest: labels.get(user)
            for lesson, labels in zip(lessons, self.site.learning.labels(lessons), strict=True)
            if labels.get(user) is not is_spam
        }
        self.site.learning.learn(lessons, is_spam, user)
        return [Relabel(user, before, is_spam)] if before else []

    def _learn_held(self, moved: "_Moved", is_spam: bool, user: str) -> list[Step]:
        mail = (Stored(name, self.site.quarantine.show(name).raw) for name in moved.addresses)
        try:
            return self._learn(self.site.learning.lessons_in(mail), is_spam, user)
        except PostsiftError as error:
            moved.faults.append(str(error))
            return []

    def _described(self, addresses: dict[str, list[str]]) -> str:
        search = (HeldSearch(name=name, states=ANY_STATE) for name in addresses)
        found = [message for each in search for message in self.site.quarantine.list(each, 1)]
        senders = _some([message.author or message.sender for message in found])
        recipients = _some([address for each in addresses.values() for address in each])
        return f"{messages(len(addresses))} from {senders} to {recipients}"

    def _carry(self, addresses: dict[str, list[str]]) -> list[str]:
        """Returns what the MTA did not take, which also goes into the audit log."""
        faults = []
        for name, recipients in addresses.items():
            try:
                self.site.quarantine.carry(name)
                copies = self.site.quarantine.show(name, recipients).message.copies
                faults += [f"{c.address} did not get {name}: {c.fault}" for c in copies if c.fault]
            except PostsiftError as error:
                log.warning("%s is left for the daemon to hand over: %s", name, error)
        return [self.record("release failed", faults[0]).text] if faults else []


class _Moved(NamedTuple):
    # Of the copies that changed, by each message's id.
    addresses: dict[str, list[str]]
    faults: list[str]


def _each(names: Sequence[str], to: str, move: Callable[[str, list[str]], Sequence[str]]) -> _Moved:
    """A message that somebody else has dealt with meanwhile does not stop the others."""
    moved = _Moved({}, [])
    for name in dict.fromkeys(names):
        try:
            moved.addresses[name] = list(move(name, [to] if to else []))
        except NotFound as error:
            moved.faults.append(str(error))
    if not moved.addresses:
        raise NotFound(moved.faults[0])
    return moved


def messages(count: int) -> str:
    return f"{count:,} message{'s' * (count != 1)}"


def _some(names: Sequence[str]) -> str:
    distinct = [*dict.fromkeys(name or "<>" for name in names)]
    more = len(distinct) - _NAMED
    return ", ".join(distinct[:_NAMED]) + (f" and {more} more" if more > 0 else "")


def _entries(entries: Sequence[Listed]) -> str:
    return _some([each.entry for each in entries])


def _for(user: str) -> str:
    return f" for {user}" if user else ""
