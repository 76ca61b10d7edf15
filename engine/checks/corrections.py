"""What people's corrections make of a message, for each recipient.

A recipient's own corrections hold for them, the admin's for everyone, and other users' only when
a quorum of people agree. Corrections can get mail tagged, but never held or refused, and an action
that a rule has set stands. Against hard evidence, mail is not cleared for being like good mail:
that is what a forgery is.

A corrected message, its near-duplicates and its sender's next mail are decided outright. Likeness
and reputation add to the text's points before their credit is bounded, so clearly good mail stays
good.
"""

from dataclasses import dataclass
from functools import cached_property

from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.checks.contacts import REPLY, is_vouched_for
from postsift.engine.checks.evidence import has_hard_evidence
from postsift.engine.content.model import bounded
from postsift.engine.context import Context, Recipient, Recollection
from postsift.engine.feedback.contacts import is_known_domain
from postsift.engine.feedback.lesson import Correction, lesson_of, phrases
from postsift.engine.feedback.provenance import provenance_of
from postsift.engine.feedback.reputation import Subject, party_of, subjects_of
from postsift.engine.feedback.resemblance import (
    Quorum,
    Resemblance,
    decisive,
    in_force,
    resembling,
)
from postsift.engine.feedback.senders import altered_copies, is_forgery_of, word_on_sender
from postsift.engine.feedback.traits import Traits, traits_of
from postsift.engine.reasons import Code, Reason
from postsift.engine.settings import values
from postsift.engine.settings.fields import points_setting, section, setting
from postsift.engine.settings.policy import Policy
from postsift.engine.settings.site import SiteSettings

CHECK = Check("corrections", needs=Needs.TEXT, quotes_mail=False)
LEARNED_SPAM = CHECK.code("LEARNED_SPAM", "It, or a near-duplicate, was called spam: tagged.")
LEARNED_HAM = CHECK.code("LEARNED_HAM", "It, or a near-duplicate, was called ham: accepted.")
SENDER_JUNKED = CHECK.code("SENDER_JUNKED", "The recipient called this sender's mail spam: tagged.")
SENDER_RESCUED = CHECK.code(
    "SENDER_RESCUED", "This authenticated sender's mail was called ham: accepted."
)
LIKE_SPAM = CHECK.code("LIKE_SPAM", "It resembles mail that was called spam.")
LIKE_HAM = CHECK.code("LIKE_HAM", "It resembles mail that was called ham.")
SIMILAR = points_setting(
    "similar",
    10.0,
    "The most by which corrections of similar mail move a score.",
    values.number(0, 100),
)
_BY_SUBJECT = {
    kind: (CHECK.code(f"{kind.upper()}_REPUTE", f"The most that {what} is worth.", points), what)
    for kind, what, points in (
        ("address", "the reputation of an authenticated From address", 8.0),
        ("domain", "the reputation of an authenticated From domain", 8.0),
        ("link", "the reputation of a link's domain", 8.0),
        ("network", "the reputation of the client's network", 4.0),
    )
}
ACCEPTING = (LEARNED_HAM.name, SENDER_RESCUED.name)
DECISIVE = (LEARNED_SPAM.name, SENDER_JUNKED.name, *ACCEPTING)

# How far past the threshold, or below it, a near-duplicate of a corrected message is put.
_PAST, _BELOW = 2.5, 5.0
# Less than this is not worth a line in the verdict.
_NOTICEABLE = 0.05

Adjustment = tuple[Reason, ...]


@section("feedback")
@dataclass(frozen=True)
class FeedbackSettings:
    """Corrections. [Feedback](feedback.md) explains them."""

    quorum: int = setting(
        3,
        values.whole_number(1, 16),
        "When this many people agree, their correction holds for the site.",
    )
    tell_networks: tuple[str, ...] = setting(
        (), values.NETWORKS, "Who may send spamd's TELL, besides loopback and unix sockets."
    )
    mail_users: tuple[str, ...] = setting(
        ("vmail", "dovecot", "mail"),
        values.list_of(values.text("an account's name or number, in quotes", r"[\w.$-]+")),
        "Accounts that may speak for many people in a TELL, as root may. Any other is one voter.",
    )


def quorum_of(policy: Policy) -> Quorum:
    delimiters = policy.origin.recipient_delimiter
    return Quorum(policy[FeedbackSettings].quorum, delimiters, policy.aliases.owner)


@CHECK.at(Phase.AFTER)
def apply_corrections(context: Context) -> None:
    if context.ruling or not context.feedback.has_lessons:
        return
    case = _Case(context)
    for recipient in context.undecided:
        recipient.adjustment = case.adjustment(recipient.policy.user_names, recipient)
        if len(context.recipients) > 1:
            recipient.site_adjustment = case.adjustment(frozenset(), recipient)


@CHECK.recalls
def apply_as_before(context: Context, recollection: Recollection) -> None:
    reasons = CHECK.own(recollection.reasons)
    if has_hard_evidence(context):
        reasons = [r for r in reasons if r.code not in (LIKE_HAM.name, SENDER_RESCUED.name)]
    for recipient in context.undecided:
        recipient.adjustment = recipient.site_adjustment = tuple(
            reason._replace(points=_across_threshold(reason.code, recipient, context))
            if reason.code in DECISIVE
            else reason
            for reason in reasons
        )


class _Case:
    """One message, with all that is the same for each of its recipients."""

    def __init__(self, context: Context) -> None:
        self.context = context
        provenance = provenance_of(context.sender, context.reasons)
        self.lesson = lesson_of(context.message, context.extract, provenance)
        self.is_vouched_for = is_vouched_for(context)
        self.has_hard_evidence = has_hard_evidence(context)
        self.quorum = quorum_of(context.policy)
        hashes = phrases(context.extract, context.features)
        overlaps = context.feedback.overlapping(hashes, len(hashes))
        same = context.feedback.of_message(self.lesson.digest)
        found = resembling(same, overlaps, self.lesson)
        self.alike = list(filter(self._counts, found))
        self.forgeries = [
            each
            for each in found
            if each.is_duplicate and each.correction.is_spam and each not in self.alike
        ]
        self.own_domains = context.policy[SiteSettings].own_domains(context.envelope.recipients)
        self.altered = altered_copies(overlaps, self.lesson)

    def adjustment(self, user_names: frozenset[str], recipient: Recipient) -> Adjustment:
        holding = in_force(self.alike, user_names, self.quorum) if self.alike else []
        if ruling := self._ruling(holding, user_names):
            code, text = ruling
            return (code.because(text, _across_threshold(code.name, recipient, self.context)),)
        reasons = self._weighed(holding, user_names)
        return tuple([reason for reason in reasons if abs(reason.points) >= _NOTICEABLE])

    @cached_property
    def _traits(self) -> Traits:
        return traits_of(self.lesson, self.context.features)

    @cached_property
    def _subjects(self) -> list[Subject]:
        subjects, contacts = subjects_of(self.lesson), self.context.feedback.contacts
        if self.is_vouched_for:
            return [each for each in subjects if each.kind == "address"]
        # Phishing links to its victim's own pages, to look real.
        return [
            Subject(kind, name)
            for kind, name in subjects
            if kind != "link" or not (name in self.own_domains or is_known_domain(contacts, name))
        ]

    def _counts(self, alike: Resemblance) -> bool:
        if alike.is_same_message:
            return True
        if alike.correction.is_spam:
            return not is_forgery_of(self.lesson, alike.correction, self.is_vouched_for)
        is_repeat = alike.is_duplicate and self.lesson.provenance.proof == "proven"
        return is_repeat or not self.has_hard_evidence

    def _ruling(
        self, holding: list[Resemblance], user_names: frozenset[str]
    ) -> tuple[Code, str] | None:
        """The recipient's word beats the site's, and one on the text beats one on the sender."""
        on_text = decisive(holding, user_names)
        if not (on_text and on_text.user in user_names):
            on_sender = self._word_on_sender(user_names)
            if on_sender and (on_sender.user or not on_text):
                code = SENDER_JUNKED if on_sender.is_spam else SENDER_RESCUED
                return code, _called(on_sender, "mail from this sender", user_names)
        if not on_text:
            return None
        code = LEARNED_SPAM if on_text.is_spam else LEARNED_HAM
        return code, _called(on_text, "this message, or a near-duplicate,", user_names)

    def _word_on_sender(self, user_names: frozenset[str]) -> Correction | None:
        is_own = party_of(self.lesson.author) in self.own_domains
        word = word_on_sender(self.context.feedback, self.lesson, user_names, is_own)
        if word and word.is_spam:
            # Whoever writes to a sender again wants the answer, and a list's threads are no pitch.
            is_answer = any(reason.code == REPLY.name for reason in self.context.reasons)
            is_thread = {b"list-post", b"in-reply-to"} <= self.context.head.by_name.keys()
            return None if is_answer or is_thread else word
        return word if word and self._may_have_credit(user_names) else None

    def _may_have_credit(self, user_names: frozenset[str]) -> bool:
        return not (self.has_hard_evidence or in_force(self.altered, user_names, self.quorum))

    def _weighed(self, holding: list[Resemblance], user_names: frozenset[str]) -> list[Reason]:
        policy, known = self.context.policy, self.context.feedback.layers
        layers = [known[name] for name in ("", *(known.keys() & user_names)) if name in known]
        most = policy.points(SIMILAR)
        # The strongest, not the sum: many weak likenesses must not add up.
        spam, ham = (
            max([each.strength for each in holding if each.correction.is_spam == label], default=0)
            for label in (True, False)
        )
        if ham > spam:
            return [LIKE_HAM.because("it resembles mail that was called ham", most * (spam - ham))]
        rises = [most * (spam - ham)]
        forged = [str(Subject("forged", party_of(self.lesson.author)))]
        is_proven = self.lesson.provenance.proof == "proven"
        # What forgeries have taught is most true of the real thing.
        is_spared = self.is_vouched_for or in_force(self.forgeries, user_names, self.quorum)
        for layer in () if is_spared else layers:
            if not (is_proven and layer.repute_of(forged)[0]):
                rises.append(layer.rise(self._traits) * (1 - ham))
        so_far = self.context.unbounded
        points = min(bounded(so_far + max(rises)) - bounded(so_far), most)
        reasons = [LIKE_SPAM.because("it resembles mail that was called spam", points)]
        so_far += max(rises) if most else 0
        names = list(map(str, self._subjects))
        shares: dict[str, float] = {}
        for layer in layers if names else ():
            for subject, share in zip(self._subjects, layer.repute_of(names), strict=True):
                shares[subject.kind] = max(shares.get(subject.kind, 0.0), share, key=abs)
        for kind, share in shares.items():
            code, what = _BY_SUBJECT[kind]
            if share > 0 or self._may_have_credit(user_names):
                before, so_far = so_far, so_far + share * policy.points_for(code)
                text = f"{what} is {'bad' if share > 0 else 'good'}"
                reasons.append(code.because(text, bounded(so_far) - bounded(before)))
        return reasons


def _called(correction: Correction, what: str, user_names: frozenset[str]) -> str:
    users = "the recipient" if correction.user in user_names else "several users"
    who = users if correction.user else "the admin"
    return f"{who} called {what} {'spam' if correction.is_spam else 'ham'}"


def _across_threshold(code: str, recipient: Recipient, context: Context) -> float:
    distance = recipient.policy.required - context.score
    return min(distance - _BELOW, 0.0) if code in ACCEPTING else max(distance + _PAST, 0.0)
