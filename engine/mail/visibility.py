"""Finds the text of a page that styles hide, and the text that they may hide.

Only the elements whose own style could hide something are looked at, so that the rest of the tree
is never walked in Python.
"""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import compress, product, starmap

from turbohtml import Element, Node, Text

from postsift.engine.mail.cascade import Cascade
from postsift.engine.mail.colours import BLACK, TRANSPARENT, UNKNOWN, WHITE, blends
from postsift.engine.mail.css import FAR_PIXELS, PLAIN, TINY_PIXELS, USUAL_PIXELS, Style, pixels

# These do not inherit the size and colour of text.
_CONTROLS = frozenset("button select option optgroup textarea svg math".split())
_OWN_PAPER = _CONTROLS | {"mark", "dialog"}
_OWN_COLOURS = _OWN_PAPER | {"a"}
_COLOUR_PAIRS = 2000
_ENLARGING = ("h1", "h2", "h3", "big")
_BOXES = frozenset("div p h1 h2 h3 h4 h5 h6 center section blockquote li ul ol pre form".split())
_NO_SIZE = re.compile(r"scale[xy]?\( *0(?:\.0+)? *\)")
_EMPTY_RECTANGLE = re.compile(r"rect\( *([01]px|0)(?:(?: *, *\1){3}|(?: +\1){3}) *\)")
_EMPTY_PATH = re.compile(r"inset\( *(?:50|100)% *\)|circle\( *0(?:px|%)? *\)")
_MAKES_ROOM = ("padding", "min-", "overflow-clip", "block-size", "inline-size")
_MOVES = ("padding", "margin", "left", "right", "top", "bottom", "inset", "border", "text-indent")
_LARGE = re.compile(r"(?<![\d.#a-z-])(?:\d{3,}|\d\d[\d.]*(?!px|pt|[\d.]))|\(")


class Visibility:
    def __init__(self, cascade: Cascade) -> None:
        self._cascade = cascade
        self._styles = cascade.styles
        self._check_time = cascade.budget.check_css_time
        self._shown_at_times: dict[str, set[Element]] = {}
        # Hidden in every client that knows CSS.
        self.hidden: list[Node] = []
        # Hidden in some clients, or for all we know.
        self.doubtful: list[Node] = []
        self.doubtful += cascade.at_times(lambda style: style.hides)
        distinct = set(self._styles.values())
        papers = {WHITE, *[style.background for style in distinct if style.background]}
        inks = {BLACK, *[style.colour for style in distinct if style.colour]}
        # The colours of text, and of backgrounds, that blend with some other on the page.
        self._faint_inks, self._faint_papers = inks, papers
        if len(inks) * len(papers) < _COLOUR_PAIRS:
            pairs = list(compress(product(inks, papers), starmap(blends, product(inks, papers))))
            self._faint_inks, self._faint_papers = {i for i, _ in pairs}, {p for _, p in pairs}
        suspect = set(filter(self._is_suspect, distinct))
        for element, style in self._styles.items():
            if style in suspect:
                self._check_time()
                self._examine(element, style)

    def _is_suspect(self, style: Style) -> bool:
        return style.hides or style.is_boxed or style.may_be_hidden or self._is_faint(style)

    def _is_faint(self, style: Style) -> bool:
        if style.colour:
            return style.colour in self._faint_inks
        return style.background in self._faint_papers

    def _examine(self, element: Element, style: Style) -> None:
        if style.display == "none":
            if self._sort(element, element not in self._at_times("display")):
                return
        elif style.may_be_hidden:
            self.doubtful.append(element)
        if style.is_faded:
            has_box = style.display not in ("contents", "other")
            if self._sort(element, has_box and element not in self._at_times("is_faded")):
                return
        if style.is_boxed and element.text.strip() and self._is_out_of_sight(element, style):
            return
        if style.is_invisible:
            for text, _ in self._inheritors(element, lambda _, own: own.is_invisible is not None):
                self._sort(text, self._is_steady(text, element, "is_invisible"))
        if style.size is not None and style.size < TINY_PIXELS:
            self._find_tiny(element, style)
        if self._is_faint(style):
            self._find_blending(element, style)

    def _sort(self, node: Node, is_certain: bool) -> bool:
        (self.hidden if is_certain else self.doubtful).append(node)
        return is_certain

    def _at_times(self, field: str) -> set[Element]:
        """The elements on which this part of the style is at times set to show them."""
        if field not in self._shown_at_times:
            self._shown_at_times[field] = self._cascade.at_times(
                lambda style: _may_show(field, getattr(style, field))
            )
        return self._shown_at_times[field]

    def _is_steady(self, text: Node, source: Element, field: str) -> bool:
        """Whether no rule that holds at times comes between `source` and the text."""
        if changing := self._at_times(field):
            for ancestor in text.ancestors:
                if ancestor in changing:
                    return False
                if ancestor == source:
                    break
        return True

    def _inheritors(
        self, root: Element, stops: Callable[[str, Style], object]
    ) -> Iterator[tuple[Text, bool]]:
        """The words below `root` but not below where it `stops`, and whether a table is between.

        In quirks mode a table inherits neither the size nor the colour of text.
        """
        styles = self._styles
        pending = [(root, False)]
        while pending:
            element, in_table = pending.pop()
            for child in element:
                if isinstance(child, Element):
                    if not stops(tag := child.tag, styles.get(child, PLAIN)):
                        pending.append((child, in_table or tag == "table"))
                elif isinstance(child, Text) and child.data.strip():
                    self._check_time()
                    yield child, in_table

    def _find_tiny(self, root: Element, style: Style) -> None:
        # Browsers keep a size that is relative to the reader's own above a legible minimum.
        is_certain = not style.size or (not style.is_relative and self._is_root_usual)
        stops = _sets_size if style.size else _sets_absolute_size
        for text, in_table in self._inheritors(root, stops):
            is_plain = is_certain and not in_table and self._is_plainly_drawn(text)
            self._sort(text, is_plain and self._is_steady(text, root, "size"))

    def _find_blending(self, root: Element, style: Style) -> None:
        ink, paper, in_table = style.colour, style.background, False
        source = above = root
        while not (ink and paper):
            own, tag = self._styles.get(above, PLAIN), above.tag
            if not ink:
                ink, source = own.colour or (UNKNOWN if tag in _OWN_COLOURS else None), above
                in_table = in_table or (tag == "table" and not ink)
            if not paper:
                paper = own.background or (UNKNOWN if own.is_placed or tag in _OWN_PAPER else None)
            if not isinstance(parent := above.parent, Element):
                break
            above = parent
        if not blends(ink or BLACK, paper or WHITE):
            return
        stops = _sets_colour if ink == TRANSPARENT and style.colour else _sets_either
        for text, in_inner_table in self._inheritors(root, stops):
            is_certain = (
                not (ink and (in_table or in_inner_table))
                and self._is_plainly_drawn(text)
                and self._is_steady(text, source, "colour")
                and (ink == TRANSPARENT or self._is_paper_steady(text))
            )
            self._sort(text, is_certain)

    def _is_paper_steady(self, text: Node) -> bool:
        return not self._has_layers and self._at_times("background").isdisjoint(text.ancestors)

    def _is_plainly_drawn(self, text: Node) -> bool:
        return not self._painted or self._painted.isdisjoint(text.ancestors)

    @cached_property
    def _painted(self) -> set[Element]:
        always = {element for element, style in self._styles.items() if style.is_painted}
        return always | self._at_times("is_painted")

    @cached_property
    def _has_layers(self) -> bool:
        """Whether a background may have been put behind text that is not its own."""
        return any(style.is_placed and style.background for style in self._styles.values())

    @cached_property
    def _is_root_usual(self) -> bool:
        """Whether `rem` means what it usually does."""
        root = self._cascade.page.root
        return not root or (self._styles.get(root, PLAIN).size or 0) <= 2 * USUAL_PIXELS

    def _is_out_of_sight(self, element: Element, style: Style) -> bool:
        values, is_steady = self._cascade.box(element)
        is_certain = _is_boxed_away(values, element.tag, style)
        if is_certain is None:
            return False
        # What lies inside can be placed outside the box, or be pushed back into sight.
        inside = (self._styles.get(e, PLAIN) for e in element.iter_elements())
        is_certain = is_certain and is_steady and not any(own.is_placed for own in inside)
        if is_certain and any(
            (pixels(values.get(n)) or 0) < 0 for n in ("left", "top", "margin-left")
        ):
            near = [element, *element.iter_elements(), *element.ancestors]
            is_certain = not any(self._is_pushed(e) for e in near if isinstance(e, Element))
        return self._sort(element, is_certain)

    def _is_pushed(self, element: Element) -> bool:
        self._check_time()
        values = self._cascade.box(element)[0]
        return any(_LARGE.search(v) for name, v in values.items() if name.startswith(_MOVES))


def _may_show(field: str, value: object) -> bool:
    match field:
        case "display":
            return value not in (None, "none")
        case "is_faded" | "is_invisible":
            return value is False
        case "size":
            return isinstance(value, float) and value >= TINY_PIXELS
    return bool(value)


def _sets_size(tag: str, own: Style) -> bool:
    return own.size is not None or tag in _CONTROLS or tag in _ENLARGING


def _sets_absolute_size(tag: str, own: Style) -> bool:
    """Any multiple of no size is still none."""
    if own.size is None:
        return tag in _CONTROLS
    return not own.is_relative or own.size < TINY_PIXELS


def _sets_colour(tag: str, own: Style) -> bool:
    return bool(own.colour) or tag in _OWN_COLOURS


def _sets_either(tag: str, own: Style) -> bool:
    return bool(own.background) or own.is_placed or _sets_colour(tag, own)


def _is_boxed_away(values: dict[str, str], tag: str, style: Style) -> bool | None:
    """True if clipped, shrunk or off the page; False if only meant to be; None if neither."""
    position = values.get("position")
    is_loose = position in ("absolute", "fixed") and style.display not in ("contents", "other")
    is_box = is_loose or (style.display in ("block", "box") if style.display else tag in _BOXES)
    verdicts = []
    sizes = [pixels(values.get(name)) for name in ("height", "max-height", "width", "max-width")]
    if "hidden" in values.get("overflow", "") and any(s is not None and 0 <= s <= 1 for s in sizes):
        has_room = any(pixels(v) != 0 for name, v in values.items() if name.startswith(_MAKES_ROOM))
        is_plain = values["overflow"] == "hidden" and not any("%" in v for v in values.values())
        verdicts.append(is_box and is_plain and not has_room and tag not in ("html", "body"))
    if _NO_SIZE.fullmatch(values.get("transform", "")):
        verdicts.append(is_box)
    if _EMPTY_RECTANGLE.fullmatch(values.get("clip", "")):
        verdicts.append(is_loose)
    if _EMPTY_PATH.fullmatch(values.get("clip-path", "")):
        verdicts.append(is_box)
    for name in ("left", "top", "margin-left", "margin-top", "text-indent"):
        if (pixels(values.get(name)) or 0) <= -FAR_PIXELS:
            # An indent moves only the first line, and a wide or tall box reaches back into sight.
            is_moved = is_loose and name != "text-indent" and not style.is_painted
            verdicts.append(is_moved and not any((size or 0) > FAR_PIXELS / 2 for size in sizes))
    return any(verdicts) if verdicts else None
