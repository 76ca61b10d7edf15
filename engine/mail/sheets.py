"""The rules of a style sheet that bear on visibility, and the elements that they match."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from postsift.engine.mail import css
from postsift.engine.mail.budget import Budget, TooCostly
from postsift.engine.mail.css_tokens import plain

Specificity = tuple[int, int, int]
EVERYTHING = "*"

# A rule with no other inside it is one match.
_BRACE = re.compile(r"([^{}]*+)(?:\{([^{}]*+)(\}|\Z)|([{}])|\Z)")
_STATEMENTS = re.compile(r"(?>\s++|<!--|-->|@[^;]*+;)*+", re.ASCII)
_SCREEN = re.compile(r"(?:(?:only\s+)?(?:screen|all))?", re.ASCII)
_PRINT = re.compile(r"(?:only\s+)?(?:print|speech)(?:\s+and\s[^,]*)?", re.ASCII)
_SELECTORS_IN_A_LIST = 5000
_IN_LIST = re.compile(r"(?>[^,(\[]++|\((?>[^()]++|\([^()]*+\))*+\)|\[[^\]]*+\]|[(\[].*)++", re.S)
_SELECTOR_CHARS = 500
_REMEMBERED_CHARS = 20_000

# The selectors that every browser takes as the library does. Browsers drop a rule for one bad one.
_NAME = r"(?:-?[^\W\d]|--|\\[0-9a-f]+ )(?>[\w-]|\\[0-9a-f]+ )*+"
_ATTRIBUTE = rf"""\[ *{_NAME} *(?:[~|^$*]?= *(?:{_NAME}|"[^"?]*"|'[^']*')(?: +i)? *)?\]"""
_PLACE = (
    r":(?:(?:first|last|only)-(?:child|of-type)|root"
    r"|nth-(?:last-)?(?:child|of-type)\( *(?:odd|even|-?\d{0,4}n(?: *[+-] *\d{1,4})?|\d{1,4}) *\))"
)
_SIMPLE = rf"[.#]{_NAME}|{_ATTRIBUTE}|{_PLACE}"
_INNER = rf"(?:(?:{_NAME}|\*)(?>{_SIMPLE})*+|(?>{_SIMPLE})++)"
_LOGIC = rf":(?:not|is|where)\( *{_INNER}(?> *, *{_INNER})*+ *\)"
_COMPOUND = rf"(?:(?:{_NAME}|\*)(?>{_SIMPLE}|{_LOGIC})*+|(?>{_SIMPLE}|{_LOGIC})++)"
_UNDERSTOOD = re.compile(
    rf"{_COMPOUND}(?>(?: *[>+~] *| +){_COMPOUND})*+(?::has\( *(?:[>+] *)?{_INNER} *\))?"
)
_USUAL = (
    r"\s*+(?>[.#]?[A-Za-z][\w-]{0,60}+(?>[.#][A-Za-z][\w-]{0,60}+){0,4}+(?:\s++|(?=,|\Z))){1,6}+"
)
_USUAL_LIST = re.compile(rf"{_USUAL}(?>,{_USUAL})*+", re.ASCII)
_ARGUMENTS = re.compile(r":(not|is|where|has)\(((?:[^()]|\([^()]*\))*)\)")
_COUNTED = re.compile(rf"(#){_NAME}|(\.{_NAME}|\[[^\]]*\]|:[\w-]+(?:\([^()]*\))?)|({_NAME})")
_CONDITION = re.compile(r"::?[\w-]+(?:\((?>[^()]++|\([^()]*+\))*+\))?|\[[^\]]*+\]|&")
_NO_SUBJECT = re.compile(r"(?<![^ >+~])\0")
_NOT_REQUIRED = re.compile(r"\(.*\)|\[.*\]")
_CLASS = re.compile(r"\.([\w-]+)")
_SPACES = re.compile(r"\s+", re.ASCII)


class Block(NamedTuple):
    """A rule as it is written. Its selectors are parsed only if it turns out to matter."""

    selectors: str
    declarations: str
    style: css.Style
    # Not only on some screens, or in some clients.
    always_holds: bool


class Selector(NamedTuple):
    text: str
    # None if it stands for one that matches only at times, or that is not understood.
    specificity: Specificity | None
    # It matches nothing in a page that lacks one of these, in lower case.
    classes: frozenset[str]


def parse_sheet(sheet: str, media: str | None, budget: Budget) -> list[Block]:
    """`media` is None where a client may ignore the sheet."""
    if "{" not in sheet:
        return []
    budget.spend_css(len(sheet))
    sheet = plain(sheet, budget, is_sheet=True)
    is_short = len(sheet) + len(media or "") <= _REMEMBERED_CHARS
    return (_remembered_sheet if is_short else _parse_sheet)(sheet, media)


def _parse_sheet(sheet: str, media: str | None) -> list[Block]:
    holds = None if media is None or "@namespace" in sheet.lower() else _holds(media)
    return list(_blocks(sheet, holds))


def parse_selectors(selectors: str) -> list[Selector]:
    return (_remembered_list if len(selectors) <= _SELECTOR_CHARS else _parse_list)(selectors)


def _holds(media: str) -> bool | None:
    """Whether a media query holds on every screen, on none, or (None) on some."""
    queries = [query.strip(" \t\r\n") for query in media.lower().split(",", 20)]
    if queries == [""] or any(query and _SCREEN.fullmatch(query) for query in queries):
        return True
    return False if all(map(_PRINT.fullmatch, queries)) else None


def _blocks(sheet: str, holds: bool | None) -> Iterator[Block]:
    # For each open block: its selectors if it holds declarations, and whether it applies.
    blocks: list[tuple[str, bool | None]] = [("", holds)]
    stray = ""
    for text, inside, end, brace in _BRACE.findall(sheet):
        selectors, holds = blocks[-1]
        opens = bool(inside or end or brace == "{")
        if selectors and holds is not False:
            # Nothing is certain in a rule that has another nested in it.
            yield Block(selectors, text, css.parse_style(text), bool(holds) and not opens)
        if not opens:
            if len(blocks) > 1:
                blocks.pop()
            else:
                stray = "?"
            continue
        if selectors:
            blocks[-1] = selectors, holds and None
            selectors, holds = EVERYTHING, holds and None
        elif stray or "@" in text or "--" in text or (holds is None and "." not in text):
            selectors, holds = _opened(stray + _STATEMENTS.sub("", text, 1), holds, len(blocks) > 1)
            stray = ""
        else:
            selectors = text or "?"
        if brace:
            blocks.append((selectors, holds))
        elif selectors and holds is not False:
            yield Block(selectors, inside, css.parse_style(inside), bool(holds))


def _opened(prelude: str, holds: bool | None, is_nested: bool) -> tuple[str, bool | None]:
    if prelude[:1] != "@":
        # A step of an animation may apply to any element.
        is_step = is_nested and prelude.strip().lower() in ("from", "to")
        return (EVERYTHING, holds and None) if is_step else (prelude or "?", holds)
    inner = _holds(prelude[6:]) if prelude[:7].lower() in ("@media ", "@media\n") else None
    return "", False if False in (inner, holds) else inner and holds


def _parse_list(selectors: str) -> list[Selector]:
    if selectors.count(",") > _SELECTORS_IN_A_LIST:
        raise TooCostly(f"a rule has more than {_SELECTORS_IN_A_LIST} selectors")
    if _USUAL_LIST.fullmatch(selectors):
        return [_usual(selector) for selector in dict.fromkeys(selectors.split(","))]
    selectors = _SPACES.sub(" ", selectors).strip(" ")
    listed = _IN_LIST.findall(selectors)
    is_whole = len(",".join(listed)) == len(selectors)
    listed = list(dict.fromkeys(selector.strip(" ") for selector in listed))
    listed = [selector if len(selector) <= _SELECTOR_CHARS else "?" for selector in listed]
    is_understood = is_whole and all(map(_UNDERSTOOD.fullmatch, listed))
    parsed = []
    for selector in listed:
        selector = selector if _UNDERSTOOD.fullmatch(selector) else _widened(selector)
        required = "" if "\\" in selector else _NOT_REQUIRED.sub(" ", selector).lower()
        specificity = _specificity(selector) if is_understood else None
        parsed.append(Selector(selector, specificity, frozenset(_CLASS.findall(required))))
    return parsed


def _usual(selector: str) -> Selector:
    compounds = selector.split()
    tags = sum([compound[0] not in ".#" for compound in compounds])
    specificity = selector.count("#"), selector.count("."), tags
    return Selector(" ".join(compounds), specificity, frozenset(_CLASS.findall(selector.lower())))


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


_remembered_sheet = lru_cache(maxsize=32)(_parse_sheet)
_remembered_list = lru_cache(maxsize=1024)(_parse_list)
