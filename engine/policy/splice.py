"""Sets a value in a TOML text, or changes an array, and touches no other character.

tomlkit cannot promise that: it moves tables, and re-spaces arrays.
"""

import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

TOKEN = re.compile(
    r"""\#[^\r\n]* | \r\n? | \n
    | "{3}(?:[^\\]|\\.)*?"{3,5} | '{3}.*?'{3,5} | "(?:[^"\\\r\n]|\\.)*" | '[^'\r\n]*'
    | [^\s"'\#,=\[\]{}]+ | \S""",
    re.VERBOSE | re.DOTALL,
)
_LINE_END = re.compile(r"\r\n?|\n")
_REST_OF_LINE = re.compile(r"[ \t]*,?[ \t]*(?:#[^\r\n]*)?(\r\n?|\n)")

Keys = tuple[str, ...]


@dataclass
class _Array:
    start: int
    items: list[tuple[int, int]] = field(default_factory=list)
    commas: list[int] = field(default_factory=list)


class _Table(NamedTuple):
    # Where another key can go.
    end: int
    is_inline: bool = False


class Splicer:
    """The text must be valid TOML."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._line_end = found[0] if (found := _LINE_END.search(text)) else "\n"
        self._arrays: dict[Keys, _Array] = {}
        self._spans: dict[Keys, tuple[int, int]] = {}
        self._tables: dict[Keys, _Table] = {(): _Table(0)}
        self._tokens = (t for t in TOKEN.finditer(text + "\n") if not t[0].startswith("#"))
        table: Keys = ()
        for token in self._tokens:
            if token[0].isspace():
                continue
            if token[0] == "[":
                table = self._keys(next(self._tokens), "]")
            else:
                self._value(table + self._keys(token, "="), next(self._tokens))
            line_end = next(token for token in self._tokens if token[0].isspace())
            self._tables[table] = _Table(min(line_end.end(), len(text)))

    def with_items(self, keys: Keys, items: Sequence[str]) -> Iterator[str]:
        """Texts to try, the neatest first. TOML's rules on defining a table twice forbid some."""
        line = f"{self._line_end}    "
        quoted = f",{line}".join(json.dumps(item, ensure_ascii=False) for item in items)
        block = f"{line}{quoted},{self._line_end}" if len(items) > 1 else quoted
        if (array := self._arrays.get(keys)) is None:
            yield from self.with_value(keys, f"[{block}]")
        else:
            yield self._appended(array, quoted if array.items else block)

    def with_value(self, keys: Keys, value: str) -> Iterator[str]:
        """Likewise, for a value in TOML's own spelling. One that is there must be no array."""
        if span := self._spans.get(keys):
            yield self._text[: span[0]] + value + self._text[span[1] :]
            return
        if keys[:-1] in self._tables:
            yield self._with_key(self._tables[keys[:-1]], f"{_dotted(keys[-1:])} = {value}")
        yield self.with_lines([f"[{_dotted(keys[:-1])}]", f"{_dotted(keys[-1:])} = {value}"])
        for depth in reversed(range(len(keys) - 1)):
            if table := self._tables.get(keys[:depth]):
                yield self._with_key(table, f"{_dotted(keys[depth:])} = {value}")

    def with_lines(self, lines: Sequence[str]) -> str:
        """At the end, after an empty one."""
        return self._with_key(_Table(len(self._text)), self._line_end.join(["", *lines]))

    def without_item(self, keys: Keys, index: int) -> str:
        """An item with a line of its own takes the line along, as in a list file."""
        array, text = self._arrays[keys], self._text
        start, end = array.items[index]
        comma = array.commas[min(index, len(array.commas) - 1)] if array.commas else None
        indent, rest = self._indent(start), _REST_OF_LINE.match(text, end)
        if indent is not None and rest:
            start, end = start - len(indent), rest.end()
        elif 0 < index == len(array.items) - 1 and text[:start].rstrip(" \t").endswith(","):
            start = comma = array.commas[index - 1]
        elif comma == end:
            end = len(text) - len(text[end + 1 :].lstrip(" \t"))
        if comma is None or start <= comma < end:
            return text[:start] + text[end:]
        if comma < start:
            return text[:comma] + text[comma + 1 : start] + text[end:]
        return text[:start] + text[end:comma] + text[comma + 1 :]

    def _appended(self, array: _Array, quoted: str) -> str:
        text = self._text
        if not array.items:
            return text[: array.start] + quoted + text[array.start :]
        start, end = array.items[-1]
        indent, rest = self._indent(start), _REST_OF_LINE.match(text, end)
        has_comma = len(array.commas) == len(array.items)
        if indent is None or not rest or (has_comma and array.commas[-1] >= rest.end()):
            return f"{text[:end]}, {quoted}{text[end:]}"
        first, second = ("", ",") if has_comma else (",", "")
        return (
            text[:end] + first + rest[0] + indent + quoted + second + rest[1] + text[rest.end() :]
        )

    def _with_key(self, table: _Table, pair: str) -> str:
        before, after = self._text[: table.end], self._text[table.end :]
        if table.is_inline:
            return before + ("" if before.endswith("{") else ", ") + pair + after
        is_line_open = before and before[-1] not in "\r\n"
        return before + (self._line_end if is_line_open else "") + pair + self._line_end + after

    def _indent(self, position: int) -> str | None:
        """None unless only white space stands before the position on its line."""
        start = len(self._text[:position].rstrip(" \t"))
        return self._text[start:position] if self._text[start - 1] in "\r\n" else None

    def _keys(self, first: re.Match[str], until: str) -> Keys:
        last = next(token for token in self._tokens if token[0] == until)
        nested = tomllib.loads(self._text[first.start() : last.start()].lstrip("[") + " = {}")
        keys: Keys = ()
        while nested:
            ((key, nested),) = nested.items()
            keys += (key,)
        return keys

    def _value(self, keys: Keys, first: re.Match[str]) -> int:
        """Reads one value, and returns where it ends."""
        if first[0] == "[":
            array = self._arrays[keys] = _Array(first.end())
            while (token := next(self._tokens))[0] != "]":
                if token[0] == ",":
                    array.commas.append(token.start())
                elif not token[0].isspace():
                    array.items.append((token.start(), self._value((*keys, ""), token)))
            return token.end()
        if first[0] == "{":
            end = first.end()
            while (token := next(self._tokens))[0] != "}":
                if token[0] != "," and not token[0].isspace():
                    end = self._value(keys + self._keys(token, "="), next(self._tokens))
            self._tables[keys] = _Table(end, is_inline=True)
            return token.end()
        self._spans[keys] = first.span()
        return first.end()


def _dotted(keys: Keys) -> str:
    return ".".join(
        key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key, ensure_ascii=False)
        for key in keys
    )
