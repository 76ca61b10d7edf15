"""Finds the pictures that HTML carries in data: addresses."""

import re
from itertools import islice

from postsift.engine.mail.attachments import limits
from postsift.engine.mail.parts import Part

_PICTURE = re.compile(rb";base64,\s{0,9}((?:iVBOR|/9j/|R0lGO|UklGR|Qk)[\w+/=\s]{60,})")
_MOST = 20


def pictures_in(markup: bytes) -> list[bytes]:
    """Each still in base64."""
    return [found[1] for found in islice(_PICTURE.finditer(markup), _MOST)]


def pictures_in_body(part: Part) -> list[bytes]:
    raw, start, end = part.raw, part.start, min(part.end, part.start + limits.PAGE_BYTES)
    # Most parts are spared the decoding. A soft line break may cut one of the two marks.
    marks = (b";base64,", b"data:image/")
    if part.encoding == b"base64" or any(raw.find(mark, start, end) >= 0 for mark in marks):
        return pictures_in(part.content(limits.PAGE_BYTES))
    return []
