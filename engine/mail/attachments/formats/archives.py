"""7z, tar, ISO, cab and lha through libarchive, and what the other readers leave to it."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_int, c_void_p, cast, create_string_buffer, string_at
from typing import Any

# Left alone, the binding runs ldconfig and then a compiler to find the library.
os.environ.setdefault("LIBARCHIVE", "libarchive.so.13")

from libarchive import ArchiveError, ffi  # type: ignore[import-untyped]
from libarchive.read import ArchiveRead  # type: ignore[import-untyped]

from postsift.engine.mail.attachments import limits
from postsift.engine.mail.attachments.formats import Patience, Read
from postsift.engine.mail.attachments.formats.members import (
    Entry,
    Listing,
    crowded,
    encrypted,
    is_bomb,
)
from postsift.engine.mail.attachments.found import File

# The format is ours to pick: libarchive takes anything with a zip near its end for that zip.
_FORMATS = {
    "7zip": rb"7z\xbc",
    "cab": rb"MSCF",
    "rar": rb"Rar!\x1a\x07\0",
    "rar5": rb"Rar!",
    "zip_streamable": rb"PK[\x03\x07]",
    "iso9660": rb".{32769}CD001",
    "lha": rb"..-lh.-",
    "tar": rb"",
}
# Not "all": some other filters start programs.
_FILTERS = ("bzip2", "compress", "gzip", "lz4", "lzip", "xz", "zstd")
_is_encrypted = ffi.ffi("entry_is_encrypted", [c_void_p], c_int)
_buffer = create_string_buffer(1 << 18)


def read(file: File, patience: Patience) -> Iterator[Read]:
    """All names first, since contents may take more time than there is."""
    entries: list[Entry] = []
    unpacked = 0
    try:
        with opened(file.data) as archive:
            for each in _files(archive):
                entries.append(Entry(name_of(each), each.size or 0, _is_encrypted(each._entry_p)))
                unpacked += entries[-1].size
                # In a compressed stream, the next name lies behind this file's contents.
                is_long = archive.filter_names and (
                    patience.is_over or is_bomb(unpacked, len(file.data))
                )
                if is_long or len(entries) > limits.BOMB_FILES:
                    break
    except ArchiveError as error:
        if "encrypt" in str(error.msg).lower():  # the names are encrypted too
            yield encrypted(file)
    if len(entries) > limits.BOMB_FILES:
        yield crowded(file)
    listing = Listing(file, entries)
    yield from listing.report()
    yield from contents(file, listing, patience)


def contents(file: File, listing: Listing, patience: Patience) -> Iterator[File]:
    with opened(file.data) as archive:
        for each in _files(archive):
            if patience.is_over:
                return
            if _is_encrypted(each._entry_p):
                continue
            read_on = reader_of(archive, patience)
            yield listing.unpack(name_of(each), read_on)
            # Skipping the rest is one call, which would not stop when patience runs out.
            while not patience.is_over and read_on(len(_buffer)):
                pass
            if patience.is_over:
                return


@contextmanager
def opened(data: bytes, kind: str = "") -> Iterator[Any]:
    kind = kind or next(name for name, sign in _FORMATS.items() if re.match(sign, data, re.DOTALL))
    pointer = ffi.read_new()
    try:
        for name in _FILTERS:
            ffi.get_read_filter_function(name)(pointer)
        ffi.get_read_format_function(kind)(pointer)
        ffi.read_open_memory(pointer, cast(data, c_void_p), len(data))  # type: ignore[arg-type]
        yield ArchiveRead(pointer)
    finally:
        ffi.read_free(pointer)


def reader_of(archive: Any, patience: Patience) -> Callable[[int], bytes]:
    """Reads on in the current file, as far as it is whole and there is time."""

    def read_on(most: int) -> bytes:
        pieces: list[bytes] = []
        while most > 0 and not (pieces and patience.is_over):
            try:
                size = ffi.read_data(archive._pointer, _buffer, min(most, len(_buffer)))
            except ArchiveError:
                break
            if not size:
                break
            pieces.append(string_at(_buffer, size))
            most -= size
        return b"".join(pieces)

    return read_on


def name_of(entry: Any) -> str:
    name: str | bytes = entry.pathname or ""
    return name.decode(errors="replace") if isinstance(name, bytes) else name


def _files(archive: Any) -> Iterator[Any]:
    return (entry for entry in archive if not entry.isdir)
