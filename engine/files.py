"""Reads the text files that people edit, and writes files so that a crash leaves old or new."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import webencodings

from postsift.engine.errors import PostsiftError

Stamp = tuple[int, int, int, int] | None


class Verbatim(NamedTuple):
    """A file as text that can be written back byte for byte. Bad bytes are lone surrogates."""

    text: str
    encoding: str
    byte_order_mark: bytes

    @classmethod
    def read(cls, path: Path) -> "Verbatim":
        data = read_bytes(path)
        encoding = webencodings.decode(data, webencodings.UTF8)[1].name
        mark = "\ufeff".encode(encoding)
        mark = mark if data.startswith(mark) else b""
        try:
            return cls(data[len(mark) :].decode(encoding, _lossless(encoding)), encoding, mark)
        except UnicodeDecodeError as error:
            raise PostsiftError(f"{path}: not valid {encoding}: {error.reason}") from error

    def write(self, path: Path, text: str) -> None:
        data = text.encode(self.encoding, _lossless(self.encoding))
        write_atomically(path, self.byte_order_mark + data)


def _lossless(encoding: str) -> str:
    return "surrogateescape" if encoding == "utf-8" else "surrogatepass"


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise PostsiftError(f"{path}: cannot be read: {error.strerror}") from error


def read_text(path: Path) -> str:
    """UTF-8, or UTF-16 with a byte order mark. Any other byte becomes U+FFFD."""
    return with_plain_line_ends(webencodings.decode(read_bytes(path), webencodings.UTF8)[0])


def with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def stamp(path: Path) -> Stamp:
    """Changes whenever the file does."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def write_atomically(
    path: Path, data: bytes, mode: int = 0o644, inherit_owner: bool = True
) -> None:
    """An existing file keeps its mode and owner; a new one gets `mode` and its folder's owner."""
    path = path.resolve()
    exists = path.exists()
    like = (path if exists else path.parent).stat()
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fchmod(descriptor, like.st_mode & 0o777 if exists else mode)
            if os.geteuid() == 0 and (exists or inherit_owner):
                os.fchown(descriptor, like.st_uid, like.st_gid)
            os.fsync(descriptor)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    sync_folder(path.parent)


def make_folder(path: Path, mode: int = 0o755) -> None:
    """Root leaves the folder to its parent's owner, so that the service can still use it."""
    path.mkdir(mode, exist_ok=True)
    if os.geteuid() == 0:
        parent = path.parent.stat()
        os.chown(path, parent.st_uid, parent.st_gid, follow_symlinks=False)
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked_folder(path: Path, busy: str = "") -> Iterator[None]:
    """Waits for the lock, unless `busy` gives the text of the error to raise instead."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (fcntl.LOCK_NB if busy else 0))
        except BlockingIOError:
            raise PostsiftError(busy) from None
        yield
    finally:
        os.close(descriptor)


@contextmanager
def locked_if_free(path: Path) -> Iterator[bool]:
    """Gives whether this process has the lock."""
    with path.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True
