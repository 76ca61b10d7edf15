"""CSS and HTML colours, and whether one can be told from another."""

import re
from contextlib import suppress
from functools import lru_cache

Colour = tuple[int, int, int]
# A picture or a colour that is not understood: nothing counts as blending into it.
UNKNOWN: Colour = (-999, -999, -999)
TRANSPARENT: Colour = (999, 999, 999)
WHITE: Colour = (255, 255, 255)
BLACK: Colour = (0, 0, 0)

# Nearly all colours have these forms, which the library takes a hundred times as long to read.
_HEX = re.compile(r"#(?:[0-9a-f]{3}){1,2}")
_RGB = re.compile(r"rgb\(([0-9]{1,3}), ?([0-9]{1,3}), ?([0-9]{1,3})\)")
_IN_ATTRIBUTE = re.compile(r"#?([0-9a-f]{6})|#[0-9a-f]{3}|(?!transparent)[a-z]{3,20}")


def parse_colour(value: str) -> Colour:
    return _parse_colour(value) if len(value) < 100 else UNKNOWN


@lru_cache(maxsize=512)
def _parse_colour(value: str) -> Colour:
    if _HEX.fullmatch(value):
        red, green, blue = bytes.fromhex(
            value[1:] if value[4:] else "".join(c * 2 for c in value[1:])
        )
        return red, green, blue
    if found := _RGB.fullmatch(value):
        red, green, blue = (min(int(share), 255) for share in found.groups())
        return red, green, blue
    from tinycss2.color4 import parse_color

    with suppress(ArithmeticError, ValueError, NotImplementedError):  # infinite; a rare space
        colour = parse_color(value)
        if colour and not isinstance(colour, str):
            if colour.alpha < 0.05:
                return TRANSPARENT
            shares = colour.to("srgb").coordinates
            red, green, blue = (round(255 * min(max(share or 0, 0), 1)) for share in shares)
            return (red, green, blue) if colour.alpha > 0.95 else UNKNOWN
    return UNKNOWN


def attribute_as_css(value: str) -> str:
    """HTML makes some colour of any other text, so that becomes a value that is not understood."""
    found = _IN_ATTRIBUTE.fullmatch(value.strip(" \t\n").lower())
    return "?" if not found else f"#{found[1]}" if found[1] else found[0]


def blends(colour: Colour, background: Colour) -> bool:
    (red, green, blue), (r, g, b) = colour, background
    distance = abs(red - r) + abs(green - g) + abs(blue - b)
    return colour == TRANSPARENT or (distance <= 24 and colour != UNKNOWN)
