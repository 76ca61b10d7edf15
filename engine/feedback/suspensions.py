"""What the admin has said of a login, and the one spelling in which logins are compared."""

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


def tally_name(what: str, login: str, suspension: Suspension) -> str:
    """The name of one of a login's counts. It changes on `resume`, so that they start again."""
    return f"{what} {suspension.time:.3f} {login}"
