"""Writes the whole site into one file, while the daemon goes on."""

import grp
import logging
import os
import pwd
import tempfile
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import func, select

from postsift import __version__
from postsift.engine.care import archive
from postsift.engine.errors import PostsiftError
from postsift.engine.files import read_bytes, sync_folder
from postsift.engine.policy.load import PolicyError, load_policy
from postsift.engine.settings.policy import host_name
from postsift.engine.state import StateFolder
from postsift.engine.store import copying, tables
from postsift.engine.store.database import Database
from postsift.engine.store.databases import Databases
from postsift.engine.store.schema import migrate, version
from postsift.engine.store.sqlite import Sqlite

# For one statement, which may copy or delete a whole table.
PATIENCE = 3600.0
log = logging.getLogger(__name__)


class Contents(NamedTuple):
    verdicts: int
    corrections: int
    models: int
    policy_files: int


def back_up(databases: Databases, policy_file: Path | None, path: Path) -> Contents:
    state = databases.state
    if not state.folder.is_dir():
        raise PostsiftError(f"{state.folder}: no such state folder")
    _require_place(path)
    path, policy = path.resolve(), _policy_files(policy_file)
    described = [_described(each) for each in policy]
    manifest = archive.Manifest(
        archive.FORMAT, __version__, time.time(), host_name(), *_owners(state.folder), described
    )
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        copy, draft = Path(scratch, archive.DATABASE), Path(scratch, "draft")
        with databases.site_as_it_is(PATIENCE) or nullcontext() as database:
            if database and version(database):
                copying.snapshot(database, copy)
        with Sqlite(copy, 0, writes=not copy.exists()) as database:
            if not version(database):
                migrate(database)
            contents = contents_of(database, state, manifest)
        members = [(archive.policy_member(n), each) for n, each in enumerate(policy)]
        members += [(archive.DATABASE, copy), *_state_files(state, Path(scratch))]
        archive.write(draft, manifest, members)
        os.replace(draft, path)
    sync_folder(path.parent)
    return contents


def contents_of(database: Database, state: StateFolder, manifest: archive.Manifest) -> Contents:
    verdicts = database.value(select(func.count()).select_from(tables.history))
    corrections = database.value(select(func.count(tables.corrections.c.is_spam)))
    models = {row.model for row in database.rows(select(tables.model_files.c.model))}
    return Contents(
        verdicts, corrections, len(models.union(state.model_names())), len(manifest.policy)
    )


def _require_place(path: Path) -> None:
    if not path.parent.is_dir():
        raise PostsiftError(f"{path.parent}: no such folder")
    if not os.access(path.resolve().parent, os.W_OK):
        raise PostsiftError(f"{path.parent}: this user cannot write there")
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise PostsiftError(f"{path}: a backup is one plain file; name that file")
    if path.exists() and path.stat().st_size and not archive.is_backup(path):
        raise PostsiftError(f"{path} is there and is no backup, so it is not written over")


def _policy_files(policy_file: Path | None) -> list[Path]:
    try:
        files = load_policy(policy_file).files
    except PolicyError as error:
        log.warning("the policy has mistakes, so some of its list files may be missing")
        files = tuple(filter(Path.is_file, error.files))
    return list(dict.fromkeys(Path(os.path.abspath(each)) for each in files))


def _described(path: Path) -> archive.PolicyFile:
    return archive.PolicyFile(str(path), path.stat().st_mode & 0o777, *_owners(path))


def _owners(path: Path) -> tuple[str, str]:
    """By name, since the numbers differ between hosts."""
    owner = group = ""
    with suppress(KeyError):
        owner = pwd.getpwuid(path.stat().st_uid).pw_name
        group = grp.getgrgid(path.stat().st_gid).gr_name
    return owner, group


def _state_files(state: StateFolder, scratch: Path) -> Iterator[tuple[str, Path]]:
    """The pointer is read first, so that the model which it names is among the files."""
    state.names_in_use()  # says so if the folder cannot be read
    if state.pointer.is_file() and not state.pointer.is_symlink():
        (scratch / "current").write_bytes(read_bytes(state.pointer))
        yield "models/current", scratch / "current"
    for path in sorted([*state.folder.glob("models/*/*"), *state.folder.glob("training/*")]):
        name = str(path.relative_to(state.folder))
        # Root must not follow a link that the service's user has put there.
        is_link = path.is_symlink() or path.parent.is_symlink()
        if archive.STATE_FILE.fullmatch(name) and is_link:
            log.warning("%s is reached by a link, and is left out", path)
        elif archive.STATE_FILE.fullmatch(name) and path.is_file():
            yield name, path
