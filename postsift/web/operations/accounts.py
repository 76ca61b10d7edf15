"""The logins that send mail through the site."""

from datetime import datetime
from typing import Annotated, Literal, Self

import msgspec

from postsift.engine.site import accounts as site_accounts
from postsift.engine.site.deeds import Done
from postsift.web.operation import Asked, Visit, about, operation
from postsift.web.operations.messages import moment

_SHOWN = 500


class Account(msgspec.Struct):
    """`last_hour` and `today` count recipients. The other figures are for the last 35 days."""

    login: str
    state: Literal["active", "alert", "suspended"]
    alert: str | None
    changed_by: str | None
    changed: datetime | None
    last_hour: int
    today: int
    recipients: int
    messages: int
    spam: int
    stopped: int

    @classmethod
    def of(cls, account: site_accounts.Account) -> Self:
        (is_suspended, who, when), alert = account.suspension, account.open_alert
        return cls(
            login=account.login,
            state="suspended" if is_suspended else "alert" if alert else "active",
            alert=alert.text if alert else None,
            changed_by=who or None,
            changed=moment(when) if when else None,
            last_hour=account.last_hour,
            today=account.today.recipients,
            recipients=account.total.recipients,
            messages=account.total.messages,
            spam=account.total.spam,
            stopped=account.total.stopped,
        )


class Accounts(msgspec.Struct):
    accounts: list[Account]
    total: int


class LoginFilter(Asked):
    text: Annotated[str, about("Any part of the login.")] = ""


class Login(Asked):
    login: Annotated[str, about("The SMTP AUTH login.")]


@operation("GET", "/accounts")
def accounts(visit: Visit, asked: LoginFilter) -> Accounts:
    """Up to 500 logins: those with an alert first, then the suspended, then the busiest."""
    text = asked.text.strip().casefold()
    found = [each for each in visit.site.accounts.list() if text in each.login]
    return Accounts(list(map(Account.of, found[:_SHOWN])), len(found))


@operation("POST", "/accounts/suspend")
def suspend(visit: Visit, asked: Login) -> Done:
    """Defers all mail of a login."""
    return visit.deeds.suspend(asked.login, True)


@operation("POST", "/accounts/resume")
def resume(visit: Visit, asked: Login) -> Done:
    """Lets a login send again, and ends its alert."""
    return visit.deeds.suspend(asked.login, False)
