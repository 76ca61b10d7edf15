"""Reads list files as editors and spreadsheets save them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from postsift.engine.files import Stamp, read_text, stamp
from postsift.engine.origin.lists import EntryList, Key, parse_entry

_COMMENT = re.compile(r"(?:^|\s)#.*")
_CELL_BREAK = re.compile(r"[,;\t]")
_NOT_BARE = re.compile(r"[\s#,;\"']")
_LOOKS_LIKE_AN_ENTRY = re.compile(r"@|\w\.\w|\w:\w*:|[*/]")
_MISTAKES = 50
_BAD_BYTE = "\ufffd"
_NOT_UTF_8 = "it is not UTF-8; retype it, or save the file as UTF-8"


class ListFile(NamedTuple):
    entries: EntryList
    mistakes: list[str]
    warnings: list[str]


_read: dict[Path, tuple[Stamp, ListFile]] = {}


def read_list_file(path: Path) -> ListFile:
    """Remembers each file, so that a policy edit does not reread a list of a million entries."""
    now = stamp(path)
    if now is None or path not in _read or _read[path][0] != now:
        _read[path] = now, _parse(path)
    return _read[path][1]


def line_entry(line: str) -> Key | None:
    """The entry on a line. A spreadsheet's other columns are notes, if none could be an entry."""
    if not _NOT_BARE.search(line):
        return parse_entry(line) if line else None
    entries, notes = [], []
    for cell in _cells(line):
        try:
            entries.append(parse_entry(cell))
        except ValueError as error:
            if "@" in cell or (not entries and _LOOKS_LIKE_AN_ENTRY.search(cell)):
                raise
            notes.append(error)
    if len(set(entries)) > 1:
        raise ValueError("it holds several entries, or a note that looks like one; put one a line")
    if notes and not entries:
        raise notes[0]
    return entries[0] if entries else None


def _cells(line: str) -> Iterator[str]:
    cells = _CELL_BREAK.split(_COMMENT.sub("", line.lstrip('"')))
    return filter(None, (cell.strip().strip("\"' \u200b") for cell in cells))


def _parse(path: Path) -> ListFile:
    found = ListFile(EntryList(str(path)), [], [])
    titles = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            if key := line_entry(line):
                found.entries.add(key, number)
        except ValueError as error:
            mistake = f"{path}, line {number}: {line.strip()[:80]!r}"
            if not found.entries.lines and not _LOOKS_LIKE_AN_ENTRY.search(line):
                titles.append((mistake, error))
            elif len(found.mistakes) < _MISTAKES:
                found.mistakes.append(f"{mistake}: {_NOT_UTF_8 if _BAD_BYTE in line else error}")
    for mistake, cause in titles[:_MISTAKES]:
        if found.entries.lines or len(titles) == 1:
            found.warnings.append(f"{mistake} is taken for a title, and skipped")
        else:
            found.mistakes.append(f"{mistake}: {cause}")
    return found
