"""Reads HTML without a tree or styles, in linear time. Hidden text is read with the rest."""

import re
from itertools import islice

from turbohtml import unescape

from postsift.engine.mail.budget import Budget
from postsift.engine.mail.links import link_to
from postsift.engine.mail.rendering import Rendering, tidy

_ATTRIBUTES = r"""(?>[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?)*+(?:>|\Z)"""
_BLOCKS = "br|p|div|t[dhr]|table|li|h[1-6r]|center|blockquote|option|d[dt]|pre|section"
_NOT_SHOWN = (
    r"<!--(?:-?>|.*?(?:--!?>|\Z))|<(?P<code>style|script)[\s/>].*?(?:</(?P=code)|\Z)[^>]*+>?"
)
# A run of tags is one match. Its group is set if one of them ends a line.
_MARKUP = re.compile(
    rf"(?=<)(?:{_NOT_SHOWN}|</?(?P<block>(?:{_BLOCKS})(?=[\s/>]))?(?(block)|[a-z]){_ATTRIBUTES}"
    r"|<[!?][^>]*+>?){1,100}",
    re.IGNORECASE | re.DOTALL | re.ASCII,
)
# Inside these, what looks like markup is text.
_VERBATIM = re.compile(r"<(?:textarea|xmp|plaintext|svg|math)[\s/>]", re.IGNORECASE)
_TARGET = re.compile(
    r"""=(?:(?<=href=)|(?<=action=)|(?<=href\s=))\s*+(?:"([^"]*+)|'([^']*+)|([^\s>]++))""", re.I
)
_IMAGE = re.compile(r"<img[\s/]", re.IGNORECASE)


def render_crudely(html: str, budget: Budget) -> Rendering:
    if "<" not in html:
        return Rendering(tidy(unescape(html)))
    shown = html
    if verbatim := _VERBATIM.search(html):
        # Comments, sheets and scripts cannot be told from here on, so they are read too.
        rest = html[verbatim.start() :].replace("<!", "< !").replace("<s", "<x").replace("<S", "<x")
        shown = html[: verbatim.start()] + rest
    text = _MARKUP.sub(lambda tags: "\n" if tags["block"] else "", shown)
    found = islice(_TARGET.finditer(html), max(budget.links, 0))
    targets = [target[target.lastindex or 0] for target in found]
    budget.links -= len(targets)
    links = [link_to(unescape(target)) for target in dict.fromkeys(targets) if target]
    return Rendering(tidy(unescape(text)), "", links, len(_IMAGE.findall(html)))
