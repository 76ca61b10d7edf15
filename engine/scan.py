"""The one way from an envelope and a message to a verdict."""

import logging
from contextlib import suppress

from postsift.engine.checks import CHECKS
from postsift.engine.checks.authentication import AuthenticationSettings
from postsift.engine.checks.check import Check, Phase
from postsift.engine.clock import UNLIMITED, Clock
from postsift.engine.content.model import Model
from postsift.engine.context import Context
from postsift.engine.counters import Counters
from postsift.engine.feedback.feedback import NO_FEEDBACK, Feedback
from postsift.engine.mail.headers import Raw
from postsift.engine.mail.message import read_head
from postsift.engine.origin.results import format_header
from postsift.engine.policy.decide import decide
from postsift.engine.policy.outcomes import CHECK_FAILED, failure, observed, unscanned
from postsift.engine.settings.policy import Policy
from postsift.engine.verdict import Envelope, Verdict

_STEPS = {phase: [(c, c.steps[phase]) for c in CHECKS if phase in c.steps] for phase in Phase}
_NO_HEAD = read_head(b"")
log = logging.getLogger(__name__)


def scan(
    envelope: Envelope,
    raw: Raw,
    policy: Policy,
    model: Model,
    feedback: Feedback = NO_FEEDBACK,
    clock: Clock = UNLIMITED,
    counters: Counters | None = None,
    *,
    reads_all: bool = False,
) -> Verdict:
    """Judges a message. It never raises: a scan that fails gives what `on_error` names.

    With `reads_all`, mail that the lists decide is read too, so that it can be learnt later.
    """
    try:
        context = Context(envelope, read_head(raw), policy, model, feedback, clock, counters)
        return judge(context, reads_all)
    except TimeoutError:
        return failure(f"the scan took over {policy.actions.deadline:g} s", envelope, policy)
    except Exception as error:
        log.exception("a scan failed")
        return failure(f"the scan failed with {type(error).__name__}", envelope, policy)


def judge(context: Context, reads_all: bool = False) -> Verdict:
    """The way of a message."""
    try:
        failed = _examine(context, reads_all)
    except TimeoutError:
        # Or a message that is slow to read would carry a virus through.
        failed = _run(Phase.FINAL, context)
        if not context.veto:
            raise
    else:
        failed += _run(Phase.FINAL, context)
    verdict = decide(context)
    if verdict.action == "accept" and (missing := [c.name for c in failed if c.is_essential]):
        verdict = unscanned(f"the check {missing[0]} failed", context.envelope, context.policy)
    return observed(_with_findings(verdict, context), context.policy)


def screen(
    envelope: Envelope, policy: Policy, model: Model, feedback: Feedback, counters: Counters
) -> Verdict | None:
    """The verdict for an envelope with one recipient, if that is to be refused at RCPT."""
    if not refuses_at_rcpt(policy):
        return None
    context = Context(envelope, _NO_HEAD, policy, model, feedback, counters=counters)
    _run(Phase.RCPT, context)
    return decide(context) if context.recipients[0].refusal else None


def refuses_at_rcpt(policy: Policy) -> bool:
    """Whether the MTA must wait for an answer to each recipient."""
    wanted = (not step.is_wanted or step.is_wanted(policy) for _, step in _STEPS[Phase.RCPT])
    return not policy.actions.observe and any(wanted)


def _examine(context: Context, reads_all: bool) -> list[Check]:
    failed = _run(Phase.RCPT, context) if refuses_at_rcpt(context.policy) else []
    if context.undecided:
        failed += _run(Phase.HEADER, context)
    if context.undecided:
        failed += _run(Phase.BODY, context)
        failed += _run(Phase.AFTER, context)
    elif reads_all:
        with suppress(Exception):  # the verdict does not depend on it
            context.extract  # noqa: B018
    return failed


def _run(phase: Phase, context: Context) -> list[Check]:
    """Returns the checks that failed. Each costs only itself."""
    failed = []
    is_final = phase is Phase.FINAL
    clock = UNLIMITED if is_final else context.clock
    for check, step in _STEPS[phase]:
        if context.is_settled and not is_final:
            break
        if step.is_wanted and not step.is_wanted(context.policy):
            continue
        clock.check()
        try:
            check.run(phase, context)
        except Exception as error:
            clock.check()
            log.exception("the check %s failed", check.name)
            context.add(CHECK_FAILED, f"the check {check.name} failed with {type(error).__name__}")
            context.faults.append(check.name)
            failed.append(check)
    return failed


def _with_findings(verdict: Verdict, context: Context) -> Verdict:
    own, own_id = context.authentication.own, context.policy[AuthenticationSettings].header_id
    message, extract = context.already_read
    return verdict._replace(
        marks_message=context.marks_message,
        authentication=format_header(own_id, own) if own else "",
        faults=(*context.faults, *context.outages, *(message.faults if message else ())),
        sender=context.sender,
        head=context.head,
        message=message,
        extract=extract,
    )
