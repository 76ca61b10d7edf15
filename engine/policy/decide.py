"""From what the checks found to each recipient's verdict, and to that of the copy they share."""

from postsift.engine.checks.allowed import ALLOW_SET_ASIDE
from postsift.engine.checks.corrections import ACCEPTING, DECISIVE
from postsift.engine.checks.evidence import lift_to
from postsift.engine.checks.lists import BLOCKED_REPLY
from postsift.engine.context import Context, Recipient
from postsift.engine.reasons import Reason, register
from postsift.engine.settings.policy import LISTED_POINTS
from postsift.engine.settings.sections import Thresholds
from postsift.engine.verdict import HARSHNESS, Action, RecipientVerdict, Reply, Stage, Verdict

ONLY_TAGGED = register(
    "ONLY_TAGGED", "It is tagged where it would have been held or refused, and why.", "verdict"
)
SHARED_COPY = register(
    "SHARED_COPY",
    "Its recipients' verdicts differ. This one is for a copy that they share.",
    "verdict",
)
_USUAL_REPLIES: dict[Action, Reply] = {
    "reject": Reply("550", "5.7.1", "Rejected as spam"),
    "tempfail": Reply("451", "4.7.1", "Try again later"),
}
_NAMED_RECIPIENTS = 5


def decide(context: Context) -> Verdict:
    own = [_verdict_for(each, each.adjustment, context) for each in context.recipients]
    shared = own[0] if len(own) == 1 else _shared_verdict(own, context)
    return Verdict(*shared[1:], tuple(each for each in own if each.address))


def _verdict_for(
    recipient: Recipient, adjustment: tuple[Reason, ...], context: Context
) -> RecipientVerdict:
    address, required, standing = recipient.address, recipient.policy.required, recipient.standing
    action: Action
    if refusal := recipient.refusal:
        action, score = ("reject", LISTED_POINTS) if refusal.reply.code >= "5" else ("tempfail", 0)
        return RecipientVerdict(
            address, action, score, "origin", (refusal.reason,), required, refusal.reply
        )
    reasons, reply = list(standing.reasons), None
    stage: Stage = "origin"
    thresholds = recipient.policy.thresholds
    if standing.kind == "trusted":
        action, score = "accept", -LISTED_POINTS
        # Beside the allow entry's own, its reasons are those of rules for allowed mail.
        if len(reasons) > 1:
            score, stage = sum(reason.points for reason in reasons), "rule"
            action = (
                recipient.ruling.action if recipient.ruling else action_for(score, thresholds, 0)
            )
    elif standing.kind == "spammer":
        action, score, reply = "reject", LISTED_POINTS, BLOCKED_REPLY
    else:
        reasons += context.reasons
        score, stage = context.score, context.stage
        if ruling := recipient.ruling or context.ruling:
            action, stage, reply = ruling
        else:
            personal = _personal_reasons(recipient, adjustment, context)
            reasons += personal
            score += (moved := sum(reason.points for reason in personal))
            # These can get mail tagged, but never held or refused.
            action = action_for(score, thresholds, context.doubt + max(moved, 0))
            stage = "feedback" if adjustment and adjustment[0].code in DECISIVE else stage
    if cause := _why_only_tagged(action, recipient, context):
        reasons.append(ONLY_TAGGED.because(f"tagged instead of {action}: {cause}"))
        action = "tag"
    reasons += context.remarks
    if (veto := context.veto) and HARSHNESS[veto.ruling.action] >= HARSHNESS[action]:
        action, stage, reply = veto.ruling
        reasons = [*(r for r in reasons if r.code != ONLY_TAGGED.name), veto.reason]
        score = LISTED_POINTS if veto.is_certain else score
    reply = reply or _USUAL_REPLIES[action] if action in _USUAL_REPLIES else None
    return RecipientVerdict(address, action, score, stage, tuple(reasons), required, reply)


def _personal_reasons(
    recipient: Recipient, adjustment: tuple[Reason, ...], context: Context
) -> tuple[Reason, ...]:
    if adjustment and adjustment[0].code in ACCEPTING:
        return adjustment
    score = context.score + sum([reason.points for reason in adjustment])
    lift = lift_to(recipient.policy.thresholds.tag, score, context)
    return (*adjustment, lift) if lift else adjustment


def action_for(score: float, thresholds: Thresholds, doubt: float) -> Action:
    """`doubt` is the part of the score that may get mail tagged, but nothing worse."""
    if score - doubt >= thresholds.reject:
        return "reject"
    if score - doubt >= thresholds.quarantine:
        return "quarantine"
    lowest = min(thresholds.tag, thresholds.quarantine, thresholds.reject)
    return "tag" if score >= lowest else "accept"


def _why_only_tagged(action: Action, recipient: Recipient, context: Context) -> str:
    if action in ("accept", "tag", "tempfail"):
        return ""
    if recipient.policy.is_complaints_desk:
        return "postmaster@ and abuse@ must stay reachable"
    if not recipient.ruling and any(
        r.code == ALLOW_SET_ASIDE.name for r in recipient.standing.reasons
    ):
        return "the sender is allowed"
    if recipient.standing.in_doubt:
        return "DNS failed for an allowed sender"
    if context.faults:
        return "a check failed that might have spoken for it"
    if context.sender.is_relayed and action == "reject":
        return "a trusted relay would have to send a bounce"
    return ""


def _shared_verdict(own: list[RecipientVerdict], context: Context) -> RecipientVerdict:
    """The verdict that must do for all who were not refused at RCPT.

    It is the mildest of theirs if all object. Otherwise the copy is at worst tagged, and never
    because of one recipient's own lists or corrections.
    """
    pairs = list(zip(context.recipients, own, strict=True))
    sharing = [pair for pair in pairs if not pair[0].refusal] or pairs
    if len(sharing) == 1 or all(verdict.action != "accept" for _, verdict in sharing):
        shared = min((verdict for _, verdict in sharing), key=_severity)
    else:
        impersonal = [
            min(verdict, _verdict_for(recipient, recipient.site_adjustment, context), key=_severity)
            for recipient, verdict in sharing
            if recipient.standing.kind != "spammer"
            or recipient.standing.scope is context.policy.lists
        ]
        shared = max(impersonal, key=_severity)
        if shared.action != "accept":
            action: Action = "accept" if shared.action == "tempfail" else "tag"
            shared = shared._replace(action=action, reply=None)
    if others := [f"{v.address}: {v.action}" for _, v in sharing if v.action != shared.action]:
        named = ", ".join(sorted(others)[:_NAMED_RECIPIENTS])
        text = f"this holds if all must share one copy; on their own, {named}"
        shared = shared._replace(reasons=(*shared.reasons, SHARED_COPY.because(text)))
    return shared


def _severity(verdict: RecipientVerdict) -> tuple[int, float, float]:
    return HARSHNESS[verdict.action], verdict.score, -verdict.required
