"""The value and the parameters of a MIME field, however many there are (RFC 2045 and 2231).

Python's own reader takes quadratic time on a long list, and keeps comments.
"""

import re
from functools import cache
from urllib.parse import unquote_to_bytes

from postsift.engine.mail.decode import header_text, to_text

_QUOTED = rb'"(?>[^"\\]++|\\.)*+"'
_COMMENT = rb"\((?>[^()\\]++|\\.|\([^()]*+\))*+\)"
_SPACE = rb"(?>\s++|" + _COMMENT + rb")*+"
_LEADING = re.compile(
    _SPACE + rb"[\"']?([\w.+-]*+)(?:%b(/)%b([\w.+-]*+))?" % (_SPACE, _SPACE), re.S
)
_TRAILING_COMMENT = re.compile(rb"\s\([^()]*\)\s*$")
_ESCAPE = re.compile(rb'\\([\\"])')
_FOLD = re.compile(rb"\r?\n")
_NAME_BYTES = 2_000


def leading_value(field: bytes) -> bytes:
    """What stands before the parameters, in lower case and without comments."""
    found = _LEADING.match(field)
    assert found  # every part of the pattern is optional
    return b"".join([piece[:100] for piece in found.groups(b"")]).lower()


def values(field: bytes, name: bytes) -> list[bytes]:
    """Each distinct value that the field gives the parameter. Honest mail gives one."""
    return list(dict.fromkeys(value for value, _ in _labelled_values(field, name)))


def texts(field: bytes, name: bytes) -> list[str]:
    """As `values`, decoded. Of a long value the end is kept, which tells what a file is."""
    found = _labelled_values(field, name)
    found[1:] = found[1:][-2:]
    return [
        header_text(value[-_NAME_BYTES:])
        if charset is None
        else to_text(value, charset)[-_NAME_BYTES:]
        for value, charset in found
    ]


def _labelled_values(field: bytes, name: bytes) -> list[tuple[bytes, str | None]]:
    if name not in field.lower():
        return []
    found: list[tuple[bytes, str | None]] = []
    sections: dict[int, tuple[bytes, bytes]] = {}
    for number, star, quoted, bare in dict.fromkeys(_pattern(name).findall(field)):
        if quoted:
            value = _ESCAPE.sub(rb"\1", quoted[1:-1]) if b"\\" in quoted else quoted[1:-1]
        else:
            value = _TRAILING_COMMENT.sub(b"", bare).strip().removeprefix(b'"')
        if b"\n" in value:
            value = _FOLD.sub(b"", value)
        if number or star:
            sections.setdefault(int(number or 0), (value, star))
        elif value:
            found.append((value, None))
    if sections:
        found.insert(0, _joined([sections[number] for number in sorted(sections)]))
    return found


def _joined(sections: list[tuple[bytes, bytes]]) -> tuple[bytes, str | None]:
    first, is_labelled = sections[0]
    charset = None
    if is_labelled and first.count(b"'") >= 2:
        label, _, first = first.split(b"'", 2)
        charset, sections[0] = label.decode("latin-1"), (first, is_labelled)
    whole = b"".join(value if star else value.replace(b"%", b"%25") for value, star in sections)
    return unquote_to_bytes(whole[-3 * _NAME_BYTES :]), charset


@cache
def _pattern(name: bytes) -> re.Pattern[bytes]:
    """Skips to the next parameter of this name. At the end of the field it finds no value."""
    # Mailers forget the semicolon, so white space may also stand before the name.
    wanted = rb"(?<![^;\s)])%b(?:\*\d{1,6})?\*?%b=" % (name, _SPACE)
    other = rb'%b|"[^;]*+|%b|\([^;]*+|[;\s)]++|\\[\\"(]?|(?!%b)[^;\s"()\\]++' % (
        _QUOTED,
        _COMMENT,
        wanted,
    )
    return re.compile(
        rb"(?>%b)*+(?:%b(?:\*(\d{1,6}))?(\*)?%b=%b(?:(%b)|([^;]*+))|\Z)"
        % (other, name, _SPACE, _SPACE, _QUOTED),
        re.IGNORECASE | re.DOTALL,
    )
