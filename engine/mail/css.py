"""The declarations of CSS that decide whether text can be seen.

A value hides only if it is understood. Any other may be valid in some client, and so shows.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from postsift.engine.mail.colours import TRANSPARENT, UNKNOWN, Colour, parse_colour
from postsift.engine.mail.css_tokens import is_plain

TINY_PIXELS = 2.5
USUAL_PIXELS = 16.0
FAR_PIXELS = 900

_SPACE = " \t\n\r\f"
_PAINT = (
    "text-shadow", "-webkit-text-stroke", "-webkit-text-stroke-width", "-webkit-text-fill-color",
    "background-clip", "-webkit-background-clip", "filter", "backdrop-filter", "mix-blend-mode",
    "zoom", "scale",
)  # fmt: skip
_OFFSETS = ("left", "top", "margin-left", "margin-top", "text-indent")
_CLIPS = ("overflow", "overflow-x", "overflow-y", "clip", "clip-path", "transform")
_NAMES = (
    "display", "color", "font-size", "font", "background", "background-color", "background-image",
    "opacity", "visibility", "position", "mso-hide", "unicode-bidi", "direction", "all",
    *_PAINT, *_CLIPS,
)  # fmt: skip
_BEARING = re.compile(
    rf";\s*+((?:{'|'.join(_NAMES)})(?=\s*+:)|(?:{'|'.join(_OFFSETS)})(?=\s*+:\s*+-)"
    r"|(?:max-)?(?:height|width)(?=\s*+:\s*+(?:[0.]|1p))|box-shadow(?=\s*+:[^;]*inset))\s*+:([^;]*)",
    re.ASCII,
)
_ANY = re.compile(r";\s*+([a-z-]++)\s*+:([^;]*)", re.ASCII)
_IMPORTANT = re.compile(r"!\s*important\s*\Z", re.ASCII)
_LENGTH = re.compile(
    r"([+-]?(?:\d{1,20}(?:\.\d{1,20})?|\.\d{1,20})(?:e[+-]?\d{1,2})?)([a-z]*|%)", re.A
)
_PIXELS = {
    "px": 1.0, "pt": 1.33, "pc": 16.0, "in": 96.0, "cm": 37.8, "mm": 3.78, "q": 0.95, "rem": 16.0,
    "em": 16.0, "ex": 8.0, "ch": 8.0, "%": 0.16, "vw": 8.0, "vh": 8.0, "vmin": 8.0, "vmax": 8.0,
}  # fmt: skip
_RELATIVE = ("em", "ex", "ch", "%")
_FONT = re.compile(
    r"(?:(?:italic|normal|bold|[1-9]00) +){0,2}([\d.]+[a-z%]*)(?: */ *[\d.]+(?:px|pt|em|%)?)? +"
    r"(?:(?:(?!inherit|initial|unset|revert|default)[a-z][a-z -]*+"
    r"""|"[^"]*"|'[^']*') *(?:, *(?!$)|$))+"""
)
_DISPLAYS = {
    "none": "none", "inline": "inline", "contents": "contents", "block": "block", "flex": "block",
    "grid": "block", "flow-root": "block", "list-item": "block", "inline-block": "box",
    "inline-flex": "box", "table": "table", "table-cell": "table", "table-row": "table",
}  # fmt: skip
_NO_BOX = ("contents", "other")
_INHERITS = ("inherit", "unset")
SHORT_CHARS = 1000


@dataclass(slots=True, eq=False)
class Style:
    """What an element's own declarations say. None means that they do not say."""

    # "none", "inline", "block", "box" (a block within a line), "table", "contents" or "other".
    display: str | None = None
    is_faded: bool | None = None
    is_invisible: bool | None = None
    # The size of the font: in pixels, or if `is_relative` in pixels for a parent of the usual size.
    size: float | None = None
    is_relative: bool = False
    colour: Colour | None = None
    background: Colour | None = None
    # It is clipped, shrunk or pushed aside, so the rest of its box is worth a look.
    is_boxed: bool = False
    clips: bool = False
    is_flat: bool = False
    # It may lie over something other than its parent.
    is_placed: bool = False
    # Effects may make its text legible whatever the colour and size.
    is_painted: bool = False
    overrides_order: bool = False
    direction: str | None = None
    # Hidden in Outlook, or hidden but for a later value that is not understood.
    may_be_hidden: bool = False
    hides: bool = False

    def __post_init__(self) -> None:
        is_tiny = self.size is not None and self.size < TINY_PIXELS
        self.hides = bool(self.display == "none" or self.is_faded or self.is_invisible or is_tiny)
        self.is_boxed = self.is_boxed or (self.clips and self.is_flat)


PLAIN = Style()


def parse_style(declarations: str) -> Style:
    """`declarations` are plain (see css_tokens), and in rising order of precedence."""
    is_short = len(declarations) <= SHORT_CHARS
    return (_remembered_style if is_short else _parse_style)(declarations)


@lru_cache(maxsize=2048)
def parse_short_style(declarations: str) -> Style | None:
    """The style of declarations as they were written, or None if they must be made plain first."""
    return _parse_style(declarations) if is_plain(declarations) else None


def _parse_style(declarations: str) -> Style:
    found = tuple(_BEARING.findall(";" + declarations.lower()))
    return (_remembered_reading if len(declarations) <= SHORT_CHARS else _reading)(found)


def all_values(declarations: str) -> dict[str, str]:
    return dict(_in_order(tuple(_ANY.findall(";" + declarations.lower()))))


def pixels(value: str | None) -> float | None:
    length = _LENGTH.fullmatch(value) if value else None
    if not length:
        return None
    number, unit = float(length[1]), length[2]
    # Only in quirks mode is a bare number a length, but zero always is.
    return number * _PIXELS[unit] if unit in _PIXELS else 0.0 if not number and not unit else None


def _in_order(declarations: tuple[tuple[str, str], ...]) -> list[tuple[str, str]]:
    usual, important = [], []
    for name, value in declarations:
        if "!" in value and (mark := _IMPORTANT.search(value)):
            important.append((name, value[: mark.start()].strip(_SPACE)))
        else:
            usual.append((name, value.strip(_SPACE)))
    return usual + important


def _reading(declarations: tuple[tuple[str, str], ...]) -> Style:
    if not declarations:
        return PLAIN
    said: dict[str, object] = {}
    for name, value in _in_order(declarations):
        meaning = _meaning(name, value[:200] + "?" if len(value) > 200 else value)
        if meaning.get("is_odd") and _hiding(said).intersection(meaning):
            said["may_be_hidden"] = True
        said |= meaning
    said.pop("is_odd", None)
    if said.pop("has_picture", False) or (
        said.get("background") and said.get("display") in _NO_BOX
    ):
        said["background"] = UNKNOWN
    return Style(**said)  # type: ignore[arg-type]


def _hiding(said: dict[str, object]) -> set[str]:
    fields = ("display", "is_faded", "is_invisible", "size")
    return {name for name in fields if Style(**{name: said.get(name)}).hides}  # type: ignore[arg-type]


@lru_cache(maxsize=1024)
def _meaning(name: str, value: str) -> dict[str, object]:
    match name:
        case "display":
            return {"display": _DISPLAYS.get(value, "other"), "is_odd": value not in _DISPLAYS}
        case "color":
            is_inherited = value in (*_INHERITS, "currentcolor")
            return {"colour": None if is_inherited else parse_colour(value)}
        case "font-size":
            return _size(value)
        case "font":
            font = _FONT.fullmatch(value[:100]) if len(value) <= 100 else None
            return _size(font[1] if font else value if value in _INHERITS else "?")
        case "background" | "background-color":
            colour = TRANSPARENT if value == "none" else parse_colour(value)
            meaning: dict[str, object] = {"background": None if colour == TRANSPARENT else colour}
            # The shorthand sets the picture too, and a later colour lies behind that.
            return meaning | {"has_picture": colour == UNKNOWN} if name == "background" else meaning
        case "background-image":
            return {} if value == "none" else {"has_picture": True}
        case "opacity":
            share = _LENGTH.fullmatch(value)
            whole = {"": 1, "%": 100}.get(share[2]) if share else None
            is_faded = share and whole and float(share[1]) / whole < 0.05
            return {"is_faded": bool(is_faded), "is_odd": not whole}
        case "visibility":
            is_invisible = None if value in _INHERITS else value in ("hidden", "collapse")
            return {"is_invisible": is_invisible, "is_odd": value != "visible" and not is_invisible}
        case "position":
            return {"is_placed": True} if value not in ("static", "relative") else {}
        case "mso-hide":
            return {"may_be_hidden": True} if value == "all" else {}
        case "unicode-bidi":
            return {"overrides_order": value in ("bidi-override", "isolate-override")}
        case "direction":
            return {"direction": value if value in ("ltr", "rtl") else None}
        case "all":
            shown = {"display": "other", "is_faded": False, "is_invisible": False, "is_odd": True}
            return shown | _size("?") | {"colour": UNKNOWN, "background": UNKNOWN}
    if value in ("none", "visible", "auto", "normal", "1", "100%"):
        return {}
    if name in _OFFSETS:
        return {"is_boxed" if (pixels(value) or 0) <= -FAR_PIXELS else "is_placed": True}
    if name == "transform":
        return {"is_boxed": True, "is_placed": True, "is_painted": True}
    if name.endswith(("height", "width")) and name not in _PAINT:
        return {"is_flat": True}
    if name.startswith("overflow"):
        return {"clips": True}
    return {"is_boxed" if name in _CLIPS else "is_painted": True}


def _size(value: str) -> dict[str, object]:
    if value in _INHERITS:
        return {"size": None, "is_relative": False}
    size = pixels(value)
    if size is None or size < 0:
        return {"size": USUAL_PIXELS, "is_relative": False, "is_odd": True}
    return {"size": size, "is_relative": value.endswith(_RELATIVE) and not value.endswith("rem")}


_remembered_style = lru_cache(maxsize=1024)(_parse_style)
_remembered_reading = lru_cache(maxsize=1024)(_reading)
