"""What people's corrections make of a message, for each recipient.

A recipient's own corrections hold for them, the admin's for everyone, and other users' only when
a quorum of people agree. Corrections can get mail tagged, but never held or refused, and an action
that a rule has set stands. Against hard evidence, mail is not cleared for being like good mail:
that is what a forgery is.
"""

from dataclasses import dataclass

from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.checks.evidence import has_hard_evidence
from postsift.engine.context import Context, Recipient, Recollection
from postsift.engine.feedback.feedback import Quorum, decisive, in_force
from postsift.engine.feedback.index import Resemblance
from postsift.engine.feedback.lesson import lesson_of
from postsift.engine.reasons import Reason
from postsift.engine.settings import values
from postsift.engine.settings.fields import points_setting, section, setting
from postsift.engine.settings.policy import Policy

CHECK = Check("corrections", needs=Needs.TEXT, quotes_mail=False)
LEARNED_SPAM = CHECK.code("LEARNED_SPAM", "It, or a near-duplicate, was called spam: tagged.")
LEARNED_HAM = CHECK.code("LEARNED_HAM", "It, or a near-duplicate, was called ham: accepted.")
LIKE_SPAM = CHECK.code("LIKE_SPAM", "It resembles mail that was called spam.")
LIKE_HAM = CHECK.code("LIKE_HAM", "It resembles mail that was called ham.")
SIMILAR = points_setting(
    "similar",
    10.0,
    "The most by which corrections of similar mail move a score.",
    values.number(0, 100),
)
DECISIVE = (LEARNED_SPAM.name, LEARNED_HAM.name)

# How far past the threshold, or below it, a near-duplicate of a corrected message is put.
_PAST, _BELOW = 2.5, 5.0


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
    return Quorum(policy[FeedbackSettings].quorum, policy.origin.recipient_delimiter)


@CHECK.at(Phase.AFTER)
def apply_corrections(context: Context) -> None:
    if context.ruling or not context.feedback.index:
        return
    lesson = lesson_of(context.message, context.extract)
    alike = list(context.feedback.index.resembling(lesson, context.features, context.model.words))
    if has_hard_evidence(context):
        alike = [each for each in alike if _counts_beside_hard_evidence(each, context)]
    for recipient in context.undecided if alike else ():
        recipient.adjustment = _adjustment(alike, recipient.policy.user_names, recipient, context)
        if len(context.recipients) > 1:
            recipient.site_adjustment = _adjustment(alike, (), recipient, context)


@CHECK.recalls
def apply_as_before(context: Context, recollection: Recollection) -> None:
    for reason in CHECK.own(recollection.reasons):
        if reason.code == LIKE_HAM.name and has_hard_evidence(context):
            continue
        for recipient in context.undecided:
            moved = reason
            if reason.code in DECISIVE:
                is_spam = reason.code == LEARNED_SPAM.name
                moved = reason._replace(points=_across_threshold(is_spam, recipient, context))
            recipient.adjustment = recipient.site_adjustment = moved


def _counts_beside_hard_evidence(alike: Resemblance, context: Context) -> bool:
    is_same_message = alike.overlap > 1
    is_repeat = alike.is_duplicate and context.sender.author == "proven"
    return bool(alike.correction.is_spam) or is_same_message or is_repeat


def _adjustment(
    alike: list[Resemblance], user_names: tuple[str, ...], recipient: Recipient, context: Context
) -> Reason | None:
    holding = in_force(alike, user_names, quorum_of(context.policy))
    if correction := decisive(holding, user_names):
        users = "the recipient" if correction.user in user_names else "several users"
        who = users if correction.user else "the admin"
        code, label = (LEARNED_SPAM, "spam") if correction.is_spam else (LEARNED_HAM, "ham")
        points = _across_threshold(bool(correction.is_spam), recipient, context)
        return code.because(f"{who} called this message, or a near-duplicate, {label}", points)
    # The strongest, not the sum: many weak likenesses must not add up.
    spam, ham = (
        max((each.strength for each in holding if each.correction.is_spam == label), default=0.0)
        for label in (True, False)
    )
    if spam == ham:
        return None
    code, label = (LIKE_SPAM, "spam") if spam > ham else (LIKE_HAM, "ham")
    points = context.policy.points(SIMILAR) * (spam - ham)
    return code.because(f"it resembles mail that was called {label}", points)


def _across_threshold(is_spam: bool, recipient: Recipient, context: Context) -> float:
    distance = recipient.policy.required - context.score
    return max(distance + _PAST, 0.0) if is_spam else min(distance - _BELOW, 0.0)
