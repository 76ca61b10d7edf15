"""A limit to the recipients that one outside client may write to within an hour.

It is off by default, because one address of a large provider or of a mailing list can send a site
much good mail. What is past it is deferred, so that an honest server delivers it later.
"""

from dataclasses import dataclass

from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.context import Context, Refusal, Ruling
from postsift.engine.networks import parse_ip
from postsift.engine.origin.lists import best_match
from postsift.engine.reasons import Reason
from postsift.engine.settings import values
from postsift.engine.settings.fields import OFF, section, setting
from postsift.engine.settings.policy import Policy
from postsift.engine.verdict import Reply

CHECK = Check("inbound", needs=Needs.ENVELOPE, quotes_mail=False)
CLIENT_LIMIT = CHECK.code(
    "CLIENT_LIMIT", "The client has reached `inbound.recipients_per_hour`: deferred."
)
_REPLY = Reply("451", "4.7.1", "Too much mail from your address; try again later")


@section("inbound")
@dataclass(frozen=True)
class InboundSettings:
    """A [rate limit](outbound.md#outside-clients) for clients that do not log in."""

    recipients_per_hour: float = setting(
        OFF, values.LIMIT, "For each outside IPv4 address or IPv6 /64. Those past it are deferred."
    )


def _limit(policy: Policy) -> float:
    return policy[InboundSettings].recipients_per_hour


@CHECK.at(Phase.RCPT, when=lambda policy: _limit(policy) < OFF)
def defer_recipient(context: Context) -> None:
    if client := _limited_client(context):
        wanted = context.envelope.earlier_recipients + len(context.accepted)
        if context.counters.hourly(client) + wanted > _limit(context.policy):
            context.refuse_all(Refusal(_reason(client, context), _REPLY))


@CHECK.at(Phase.FINAL, when=lambda policy: _limit(policy) < OFF)
def count_recipients(context: Context) -> None:
    """Not those of greylisted mail, whose retry would count a second time."""
    is_deferred = context.veto and context.veto.ruling.action == "tempfail"
    if is_deferred or not context.accepted or not (client := _limited_client(context)):
        return
    if not context.counters.take(client, len(context.accepted), _limit(context.policy)):
        context.overrule(_reason(client, context), Ruling("tempfail", "origin", _REPLY))


def _limited_client(context: Context) -> str:
    """The name of its count. Empty for a client that has no limit."""
    policy, ip = context.policy, parse_ip(context.envelope.client_ip)
    trusted = policy.skip_networks + policy.trusted_relays
    trusted += policy.lists.allow + policy.lists.allow_unverified
    if not ip or not context.is_from_outside or context.recollection or best_match(trusted, ip):
        return ""
    return f"client {ip if ip.is_v4 else ip.widened(64)}"


def _reason(client: str, context: Context) -> Reason:
    limit = _limit(context.policy)
    return CLIENT_LIMIT.because(f"{client} is past its limit of {limit} recipients an hour")
