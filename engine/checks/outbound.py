"""Watches the mail of users who logged in, for the day that a password is stolen.

Such mail is judged aside, so that nothing about it changes. One message that looks like spam means
little, since people forward spam and the model errs. Several within an hour, and a good share of
all, are a run. What is found here becomes an alert in the daemon.

Whatever stops mail here defers it. A thief gives up, and a real user's client keeps the message.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from postsift.engine.checks import (
    attachments,
    content,
    corrections,
    disguise,
    evidence,
    gtube,
    links,
    sender,
)
from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.context import Context, Refusal, Ruling
from postsift.engine.feedback.suspensions import NEVER_SUSPENDED, canonical_login, tally_name
from postsift.engine.mail.limits import LimitError
from postsift.engine.reasons import Reason
from postsift.engine.settings import values
from postsift.engine.settings.fields import OFF, section, setting
from postsift.engine.settings.policy import LISTED_POINTS
from postsift.engine.verdict import Reply

CHECK = Check("outbound", needs=Needs.ENVELOPE, quotes_mail=False)
SUSPENDED = CHECK.code("SUSPENDED", "The login is [suspended](outbound.md#accounts): deferred.")
OUTBOUND_LIMIT = CHECK.code(
    "OUTBOUND_LIMIT", "The login has reached `outbound.recipients_per_hour`: deferred."
)
OUTBOUND_SPAM = CHECK.code("OUTBOUND_SPAM", "It comes from a login, and looks like spam.")
OUTBOUND_SPAM_RUN = CHECK.code(
    "OUTBOUND_SPAM_RUN", "Much of this login's mail looks like spam, and `on_spam` applies."
)

_SUSPENDED_REPLY = Reply("451", "4.7.1", "This account is suspended; contact your postmaster")
_LIMIT_REPLY = Reply("451", "4.7.1", "This account has reached its hourly limit; try again later")
_SPAM_REPLY = Reply("451", "4.7.1", "Mail from this account looks like spam; ask your postmaster")
# Not the checks of origin and forgery, nor the admin's rules: those are about strangers.
_JUDGES = [
    *((each.CHECK, Phase.BODY) for each in (gtube, attachments, sender, links, disguise, content)),
    *((each.CHECK, Phase.AFTER) for each in (evidence, corrections)),
]
_SHARE_OF_A_RUN = 0.2
_LOGIN = values.text("a login", r"\S.*")


@section("outbound")
@dataclass(frozen=True)
class OutboundSettings:
    """Mail from users who passed SMTP AUTH. See [the outbound guard](outbound.md)."""

    recipients_per_hour: float = setting(
        OFF, values.LIMIT, "For each login. Those past it are deferred, and an alert is raised."
    )
    on_spam: Literal["alert", "tempfail"] = setting(
        "alert",
        values.choice("alert", "tempfail"),
        "When a login sends a run of spam. `tempfail` also defers those messages.",
    )
    spam_points: float = setting(
        5.0, values.THRESHOLD, "Mail with this many looks like spam. False reads none."
    )
    spam_messages: int = setting(
        5,
        values.whole_number(1, 10_000),
        "This many within an hour are a run, if they are a fifth of the login's mail.",
    )
    alert_recipients: float = setting(
        250,
        values.LIMIT,
        "More within an hour raise an alert, if that is three times the login's busiest hour.",
    )
    alert_to: str = setting(
        "",
        values.Kind(values.MAILBOX.allowed, lambda v: v if v == "" else values.MAILBOX.convert(v)),
        "Who gets the alerts by mail. Empty means `quarantine.admin`.",
    )
    exempt: tuple[str, ...] = setting(
        (), values.list_of(_LOGIN), "Logins with no limit and no alerts. They can be suspended."
    )

    @cached_property
    def exempt_logins(self) -> frozenset[str]:
        return frozenset(map(canonical_login, self.exempt))


class _Account:
    def __init__(self, context: Context) -> None:
        self.login = canonical_login(context.envelope.login)
        self.suspension = context.feedback.suspensions.get(self.login, NEVER_SUSPENDED)
        self.settings = settings = context.policy[OutboundSettings]
        self.is_exempt = self.login in settings.exempt_logins
        self.limit = OFF if self.is_exempt else settings.recipients_per_hour

    def tally(self, what: str) -> str:
        return tally_name(what, self.login, self.suspension)

    @property
    def suspended(self) -> Reason:
        return SUSPENDED.because(f"the login was suspended by {self.suspension.who}")

    @property
    def over_limit(self) -> Reason:
        return OUTBOUND_LIMIT.because(f"it is past its limit of {self.limit} recipients an hour")


@CHECK.at(Phase.RCPT, when=lambda policy: policy[OutboundSettings].recipients_per_hour < OFF)
def defer_recipient(context: Context) -> None:
    """So that a mailing that is larger than the limit can go out in parts."""
    if not context.envelope.login or context.recollection:
        return
    account = _Account(context)
    wanted = context.envelope.earlier_recipients + len(context.accepted)
    if account.suspension.is_suspended:
        context.refuse_all(Refusal(account.suspended, _SUSPENDED_REPLY))
    elif context.counters.hourly(account.tally("sent")) + wanted > account.limit:
        context.refuse_all(Refusal(account.over_limit, _LIMIT_REPLY))


@CHECK.at(Phase.FINAL)
def guard(context: Context) -> None:
    if not context.envelope.login or context.recollection or not context.accepted:
        return
    account = _Account(context)
    if account.suspension.is_suspended:
        context.overrule(account.suspended, Ruling("tempfail", "origin", _SUSPENDED_REPLY))
        return
    try:
        if not account.is_exempt and account.settings.spam_points < OFF:
            _look_for_run(context, account)
    finally:
        if not context.is_turned_away:
            _count_recipients(context, account)


def _count_recipients(context: Context, account: _Account) -> None:
    """Only now, since a recipient that was accepted at RCPT may never get a message."""
    name, amount = account.tally("sent"), len(context.accepted)
    if not context.counters.take(name, amount, account.limit):
        context.overrule(account.over_limit, Ruling("tempfail", "origin", _LIMIT_REPLY))
        if context.policy.actions.observe:
            context.counters.hourly(name, amount)


def _look_for_run(context: Context, account: _Account) -> None:
    settings, counters = account.settings, context.counters
    messages = counters.hourly(account.tally("read"), 1)
    if (points := _points(context)) < settings.spam_points:
        return
    spam = counters.hourly(account.tally("spam"), 1)
    context.remarks.append(OUTBOUND_SPAM.because(f"it looks like spam, with {points:.1f} points"))
    if spam >= max(settings.spam_messages, _SHARE_OF_A_RUN * messages):
        run = OUTBOUND_SPAM_RUN.because(
            f"{spam} of its {max(messages, spam)} messages within an hour look like spam"
        )
        if settings.on_spam == "tempfail" and not context.is_turned_away:
            context.overrule(run, Ruling("tempfail", "origin", _SPAM_REPLY))
        else:
            context.remarks.append(run)


def _points(context: Context) -> float:
    """Zero for a message that cannot be read in time. Its recipients still count."""
    if context.veto and context.veto.is_certain and context.veto.ruling.stage == "virus":
        return LISTED_POINTS
    with suppress(LimitError, TimeoutError):
        aside = context.aside()
        for check, phase in _JUDGES:
            if not aside.is_settled:
                aside.clock.check()
                check.run(phase, aside)
        return aside.score + sum(reason.points for reason in aside.recipients[0].adjustment)
    return 0.0
