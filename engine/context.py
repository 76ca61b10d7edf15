"""What is known of one message so far. Checks read it and add to it, and nothing else."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from postsift.engine.clock import UNLIMITED, Clock
from postsift.engine.content.extract import Extract, extract
from postsift.engine.content.features import Features, features
from postsift.engine.content.model import ContentScore, Model
from postsift.engine.counters import Counters
from postsift.engine.feedback.feedback import Feedback
from postsift.engine.mail.addresses import canonical_address
from postsift.engine.mail.limits import LimitError
from postsift.engine.mail.message import Head, Message, read_body
from postsift.engine.networks import is_public, parse_ip
from postsift.engine.origin.client import find_client
from postsift.engine.origin.results import Authentication
from postsift.engine.origin.standing import UNKNOWN, Identity, Standing, standing
from postsift.engine.reasons import Code, Reason
from postsift.engine.settings.policy import Policy, RecipientPolicy
from postsift.engine.verdict import HARSHNESS, Action, Envelope, Reply, Sender, Stage

if TYPE_CHECKING:
    from postsift.engine.origin.resolver import Lookups

_AUTHORS = 20


class Ruling(NamedTuple):
    """An action that holds whatever the score is."""

    action: Action
    stage: Stage
    # For reject and tempfail. None stands for the usual one.
    reply: Reply | None = None


class Refusal(NamedTuple):
    """The answer to a recipient at RCPT: 5xx rejects, and 4xx defers."""

    reason: Reason
    reply: Reply


class Veto(NamedTuple):
    """The least that happens to every recipient's copy, whatever lists and exemptions say."""

    reason: Reason
    ruling: Ruling
    # It then scores like blocked mail.
    is_certain: bool


@dataclass(slots=True)
class Recipient:
    """What is known for one recipient alone."""

    address: str
    policy: RecipientPolicy
    refusal: Refusal | None = None
    standing: Standing = UNKNOWN
    # Comes before the ruling for the whole message.
    ruling: Ruling | None = None
    # What corrections add to the score, with and without the recipient's own.
    adjustment: tuple[Reason, ...] = ()
    site_adjustment: tuple[Reason, ...] = ()


class Recollection(NamedTuple):
    """What the history still has of a message, for judging it again."""

    sender: Sender
    # Empty if its body was never judged.
    reasons: tuple[Reason, ...]
    # None if no text was kept. The message holds only what the extract does.
    message: Message | None
    extract: Extract | None


class Context:
    def __init__(
        self,
        envelope: Envelope,
        head: Head,
        policy: Policy,
        model: Model,
        feedback: Feedback,
        clock: Clock = UNLIMITED,
        counters: Counters | None = None,
        recollection: Recollection | None = None,
    ) -> None:
        self.envelope = envelope
        self.head = head
        self.policy = policy
        self.model = model
        self.feedback = feedback
        self.clock = clock
        # A trial gets counters of its own, and so changes none of the site's.
        self.counters = counters or Counters()
        self.recollection = recollection
        # Stored mail may have no known recipient. One without an address then stands in.
        self.recipients = [
            Recipient(address, policy.for_recipient(address))
            for address in dict.fromkeys(envelope.recipients or [""])
        ]
        self.envelope_sender = envelope.sender and canonical_address(envelope.sender)
        self.client = find_client(envelope, head, policy.trusted_relays)
        self.authentication = Authentication()
        self.sender = Sender(str(self.client.ip or ""), self.client.is_relayed)

        # The reasons that hold for all recipients. Their points make the score.
        self.reasons: list[Reason] = []
        self.stage: Stage = "origin"
        self.ruling: Ruling | None = None
        self.veto: Veto | None = None
        # Reasons without points, which are given for allowed and exempt mail too.
        self.remarks: list[Reason] = []
        # What the model made of the content, before its credit was bounded.
        self.content: ContentScore | None = None
        # The same in points, with the weak signs. Corrections add to this.
        self.unbounded = 0.0
        # The part of the score that may get mail tagged, but nothing worse.
        self.doubt = 0.0
        # Set by a check that leaves nothing for any other to do.
        self.is_settled = False
        self.marks_message = True
        self.faults: list[str] = []
        # Servers that did not answer. They count as faults, but could not have spoken for it.
        self.outages: list[str] = []
        # What a check passes from one of its steps to a later one, under its own name.
        self.notes: dict[str, object] = {}

        self._lookups: Lookups | None = None
        self._body: Message | LimitError | None = None
        self._extract: Extract | None = None
        self._features: Features | None = None
        if recollection:
            self.sender, _, self._body, self._extract = recollection

    def add(self, code: Code, text: str, points: float | None = None) -> None:
        """Adds a reason, by default with the points that the policy gives its code."""
        worth = self.policy.points_for(code) if points is None else points
        self.reasons.append(Reason(code.name, text, worth))

    def overrule(self, reason: Reason, ruling: Ruling, is_certain: bool = False) -> None:
        """Of two vetoes the harsher holds, and else the first."""
        if not self.veto or HARSHNESS[ruling.action] > HARSHNESS[self.veto.ruling.action]:
            self.veto = Veto(reason, ruling, is_certain)

    def refuse_all(self, refusal: Refusal) -> None:
        for recipient in self.accepted:
            recipient.refusal = refusal

    def aside(self) -> "Context":
        """The same message for no recipient, to judge it without any effect on its verdict."""
        envelope = replace(self.envelope, recipients=())
        other = Context(envelope, self.head, self.policy, self.model, self.feedback, self.clock)
        other._body = self.message
        return other

    @property
    def accepted(self) -> list[Recipient]:
        """The recipients that were not refused at RCPT."""
        return [r for r in self.recipients if not r.refusal]

    @property
    def is_turned_away(self) -> bool:
        """Whether a veto leaves the message with its sender."""
        return self.veto is not None and self.veto.ruling.action in ("tempfail", "reject")

    @property
    def score(self) -> float:
        return sum([reason.points for reason in self.reasons], 0.0)

    @property
    def undecided(self) -> list[Recipient]:
        """The recipients for whom the lists have not decided."""
        return [r for r in self.recipients if r.standing.kind == "unknown" and not r.refusal]

    @property
    def is_from_outside(self) -> bool:
        return not self.envelope.login and is_public(self.client.ip)

    def standing_with(self, recipient: Recipient) -> Standing:
        """What a recipient's lists say of the sender, given what is proven so far."""
        if not recipient.policy.scopes:
            return UNKNOWN
        sender, authors = self.sender, map(canonical_address, self.head.authors[:_AUTHORS])
        identities = [
            Identity("client", parse_ip(sender.client), "proven"),
            Identity("sender", self.envelope_sender, sender.envelope),
            *(Identity("From", author, sender.author) for author in authors),
        ]
        return standing(recipient.policy.scopes, identities)

    @property
    def lookups(self) -> "Lookups | None":
        """This message's DNS look-ups. None if there are to be none."""
        dns, envelope = self.policy.dns, self.envelope
        is_wanted = dns.enabled and envelope.client_ip and not (envelope.login or self.recollection)
        if is_wanted and not self._lookups:
            # Imported late: the DNS libraries would double the start-up time of `check`.
            from postsift.engine.origin.resolver import Lookups, resolver_for

            self._lookups = Lookups(resolver_for(dns.servers, dns.timeout), self.clock)
        return self._lookups

    @property
    def message(self) -> Message:
        """The body, read on first use. Before the body phase this may raise LimitError."""
        if self._body is None:
            try:
                self._body = read_body(self.head, self.clock)
            except LimitError as error:
                self._body = error
        if isinstance(self._body, LimitError):
            raise self._body.with_traceback(None)
        return self._body

    @property
    def extract(self) -> Extract:
        if self._extract is None:
            self._extract = extract(self.message, self.policy.actions.subject_prefix.strip())
        return self._extract

    @property
    def features(self) -> Features:
        if self._features is None:
            self._features = features(self.extract)
        return self._features

    @property
    def already_read(self) -> tuple[Message | None, Extract | None]:
        return self._body if isinstance(self._body, Message) else None, self._extract
