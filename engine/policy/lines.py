"""Finds the line of a key or a list entry in a TOML text, which tomllib does not keep."""

import re
from pathlib import Path
from typing import Literal

from postsift.engine.policy.splice import TOKEN

_STRAY_BYTE = re.compile("[\ud800-\udfff]")
_WORD = re.compile(r"""#.*|"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|([\w-]+)""")


class LineFinder:
    def __init__(self, text: str) -> None:
        # Each word or string, with the words of the table header and key that it stands under.
        self._places: dict[str, list[tuple[int, frozenset[str]]]] = {}
        table: list[str] = []
        context: frozenset[str] = frozenset()
        rules = 0
        for number, line in enumerate(text.split("\n"), 1):
            words = [word.strip().lower() for word in map("".join, _WORD.findall(line)) if word]
            if line.lstrip().startswith("["):
                rules += words == ["rules"]
                table = [*words, str(rules)] if words == ["rules"] else words
                context = frozenset(table)
            elif re.match(r"""\s*[^\s"'#=][^#=]*=""", line):
                context = frozenset(table + words[:3])
            for word in words:
                self._places.setdefault(word, []).append((number, context))

    def find(self, *path: str) -> int:
        """The line of the last name in a path such as table, key, entry."""
        names = [name.strip().lower() for name in path]
        while names and names[-1] not in self._places:
            names.pop()
        if not names:
            return 1

        def fit(place: tuple[int, frozenset[str]]) -> tuple[int, int]:
            return len(place[1].intersection(names[:-1])), -len(place[1] - set(names))

        return max(self._places[names[-1]][:100], key=fit)[0]


def stray_bytes(text: str, path: Path, place: Literal["comment", "value"]) -> list[str]:
    """Names the first byte in such a place that is not text. TOML is UTF-8, so none is guessed."""
    for token in TOKEN.finditer(text) if _STRAY_BYTE.search(text) else ():
        stray = _STRAY_BYTE.search(token[0])
        if stray and token[0].startswith("#") == (place == "comment"):
            line = text.count("\n", 0, token.start() + stray.start()) + 1
            return [
                f"{path}, line {line}: a {place} is not UTF-8; retype it, or save the file as UTF-8"
            ]
    return []
