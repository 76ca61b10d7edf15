"""What the admin has said of a login, and the one spelling in which logins are compared."""

from collections.abc import Iterable
from typing import NamedTuple

_LOGIN_CHARS = 320


class Suspension(NamedTuple):
    """The last `accounts suspend` or `accounts resume` for a login."""

    is_suspended: bool = False
    who: str = ""
    time: float = 0.0


NEVER_SUSPENDED = Suspension()


def canonical_login(login: str) -> str:
    return login.strip().casefold()[:_LOGIN_CHARS]


def namesakes(name: str, logins: Iterable[str]) -> list[str]:
    """The logins that are the same up to any domain."""
    user = canonical_login(name).partition("@")[0]
    return sorted(each for each in logins if each.partition("@")[0] == user)


def tally_name(what: str, login: str, suspension: Suspension) -> str:
    """The name of one of a login's counts. It changes on `resume`, so that they start again."""
    return f"{what} {suspension.time:.3f} {login}"
