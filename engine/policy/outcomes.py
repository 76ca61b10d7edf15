"""What the policy says where the checks have no say: after a failure, and when only observing."""

from typing import get_args

from postsift.engine.reasons import register
from postsift.engine.settings.policy import Policy
from postsift.engine.verdict import Action, Envelope, RecipientVerdict, Reply, Verdict

SCAN_FAILED = register(
    "SCAN_FAILED", "The scan failed or passed its deadline, and `on_error` applies.", "verdict"
)
CHECK_FAILED = register(
    "CHECK_FAILED", "One check failed, and the others judged it. It is at worst tagged.", "verdict"
)
KEPT = register(
    "KEPT", "postsift has taken it from the MTA, to hold it or to split it.", "quarantine"
)
NOT_KEPT = register(
    "NOT_KEPT", "postsift could not take it, so the MTA holds it or all share a copy.", "quarantine"
)
OUTGOING = register(
    "OUTGOING",
    "A held copy may be on its way out of the site, so only the admin is told.",
    "quarantine",
)
RELEASED = register("RELEASED", "It was released: to whom, by whom and when.", "quarantine")
HANDED_OVER = register(
    "HANDED_OVER", "postsift itself sent it, with a pass. It is only logged.", "quarantine"
)
_WOULD = {
    action: register(
        f"WOULD_{action.upper()}", f"postsift only observes; it would {action}.", "verdict"
    )
    for action in get_args(Action)
}
_FAILED_REPLY = Reply("451", "4.3.0", "The spam filter could not scan the message; try again later")


def failure(cause: str, envelope: Envelope, policy: Policy) -> Verdict:
    return observed(unscanned(cause, envelope, policy), policy)


def unscanned(cause: str, envelope: Envelope, policy: Policy) -> Verdict:
    action = policy.actions.on_error
    reply = _FAILED_REPLY if action == "tempfail" else None
    outcome = RecipientVerdict("", action, 0.0, "error", (SCAN_FAILED.because(cause),), 5.0, reply)
    return Verdict(*outcome[1:], tuple(outcome._replace(address=a) for a in envelope.recipients))


def observed(verdict: Verdict, policy: Policy) -> Verdict:
    if not policy.actions.observe:
        return verdict
    actions = {verdict.action, *(each.action for each in verdict.recipients)}
    if not verdict.marks_message and actions == {"accept"}:
        return verdict
    reason = _WOULD[verdict.action].because(f"only observing; would {verdict.action}")
    return verdict._replace(
        action="accept",
        reasons=(*verdict.reasons, reason),
        reply=None,
        recipients=tuple(r._replace(action="accept", reply=None) for r in verdict.recipients),
        marks_message=False,
    )
