"""What `policy block` means for the site's own users, whom only an entry for an address stops."""

from contextlib import suppress

from postsift.engine.checks.lists import addresses_of_login
from postsift.engine.errors import PostsiftError
from postsift.engine.feedback.suspensions import canonical_login, namesakes
from postsift.engine.origin.lists import Key, parse_entry
from postsift.engine.settings.policy import Policy
from postsift.engine.site import Site


def known_logins(site: Site) -> set[str]:
    """Empty if that cannot be told: a block entry must not depend on the database."""
    with suppress(PostsiftError, OSError):
        if site.databases.url or site.databases.local_path.exists():
            return {each.login for each in site.accounts.list()}
    return set()


def key_if_any(entry: str) -> Key | None:
    with suppress(ValueError):
        return parse_entry(entry)
    return None


def login_meant(entry: str, logins: set[str]) -> str:
    """The login that is named by an entry which is no address, and so could not stop it."""
    name = canonical_login(entry)
    if "@" in str(key_if_any(entry)):
        return ""
    if name in logins or "@" in name:
        return name if name in logins else ""
    if len(found := namesakes(name, logins)) > 1:
        raise PostsiftError(f"{entry} could be any of the logins {', '.join(found)}; name one")
    return found[0] if found else ""


def logins_missed(address: str, logins: set[str], policy: Policy) -> list[str]:
    """The address's namesakes that can still send under another address."""
    alike = namesakes(address, logins)
    if any(address in addresses_of_login(each, policy) for each in alike):
        return []
    return alike
