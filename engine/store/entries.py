"""One verdict as the history keeps it."""

import threading
import time
from typing import NamedTuple

import msgspec

from postsift.engine.feedback.contacts import contacts_made
from postsift.engine.feedback.lesson import Lesson, lesson_of
from postsift.engine.mail.addresses import canonical_address
from postsift.engine.mail.attachments.found import Attachment
from postsift.engine.reasons import CODES, Reason
from postsift.engine.settings.policy import Policy
from postsift.engine.verdict import Action, Envelope, Sender, Stage, Verdict

# An id is the microseconds since 2026, and ten bits that tell the threads of a host apart.
_EPOCH = 1_767_225_600
_IDS_A_SECOND = 1_000_000 << 10
_ATTACHMENTS = 20


class Details(msgspec.Struct, frozen=True, omit_defaults=True):
    reasons: tuple[Reason, ...]
    helo: str = ""
    login: str = ""
    sender: Sender | None = None
    authentication: str = ""


class StoredText(msgspec.Struct, frozen=True):
    """What learning and rules need of a message."""

    lesson: Lesson
    attachments: list[Attachment]


class HistoryEntry(NamedTuple):
    id: int
    host: str
    queue_id: str
    action: Action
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
        return _EPOCH + self.id / _IDS_A_SECOND


def first_id_at(seconds: float) -> int:
    return int((seconds - _EPOCH) * 1_000_000) << 10


def without_quotations(reasons: tuple[Reason, ...]) -> tuple[Reason, ...]:
    return tuple(
        r._replace(text="") if r.code in CODES and CODES[r.code].quotes_mail else r for r in reasons
    )


def entry_of(envelope: Envelope, verdict: Verdict, queue_id: str, policy: Policy) -> HistoryEntry:
    head, message, extract = verdict.head, verdict.message, verdict.extract
    keeps_text = policy.history.text and not envelope.login
    kept = None
    if keeps_text and message and extract:
        files = [Attachment(name[-200:], kind) for name, kind in message.attachments[:_ATTACHMENTS]]
        kept = StoredText(lesson_of(message, extract), files)
    reasons = verdict.reasons if keeps_text else without_quotations(verdict.reasons)
    return HistoryEntry(
        first_id_at(time.time()) | threading.get_native_id() % 1024,
        policy.host,
        queue_id,
        verdict.action,
        verdict.stage,
        verdict.score,
        envelope.client_ip,
        canonical_address(envelope.sender or "")[:320],
        canonical_address(head.author)[:320] if head else "",
        tuple([canonical_address(recipient)[:320] for recipient in envelope.recipients]),
        head.first(b"message-id").strip()[:250].decode(errors="replace") if head else "",
        message.subject[:300] if message and kept else "",
        Details(reasons, envelope.helo, envelope.login, verdict.sender, verdict.authentication),
        kept,
        tuple(contacts_made(envelope, head)) if head and envelope.login else (),
    )
