"""What a client shows of an iCalendar file (RFC 5545)."""

import binascii
import re
from collections.abc import Iterator

from postsift.engine.mail.attachments import limits
from postsift.engine.mail.attachments.formats import Patience, Read, member
from postsift.engine.mail.attachments.formats.markup import shown_by_html
from postsift.engine.mail.attachments.found import File, Shown
from postsift.engine.mail.decode import to_text
from postsift.engine.mail.links import links_in_text

_FOLD = re.compile(rb"\r?\n[ \t]")
_PROPERTY = re.compile(
    rb"^(SUMMARY|DESCRIPTION|LOCATION|COMMENT|X-ALT-DESC|URL|ATTACH|CONFERENCE)"
    rb'(;(?>[^:"\n]|"[^"\n]*")*+)?:([^\r\n]*)',
    re.MULTILINE | re.IGNORECASE,
)
_FILE_NAME = re.compile(rb'FILENAME="?([^";]+)', re.IGNORECASE)
_ESCAPE = re.compile(r"\\(.)")
_TAG = re.compile(r"<(?:a\s|br\b|p>|html\b)", re.IGNORECASE)


def read(file: File, patience: Patience) -> Iterator[Read]:
    seen = set()
    for found in _PROPERTY.finditer(_FOLD.sub(b"", file.data)):
        name, parameters, value = found[1].upper(), found[2] or b"", found[3]
        if patience.is_over:
            return
        if value in seen:  # each exception to a series repeats it
            continue
        seen.add(value)
        if name == b"ATTACH" and b"BASE64" in parameters.upper():
            named = _FILE_NAME.search(parameters)
            data = binascii.a2b_base64(value + b"==")
            yield from member(File(to_text(named[1]) if named else "", data=data))
            continue
        text = _ESCAPE.sub(_unescaped, to_text(value[: limits.PAGE_BYTES]))
        if _TAG.search(text):
            yield shown_by_html(text)
        else:
            is_address = name in (b"URL", b"ATTACH", b"CONFERENCE")
            yield Shown("" if is_address else text, links_in_text(text))


def _unescaped(escape: re.Match[str]) -> str:
    return "\n" if escape[1] in "nN" else escape[1]
