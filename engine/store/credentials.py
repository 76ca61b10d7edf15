"""The console's admins, their sessions and API tokens, and failed attempts to sign in."""

import hashlib
import secrets
import time
from typing import Literal, NamedTuple

from sqlalchemy import delete, func, insert, select

from postsift.engine.store.database import Database
from postsift.engine.store.tables import admins, attempts, credentials

Kind = Literal["session", "token"]
ATTEMPT_SECONDS = 600


class Credential(NamedTuple):
    name: str
    time: float
    until: float


class Failures(NamedTuple):
    """Within the last ATTEMPT_SECONDS."""

    of_client: int
    of_name: int
    of_both: int


def admin_names(database: Database) -> list[str]:
    return [row.name for row in database.rows(select(admins.c.name).order_by(admins.c.name))]


def password_hash(database: Database, name: str) -> str | None:
    found: str | None = database.value(select(admins.c.password).where(admins.c.name == name))
    return found


def set_password_hash(database: Database, name: str, password: str | None) -> None:
    """None removes the admin. Either way their sessions end, and their failures are forgotten."""
    with database.transaction():
        database.execute(delete(admins).where(admins.c.name == name))
        database.execute(delete(attempts).where(attempts.c.name == _digest(name)))
        revoke_all(database, "session", name)
        if password:
            database.execute(insert(admins).values(name=name, password=password))


def issue(database: Database, kind: Kind, name: str, seconds: float) -> str:
    """Returns the secret, of which only a hash is kept."""
    secret, now = secrets.token_hex(32), time.time()
    row = {"digest": _digest(secret), "kind": kind, "name": name, "time": now}
    with database.transaction():
        database.execute(delete(credentials).where(credentials.c.until < now))
        database.execute(insert(credentials).values(**row, until=now + seconds))
    return secret


def in_force(database: Database, kind: Kind, secret: str | None = None) -> list[Credential]:
    """All of a kind, or only the one with this secret."""
    query = select(*credentials.c[Credential._fields]).order_by(credentials.c.time)
    query = query.where(credentials.c.kind == kind, credentials.c.until > time.time())
    if secret is not None:
        query = query.where(credentials.c.digest == _digest(secret))
    return list(map(Credential._make, database.rows(query)))


def revoke(database: Database, secret: str) -> None:
    database.execute(delete(credentials).where(credentials.c.digest == _digest(secret)))


def revoke_all(database: Database, kind: Kind, name: str) -> int:
    theirs = credentials.c.kind == kind, credentials.c.name == name
    return database.execute(delete(credentials).where(*theirs))


def failures(database: Database, client: str, name: str) -> Failures:
    by_client, by_name = attempts.c.client == client, attempts.c.name == _digest(name)
    counts = (func.count().filter(each) for each in (by_client, by_name, by_client & by_name))
    is_recent = attempts.c.time > time.time() - ATTEMPT_SECONDS
    return Failures._make(database.rows(select(*counts).where(is_recent))[0])


def add_failure(database: Database, client: str, name: str) -> None:
    """The name is hashed, since people type their password into that field."""
    now = time.time()
    with database.transaction():
        database.execute(delete(attempts).where(attempts.c.time < now - ATTEMPT_SECONDS))
        database.execute(insert(attempts).values(time=now, client=client, name=_digest(name)))


def forget_failures(database: Database, client: str, name: str) -> None:
    theirs = attempts.c.client == client, attempts.c.name == _digest(name)
    database.execute(delete(attempts).where(*theirs))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
