"""Reads UCL, the language of rspamd's settings, as a flat list that keeps each value's line.

libucl's own bindings need a compiler, and lose the lines.
"""

import glob
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from postsift.engine.errors import PostsiftError
from postsift.engine.files import read_text
from postsift.engine.importing.plan import Line, NotCarried, Plan

Keys = tuple[str, ...]

_BLANK = re.compile(r"(?>[\s,;]+|#[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_SPACE = re.compile(r"(?>\s+|#[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_STRING = r""""(?>[^"\\\n]|\\.)*+"|'(?>[^'\\]|\\.)*+'"""
_KEY = re.compile(rf"{_STRING}|[\w/][\w./-]*")
_SECTION_NAME = re.compile(rf"({_STRING}|[\w-]+)\s*(?=\{{)")
_VALUE = re.compile(
    rf"<<([A-Z]+)\n(.*?)\n\1\b|{_STRING}|(?>\$\{{\w+\}}|(?!/\*)[^\n,;#}}\]\"'])++", re.DOTALL
)
_MACRO = re.compile(rf"\.(\w+)\s*(\([^)]*\))?\s*({_STRING}|[^\s;]+)")
_ASSIGNS = re.compile(r"[=:]")
_MOST_DEPTH = 30


class Setting(NamedTuple):
    keys: Keys
    # An array gives one setting for each of its values.
    value: str
    line: Line


def read(
    file: Path, keys: Keys, plan: Plan, locate: Callable[[str, Path], Path | None]
) -> list[Setting]:
    """`locate` finds what a file includes, or gives None to pass it over."""
    return list(_Parser(file, plan, locate, ()).members(keys, closer="", depth=0))


class _Parser:
    def __init__(
        self,
        file: Path,
        plan: Plan,
        locate: Callable[[str, Path], Path | None],
        within: tuple[Path, ...],
    ) -> None:
        self._file, self._plan, self._locate = file, plan, locate
        self._within = (*within, file.resolve())
        self._text = read_text(file)
        self._lines = self._text.split("\n")
        self._at = self._passed = 0

    def members(self, keys: Keys, closer: str, depth: int) -> Iterator[Setting]:
        while self._goes_on(closer):
            line = self._line()
            if macro := self._take(_MACRO):
                with self._plan.trying(line):
                    yield from self._include(macro, keys, depth)
            elif self._text.startswith("{", self._at):  # JSON
                yield from self._value(keys, depth)
            elif key := self._take(_KEY):
                inner = (*keys, _unquoted(key[0]))
                self._take(_SPACE)
                if not self._take(_ASSIGNS) and (name := self._take(_SECTION_NAME)):
                    inner += (_unquoted(name[1]),)
                self._take(_SPACE)
                yield from self._value(inner, depth)
            else:
                raise self._mistake("a key")

    def _value(self, keys: Keys, depth: int) -> Iterator[Setting]:
        line, first = self._line(), self._text[self._at : self._at + 1]
        if depth > _MOST_DEPTH:
            raise self._mistake(f"at most {_MOST_DEPTH} levels of brackets")
        if first == "{":
            self._at += 1
            yield from self.members(keys, "}", depth + 1)
        elif first == "[":
            self._at += 1
            while self._goes_on("]"):
                yield from self._value(keys, depth + 1)
        elif value := self._take(_VALUE):
            yield Setting(keys, value[2] if value[1] else _unquoted(value[0].strip()), line)
        else:
            raise self._mistake("a value")

    def _include(self, macro: re.Match[str], keys: Keys, depth: int) -> Iterator[Setting]:
        if macro[1] not in ("include", "try_include"):
            raise NotCarried(f"postsift does not follow .{macro[1]}")
        if not (path := self._locate(_unquoted(macro[3]), self._file)):
            return
        files = [Path(each) for each in sorted(glob.glob(str(path))) if Path(each).is_file()]
        if not (files or macro[1] == "try_include" or re.search(r"try\W+true", macro[2] or "")):
            raise NotCarried(f"{path} is no file that can be read")
        for file in files:
            if file.resolve() in self._within:
                raise NotCarried("the file includes itself")
            parser = _Parser(file, self._plan, self._locate, self._within)
            yield from parser.members(keys, "", depth + 1)

    def _goes_on(self, closer: str) -> bool:
        self._take(_BLANK)
        following = self._text[self._at : self._at + 1]
        if following == closer:
            self._at += 1
            return False
        if not following:
            raise self._mistake(closer)
        return True

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at, self._passed = found.end(), self._passed + found[0].count("\n")
        return found

    def _line(self) -> Line:
        return Line(self._file, self._passed + 1, self._lines[self._passed].strip())

    def _mistake(self, wanted: str) -> PostsiftError:
        line = self._line()
        return PostsiftError(f"{line}: {line.text[:80]!r}: not valid UCL; expected {wanted}")


def _unquoted(text: str) -> str:
    if text.startswith("'"):
        return text[1:-1].replace("\\'", "'")
    if not text.startswith('"'):
        return text
    # libucl drops the backslash of an escape that JSON lacks.
    known = re.sub(r'(\\["\\/bfnrt]|\\u[\da-fA-F]{4})|\\(.)', lambda m: m[1] or m[2], text)
    return str(json.loads(known, strict=False)).encode(errors="replace").decode()
