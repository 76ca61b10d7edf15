"""Checks the daemon, and what its user can do with the state and the database."""

import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from postsift.doctor.clamav import check_clamd
from postsift.doctor.diagnosis import NEEDS_ROOT, Diagnosis
from postsift.doctor.process import Process
from postsift.engine.checks.clamav import ClamavSettings
from postsift.engine.checks.gtube import GTUBE
from postsift.engine.errors import PostsiftError
from postsift.engine.settings.policy import Policy
from postsift.engine.state import SYSTEM_STATE, StateFolder
from postsift.engine.store.databases import Databases, sqlite_path
from postsift.milter.client import TRIAL_QUEUE_ID, MilterClient
from postsift.sockets import Address

_UNWRITABLE = """
    SELECT current_setting('transaction_read_only') = 'on' OR EXISTS (
        SELECT FROM unnest(ARRAY['history', 'corrections']) AS name,
            unnest(ARRAY['INSERT', 'UPDATE', 'DELETE']) AS action
        WHERE NOT has_table_privilege(to_regclass(name), action))"""


def check_daemon(address: Address, policy: Policy) -> Diagnosis:
    message = f"From: doctor@postsift.invalid\nSubject: postsift doctor\n\n{GTUBE}\n".encode()
    try:
        with MilterClient(address.connect(policy.actions.deadline + 5)) as client:
            # No client address, so that neither a list entry nor DNS has a say.
            client.connect("")
            client.mail("")
            client.rcpt("postmaster")
            outcome = client.send_message(message, TRIAL_QUEUE_ID)
    except PermissionError:
        return Diagnosis("problem", f"you may not use {address}", NEEDS_ROOT)
    except OSError as error:
        remedy = "Start it with `systemctl start postsift`, or name its address with --milter."
        return Diagnosis("problem", f"the daemon at {address} does not answer: {error}", remedy)
    if outcome.header("X-Spam-Flag"):
        return Diagnosis("ok", f"the daemon at {address} flags the GTUBE test message")
    if policy.actions.observe:
        return Diagnosis("warning", "the daemon answers, but only observes", "Set observe = false.")
    remedy = "Read its log with `journalctl -u postsift`, and see whether it uses this policy."
    return Diagnosis("problem", "the daemon did not flag the GTUBE test message", remedy)


def check_database(databases: Databases) -> Diagnosis:
    try:
        with databases.site_if_any(patience=5) or nullcontext() as database:
            name = database.name if database else None
        if databases.url and not sqlite_path(databases.url) and _is_read_only(databases.url):
            raise PostsiftError(f"{name}: this role may read the database, but not write to it")
    except (PostsiftError, OSError) as error:
        return Diagnosis("problem", str(error), "Mail is filtered, but `learn` and `history` fail.")
    return Diagnosis("ok", f"the database answers: {name}" if name else "there is no history yet")


def _service_of(databases: Databases, address: Address) -> tuple[Databases, str, int, int]:
    """The daemon's own databases, and its user's name, uid and gid."""
    if running := Process.listening_on(address):
        folder, url = running.path("state") or databases.state.folder, running.setting("database")
        databases, uid, gid = (
            Databases(StateFolder(folder), url or databases.url),
            running.uid,
            running.gid,
        )
    else:
        is_installed = databases.state.folder == SYSTEM_STATE
        ids = [(a.pw_uid, a.pw_gid) for a in pwd.getpwall() if a.pw_name == "postsift"]
        uid, gid = ids[0] if ids and is_installed else (os.geteuid(), os.getegid())
    user = next((account.pw_name for account in pwd.getpwall() if account.pw_uid == uid), str(uid))
    return databases, user, uid, gid


def check_clamd_for_service(
    settings: ClamavSettings, databases: Databases, address: Address
) -> Diagnosis:
    _, user, uid, gid = _service_of(databases, address)
    found = check_clamd(settings)
    if found.level == "problem" or os.geteuid() != 0 or uid == 0:
        return found
    with _acting_as(user, uid, gid):
        return check_clamd(settings, user)


def check_service_user(databases: Databases, address: Address) -> Iterator[Diagnosis]:
    """Root can open everything, so the checks are made again as the daemon's user."""
    databases, user, uid, gid = _service_of(databases, address)
    if os.geteuid() not in (0, uid):
        yield Diagnosis("warning", f"what {user} may open is not checked", NEEDS_ROOT)
        return
    needs = list(_needs(databases))
    _load_store(databases)
    with _acting_as(user, uid, gid):
        closed = [path for path, mode in needs if not os.access(path, mode, effective_ids=True)]
        database = None if closed else check_database(databases)
    if not database:
        remedy = f"Run `chown -R {user}: {closed[0]}`, and see that {user} may enter its folders."
        yield Diagnosis("problem", f"the service's user, {user}, may not use {closed[0]}", remedy)
    elif database.level == "problem":
        yield database._replace(text=f"for the service's user, {user}: {database.text}")
    else:
        yield Diagnosis("ok", f"the user {user} can write the state and the database")


def _load_store(databases: Databases) -> None:
    """Now, since the service's user may not be able to read the Python that doctor runs on."""
    shared = ["postgres"] if databases.url and find_spec("psycopg") else []
    for module in ("schema", "sqlite", *shared):
        import_module(f"postsift.engine.store.{module}")


def _needs(databases: Databases) -> Iterator[tuple[Path, int]]:
    """Each path that exists and that the service uses, with the access that it takes."""
    folders, files = [databases.state.folder], []
    for folder, _, names in os.walk(databases.state.models):
        folders.append(Path(folder))
        files += [(Path(folder, name), os.R_OK) for name in names]
    shared = sqlite_path(databases.url) if databases.url else None
    for path in filter(None, (databases.local_path, shared)):
        folders.append(path.parent)
        files += [(Path(f"{path}{end}"), os.R_OK | os.W_OK) for end in ("", "-wal", "-shm")]
    needs = [(folder, os.R_OK | os.W_OK | os.X_OK) for folder in folders] + files
    return ((path, mode) for path, mode in needs if os.path.exists(path))


@contextmanager
def _acting_as(user: str, uid: int, gid: int) -> Iterator[None]:
    if os.geteuid() == uid:
        yield
        return
    group, groups = os.getegid(), os.getgroups()
    try:
        os.initgroups(user, gid)
        os.setegid(gid)
        os.seteuid(uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)
        os.setgroups(groups)


def _is_read_only(url: str) -> bool:
    import psycopg

    try:
        with psycopg.connect(url, connect_timeout=5) as connection:
            return connection.execute(_UNWRITABLE).fetchone() == (True,)
    except psycopg.Error as error:  # its text could hold the password
        raise PostsiftError(f"the database failed: {type(error).__name__}") from error
