"""What goes into a scan beside the message, and what comes out."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from postsift.engine.reasons import Reason

if TYPE_CHECKING:
    from postsift.engine.content.extract import Extract
    from postsift.engine.mail.message import Head, Message

# From the mildest to the harshest. `tempfail` defers the message.
Action = Literal["accept", "tag", "quarantine", "tempfail", "reject", "discard"]
Stage = Literal["origin", "rule", "feedback", "svm", "lstm", "limit", "error", "greylist", "virus"]
Proof = Literal["proven", "unproven", "dns-failed"]

HARSHNESS: dict[Action, int] = {action: rank for rank, action in enumerate(get_args(Action))}
_SPAM_ACTIONS = ("tag", "quarantine", "reject", "discard")


@dataclass(frozen=True, slots=True)
class Envelope:
    """What the MTA knows. Addresses may come with or without angle brackets."""

    client_ip: str = ""
    helo: str = ""
    # None when it is not known, as for stored mail; empty for the null sender.
    sender: str | None = None
    recipients: tuple[str, ...] = ()
    # The SMTP AUTH login.
    login: str = ""
    # Handed over by the sendmail command, where a recipient cannot be refused on its own.
    is_local: bool = False
    # At RCPT, where `recipients` is only the new one: how many were accepted before it.
    earlier_recipients: int = 0


class Route(NamedTuple):
    """The MTA's transport or mailer for a recipient, and the next hop. Empty if it names none."""

    mailer: str = ""
    host: str = ""
    # The MTA's own name.
    mta: str = ""


class Sender(NamedTuple):
    """Who sent a message, and how far that is proven."""

    # Behind a trusted relay this is not the client that connected.
    client: str = ""
    is_relayed: bool = False
    envelope: Proof = "unproven"
    author: Proof = "unproven"


class Reply(NamedTuple):
    """An SMTP reply. Its text is ASCII, and never comes from the mail."""

    code: str
    status: str
    text: str


class RecipientVerdict(NamedTuple):
    """What one recipient's own settings and corrections make of a message."""

    address: str
    action: Action
    score: float
    stage: Stage
    reasons: tuple[Reason, ...]
    # The points at which the message would be tagged.
    required: float
    # For reject and tempfail.
    reply: Reply | None = None


class Verdict(NamedTuple):
    """What becomes of the one copy that the recipients share, and each one's own verdict."""

    action: Action
    score: float
    stage: Stage
    reasons: tuple[Reason, ...]
    required: float = 5.0
    reply: Reply | None = None
    recipients: tuple[RecipientVerdict, ...] = ()
    # False for mail that is exempt, and in observing mode: it then gets no headers.
    marks_message: bool = True
    # The value of our Authentication-Results header, if anything was verified.
    authentication: str = ""
    # The steps that failed, and were left out or done more crudely.
    faults: tuple[str, ...] = ()
    # The recipients whose copies postsift has taken over, so that the MTA must drop them.
    taken: tuple[str, ...] = ()
    # The rest is None where the scan did not get that far.
    sender: Sender | None = None
    head: "Head | None" = None
    message: "Message | None" = None
    extract: "Extract | None" = None

    @property
    def is_spam(self) -> bool:
        return self.action in _SPAM_ACTIONS

    @property
    def is_for_keeping(self) -> bool:
        """Whether the message is to be held or split."""
        if self.action not in ("accept", "tag"):
            return self.action == "quarantine"
        return len(self.recipients) > 1 and any(r.action != self.action for r in self.recipients)
