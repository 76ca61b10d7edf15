"""Makes the history's entry of a verdict, with or without what quotes the mail."""

import threading
import time
from collections.abc import Iterable, Set

import msgspec

from postsift.engine.checks import corrections
from postsift.engine.checks.outbound import OUTBOUND_SPAM
from postsift.engine.feedback.contacts import contacts_made, sighting
from postsift.engine.feedback.lesson import Lesson, lesson_of
from postsift.engine.feedback.reputation import party_of
from postsift.engine.mail.addresses import canonical_address, domain_of, organisation
from postsift.engine.mail.attachments.found import Attachment
from postsift.engine.mail.message import Head
from postsift.engine.mail.other_filter import other_verdict
from postsift.engine.reasons import CODES, Reason
from postsift.engine.settings.policy import Policy
from postsift.engine.settings.site import SiteSettings
from postsift.engine.store.entries import Details, HistoryEntry, Outcome, first_id_at
from postsift.engine.verdict import Envelope, Stage, Verdict

_ATTACHMENTS = 20
_ADDRESS_CHARS = 320
# Mail below this score helps its sender to become familiar.
_CLEARLY_GOOD = 0.0


class StoredText(msgspec.Struct, frozen=True):
    """What learning and rules need of a message."""

    lesson: Lesson
    attachments: list[Attachment]


def without_text(entry: HistoryEntry) -> HistoryEntry:
    return entry._replace(subject="", text=None, details=without_quotations(entry.details))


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
            other_verdict(head) if policy.actions.observe and head else None,
        ),
        contacts=tuple(_contacts(envelope, verdict, policy, known_contacts)),
    )
    if not policy.history.keeps_text or envelope.login:
        return without_text(entry)
    if not (message and verdict.extract):
        return entry
    files = [
        Attachment(each.name[-200:], each.media_type) for each in message.attachments[:_ATTACHMENTS]
    ]
    text = StoredText(lesson_of(message, verdict.extract), files)
    return entry._replace(subject=message.subject[:300], text=text)


def _short(address: str) -> str:
    return canonical_address(address)[:_ADDRESS_CHARS]
