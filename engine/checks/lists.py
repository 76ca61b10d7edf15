"""The allow and block lists, which make a sender trusted, a spammer or unknown to each recipient.

A block that nothing in the message could lift is given at RCPT, where it concerns one recipient
alone. That is not done where a refusal would turn into a bounce or leave mail stuck: for a trusted
relay, and for the sendmail command.
"""

from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.context import Context, Refusal
from postsift.engine.networks import parse_ip
from postsift.engine.origin.lists import best_match
from postsift.engine.origin.standing import is_blocked_by_envelope
from postsift.engine.verdict import Reply

CHECK = Check("lists", needs=Needs.ENVELOPE, is_essential=True, quotes_mail=False)
BLOCKED_REPLY = Reply("550", "5.7.1", "Sender is blocked by local policy")


@CHECK.at(Phase.RCPT, when=lambda policy: policy.blocks_anyone)
def refuse_blocked_sender(context: Context) -> None:
    envelope, policy = context.envelope, context.policy
    ip = parse_ip(envelope.client_ip)
    is_own_host = best_match(policy.skip_networks + policy.trusted_relays, ip)
    if envelope.is_local or envelope.login or is_own_host:
        return
    for recipient in context.recipients:
        if not recipient.policy.is_complaints_desk:
            sender = context.envelope_sender or ""
            if reason := is_blocked_by_envelope(recipient.policy.scopes, ip, sender):
                recipient.refusal = Refusal(reason, BLOCKED_REPLY)


@CHECK.at(Phase.HEADER)
def look_up_sender(context: Context) -> None:
    for recipient in () if context.envelope.login else context.recipients:
        recipient.standing = context.standing_with(recipient)
