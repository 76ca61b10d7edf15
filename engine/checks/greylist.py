"""Defers doubtful mail from a stranger once. A mail server tries again, and much spamware does not.

Waiting is what people hate about greylisting: sign-in codes expire. So it is decided after the
scan, and anything that speaks for the sender lets the message through. Large senders retry from
another machine, so an attempt is known by its network, and by its SPF record where that passes.
"""

import re
import time
from dataclasses import dataclass

from postsift.engine.checks import corrections
from postsift.engine.checks.allowed import ALLOW_SET_ASIDE
from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.checks.contacts import is_vouched_for
from postsift.engine.context import Context, Recipient, Ruling
from postsift.engine.feedback.contacts import key_of, was_written_to
from postsift.engine.mail.addresses import canonical_address
from postsift.engine.networks import Network
from postsift.engine.settings import values
from postsift.engine.settings.fields import OFF, section, setting
from postsift.engine.settings.policy import Policy
from postsift.engine.verdict import Reply

CHECK = Check("greylist", needs=Needs.ENVELOPE, quotes_mail=False)
GREYLISTED = CHECK.code(
    "GREYLISTED", "It is doubtful and from a stranger, so it is [deferred once](greylisting.md)."
)
_RULING = Ruling("tempfail", "greylist", Reply("451", "4.7.1", "Greylisted; try again later"))
# What BATV and SRS put into a sender, and a tag after a plus sign: each may differ in a retry.
_CHANGING = re.compile(r"^(?:ms)?prvs\d?=[^=@]+=|^srs0[=+-][^=@]+=[^=@]+=|(?<=.)\+[^@]*")


@section("greylist")
@dataclass(frozen=True)
class GreylistSettings:
    """[Greylisting](greylisting.md), for doubtful mail only."""

    points: float = setting(
        OFF, values.THRESHOLD, "Mail from a stranger with this many is deferred once."
    )
    delay: float = setting(300, values.number(0, 3600), "Seconds after which a retry passes.")


def is_on(policy: Policy) -> bool:
    return policy[GreylistSettings].points < OFF


@CHECK.at(Phase.FINAL, when=is_on)
def defer_once(context: Context) -> None:
    settings, ip = context.policy[GreylistSettings], context.client.ip
    if context.ruling or context.veto or not (ip and context.undecided and _is_stranger(context)):
        return
    # The answer is one for all, so whoever would not have it wait speaks for the others.
    if any(_wants_it_now(each, context) for each in context.accepted):
        return
    first = context.counters.first_seen.note(_keys(ip, context))
    if first is not None and (left := first + settings.delay - time.time()) > 0:
        text = f"it is doubtful and from a stranger; a retry passes in {left:.0f} s"
        context.overrule(GREYLISTED.because(text), _RULING)


def _is_stranger(context: Context) -> bool:
    if not context.is_from_outside or context.sender.is_relayed or is_vouched_for(context):
        return False
    # Proven or not: all that a forger gains is not to wait.
    addresses = filter(None, (context.head.author, context.envelope_sender))
    return not any(was_written_to(context.feedback.contacts, each) for each in addresses)


def _wants_it_now(recipient: Recipient, context: Context) -> bool:
    standing, adjustment = recipient.standing, recipient.adjustment
    if standing.kind != "unknown":
        return standing.kind == "trusted"
    is_allowed = standing.in_doubt or any(r.code == ALLOW_SET_ASIDE.name for r in standing.reasons)
    has_credit = any(r.points < 0 or r.code in corrections.ACCEPTING for r in adjustment)
    score = context.score + sum(reason.points for reason in adjustment)
    is_doubtful = score >= context.policy[GreylistSettings].points
    return is_allowed or has_credit or recipient.policy.is_complaints_desk or not is_doubtful


def _keys(ip: Network, context: Context) -> set[int]:
    """One for each recipient, since a retry may bring only some of them."""
    origins = [network_of(ip)]
    origins += [r.domain for r in context.authentication.of("spf") if r.outcome == "pass"][:1]
    return {
        greylist_key(origin, context.envelope_sender or "", recipient.address)
        for origin in origins
        for recipient in context.undecided
    }


def network_of(ip: Network) -> str:
    return str(ip.widened(96 + 24 if ip.is_v4 else 64))


def greylist_key(origin: str, sender: str, recipient: str) -> int:
    return key_of(f"{origin} {_CHANGING.sub('', sender)} {canonical_address(recipient)}")
