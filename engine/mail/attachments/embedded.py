"""Finds the pictures that HTML carries in data: addresses."""

import re
from itertools import islice

_PICTURE = re.compile(rb";base64,\s{0,9}((?:iVBOR|/9j/|R0lGO|UklGR|Qk)[\w+/=\s]{60,})")
_MOST = 20


def pictures_in(markup: bytes) -> list[bytes]:
    """Each still in base64."""
    return [found[1] for found in islice(_PICTURE.finditer(markup), _MOST)]
