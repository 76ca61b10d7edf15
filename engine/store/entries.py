"""One verdict as the history keeps it, and the terms of a search for such.

It loads nothing that reads mail, which would take most of a search's time.
"""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import msgspec

from postsift.engine.reasons import Reason
from postsift.engine.verdict import Action, Sender, Stage

if TYPE_CHECKING:
    from postsift.engine.feedback.lesson import Lesson, Provenance
    from postsift.engine.store.recording import StoredText

# An id is the microseconds since 2026, and ten bits that tell the threads of a host apart.
_EPOCH = 1_767_225_600
_IDS_A_SECOND = 1_000_000 << 10
IDS_A_MINUTE = 60 * _IDS_A_SECOND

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
    # While postsift only observes: whether the filter before it said spam, and its score.
    other_filter: tuple[bool, float | None] | None = None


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
    text: "StoredText | None" = None
    contacts: tuple[int, ...] = ()

    @property
    def time(self) -> float:
        return time_of_id(self.id)

    @property
    def actions(self) -> dict[str, Outcome]:
        """Each recipient's own verdict."""
        return {to: self.details.differing.get(to, self.action) for to in self.recipients}

    @property
    def intended(self) -> str:
        """What postsift did, or would have done if it were not just observing."""
        for reason in reversed(self.details.reasons):
            if reason.code.startswith("WOULD_"):
                return reason.code.removeprefix("WOULD_").lower()
        return self.action

    @property
    def provenance(self) -> "Provenance":
        from postsift.engine.feedback.lesson import UNKNOWN
        from postsift.engine.feedback.provenance import provenance_of

        sender = self.details.sender
        return provenance_of(sender, self.details.reasons) if sender else UNKNOWN

    @property
    def lesson(self) -> "Lesson | None":
        if not self.text:
            return None
        return msgspec.structs.replace(self.text.lesson, provenance=self.provenance)

    @property
    def name(self) -> str:
        """An id that no other entry has."""
        return f"{self.host}/@{self.id}"

    def in_short(self, action: str = "") -> str:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self.time))
        name = f"{self.host}/{self.queue_id}" if self.queue_id else self.name
        own = self.details.differing
        names = [f"{to}({own[to]})" if to in own else to for to in self.recipients[:3]]
        route = f"{self.sender or self.author or '<>'} -> {','.join(names)}"
        subject = f"(login {self.details.login})" if self.details.login else self.subject[:60]
        return f"{when}  {name}  {action or self.action:10} {self.score:6.1f}  {route}  {subject}"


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
