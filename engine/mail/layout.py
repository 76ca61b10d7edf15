"""Turns a tree into lines of text, in the order in which the letters are shown."""

import re
from itertools import islice

from turbohtml import Document, Element, PlainText, Text

from postsift.engine.mail.css import PLAIN, Style
from postsift.engine.mail.letters import END_OF_OVERRIDE, LEFT_TO_RIGHT, RIGHT_TO_LEFT
from postsift.engine.mail.limits import TEXT_CHARS
from postsift.engine.mail.rendering import tidy

NOT_TEXT = frozenset("head title style script".split())

# The library lays out tables and numbers lists, and takes the others for inline elements.
_MADE_BLOCKS = frozenset(
    (
        "table td th caption ol ul pre listing xmp blockquote center form fieldset legend option "
        "textarea button"
    ).split()
)
_SHOW_NO_VALUE = ("hidden", "checkbox", "radio", "image", "password")
_PLAIN_TEXT = PlainText(layout="strict", bullet="")
_SPACES = re.compile("  +")
_LEVELS = 20


def lay_out(tree: Document, styles: dict[Element, Style]) -> None:
    """Rewrites the tree so that its tags alone say where lines end."""
    for element in tree.select("input"):
        if (element.attr("type") or "").lower() not in _SHOW_NO_VALUE:
            element.tag, element.text = "div", element.attr("value") or ""
    for element, style in styles.items():
        if style.overrides_order:
            _mark_override(element, styles)
        if style.display and style.display != "none" and (tag := element.tag) not in ("img", "br"):
            if style.display in ("inline", "contents"):
                element.tag = "span"
            elif style.display in ("block", "table") or tag in NOT_TEXT:
                element.tag = "div"
    for element in list(tree.iter_elements(_MADE_BLOCKS)):
        element.tag = "div"


def text_of(tree: Document) -> str:
    text = tree.to_text(_PLAIN_TEXT)
    if len(text) > TEXT_CHARS:
        return tidy(text)
    text = _SPACES.sub(" ", text.replace("\xa0", " "))
    return "\n".join(filter(None, map(str.strip, text.split("\n"))))


def _mark_override(element: Element, styles: dict[Element, Style]) -> None:
    direction = None
    for each in (element, *islice(element.ancestors, _LEVELS)):
        if isinstance(each, Element) and not direction:
            direction = styles.get(each, PLAIN).direction or each.attr("dir")
    mark = RIGHT_TO_LEFT if (direction or "").lower() == "rtl" else LEFT_TO_RIGHT
    for child in element.children:
        if isinstance(child, Element) and child.tag == "br":
            child.insert_after(Text(mark))
    element.insert(0, Text(mark))
    element.append(Text(END_OF_OVERRIDE))
