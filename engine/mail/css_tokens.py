"""Rewrites CSS so that every brace, colon and semicolon in it means what it seems to mean."""

import re
from typing import Any

from postsift.engine.mail.budget import Budget

# Quotes around words alone, as in a font's name, hide nothing and need no tokenizer.
_WORDS = r"[\w ,.#%=+-]*+"
_STRING = rf"""(?:"{_WORDS}"|'{_WORDS}')"""
_INSIDE = rf"""(?:[^"'\\()\[\]{{}};\v]++|{_STRING})"""
_BRACKETS = rf"\((?<!url\()(?:{_INSIDE}|\({_INSIDE}*+\)|\[{_INSIDE}*+\])*+\)|\[{_INSIDE}*+\]"
_PLAIN_LIST = re.compile(rf"""(?:[^"'\\()\[\]{{}}\v]++|{_STRING}|{_BRACKETS})*+""", re.I)
_PLAIN_SHEET = re.compile(rf"""(?:[^"'\\()\[\]\v]++|{_STRING}|{_BRACKETS})*+""", re.I)
_COMMENT_OR_ADDRESS = re.compile(
    r"""/\*.*?(?:\*/|\Z)|\((?<=[\s:,][uU][rR][lL]\()"""
    r"""\s*+(?:[^()'"\\]*+|"[^"\\\n\r\f]*+"\s*|'[^'\\\n\r\f]*+'\s*)\)""",
    re.DOTALL,
)
_COMMENT_IN_A_WORD = re.compile(r"\0(?<=[\w-]\0)\0*+(?=[\w(-])")
_PLAIN_WORDS = re.compile(_WORDS)
_ODD_LETTER = re.compile(r"[^\w-]|^\d")
_BLOCKS = {"{} block": "{}", "[] block": "[]", "() block": "()", "function": "()"}


def plain(css: str, budget: Budget, is_sheet: bool = False) -> str:
    """Without comments, escapes or addresses. What is not understood becomes a question mark."""
    is_plain = (_PLAIN_SHEET if is_sheet else _PLAIN_LIST).fullmatch
    if "/*" not in css and is_plain(css):
        return css
    # What seems a comment or an address may lie in a string. That string is then not plain.
    text = _COMMENT_OR_ADDRESS.sub(lambda found: "\0" if found[0][0] == "/" else "-()", css)
    if not is_plain(text):
        budget.spend_escaped_css(len(css))
        text = _from_tokens(css, is_sheet)
    return _COMMENT_IN_A_WORD.sub("?", text).replace("\0", "") if "\0" in text else text


def _from_tokens(css: str, is_sheet: bool) -> str:
    from tinycss2 import parse_component_value_list

    pieces: list[str] = []
    # The tokens still to come in each open block, its end, and whether it holds declarations.
    blocks = [(iter(parse_component_value_list(css)), "", True)]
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
            text = _spelling(token)
            pieces.append("?" if text == ";" and not holds_declarations else text)
        else:
            pieces.append(end)
            blocks.pop()
    return "".join(pieces)


def _spelling(token: Any) -> str:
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
    return "?"


def _name(name: str) -> str:
    return _ODD_LETTER.sub(lambda odd: f"\\{ord(odd[0]):x} ", name)
