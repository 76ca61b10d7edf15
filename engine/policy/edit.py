"""Adds and removes list entries, leaving every other byte of each file as it was."""

import json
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
        keys, table = _place_of(document, "origin", name, recipient)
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
            text = _first_to_mean(document, Splicer(text).with_items(keys, [entry.strip()]), path)
        if text != source.text:
            parse_policy(text, path)
            source.write(path, text)
            changed.append(path)
        return changed


def with_items(text: str, path: Path, name: str, items: list[str], recipient: str | None) -> str:
    """The text, with more in one of the arrays of `[origin]` or of a recipient."""
    document = _document(text)
    keys, table = _place_of(document, "origin", name, recipient)
    table.setdefault(keys[-1], []).extend(items)
    return _first_to_mean(document, Splicer(text).with_items(keys, items), path)


def with_value(
    text: str, path: Path, section: str, name: str, value: float | str, recipient: str | None
) -> str:
    document = _document(text)
    keys, table = _place_of(document, section, name, recipient)
    table[keys[-1]] = value
    return _first_to_mean(document, Splicer(text).with_value(keys, json.dumps(value)), path)


def _parsed(entry: str) -> Key:
    try:
        return parse_entry(entry)
    except ValueError as error:
        raise PostsiftError(f"{entry!r}: {error}") from error


def _document(text: str) -> dict[str, Any]:
    return tomllib.loads(with_plain_line_ends(text))


def _place_of(
    document: dict[str, Any], section: str, name: str, recipient: str | None
) -> tuple[Keys, dict[str, Any]]:
    """A setting's keys as they are written, and its table, which is added if it is missing."""
    keys: Keys = (_spelling(document, "recipients" if recipient else section),)
    table = document.setdefault(keys[0], {})
    if recipient:
        keys += (_spelling(table, recipient.lower(), _parsed),)
        table = table.setdefault(keys[1], {})
    return (*keys, _spelling(table, name)), table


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
