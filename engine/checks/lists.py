"""The allow and block lists, which make a sender trusted, a spammer or unknown to each recipient.

A block that nothing in the message could lift is given at RCPT, where it concerns one recipient
alone. That is not done where a refusal would turn into a bounce or leave mail stuck: for a trusted
relay, and for the sendmail command.

For a user who logged in, only a block on an exact address counts. Sites block their own domain to
stop forgeries of it, and networks for the spam that comes from their other customers.
"""

from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.context import Context, Refusal, Ruling
from postsift.engine.mail.addresses import canonical_address
from postsift.engine.networks import parse_ip
from postsift.engine.origin.lists import best_match
from postsift.engine.origin.standing import Standing, blocked_address, is_blocked_by_envelope
from postsift.engine.settings.policy import Policy
from postsift.engine.settings.site import SiteSettings
from postsift.engine.verdict import Reply

CHECK = Check("lists", needs=Needs.ENVELOPE, is_essential=True, quotes_mail=False)
BLOCKED_REPLY = Reply("550", "5.7.1", "Sender is blocked by local policy")
_BLOCKED_USER = Ruling("reject", "origin", BLOCKED_REPLY)
_AUTHORS = 20


@CHECK.at(Phase.RCPT, when=lambda policy: policy.blocks_anyone)
def refuse_blocked_sender(context: Context) -> None:
    envelope, policy = context.envelope, context.policy
    ip = parse_ip(envelope.client_ip)
    is_own_host = best_match(policy.skip_networks + policy.trusted_relays, ip)
    if envelope.login:
        _refuse_blocked_user(context)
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


@CHECK.at(Phase.FINAL, when=lambda policy: policy.blocks_anyone)
def look_up_user(context: Context) -> None:
    if not context.envelope.login:
        return
    names = _names_of_user(context)
    # For all, or one postmaster@ among the recipients would get the shared copy through.
    if reason := blocked_address([context.policy.lists], names):
        context.overrule(reason, _BLOCKED_USER, is_certain=True)
        return
    for recipient in context.accepted:
        if reason := blocked_address(recipient.policy.scopes, names):
            recipient.standing = Standing("spammer", (reason,))


def _refuse_blocked_user(context: Context) -> None:
    names = _names_of_user(context, with_authors=False)
    for recipient in context.recipients:
        own = () if recipient.policy.is_complaints_desk else recipient.policy.scopes
        if reason := blocked_address([*own, context.policy.lists], names):
            recipient.refusal = Refusal(reason, BLOCKED_REPLY)


def addresses_of_login(login: str, policy: Policy) -> list[str]:
    """Those whose block entry stops all of its mail."""
    return [login] if "@" in login else [f"{login}@{d}" for d in policy[SiteSettings].domains]


def _names_of_user(context: Context, with_authors: bool = True) -> list[tuple[str, str]]:
    """The login too, since a thief can write under any name."""
    sender = context.envelope_sender or ""
    logins = addresses_of_login(context.envelope.login, context.policy)
    names = [("sender", sender), *(("login", each) for each in logins)]
    names += [("From", each) for each in context.head.authors[:_AUTHORS] if with_authors]
    return [(role, canonical_address(name)) for role, name in names]
