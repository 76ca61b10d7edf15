"""Rewrites CSS so that every brace, colon and semicolon in it means what it seems to mean."""

import re
from functools import lru_cache
from itertools import islice
from typing import Any

from postsift.engine.mail.budget import Budget

# Quotes around words alone, as in a font's name, hide nothing and need no tokenizer.
_WORDS = r"[\w ,.:#%=+-]*+"
_STRING = rf"""(?:"{_WORDS}"|'{_WORDS}')"""
_COMMENT = r"/\*.*?(?:\*/|\Z)"
_ADDRESS = (
    r"""\((?<=[\s:,][uU][rR][lL]\()\s*+"""
    r"""(?:[^()'"\\]*+|"[^"\\\n\r\f]*+"\s*|'[^'\\\n\r\f]*+'\s*)\)"""
)
_ORDINARY = r"""[^"'\\()\[\]{};/\v]++|/(?!\*)"""
_INSIDE = rf"(?>{_ORDINARY}|{_STRING})"
_OPENING = r"\((?<![uU][rR][lL]\()"
_BRACKETS = rf"{_OPENING}(?>{_INSIDE}|{_OPENING}{_INSIDE}*+\))*+\)|\[{_INSIDE}*+\]"
# A declaration, or the selectors of a rule.
_ITEM = rf"(?>{_ORDINARY}|{_STRING}|{_ADDRESS}|{_BRACKETS}|(?>{_COMMENT}))*+"
_PLAIN_IN_LIST = re.compile(rf"(?>{_ITEM}(?:;|\Z))*+", re.DOTALL)
_PLAIN_IN_SHEET = re.compile(rf"(?>{_ITEM}(?:[;{{}}]|\Z))*+", re.DOTALL)
_PLAIN_AS_IT_STANDS = re.compile(rf"""(?>[^"'\\()\[\]{{}}/\v]++|/(?!\*)|{_STRING}|{_BRACKETS})*+""")
_ITEM_END_IN_LIST = re.compile(r";|\Z")
_ITEM_END_IN_SHEET = re.compile(r"[;{}]|\Z")
_COMMENT_OR_ADDRESS = re.compile(f"{_COMMENT}|{_ADDRESS}", re.DOTALL)
_ENDS_TRIED = 4
_REMEMBERED_CHARS = 300
_COMMENT_IN_A_WORD = re.compile(r"\0(?<=[\w-]\0)\0*+(?=[\w(-])")
_PLAIN_WORDS = re.compile(_WORDS)
_ODD_LETTER = re.compile(r"[^\w-]|^\d")
_LONG_NUMBER = re.compile(r"[0-9]{100,}")  # the tokenizer fails past 4,300 digits
_BLOCKS = {"{} block": "{}", "[] block": "[]", "() block": "()", "function": "()"}


def plain(css: str, budget: Budget, is_sheet: bool = False) -> str:
    """Without comments, escapes or addresses. What is not understood becomes a question mark."""
    pieces, start = [], 0
    while start < len(css):
        found = (_PLAIN_IN_SHEET if is_sheet else _PLAIN_IN_LIST).match(css, start)
        assert found  # the pattern matches nothing too
        text, start = found[0], found.end()
        has_more = "/*" in text or "l(" in text or "L(" in text
        pieces.append(_COMMENT_OR_ADDRESS.sub(_blank, text) if has_more else text)
        if start < len(css):
            text, start = _odd_item(css, start, budget, is_sheet)
            pieces.append(text)
    text = "".join(pieces)
    return _COMMENT_IN_A_WORD.sub("?", text).replace("\0", "") if "\0" in text else text


def is_plain(declarations: str) -> bool:
    """Whether a `style` attribute can be split as it stands."""
    return bool(_PLAIN_AS_IT_STANDS.fullmatch(declarations))


def _blank(found: re.Match[str]) -> str:
    return "\0" if found[0][0] == "/" else "()"


def _odd_item(css: str, start: int, budget: Budget, is_sheet: bool) -> tuple[str, int]:
    """The tokenizer is slow, so it gets only the item that needs it, if its end can be found."""
    ends = (_ITEM_END_IN_SHEET if is_sheet else _ITEM_END_IN_LIST).finditer(css, start)
    for end in islice(ends, _ENDS_TRIED):
        item = css[start : end.start()] + ";"
        budget.spend_escaped_css(len(item) + 10)
        text = (_remembered if len(item) < _REMEMBERED_CHARS else _from_tokens)(item, False)
        if text.endswith(";") and end[0]:  # or else it lay in a string, a comment or brackets
            return text[:-1] + end[0], end.end()
    budget.spend_escaped_css(len(css) - start)
    return _from_tokens(css[start:], is_sheet), len(css)


def _from_tokens(css: str, is_sheet: bool) -> str:
    from tinycss2 import parse_component_value_list

    pieces: list[str] = []
    # The tokens still to come in each open block, its end, and whether it holds declarations.
    blocks = [(iter(parse_component_value_list(_LONG_NUMBER.sub("?", css))), "", True)]
    while blocks:
        tokens, end, holds_declarations = blocks[-1]
        for token in tokens:
            if brackets := _BLOCKS.get(token.type):
                is_rule = brackets == "{}" and is_sheet and holds_declarations
                brackets = "()" if brackets == "{}" and not is_rule else brackets
                is_function = token.type == "function"
                pieces.append((_name(token.name) if is_function else "") + brackets[0])
                inside = token.arguments if is_function else token.content
                blocks.append((iter(inside), brackets[1], is_rule))
                break
            text = _spelling(token, is_sheet and holds_declarations)
            pieces.append("?" if text == ";" and not holds_declarations else text)
        else:
            pieces.append(end)
            blocks.pop()
    return "".join(pieces)


def _spelling(token: Any, is_sheet: bool) -> str:
    match token.type:
        case "ident":
            return _name(token.value)
        case "at-keyword":
            return "@" + _name(token.value)
        case "hash":
            return "#" + (token.value if token.value.isalnum() else _name(token.value))
        case "dimension":
            return f"{token.representation}{_name(token.unit)}"
        case "number" | "percentage":
            return str(token.serialize())
        case "string":
            return f'"{token.value}"' if _PLAIN_WORDS.fullmatch(token.value) else '"?"'
        case "url":
            return "url()"
        case "comment":
            return "\0"
        case "whitespace":
            return " "
        case "literal" if token.value not in "\\\v":
            return str(token.value)
        case "error" if token.kind == "}" and is_sheet:  # it ends a rule that began before
            return "}"
    return "?"


def _name(name: str) -> str:
    return _ODD_LETTER.sub(lambda odd: f"\\{ord(odd[0]):x} ", name)


_remembered = lru_cache(maxsize=512)(_from_tokens)
