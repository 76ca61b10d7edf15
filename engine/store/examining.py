"""Turns a stored message into a lesson, with as much of its provenance as can still be found."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from postsift.engine.checks.authentication import AuthenticationSettings
from postsift.engine.content.model import Model
from postsift.engine.feedback.lesson import Lesson, lesson_of, read_lesson
from postsift.engine.feedback.provenance import provenance_of
from postsift.engine.mail.headers import Raw
from postsift.engine.mail.message import read_head
from postsift.engine.origin.results import header_identifier
from postsift.engine.scan import scan
from postsift.engine.settings.policy import Policy
from postsift.engine.store import history
from postsift.engine.store.database import Database
from postsift.engine.store.entries import HistoryEntry
from postsift.engine.store.recording import message_id_of
from postsift.engine.verdict import Envelope

_IDS_AT_ONCE = 900


class Examined(NamedTuple):
    lesson: Lesson
    message_id: str


def examined(raw: Raw, policy: Policy, model: Model) -> Examined:
    """Believes the results that postsift, or the site's verifier, wrote into the message."""
    head, settings = read_head(raw), policy[AuthenticationSettings]
    present = set(map(header_identifier, head.by_name.get(b"authentication-results", ())))
    trusted = (settings.trusted_verifier, settings.header_id)
    verifier = next((each for each in trusted if each and each in present), "")
    # Without the site's lists, rules and observing mode, which would cut the scan short.
    plain = Policy(
        replace(policy.actions, observe=False),
        sections={AuthenticationSettings: AuthenticationSettings(trusted_verifier=verifier)},
    )
    verdict = scan(Envelope(), raw, plain, model, reads_all=True)
    if verdict.message and verdict.extract and verdict.sender:
        found = provenance_of(verdict.sender, verdict.reasons)
        found = found if verifier else structs.replace(found, proof="unknown")
        lesson = lesson_of(verdict.message, verdict.extract, found)
    else:
        lesson = read_lesson(raw, policy.actions.subject_prefix)
    return Examined(lesson, message_id_of(head))


def as_delivered(database: Database, mail: Sequence[Examined]) -> list[Lesson]:
    """The history knows best how a message arrived, and from which network."""
    message_ids = sorted({each.message_id for each in mail} - {""})
    entries = defaultdict(list)
    for start in range(0, len(message_ids), _IDS_AT_ONCE):
        for entry in history.with_message_ids(database, message_ids[start : start + _IDS_AT_ONCE]):
            entries[entry.message_id].append(entry)
    return [_with_provenance(each.lesson, entries[each.message_id]) for each in mail]


def _with_provenance(lesson: Lesson, entries: list[HistoryEntry]) -> Lesson:
    found = [
        entry.provenance
        for entry in entries
        if entry.details.sender
        and entry.author == lesson.author
        and (not entry.text or entry.text.lesson.digest == lesson.digest)
    ]
    # A forger can copy a Message-ID, but must not get the real sender's proof with it.
    least = min(found, key=lambda each: each.proof == "proven", default=lesson.provenance)
    return structs.replace(lesson, provenance=least)
