"""Reads the text form of Postfix's and Sendmail's alias maps."""

import re
from collections.abc import Iterator
from pathlib import Path

from postsift.engine.files import read_text
from postsift.engine.mail.addresses import canonical_address
from postsift.engine.settings.aliases import SEVERAL

_MAP_TYPE = re.compile(r"^(?:hash|btree|lmdb|cdb|dbm|texthash):")
_ENTRY = re.compile(r'("[^"]+"(?:@[^\s:,;]+)?|[^\s:,;"/]+)[\s:,;]\s*(\S.*)')
_COMMENT = re.compile(r"(?:^|\s)#.*")
_TARGET = re.compile(r'"[^"]*"|[^\s,;]+')
_MISTAKES = 50


def alias_file(name: str) -> str:
    """Admins copy the name from main.cf, with the type of the map in front."""
    return _MAP_TYPE.sub("", name)


def read_alias_file(path: Path) -> tuple[dict[str, str], list[str]]:
    """Each name's one target, and the mistakes. Of two entries the first holds, as in Postfix."""
    text = read_text(path)
    if "\0" in text:
        return {}, [f"{path}: this is the compiled map; name the text file that it was made from"]
    targets: dict[str, str] = {}
    mistakes = []
    for number, line in _logical_lines(text):
        if entry := _ENTRY.fullmatch(line):
            targets.setdefault(canonical_address(entry[1].replace('"', "")), _one_target(entry[2]))
        else:
            form = "an entry is a name and then its targets; patterns are not read"
            mistakes.append(f"{path}, line {number}: {line[:80]!r}: {form}")
    return targets, mistakes[:_MISTAKES]


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    start = 0
    parts: list[str] = []
    for number, line in enumerate([*text.split("\n"), "end"], 1):
        if not (content := _COMMENT.sub("", line).strip(" \t,;")):
            continue
        if parts and line[0].isspace():
            parts.append(content)
            continue
        if parts:
            yield start, " ".join(parts)
        start, parts = number, [content]


def _one_target(value: str) -> str:
    found = {each.strip('"').removeprefix("\\") for each in _TARGET.findall(value)}
    # A copy to a file is no other reader, but a program or an included list may reach anyone.
    readers = {canonical_address(each) for each in found if not each.startswith("/")}
    is_one = len(readers) == 1 and not any(each.startswith("|") or ":" in each for each in readers)
    return readers.pop() if is_one else SEVERAL
