"""The rules of a style sheet that bear on visibility, and the elements that they match."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from postsift.engine.mail import css

Specificity = tuple[int, int, int]
EVERYTHING = "*"

_BRACE = re.compile(r"([^{}]*+)([{}]|\Z)")
_STATEMENTS = re.compile(r"(?:\s++|<!--|-->|@[^;]*+;)*+", re.ASCII)
_SCREEN = re.compile(r"(?:(?:only\s+)?(?:screen|all))?", re.ASCII)
_PRINT = re.compile(r"(?:only\s+)?(?:print|speech)(?:\s+and\s[^,]*)?", re.ASCII)
_BOX = re.compile(r"height|width|padding|overflow|left|top|margin|clip|transform|position")
_IN_LIST = re.compile(r"(?:[^,(\[]++|\((?:[^()]++|\([^()]*+\))*+\)|\[[^\]]*+\]|[(\[].*)++", re.S)
_SELECTOR_CHARS = 500
_REMEMBERED_CHARS = 20_000

# The selectors that every browser takes as the library does. Browsers drop a rule for one bad one.
_NAME = r"(?:-?[^\W\d]|--|\\[0-9a-f]+ )(?:[\w-]|\\[0-9a-f]+ )*+"
_ATTRIBUTE = rf"""\[ *{_NAME} *(?:[~|^$*]?= *(?:{_NAME}|"[^"?]*"|'[^']*')(?: +i)? *)?\]"""
_PLACE = (
    r":(?:(?:first|last|only)-(?:child|of-type)|root"
    r"|nth-(?:last-)?(?:child|of-type)\( *(?:odd|even|-?\d{0,4}n(?: *[+-] *\d{1,4})?|\d{1,4}) *\))"
)
_SIMPLE = rf"[.#]{_NAME}|{_ATTRIBUTE}|{_PLACE}"
_INNER = rf"(?:(?:{_NAME}|\*)(?:{_SIMPLE})*+|(?:{_SIMPLE})++)"
_LOGIC = rf":(?:not|is|where)\( *{_INNER}(?: *, *{_INNER})*+ *\)"
_COMPOUND = rf"(?:(?:{_NAME}|\*)(?:{_SIMPLE}|{_LOGIC})*+|(?:{_SIMPLE}|{_LOGIC})++)"
_UNDERSTOOD = re.compile(
    rf"{_COMPOUND}(?:(?: *[>+~] *| +){_COMPOUND})*+(?::has\( *(?:[>+] *)?{_INNER} *\))?"
)
_ARGUMENTS = re.compile(r":(not|is|where|has)\(((?:[^()]|\([^()]*\))*)\)")
_COUNTED = re.compile(rf"(#){_NAME}|(\.{_NAME}|\[[^\]]*\]|:[\w-]+(?:\([^()]*\))?)|({_NAME})")
_CONDITION = re.compile(r"::?[\w-]+(?:\((?:[^()]++|\([^()]*+\))*+\))?|\[[^\]]*+\]|&")
_NO_SUBJECT = re.compile(r"(?<![^ >+~])\0")
_NOT_REQUIRED = re.compile(r"\(.*\)|\[.*\]")
_CLASS = re.compile(r"\.([\w-]+)")
_SPACES = re.compile(r"\s+", re.ASCII)


class Rule(NamedTuple):
    selector: str
    declarations: str
    style: css.Style
    # None if the rule holds only at times: on some screens, under the pointer, in some clients.
    specificity: Specificity | None
    # The rule matches nothing in a page that lacks one of these, in lower case.
    classes: frozenset[str]


def parse_sheet(sheet: str, media: str | None) -> list[Rule]:
    """`sheet` is plain (see css_tokens). `media` is None where a client may ignore the sheet."""
    is_short = len(sheet) + len(media or "") <= _REMEMBERED_CHARS
    return (_remembered_sheet if is_short else _parse_sheet)(sheet, media)


def _parse_sheet(sheet: str, media: str | None) -> list[Rule]:
    holds = None if media is None or "@namespace" in sheet.lower() else _holds(media)
    if holds is False:
        return []
    rules = []
    for selectors, declarations, is_certain in _blocks(sheet, holds):
        style = css.parse_style(declarations)
        if style is css.PLAIN and not _BOX.search(declarations.lower()):
            continue
        is_short = len(selectors) <= _SELECTOR_CHARS
        listed = (_remembered_list if is_short else _parse_list)(selectors)
        is_certain = is_certain and all(specificity for _, specificity, _ in listed)
        rules += [
            Rule(selector, declarations, style, specificity if is_certain else None, classes)
            for selector, specificity, classes in listed
        ]
    return rules


def _holds(media: str) -> bool | None:
    """Whether a media query holds on every screen, on none, or (None) on some."""
    queries = [query.strip(" \t\r\n") for query in media.lower().split(",", 20)]
    if queries == [""] or any(query and _SCREEN.fullmatch(query) for query in queries):
        return True
    return False if all(map(_PRINT.fullmatch, queries)) else None


def _blocks(sheet: str, holds: bool | None) -> Iterator[tuple[str, str, bool]]:
    """Selectors, their declarations, and whether these always apply."""
    # For each open block: its selectors if it holds declarations, and whether it applies.
    blocks: list[tuple[str, bool | None]] = [("", holds)]
    stray = ""
    for text, brace in _BRACE.findall(sheet):
        selectors, holds = blocks[-1]
        if selectors and holds is not False:
            # Whatever follows a nested rule is no longer certain.
            yield selectors, text, bool(holds) and brace != "{"
        if brace == "{" and selectors:
            blocks[-1] = selectors, holds and None
            blocks.append((EVERYTHING, holds and None))
        elif brace == "{":
            statements = _STATEMENTS.match(text)
            assert statements  # the pattern matches nothing too
            blocks.append(_opened(stray + text[statements.end() :], holds, len(blocks) > 1))
            stray = ""
        elif len(blocks) > 1:
            blocks.pop()
        else:
            stray = "?"


def _opened(prelude: str, holds: bool | None, is_nested: bool) -> tuple[str, bool | None]:
    if prelude[:1] != "@":
        # A step of an animation may apply to any element.
        is_step = is_nested and prelude.strip().lower() in ("from", "to")
        return (EVERYTHING, holds and None) if is_step else (prelude or "?", holds)
    inner = _holds(prelude[6:]) if prelude[:7].lower() in ("@media ", "@media\n") else None
    return "", False if False in (inner, holds) else inner and holds


def _parse_list(selectors: str) -> list[tuple[str, Specificity | None, frozenset[str]]]:
    selectors = _SPACES.sub(" ", selectors).strip(" ")
    listed = [found.strip(" ") for found in _IN_LIST.findall(selectors)]
    is_whole = len(",".join(_IN_LIST.findall(selectors))) == len(selectors)
    parsed = {}
    for selector in dict.fromkeys(listed):
        if len(selector) > _SELECTOR_CHARS:
            selector, specificity = EVERYTHING, None
        elif is_whole and _UNDERSTOOD.fullmatch(selector):
            specificity = _specificity(selector)
        else:
            selector, specificity = _widened(selector), None
        required = "" if "\\" in selector else _NOT_REQUIRED.sub(" ", selector).lower()
        parsed[selector, specificity] = frozenset(_CLASS.findall(required))
    return [(*key, classes) for key, classes in parsed.items()]


def _widened(selector: str) -> str:
    """A selector that is understood, and matches at least the elements that this one might."""
    selector = _NO_SUBJECT.sub("*", _CONDITION.sub("\0", selector)).replace("\0", "")
    return selector if _UNDERSTOOD.fullmatch(selector) else EVERYTHING


def _specificity(selector: str) -> Specificity:
    counts = [
        max(_specificity(inner) for inner in _IN_LIST.findall(arguments))
        for name, arguments in _ARGUMENTS.findall(selector)
        if name != "where"
    ]
    counted = _COUNTED.findall(_ARGUMENTS.sub("", selector))
    counts += [(bool(ident), bool(kind), bool(tag)) for ident, kind, tag in counted]
    idents, kinds, tags = map(sum, zip((0, 0, 0), *counts, strict=True))
    return idents, kinds, tags


_remembered_sheet = lru_cache(maxsize=64)(_parse_sheet)
_remembered_list = lru_cache(maxsize=2048)(_parse_list)
