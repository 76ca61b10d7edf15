"""Hard evidence decides, whatever speaks for the message.

Anyone can paste in good text, authenticate a domain or answer a message. So beside a hard finding,
all other reasons together can add to the score but not take from it. The admin's rules count as
such a finding when together they give enough points to tag.
"""

from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.checks.rules import Rules
from postsift.engine.context import Context
from postsift.engine.reasons import Reason, is_hard

CHECK = Check("evidence", needs=Needs.ENVELOPE, quotes_mail=False)
NO_CREDIT = CHECK.code(
    "NO_CREDIT", "Takes back the credit of a message with [hard evidence](fraud.md) against it."
)
HARD_EVIDENCE = CHECK.code(
    "HARD_EVIDENCE", "Lifts a message with hard evidence to a `tag` that is set above 5."
)

_USUAL_TAG, _CERTAIN = 5.0, 15.0
# Below this the other reasons' sum is bent towards zero, not cut off, so that scores still rank.
_BEND = 0.1


@CHECK.at(Phase.AFTER)
def take_back_credit(context: Context) -> None:
    rules = {rule.name: rule for rule in context.policy[Rules]}
    findings = [r for r in context.reasons if is_hard(r) and r.code not in rules]
    if not (findings or rules):
        return
    hard, by_rules = sum(reason.points for reason in findings), []
    for reason in context.reasons:
        if rule := rules.get(reason.code):
            # A rule that names a finding is the admin's own word on what that is worth.
            if any(finding.code in rule.reasons for finding in findings):
                hard += reason.points
            else:
                by_rules.append(reason)
    enough = min(_USUAL_TAG, context.policy.actions.tag)
    context.notes[CHECK.name] = bool(findings) and hard >= enough
    if (points := sum(reason.points for reason in by_rules)) >= enough:
        hard += points
        findings += [reason for reason in by_rules if reason.points > 0]
    if hard > 0 and (rest := context.score - hard) < _BEND:
        names = " and ".join(dict.fromkeys(reason.code for reason in findings))
        bent = _BEND**2 / (2 * _BEND - rest)
        context.add(NO_CREDIT, f"no credit counts against {names}", bent - rest)


def has_hard_evidence(context: Context) -> bool:
    """Whether postsift's own findings are enough to tag, with no help from the text."""
    return bool(context.notes.get(CHECK.name))


def lift_to(threshold: float, score: float, context: Context) -> Reason | None:
    """People raise `tag` to spare doubtful mail, not programs. From 15 on they want no tags."""
    if score < threshold < _CERTAIN and has_hard_evidence(context):
        text = f"hard evidence is tagged though that takes {threshold:g} points here"
        return HARD_EVIDENCE.because(text, threshold - score + score / 100)
    return None
