"""The backup file: a ZIP archive whose comment, its last 64 bytes, is the SHA-256 of the rest."""

import hashlib
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import msgspec

from postsift.engine.errors import PostsiftError

FORMAT = 1
DATABASE = "database.sqlite"
_MANIFEST = "postsift-backup.json"
_MANIFEST_BYTES = 1_000_000
_CHECKSUM_BYTES = 64
_BLOCK = 1 << 20
_PLAIN = r"\w[\w.-]{0,100}"
STATE_FILE = re.compile(rf"models/(?:current|\d{{8}}-\d{{6}}/{_PLAIN})|training/{_PLAIN}", re.ASCII)


class PolicyFile(msgspec.Struct, frozen=True):
    # Where it was. Nothing is ever written there on the archive's word alone.
    path: str
    mode: int
    owner: str
    group: str


class Manifest(msgspec.Struct, frozen=True):
    format: int
    release: str
    time: float
    host: str
    # Of the state folder.
    owner: str
    group: str
    # The policy first. Each is stored as `policy_member` of its place in this list.
    policy: list[PolicyFile]


class _Versioned(msgspec.Struct):
    format: int


class Unsound(Exception):
    """The text says what is wrong with an archive."""


def policy_member(number: int) -> str:
    return f"policy/{number}"


def write(path: Path, manifest: Manifest, members: Iterable[tuple[str, Path]]) -> None:
    with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "w+b") as file:
        with zipfile.ZipFile(
            file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as archive:
            archive.writestr(_MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)))
            for name, source in members:
                archive.write(source, name)
            archive.comment = bytes(_CHECKSUM_BYTES)
        file.write(_checksum(file))
        file.flush()
        os.fsync(file.fileno())


def is_backup(path: Path) -> bool:
    """Also true of one that is cut short."""
    with path.open("rb") as file:
        return _starts_like_one(file)


def unpack(path: Path, folder: Path) -> Manifest:
    """Into an empty folder, as plain private files."""
    with path.open("rb") as file:
        if not _starts_like_one(file):
            raise PostsiftError(f"{path}: this is no backup that `postsift backup` made")
        if _checksum(file) != file.read():
            raise Unsound("it fails its checksum, so it is damaged or cut short")
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = _manifest(archive)
                for member in _members(archive, manifest, shutil.disk_usage(folder).free):
                    _extract(archive, member, folder / member.filename)
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
            raise Unsound(f"it cannot be unpacked: {error}") from error
    return manifest


def _starts_like_one(file: IO[bytes]) -> bool:
    start = file.read(30 + len(_MANIFEST))
    return start.startswith(b"PK") and start.endswith(_MANIFEST.encode())


def _checksum(file: IO[bytes]) -> bytes:
    """Leaves the file at the place of the checksum."""
    left, digest = max(file.seek(0, os.SEEK_END) - _CHECKSUM_BYTES, 0), hashlib.sha256()
    file.seek(0)
    while block := file.read(min(left, _BLOCK)):
        digest.update(block)
        left -= len(block)
    return digest.hexdigest().encode()


def _manifest(archive: zipfile.ZipFile) -> Manifest:
    for member in archive.infolist():
        # Python sets no bound on what the other methods unpack in one step.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Unsound(f"{member.filename[:80]!r} is packed by another method than deflate")
    if _MANIFEST not in archive.namelist():
        raise Unsound(f"{_MANIFEST} is missing")
    with archive.open(_MANIFEST) as file:
        text = file.read(_MANIFEST_BYTES)
    try:
        if (found := msgspec.json.decode(text, type=_Versioned).format) != FORMAT:
            raise Unsound(f"it has format {found}, but this postsift reads {FORMAT}; upgrade")
        manifest = msgspec.json.decode(text, type=Manifest)
    except msgspec.DecodeError as error:
        raise Unsound(f"{_MANIFEST}: {error}") from error
    for file_of_policy in manifest.policy:
        if not re.fullmatch(r"(?:/(?!\.\.?(?:/|\Z))[^/\0]+)+", file_of_policy.path):
            raise Unsound(f"{file_of_policy.path[:80]!r} is no plain, absolute path")
    if not 0 <= manifest.time < 2**36:
        raise Unsound(f"its time is {manifest.time}")
    return manifest


def _members(archive: zipfile.ZipFile, manifest: Manifest, room: int) -> list[zipfile.ZipInfo]:
    needed = {_MANIFEST, DATABASE, *map(policy_member, range(len(manifest.policy)))}
    seen = set()
    for name in archive.namelist():
        if name in seen or not (name in needed or STATE_FILE.fullmatch(name)):
            raise Unsound(f"it holds {name[:80]!r}, which has no place in a backup")
        seen.add(name)
    if missing := needed - seen:
        raise Unsound(f"{min(missing)} is missing")
    # The database is there twice for a while.
    size = sum(each.file_size for each in archive.infolist()) + archive.getinfo(DATABASE).file_size
    if size > room:
        raise Unsound(f"it needs {size / 1e6:,.0f} MB, and the disk has {room / 1e6:,.0f} MB free")
    return archive.infolist()


def _extract(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with archive.open(member) as source, open(descriptor, "wb") as target:
        shutil.copyfileobj(source, target, _BLOCK)
        target.flush()
        os.fsync(descriptor)
