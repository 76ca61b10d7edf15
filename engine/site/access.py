"""Who may use the console: admins, holders of a token, and readers of a digest.

It needs the `web` extra.
"""

import re
import threading
from dataclasses import dataclass
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from postsift.engine.errors import NotFound, PostsiftError
from postsift.engine.networks import parse_ip
from postsift.engine.settings.web import WebSettings
from postsift.engine.site import Site
from postsift.engine.store import audit, credentials, mailbox_links
from postsift.engine.store.audit import Actor
from postsift.engine.store.credentials import Credential, Failures
from postsift.engine.store.database import Database

SESSION_SECONDS = 12 * 3600
SHORTEST_PASSWORD = 10
_MOST = Failures(of_client=20, of_name=20, of_both=5)
_SIGN_IN = "sign-in"
_NAME = re.compile(r"[a-z0-9][a-z0-9_.@-]{0,63}")
_hasher = PasswordHasher()
# One at a time: each takes 64 MB, and attempts that ran together would all pass the limit.
_signing_in = threading.Lock()


class WrongPassword(PostsiftError):
    """Or no such name, which must look the same."""


class TooManyAttempts(PostsiftError):
    retry_seconds = credentials.ATTEMPT_SECONDS


@dataclass(frozen=True)
class Access:
    site: Site

    def admins(self) -> list[str]:
        with self.site.databases.site() as database:
            return credentials.admin_names(database)

    def add_admin(self, name: str, password: str, actor: Actor) -> str:
        """Or gives one a new password. Returns what was done."""
        name = _checked(name)
        if len(password) < SHORTEST_PASSWORD:
            raise PostsiftError(
                f"the password has {len(password)} characters, and needs {SHORTEST_PASSWORD}"
            )
        hashed = _hasher.hash(password)
        with self.site.databases.site() as database, database.transaction():
            is_new = not credentials.password_hash(database, name)
            credentials.set_password_hash(database, name, hashed)
            done = f"Added the admin {name}." if is_new else f"Gave {name} a new password."
            return audit.add(database, actor, "access", done).text

    def remove_admin(self, name: str, actor: Actor) -> str:
        name = _checked(name)
        with self.site.databases.site() as database, database.transaction():
            if not credentials.password_hash(database, name):
                raise NotFound(f"there is no admin {name}; `postsift web user list` names them")
            credentials.set_password_hash(database, name, None)
            tokens = credentials.revoke_all(database, "token", name)
            done = f"Removed the admin {name}{', and the tokens of that name' * bool(tokens)}."
            return audit.add(database, actor, "access", done).text

    def sign_in(self, name: str, password: str, client: str) -> str:
        """Returns the secret of a new session."""
        actor, network = Actor(name.strip().lower().replace("\0", " "), client), _network_of(client)
        with _signing_in, self.site.databases.site() as database:
            _require_attempts_left(database, actor, network)
            known = credentials.password_hash(database, actor.name)
            # An unknown name takes as long as a wrong password.
            if not (_is_right(known or _decoy(), password) and known):
                credentials.add_failure(database, network, actor.name)
                who = actor if known else Actor("(unknown name)", client)
                audit.add(database, who, "failed sign-in", "Failed to sign in.")
                raise WrongPassword("the name or the password is wrong")
            credentials.forget_failures(database, network, actor.name)
            audit.add(database, actor, _SIGN_IN, "Signed in.")
            return credentials.issue(database, "session", actor.name, SESSION_SECONDS)

    def sign_out(self, secret: str, actor: Actor) -> None:
        with self.site.databases.site() as database:
            credentials.revoke(database, secret)
            audit.add(database, actor, "sign-out", "Signed out.")

    def holder(self, kind: credentials.Kind, secret: str) -> str | None:
        with self.site.databases.site() as database:
            return next((each.name for each in credentials.in_force(database, kind, secret)), None)

    def new_token(self, name: str, days: int, actor: Actor) -> str:
        name = _checked(name)
        with self.site.databases.site() as database, database.transaction():
            audit.add(database, actor, "access", f"Made the token {name}, for {days} days.")
            return credentials.issue(database, "token", name, days * 86400)

    def tokens(self) -> list[Credential]:
        with self.site.databases.site() as database:
            return credentials.in_force(database, "token")

    def revoke_tokens(self, name: str, actor: Actor) -> str:
        name = _checked(name)
        with self.site.databases.site() as database, database.transaction():
            if not credentials.revoke_all(database, "token", name):
                raise NotFound(f"there is no token {name}; `postsift web token --list` names them")
            return audit.add(database, actor, "access", f"Revoked every token {name}.").text

    def link_for(self, address: str, actor: Actor) -> str:
        address = self.site.policy.mailbox_of(address)
        with self.site.databases.site() as database:
            if not (
                link := mailbox_links.link_for(database, address, self.site.policy[WebSettings])
            ):
                raise PostsiftError("set `url` under [web] in the policy to the console's address")
            audit.add(database, actor, "access", f"Made a link to the mail of {address}.")
            return link

    def mailbox_of(self, token: str) -> str | None:
        with self.site.databases.site() as database:
            return mailbox_links.address_in(database, token)

    def cookie_key(self) -> str:
        with self.site.databases.site() as database:
            # Made now, so that checking a link never has to write.
            mailbox_links.site_key(database, "links")
            return mailbox_links.site_key(database, "cookies")


def _require_attempts_left(database: Database, actor: Actor, network: str) -> None:
    """Strangers who guess at a name cannot lock its owner out of their usual place."""
    failed = credentials.failures(database, network, actor.name)
    if (
        failed.of_both >= _MOST.of_both
        or failed.of_client >= _MOST.of_client
        or (failed.of_name >= _MOST.of_name and not audit.has_done(database, actor, _SIGN_IN))
    ):
        minutes = credentials.ATTEMPT_SECONDS // 60
        raise TooManyAttempts(f"too many attempts have failed; try again in {minutes} minutes")


def _network_of(client: str) -> str:
    """With IPv6, anybody has a whole /64."""
    ip = parse_ip(client)
    return str(ip.widened(64)) if ip and not ip.is_v4 else client


def _is_right(hashed: str, password: str) -> bool:
    try:
        return _hasher.verify(hashed, password)
    except (VerificationError, InvalidHashError):
        return False


@cache
def _decoy() -> str:
    return _hasher.hash("")


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name.lower()):
        raise PostsiftError(f"{name[:70]!r} is no name; use up to 64 letters, digits and _ . @ -")
    return name.lower()
