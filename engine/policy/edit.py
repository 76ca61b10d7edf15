"""Adds and removes list entries, leaving every other byte of each file as it was."""

import re
import tomllib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from postsift.engine.errors import PostsiftError
from postsift.engine.files import Verbatim, locked_folder, read_text, with_plain_line_ends
from postsift.engine.origin.lists import Key, parse_entry
from postsift.engine.policy.list_files import line_entry
from postsift.engine.policy.load import parse_policy
from postsift.engine.policy.splice import Keys, Splicer

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")


def edit_list(path: Path, name: str, entry: str, recipient: str | None, remove: bool) -> list[Path]:
    """Returns the files that changed: none if the entry was already there, or was not."""
    key = _parsed(entry)
    # The folder is locked, since the file itself is replaced.
    with locked_folder(path.resolve().parent):
        source = Verbatim.read(path)
        text = source.text
        parse_policy(text, path)
        document = _document(text)
        keys, table = _table_of(document, recipient)
        keys += (_spelling(table, name),)
        entries = table.setdefault(keys[-1], [])
        present = [index for index, given in enumerate(entries) if _parsed(given) == key]
        changed = []
        if remove:
            for index in reversed(present):
                del entries[index]
                text = _first_to_mean(document, [Splicer(text).without_item(keys, index)], path)
            files = (path.parent / n for n in table.get(_spelling(table, f"{name}_files"), []))
            changed = [file for file in files if _remove_from_file(file, key)]
        elif not present:
            entries.append(entry.strip())
            text = _first_to_mean(document, Splicer(text).with_item(keys, entry.strip()), path)
        if text != source.text:
            parse_policy(text, path)
            source.write(path, text)
            changed.append(path)
        return changed


def _parsed(entry: str) -> Key:
    try:
        return parse_entry(entry)
    except ValueError as error:
        raise PostsiftError(f"{entry!r}: {error}") from error


def _document(text: str) -> dict[str, Any]:
    return tomllib.loads(with_plain_line_ends(text))


def _table_of(document: dict[str, Any], recipient: str | None) -> tuple[Keys, dict[str, Any]]:
    """The table that holds the lists, added if it is missing, and its keys as they are written."""
    outer = _spelling(document, "recipients" if recipient else "origin")
    table = document.setdefault(outer, {})
    if not recipient:
        return (outer,), table
    inner = _spelling(table, recipient.lower(), _parsed)
    return (outer, inner), table.setdefault(inner, {})


def _spelling(table: dict[str, Any], name: str, meaning: Callable[[str], Key] = str.lower) -> str:
    return next((key for key in table if meaning(key) == meaning(name)), name)


def _first_to_mean(document: dict[str, Any], texts: Iterable[str], path: Path) -> str:
    for text in texts:
        with suppress(tomllib.TOMLDecodeError):
            if _document(text) == document:
                return text
    raise PostsiftError(f"{path}: the list cannot be changed on its own; edit the file by hand")


def _remove_from_file(path: Path, key: Key) -> bool:
    doomed = {at for at, line in enumerate(read_text(path).split("\n")) if _holds(line, key)}
    if doomed:
        source = Verbatim.read(path)
        lines = enumerate(_LINE.findall(source.text))
        source.write(path, "".join(line for at, line in lines if at not in doomed))
    return bool(doomed)


def _holds(line: str, key: Key) -> bool:
    with suppress(ValueError):  # a title
        return line_entry(line) == key
    return False
