"""Takes mail from the MTA to hold or split it, and knows postsift's own mail when it comes back.

A worker imports this when it first needs it. It is the only place where mail waits for a database.
"""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple, TypeVar

from postsift.daemon.reloader import Reloader
from postsift.engine.errors import BusyStore, PostsiftError, StoreError
from postsift.engine.mail.addresses import bare_address, canonical_address
from postsift.engine.mail.decode import header_text
from postsift.engine.mail.headers import Raw
from postsift.engine.policy.outcomes import HANDED_OVER, KEPT, NOT_KEPT, OUTGOING
from postsift.engine.quarantine import passes
from postsift.engine.quarantine.handover import connect
from postsift.engine.quarantine.outgoing import may_leave
from postsift.engine.quarantine.split import Split, split
from postsift.engine.reasons import Reason
from postsift.engine.settings.policy import Policy
from postsift.engine.settings.sections import QuarantineSettings
from postsift.engine.store import held
from postsift.engine.store.database import Database
from postsift.engine.store.databases import Link
from postsift.engine.store.entries import HistoryEntry
from postsift.engine.store.held import Copy, Data, Held, State
from postsift.engine.store.recording import entry_of
from postsift.engine.store.writer import HistoryWriter
from postsift.engine.verdict import Envelope, Reply, Verdict
from postsift.milter.copies import Copies, trace_of
from postsift.milter.session import Arrival

T = TypeVar("T")
_PATIENCE = 5.0
# A larger one would take more memory than a worker may grow by.
_LARGEST = 60_000_000
_SHARED_PAUSE = 10.0
_NAMED = 5
_MISUSED = Reply("554", "5.7.1", "The pass is for another message, or the MTA has changed it")
_UNCHECKED = Reply("451", "4.3.0", "The spam filter cannot check the pass; try again later")
log = logging.getLogger(__name__)


class Kept(NamedTuple):
    for_mta: Verdict
    for_log: Verdict
    is_in_history: bool


class Keeper:
    def __init__(self, reloader: Reloader, wake_carrier: Callable[[], None]) -> None:
        self._reloader = reloader
        self._wake_carrier = wake_carrier
        databases = reloader.databases
        self._site = _SharedLink(partial(databases.site, _PATIENCE))
        # While the shared database is down. The courier moves it on.
        self._local = _SharedLink(partial(databases.local, _PATIENCE)) if databases.url else None
        self._shared_due = 0.0
        self._way_back = _WayBack()

    def keep(
        self,
        envelope: Envelope,
        raw: Raw,
        verdict: Verdict,
        policy: Policy,
        queue_id: str,
        arrival: Arrival,
    ) -> Kept:
        """The copies are on disk when this returns. If they are not, the verdict is unchanged."""
        try:
            _check(envelope, raw, arrival)
            parts, name = split(verdict), secrets.token_hex(held.ID_CHARS // 2)
            if parts.tagged and policy[QuarantineSettings].megabytes:
                self._way_back.require(policy)
            for_log = _with(parts.for_mta, KEPT.because(_in_words(parts, name)))
            entry = entry_of(envelope, for_log, queue_id, policy, self._reloader.feedback.contacts)
            copies = Copies(raw, trace_of(envelope, arrival, queue_id, policy), policy)
            tagged = copies.tagged_head(parts.tagged) if parts.tagged else b""
            data = Data(copies.unmarked_head(verdict), tagged, copies.body)
            kept = _copies(envelope, parts, entry.time, arrival, policy)
            message = _message(name, entry, parts.for_mta, kept, data, arrival)
            self._store(message, data, entry, policy, arrival)
        except Exception as error:
            if not isinstance(error, PostsiftError):
                log.exception("a message could not be kept")
            then = "the MTA holds it" if verdict.action == "quarantine" else "all share one copy"
            cause = str(error) if isinstance(error, PostsiftError) else type(error).__name__
            # The history must say what each recipient got.
            shared = tuple(each._replace(action=verdict.action) for each in verdict.recipients)
            for_log = _with(verdict, NOT_KEPT.because(f"{then}: {cause}"))
            return Kept(verdict, for_log._replace(recipients=shared), False)
        if parts.tagged:
            # The copy is safe, and the next round finds it.
            with suppress(Exception):
                self._wake_carrier()
        return Kept(parts.for_mta, for_log, True)

    def covers(self, token: str, recipient: str) -> bool:
        """If that cannot be told now, the end of the message decides."""
        try:
            return self._site.run(lambda database: passes.covers(database, token, recipient))
        except StoreError:
            return True

    def admit(self, token: str, envelope: Envelope, raw: Raw, policy: Policy) -> Verdict | None:
        """None for a pass that is forged or used: the message is then scanned like any other."""
        sender, to = envelope.sender or "", envelope.recipients
        try:
            found = self._site.run(lambda database: passes.redeem(database, token, sender, to, raw))
        except StoreError as error:
            reason = HANDED_OVER.because(f"its pass cannot be checked: {error}")
            verdict = Verdict("tempfail", 0, "error", (reason,), reply=_UNCHECKED)
        else:
            if found == "unknown":
                return None
            if found == "valid":
                reason = HANDED_OVER.because("postsift has handed it over")
                return Verdict("accept", 0, "origin", (reason,), marks_message=False)
            reason = HANDED_OVER.because("its pass is for another message")
            verdict = Verdict("reject", 0, "origin", (reason,), reply=_MISUSED)
        return None if policy.actions.observe else verdict

    def _store(
        self, message: Held, data: Data, entry: HistoryEntry, policy: Policy, arrival: Arrival
    ) -> None:
        settings = policy[QuarantineSettings]

        def write(database: Database) -> None:
            with database.transaction():
                held.add(database, message, data, settings.megabytes * 1e6)
                # Not behind the scan, so that a release always finds it.
                history = HistoryWriter(lambda dropped: None)
                history.add(entry)
                history.write(database, policy.history)
                # As late as can be: without an answer, the sender sends it again.
                arrival.check_mta()

        if not self._local:
            return self._site.run(write)
        if time.monotonic() > self._shared_due:
            try:
                return self._site.run(write)
            except StoreError:
                self._shared_due = time.monotonic() + _SHARED_PAUSE
        return self._local.run(write)


class _WayBack:
    """A tagged copy is taken from the MTA only while a server is there to take it back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._asked, self._until, self._fault = "", 0.0, ""

    def require(self, policy: Policy) -> None:
        smtp = policy[QuarantineSettings].smtp
        with self._lock:
            if smtp != self._asked or time.monotonic() > self._until:
                self._ask(policy)
                self._asked = smtp
            if self._fault:
                raise PostsiftError(f"nothing answers at {smtp}: {self._fault}")

    def _ask(self, policy: Policy) -> None:
        started, self._fault = time.monotonic(), ""
        try:
            with closing(connect(policy, "", _PATIENCE)) as server, suppress(OSError):
                server.putcmd("QUIT")
        except (OSError, ValueError) as error:
            self._fault = str(error) or type(error).__name__
        # A slow server is asked less often, so that most mail does not wait for it.
        self._until = time.monotonic() + 1 + 3 * (time.monotonic() - started)


class _SharedLink:
    """A connection for all of libmilter's threads, one at a time, on a thread of its own.

    pymilter moves Python's thread states among libmilter's threads. C code that takes the GIL by
    itself, as sqlite3 does to close a connection, then finds a freed one, and the worker crashes.
    """

    def __init__(self, connect: Callable[[], Database]) -> None:
        self._link = Link(connect)
        self._lock = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "keeping mail")

    def run(self, job: Callable[[Database], T]) -> T:
        def with_database() -> T:
            with self._link.use() as database:
                return job(database)

        if not self._lock.acquire(timeout=_PATIENCE):
            raise BusyStore(f"the database was busy for {_PATIENCE:g} s")
        try:
            return self._thread.submit(with_database).result()
        finally:
            self._lock.release()


def _check(envelope: Envelope, raw: Raw, arrival: Arrival) -> None:
    if not arrival.is_whole:
        raise PostsiftError("the disk took only the start of it")
    if len(raw) > _LARGEST:
        raise PostsiftError(f"it is larger than {_LARGEST // 10**6} MB")
    if not (envelope.recipients and all(map(_can_be_written, envelope.recipients))):
        raise PostsiftError("a recipient's address could not be written back")


def _can_be_written(address: str) -> bool:
    """The session has replaced any bytes that are not UTF-8."""
    return address.isprintable() and "\ufffd" not in address


def _with(verdict: Verdict, reason: Reason) -> Verdict:
    return verdict._replace(reasons=(*verdict.reasons, reason))


def _in_words(parts: Split, name: str) -> str:
    said = []
    for action, words in (("quarantine", f"held as {name}"), ("tag", "a tagged copy")):
        if theirs := [canonical_address(r.address) for r in parts.kept if r.action == action]:
            more = f" and {len(theirs) - _NAMED} more" * (len(theirs) > _NAMED)
            said.append(f"{words} for {', '.join(theirs[:_NAMED])}{more}")
    return "; ".join(said)


def _copies(
    envelope: Envelope, parts: Split, now: float, arrival: Arrival, policy: Policy
) -> tuple[Copy, ...]:
    sender, copies = parts.for_mta.sender, {}
    client = sender.client if sender else envelope.client_ip
    for each in parts.kept:
        address, reasons = bare_address(each.address), each.reasons
        if may_leave(each.address, arrival.routes[each.address], envelope, client, policy):
            reasons += (OUTGOING.because("the recipient may be a stranger; set site.domains"),)
        state: State = "tagging" if each.action == "tag" else "held"
        copies[address] = Copy(
            address, policy.mailbox_of(each.address), state, each.score, reasons, now
        )
    return tuple(copies.values())


def _message(
    name: str,
    entry: HistoryEntry,
    verdict: Verdict,
    copies: tuple[Copy, ...],
    data: Data,
    arrival: Arrival,
) -> Held:
    head, message = verdict.head, verdict.message
    subject = message.subject if message else header_text(head.first(b"subject")) if head else ""
    return Held(
        name,
        entry.time,
        entry.host,
        entry.id,
        entry.queue_id,
        entry.client,
        entry.details.login,
        bare_address(arrival.sender) if _can_be_written(arrival.sender) else "",
        entry.author.replace("\0", " "),
        subject[:300].replace("\0", " "),
        len(data.head) + len(data.body),
        arrival.is_utf8,
        copies,
    )
