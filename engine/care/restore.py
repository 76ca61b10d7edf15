"""Puts a backup in the place of a site.

All is unpacked, checked and migrated in a folder of its own first. The files are then exchanged
within the shared database's transaction, and put back if anything fails.
"""

import filecmp
import grp
import os
import pwd
import secrets
import shutil
from contextlib import ExitStack, suppress
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import delete, text

from postsift.engine.care import archive
from postsift.engine.care.archive import Manifest, PolicyFile, Unsound
from postsift.engine.care.backup import PATIENCE, Contents, contents_of
from postsift.engine.errors import PostsiftError, StoreError
from postsift.engine.files import locked_folder, sync_folder, write_atomically
from postsift.engine.policy.load import load_policy
from postsift.engine.state import StateFolder
from postsift.engine.store import copying, tables
from postsift.engine.store.courier import RESTORED
from postsift.engine.store.database import Database
from postsift.engine.store.databases import LOCAL_COPY, OWN_FILE, Databases
from postsift.engine.store.models import Models
from postsift.engine.store.schema import migrate, set_setting, setting, version
from postsift.engine.store.sqlite import Sqlite

_FOLDERS = {"models": (0o755, 0o644), "training": (0o700, 0o600)}
# SQLite would run these.
_CODE = text("SELECT name FROM sqlite_master WHERE type NOT IN ('table', 'index')")


class Restored(NamedTuple):
    manifest: Manifest
    contents: Contents
    notes: list[str]


class _Placed(NamedTuple):
    source: Path
    target: Path
    was: PolicyFile


def restore(databases: Databases, policy_file: Path, path: Path, overwrites: bool) -> Restored:
    state = databases.state
    is_new = not state.folder.exists()
    state.folder.mkdir(0o700, parents=True, exist_ok=True)
    try:
        with locked_folder(state.folder, busy="training, an erasure or another restore is running"):
            _require_stopped(state)
            return _restore(databases, Path(os.path.abspath(policy_file)), path, overwrites, is_new)
    except BaseException as error:
        if is_new:
            with suppress(OSError):
                state.folder.rmdir()
        if isinstance(error, Unsound):
            raise PostsiftError(f"{path}: {error}. Nothing was changed.") from error
        raise


def _restore(
    databases: Databases, policy_file: Path, path: Path, overwrites: bool, is_new: bool
) -> Restored:
    state = databases.state
    work = state.replaced.parent
    if work.is_symlink():  # the service's user can write here, and root must not follow
        work.unlink()
    work.mkdir(0o700, exist_ok=True)
    staged = StateFolder(work / "staged")
    # After a crash the mark stays until a restore has gone through.
    is_half_done = state.replaced.exists()
    shutil.rmtree(staged.folder, ignore_errors=True)
    try:
        staged.folder.mkdir(0o700)
        manifest = archive.unpack(path, staged.folder)
        with Sqlite(staged.folder / archive.DATABASE, 0, writes=False) as source:
            contents = _prepare(source, staged, manifest, is_shared=bool(databases.url))
            placed, notes = _places(manifest, staged.folder, policy_file)
            if not overwrites:
                _require_nothing_to_lose(databases, placed, policy_file)
            if is_new:
                _give(state.folder, manifest.owner, manifest.group)
            _exchange(databases, source, staged, placed)
        is_half_done = False
    finally:
        shutil.rmtree(staged.folder if is_half_done else work, ignore_errors=True)
    try:
        load_policy(policy_file if manifest.policy else None)
    except PostsiftError as error:
        notes.append(f"The daemon will not start until the policy is mended: {error}")
    return Restored(manifest, contents, notes)


def _require_stopped(state: StateFolder) -> None:
    if state.is_served():
        raise PostsiftError(
            f"the daemon is running on {state.folder}; stop it first: systemctl stop postsift"
        )


def _prepare(
    source: Database, staged: StateFolder, manifest: Manifest, is_shared: bool
) -> Contents:
    """Brings it to today's format, with models and training sets where the site will seek them."""
    try:
        if source.value(_CODE) or not version(source):
            raise Unsound("its database is not one of postsift's")
        migrate(source)
        if not (setting(source, "change").isdecimal() and setting(source, "clock")):
            raise Unsound("its database lacks its settings")
        contents, models = contents_of(source, staged, manifest), Models(staged, source)
        if is_shared:
            models.publish_all()
            models.follow()
            set_setting(source, RESTORED, secrets.token_hex(8))
        else:
            models.fetch_all()
            for table in (tables.model_files, tables.training_sets):
                source.execute(delete(table))
            set_setting(source, "models", "")
            with Databases(staged).local() as own, own.transaction():
                copying.replace_all(source, own)
        staged.load_model()
    except (PostsiftError, ValueError) as error:
        raise Unsound(str(error).replace(f"{staged.folder}/", "")) from error
    return contents


def _places(manifest: Manifest, staged: Path, policy_file: Path) -> tuple[list[_Placed], list[str]]:
    """Only the policy's own folder is written to. Other files, such as the MTA's, go aside."""
    placed, notes = [], []
    for number, was in enumerate(manifest.policy):
        source, path = staged / archive.policy_member(number), Path(was.path)
        folder = Path(manifest.policy[0].path).parent
        inner = path.relative_to(folder) if path.is_relative_to(folder) else None
        if not number:
            target = policy_file
        elif inner and inner.parts and not any(part.startswith(".") for part in inner.parts):
            target = policy_file.parent / inner
        elif _is_same(source, path):
            continue
        else:
            target = policy_file.parent / "restored" / path.relative_to("/")
            fault = "differs from the backup's" if os.path.exists(path) else "is missing"
            notes.append(f"{path} {fault}, and is not postsift's to write. A copy is at {target}.")
        if not _is_same(source, target):
            placed.append(_Placed(source, target, was))
    return placed, notes


def _is_same(source: Path, other: Path) -> bool:
    with suppress(OSError):
        return filecmp.cmp(source, other, shallow=False)
    return False


def _require_nothing_to_lose(
    databases: Databases, placed: list[_Placed], policy_file: Path
) -> None:
    state = databases.state
    found = [str(state.folder / name) for name in _FOLDERS if any(state.folder.glob(f"{name}/*"))]
    for connect in (databases.site_as_it_is, databases.local_if_any)[: 2 if databases.url else 1]:
        try:
            if database := connect():
                with database:
                    found += [database.name] * _holds_anything(database)
        except StoreError as error:
            found.append(str(error))
    default = Path(str(files("postsift.policies") / "default.toml"))
    for each in placed:
        if each.target.exists() and not (
            each.target == policy_file and _is_same(default, each.target)
        ):
            found.append(str(each.target))
    if found:
        listed = "".join(f"\n  {each}" for each in found)
        raise PostsiftError(f"nothing was changed; give --force to write over:{listed}")


def _holds_anything(database: Database) -> bool:
    found = version(database)
    return copying.has_content(database) if found == tables.FORMAT else found > 0


def _exchange(
    databases: Databases, source: Database, staged: StateFolder, placed: list[_Placed]
) -> None:
    state, own = databases.state, LOCAL_COPY if databases.url else OWN_FILE
    _set_modes(staged, state.folder.stat())
    with databases.shared(PATIENCE) as shared, ExitStack() as undo:
        with ExitStack() as commit:
            if shared:
                commit.enter_context(shared.transaction())
                copying.replace_all(source, shared)
            state.replaced.mkdir(0o700, exist_ok=True)
            aside = state.replaced / secrets.token_hex(4)
            aside.mkdir()
            sync_folder(state.replaced.parent)
            _require_stopped(state)  # from here on it will not start
            for name in (f"{own}-wal", f"{own}-shm", own, *_FOLDERS):
                _move(state.folder / name, aside / name, undo)
            for name in (own, *_FOLDERS):
                _move(staged.folder / name, state.folder / name, undo)
            for each in placed:
                _write(each, undo)
            sync_folder(state.folder)
        undo.pop_all()


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    if os.path.lexists(source):
        os.rename(source, target)
        undo.callback(os.rename, target, source)


def _write(placed: _Placed, undo: ExitStack) -> None:
    target = placed.target
    for folder in reversed([each for each in target.parents if not each.exists()]):
        folder.mkdir()
        folder.chmod(0o755)
        undo.callback(folder.rmdir)
    before = target.read_bytes() if target.exists() else None
    write_atomically(target, placed.source.read_bytes(), placed.was.mode & 0o664 | 0o400)
    if before is None:
        undo.callback(target.unlink)
        _give(target, placed.was.owner, placed.was.group)
    else:
        undo.callback(write_atomically, target, before)


def _set_modes(staged: StateFolder, like: os.stat_result) -> None:
    modes = {staged.folder / OWN_FILE: 0o600}
    for name, (of_folders, of_files) in _FOLDERS.items():
        for path in (staged.folder / name, *staged.folder.glob(f"{name}/**/*")):
            modes[path] = of_folders if path.is_dir() else of_files
    for path in filter(Path.exists, modes):
        path.chmod(modes[path])
        if os.geteuid() == 0:
            os.chown(path, like.st_uid, like.st_gid)


def _give(path: Path, owner: str, group: str) -> None:
    """To the user and the group of these names, as far as this host has them."""
    if os.geteuid() == 0:
        with suppress(KeyError, ValueError):
            os.chown(path, pwd.getpwnam(owner).pw_uid, -1)
        with suppress(KeyError, ValueError):
            os.chown(path, -1, grp.getgrnam(group).gr_gid)
