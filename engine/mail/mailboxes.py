"""Streams the messages in a file, an mbox, a Maildir, a folder of those, or standard input."""

import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from postsift.engine.errors import PostsiftError
from postsift.engine.mail import stored
from postsift.engine.mail.enclosed import attached_messages, is_mail, without_report
from postsift.engine.mail.folders import discarded_part
from postsift.engine.mail.limits import MAX_STORED_BYTES, LimitError

# mboxo writers leave some body lines unquoted, so a separator must look like one: a sender and
# a whole date, or else no more than an address. The headers follow it.
_HEADERS = rb"(?=[!-9;-~]+:|>From |\r?\n)"
_SEPARATOR = (
    rb"From (?:[^\n]{0,300}?(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +(?:[A-Z][a-z]{2} +\d|\d\d? [A-Z])"
    rb"(?=[^\n]{0,30}\d{4})[^\n]{0,12}\d:\d\d[^\n]{0,80}\n"
    + _HEADERS
    + rb"|(?:-|\S+@\S+|MAILER-DAEMON)? ?\r?\n(?=[!-9;-~]+:))"
)
_FIRST_SEPARATOR = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,20}From (?![ \t]*:)[^\n]*\n" + _HEADERS)
_NEXT_SEPARATOR = re.compile(b"\n" + _SEPARATOR)
_QUOTED_FROM = re.compile(rb"\n>(?=>*From )")
_EXPUNGED = re.compile(rb"^X-Mozilla-Status: [0-9a-f]{3}[89a-f]\s", re.MULTILINE | re.IGNORECASE)
_FOLDER_DATA = b"Subject: DON'T DELETE THIS MESSAGE -- FOLDER INTERNAL DATA"
_INDEX_NAMES = re.compile(
    r"\.|dovecot[.-](?:index|uid|keywords|acl|mailbox|list|sieve|svbin)|courierimap|.*\.(?:msf|dat)$"
)
_NOT_MAIL = "is not mail: it begins with no header such as From, To or Subject"
_NONE_ATTACHED = "has no attached message; forward as an attachment, or leave out --attached"
log = logging.getLogger(__name__)


class Stored(NamedTuple):
    """`name` is the file, with `:N` for the Nth message of an mbox."""

    name: str
    raw: bytes


class OversizeError(PostsiftError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name}: the message is over the limit of {MAX_STORED_BYTES // 10**6} MB")


def read_paths(
    paths: Iterable[str | Path], to_learn: bool = False, as_ham: bool = False
) -> Iterator[Stored]:
    """`to_learn` lets only mail through. Otherwise a bare text passes for a message too.

    `as_ham` leaves out the Junk, the Trash and the deleted mail inside a folder.
    """
    mail = (each for path in _existing(paths) for each in _read_path(path, to_learn, as_ham))
    return (Stored(name, without_report(raw)) for name, raw in mail)


def read_attached(paths: Iterable[str | Path]) -> Iterator[Stored]:
    """The messages that are attached to each input, named with `#N`."""
    return (each for path in _existing(paths) for each in _attached_in(path))


def _existing(paths: Iterable[str | Path]) -> list[str]:
    names = [str(path) for path in paths]
    for path in names:
        if path != "-" and not os.path.exists(path):
            raise PostsiftError(f"{path}: no such file or folder")
    return names


def _attached_in(path: str) -> Iterator[Stored]:
    """One user's mistake does not hold up a mailbox of reports."""
    is_empty = True
    for name, raw in _read_path(path, to_learn=True):
        try:
            attached, complaint = attached_messages(raw), _NONE_ATTACHED
        except (LimitError, stored.UnreadableError) as error:
            attached, complaint = [], f"has attachments that cannot be read ({error})"
        if not attached and name == path:
            raise PostsiftError(f"{_spoken(path)}: {complaint}")
        if not attached:
            log.warning("%s is left out: it %s", name, complaint)
        for number, each in enumerate(attached, 1):
            is_empty = False
            yield Stored(f"{name}#{number}", each)
    if is_empty:
        raise PostsiftError(f"{_spoken(path)}: {_NONE_ATTACHED}")


def _read_path(path: str, to_learn: bool, as_ham: bool = False) -> Iterator[Stored]:
    in_folder, is_empty = os.path.isdir(path), True
    files = _folder_files(path) if in_folder else [path]
    for file in _not_discarded(files, path) if in_folder and as_ham else files:
        for each in _read_file(file, in_folder):
            if not to_learn or is_mail(each.raw):
                is_empty = False
                yield each
            elif in_folder or each.name != file:
                log.warning("%s is left out: it %s", each.name, _NOT_MAIL)
            else:
                raise PostsiftError(f"{_spoken(file)}: {_NOT_MAIL}")
    if is_empty:
        raise PostsiftError(f"{_spoken(path)}: holds no mail")


def _spoken(path: str) -> str:
    return "standard input" if path == "-" else path


def _read_file(file: str, in_folder: bool) -> Iterator[Stored]:
    try:
        with open(sys.stdin.fileno() if file == "-" else file, "rb", closefd=file != "-") as stream:
            yield from _read_chunks(file, stored.plain_chunks(stream), in_folder)
    except FileNotFoundError:
        return  # a mail client renamed it while the folder was being read
    except OSError as error:
        raise PostsiftError(f"{_spoken(file)}: cannot be read: {error}") from error
    except stored.UnreadableError as error:
        raise PostsiftError(f"{_spoken(file)}: {error}") from error


def _folder_files(folder: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise PostsiftError(f"{error.filename}: cannot be read: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        if "tmp" in folders and ("cur" in folders or "new" in folders):
            folders.remove("tmp")  # deliveries that are not finished
        folders.sort()
        for name in sorted(files):
            path = os.path.join(parent, name)
            if not _INDEX_NAMES.match(name) and os.path.isfile(path):
                yield path


def _not_discarded(files: Iterable[str], folder: str) -> Iterator[str]:
    named = set()
    for file in files:
        if not (part := discarded_part(Path(file).relative_to(folder))):
            yield file
        elif part not in named and part.parent.name != "cur":
            named.add(part)
            log.warning("%s is left out: it is no folder of good mail", folder / part)


def _read_chunks(name: str, chunks: Iterator[bytes], in_folder: bool) -> Iterator[Stored]:
    start = next(chunks, b"")
    stored.refuse_other_stores(start, archives_too=not in_folder)
    is_meant = not in_folder or _is_placed_as_mail(name)
    if separator := _FIRST_SEPARATOR.match(start):
        yield from _split_mbox(name, chunks, bytearray(start[separator.end() :]))
    elif start and (is_meant or is_mail(start) or stored.is_framed(start)):
        data = bytearray(start)
        for chunk in chunks:
            data += chunk
            if len(data) > MAX_STORED_BYTES:
                raise OversizeError(name)
        try:
            raw = stored.unframed(bytes(data))
        except stored.UnreadableError:
            if is_meant:
                raise
            return
        if is_meant or is_mail(raw):
            yield Stored(name, raw)


def _is_placed_as_mail(name: str) -> bool:
    return name.lower().endswith((".eml", ".msg")) or Path(name).parent.name in ("cur", "new")


def _split_mbox(name: str, chunks: Iterator[bytes], buffer: bytearray) -> Iterator[Stored]:
    number = searched = 0
    while True:
        found = _NEXT_SEPARATOR.search(buffer, searched)
        if (found.start() if found else len(buffer)) > MAX_STORED_BYTES:
            raise OversizeError(f"{name}:{number + 1}")
        if not found and (chunk := next(chunks, b"")):
            searched = max(len(buffer) - 1000, 0)
            buffer += chunk
            continue
        raw = bytes(buffer[: found.start() + 1] if found else buffer)
        number += 1
        top = raw[:1000].partition(b"\n\n")[0]
        if raw.strip() and not _EXPUNGED.search(top) and _FOLDER_DATA not in top:
            # The blank line before a separator belongs to the mbox.
            raw = (
                raw[:-2] if raw.endswith(b"\n\r\n") else raw[:-1] if raw.endswith(b"\n\n") else raw
            )
            yield Stored(f"{name}:{number}", _QUOTED_FROM.sub(b"\n", raw))
        if not found:
            return
        del buffer[: found.end()]
        searched = 0
