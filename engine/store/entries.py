"""One verdict as the history keeps it, and the terms of a search for such."""

import threading
import time
from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec

from postsift.engine.checks import corrections
from postsift.engine.checks.outbound import OUTBOUND_SPAM
from postsift.engine.feedback.contacts import contacts_made, sighting
from postsift.engine.feedback.lesson import UNKNOWN, Lesson, Provenance, lesson_of
from postsift.engine.feedback.provenance import provenance_of
from postsift.engine.feedback.reputation import party_of
from postsift.engine.mail.addresses import canonical_address, domain_of, organisation
from postsift.engine.mail.attachments.found import Attachment
from postsift.engine.mail.message import Head
from postsift.engine.reasons import CODES, Reason
from postsift.engine.settings.policy import Policy
from postsift.engine.settings.site import SiteSettings
from postsift.engine.verdict import Action, Envelope, Sender, Stage, Verdict

# An id is the microseconds since 2026, and ten bits that tell the threads of a host apart.
_EPOCH = 1_767_225_600
_IDS_A_SECOND = 1_000_000 << 10
IDS_A_MINUTE = 60 * _IDS_A_SECOND
_ATTACHMENTS = 20
_ADDRESS_CHARS = 320
# Mail below this score helps its sender to become familiar.
_CLEARLY_GOOD = 0.0

# A verdict's action, until held mail is released.
Outcome = Action | Literal["released"]


class Details(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is shown of an entry, but never searched."""

    reasons: tuple[Reason, ...]
    helo: str = ""
    login: str = ""
    sender: Sender | None = None
    authentication: str = ""
    # The recipients whose own verdict differed from that of the shared copy.
    differing: dict[str, Outcome] = {}


class StoredText(msgspec.Struct, frozen=True):
    """What learning and rules need of a message."""

    lesson: Lesson
    attachments: list[Attachment]


class HistoryEntry(NamedTuple):
    id: int
    host: str
    queue_id: str
    action: Outcome
    stage: Stage
    score: float
    client: str
    sender: str
    author: str
    recipients: tuple[str, ...]
    message_id: str
    subject: str
    details: Details
    text: StoredText | None = None
    contacts: tuple[int, ...] = ()

    @property
    def time(self) -> float:
        return time_of_id(self.id)

    @property
    def actions(self) -> dict[str, Outcome]:
        """Each recipient's own verdict."""
        return {to: self.details.differing.get(to, self.action) for to in self.recipients}

    @property
    def provenance(self) -> Provenance:
        sender = self.details.sender
        return provenance_of(sender, self.details.reasons) if sender else UNKNOWN

    @property
    def lesson(self) -> Lesson | None:
        if not self.text:
            return None
        return msgspec.structs.replace(self.text.lesson, provenance=self.provenance)

    @property
    def name(self) -> str:
        """An id that no other entry has."""
        return f"{self.host}/@{self.id}"

    def in_short(self) -> str:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self.time))
        name = f"{self.host}/{self.queue_id}" if self.queue_id else self.name
        own = self.details.differing
        names = [f"{to}({own[to]})" if to in own else to for to in self.recipients[:3]]
        route = f"{self.sender or self.author or '<>'} -> {','.join(names)}"
        subject = f"(login {self.details.login})" if self.details.login else self.subject[:60]
        return f"{when}  {name}  {self.action:10} {self.score:6.1f}  {route}  {subject}"

    def without_text(self) -> "HistoryEntry":
        return self._replace(subject="", text=None, details=without_quotations(self.details))


@dataclass(frozen=True)
class Search:
    # Any part of the envelope sender or From, of a recipient, and of the subject, id or text.
    sender: str = ""
    recipient: str = ""
    text: str = ""
    # Any part of the subject alone.
    subject: str = ""
    # Exactly this recipient, in canonical form.
    address: str = ""
    # Exactly this login, in any case of the ASCII letters.
    login: str = ""
    action: str = ""
    queue_id: str = ""
    host: str = ""
    # Ids, as `first_id_at` gives them. `until` is not included.
    since: int = 0
    until: int = 2**63 - 1


def first_id_at(seconds: float) -> int:
    return int((seconds - _EPOCH) * 1_000_000) << 10


def time_of_id(number: int) -> float:
    return _EPOCH + number / _IDS_A_SECOND


def without_quotations(details: Details) -> Details:
    reasons = tuple(
        reason._replace(text="")
        if reason.code in CODES and CODES[reason.code].quotes_mail
        else reason
        for reason in details.reasons
    )
    return msgspec.structs.replace(details, reasons=reasons)


def message_id_of(head: Head) -> str:
    return head.first(b"message-id").strip()[:250].decode(errors="replace")


def is_own_merit(stage: Stage, reasons: Iterable[Reason]) -> bool:
    """Not by one user's allow entry or rescue, which must change nobody else's mail."""
    credits = (reason for reason in reasons if reason.points < 0)
    return stage in ("svm", "lstm") and not corrections.CHECK.own(credits)


def _is_in_doubt(verdict: Verdict) -> bool:
    """Those whom a thief writes to are no correspondents of the site."""
    is_like_spam = any(reason.code == OUTBOUND_SPAM.name for reason in verdict.reasons)
    return is_like_spam or verdict.action in ("tempfail", "reject")


def _contacts(envelope: Envelope, verdict: Verdict, policy: Policy, known: Set[int]) -> list[int]:
    if not (head := verdict.head) or (envelope.login and _is_in_doubt(verdict)):
        return []
    if verdict.is_spam or not (verdict.sender and verdict.sender.author == "proven"):
        return contacts_made(envelope, head)
    owner = organisation(domain_of(head.author))
    is_colleague = owner in policy[SiteSettings].own_domains(envelope.recipients)
    made = contacts_made(envelope, head, is_colleague)
    if verdict.score < _CLEARLY_GOOD and is_own_merit(verdict.stage, verdict.reasons):
        made += sighting(known, party_of(canonical_address(head.author)), time.time())
    return made


def entry_of(
    envelope: Envelope,
    verdict: Verdict,
    queue_id: str,
    policy: Policy,
    known_contacts: Set[int] = frozenset(),
) -> HistoryEntry:
    head, message = verdict.head, verdict.message
    differing: dict[str, Outcome] = {
        _short(r.address): r.action for r in verdict.recipients if r.action != verdict.action
    }
    entry = HistoryEntry(
        first_id_at(time.time()) | threading.get_native_id() % 1024,
        policy.host,
        queue_id,
        verdict.action,
        verdict.stage,
        verdict.score,
        envelope.client_ip,
        _short(envelope.sender or ""),
        _short(head.author) if head else "",
        tuple(map(_short, envelope.recipients)),
        message_id_of(head) if head else "",
        "",
        Details(
            verdict.reasons,
            envelope.helo,
            envelope.login,
            verdict.sender,
            verdict.authentication,
            differing,
        ),
        contacts=tuple(_contacts(envelope, verdict, policy, known_contacts)),
    )
    if not policy.history.keeps_text or envelope.login:
        return entry.without_text()
    if not (message and verdict.extract):
        return entry
    files = [
        Attachment(each.name[-200:], each.media_type) for each in message.attachments[:_ATTACHMENTS]
    ]
    text = StoredText(lesson_of(message, verdict.extract), files)
    return entry._replace(subject=message.subject[:300], text=text)


def _short(address: str) -> str:
    return canonical_address(address)[:_ADDRESS_CHARS]
