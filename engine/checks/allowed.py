"""What is still looked for in mail that an allow entry covers.

A partner's mailbox may be taken over, and programs then come from the very address that is
allowed. Such mail is judged like a stranger's, but is at worst tagged. Other allowed mail meets
only the rules that ask for it. Whatever goes wrong here, the allow entry stands.
"""

from contextlib import suppress

from postsift.engine.checks import attachments
from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.checks.rules import matching_allowed
from postsift.engine.context import Context, Ruling
from postsift.engine.origin.standing import Standing
from postsift.engine.reasons import CODES, is_hard

CHECK = Check("allowed", needs=Needs.ENVELOPE, quotes_mail=False)
ALLOW_SET_ASIDE = CHECK.code(
    "ALLOW_SET_ASIDE", "An allow entry counts, but does not excuse a program or a disk image."
)


@CHECK.at(Phase.HEADER)
def look_anyway(context: Context) -> None:
    if not (trusting := [r for r in context.recipients if r.standing.kind == "trusted"]):
        return
    rules, finding = [], ""
    with suppress(Exception):
        finding = _inexcusable(context)
        rules = matching_allowed(context, trusting[0].standing.reasons)
    for recipient in trusting:
        reasons = recipient.standing.reasons
        recipient.ruling = next((Ruling(r.action, "rule") for r in rules if r.action), None)
        if finding:
            note = ALLOW_SET_ASIDE.because(f"{reasons[0].text}, which does not excuse {finding}")
            recipient.standing = Standing("unknown", (note,))
        else:
            reasons += tuple(rule.reason for rule in rules)
            recipient.standing = recipient.standing._replace(reasons=reasons)


def _inexcusable(context: Context) -> str:
    """The code of such a finding. It is only tried here, and is given in its own phase."""
    before, context.reasons = context.reasons, []
    try:
        attachments.CHECK.run(Phase.BODY, context)
        hard = (reason.code for reason in context.reasons if is_hard(reason))
        return next((code for code in hard if CODES[code].strength == "inexcusable"), "")
    finally:
        context.reasons = before
