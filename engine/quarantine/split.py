"""Sorts a message's recipients into those who get it as it is, tagged, or not for now.

The MTA keeps the mildest copy, so that good mail never depends on a hand-over. After DATA, SMTP
cannot refuse one recipient alone, and a bounce could go to a forged sender. So a copy that would be
refused is held.
"""

from typing import NamedTuple

from postsift.engine.verdict import Action, RecipientVerdict, Verdict


class Split(NamedTuple):
    # What the MTA is to do. Its `recipients` have the actions that they really get.
    for_mta: Verdict
    # The verdict that a second, tagged copy carries.
    tagged: Verdict | None
    # Those for whom postsift keeps a copy.
    kept: list[RecipientVerdict]


def split(verdict: Verdict) -> Split:
    everyone = tuple(each._replace(action=_fate(each), reply=None) for each in verdict.recipients)
    verdict = verdict._replace(recipients=everyone)
    groups = [[each for each in everyone if each.action == fate] for fate in ("accept", "tag")]
    copies = [_for_group(verdict, group) for group in groups if group]
    for_mta = copies[0] if copies else _for_group(verdict, list(everyone))
    kept = [each for each in everyone if not copies or each.action != for_mta.action]
    taken = tuple(each.address for each in kept)
    return Split(for_mta._replace(taken=taken), copies[1] if copies[1:] else None, kept)


def _fate(own: RecipientVerdict) -> Action:
    if own.action == "tempfail":
        return "tag" if own.score >= own.required else "accept"
    return own.action if own.action in ("accept", "tag") else "quarantine"


def _for_group(verdict: Verdict, group: list[RecipientVerdict]) -> Verdict:
    """With only the reasons that all have, so that none learns of another's lists."""
    choose = max if group[0].action == "accept" else min
    plainest = choose(group, key=lambda each: (each.score, -each.required))
    common = set.intersection(*({reason.code for reason in each.reasons} for each in group))
    return verdict._replace(
        action=plainest.action,
        score=plainest.score,
        stage=plainest.stage,
        reasons=tuple(reason for reason in plainest.reasons if reason.code in common),
        required=plainest.required,
    )
