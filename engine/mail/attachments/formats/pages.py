"""HTML and SVG files. They open in a browser, which runs their scripts and sends their forms."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from turbohtml import Document, Element, parse

from postsift.engine.mail.attachments import limits
from postsift.engine.mail.attachments.embedded import pictures_in
from postsift.engine.mail.attachments.formats import Patience, Read
from postsift.engine.mail.attachments.formats.markup import shown_by_html
from postsift.engine.mail.attachments.found import File, Hazard, Shown
from postsift.engine.mail.decode import to_text
from postsift.engine.mail.links import link_to
from postsift.engine.mail.transfer import undo_transfer_encoding

_PASSWORD = 'input[type=password i], input[style*="text-security" i]'
# What scripts write, and the middle of an oversize page, is looked at as text.
_PASSWORD_IN_CODE = re.compile(r"""<input\b[^<>]{0,500}?\btype\s*=\s*\\?["']?password""", re.I)
_SCRIPTED = '[onload], [onerror], [onbegin], [href^="javascript:" i], iframe[srcdoc]'
_FRAMES = "iframe, frame, embed, object"
_DATA_BLOCK = re.compile(r"json|template|xml", re.IGNORECASE)
_REDIRECT = re.compile(
    r"""(?:location(?:\.href|\.replace|\.assign)?|open|fetch|url|action)\s{0,9}[=(:]\s{0,9}"""
    r"""["'`](https?:[^\s"'`]{1,2000})"""
)
_BASE64 = re.compile(r"""["'`,]([A-Za-z0-9+/]{20,}+={0,2})["'`]""")
_ESCAPED = re.compile(r"(?:\\x|\\u00)(?=[0-9a-fA-F]{2})")
_CDATA = re.compile(r"<!\[CDATA\[|\]\]>")
_LAYERS = 3
# A saved page with a sign-in box in its corner has more text and links than both of these.
_SIGN_IN_CHARS = 1500
_SIGN_IN_LINKS = 10


def read(file: File, patience: Patience) -> Iterator[Read]:
    data, half = file.data, limits.PAGE_BYTES // 2
    if len(data) > limits.PAGE_BYTES:  # padding comes first as often as last
        data = data[:half] + data[-half:]
    markup = _CDATA.sub("", to_text(data, is_html=True))
    shown = shown_by_html(markup)
    yield shown
    yield None
    tree = parse(markup, positions=False)
    framed = (each.attr("src") or each.attr("data") or "" for each in tree.select(_FRAMES))
    yield Shown("", [link for link in map(link_to, framed) if link.host])
    if code := " ".join(_scripts(tree)):
        yield Hazard("script", file.name, "is a page that runs a script")
        code = _with_hidden_layers(code)
        yield Shown("", [link_to(url) for url in _REDIRECT.findall(code)])
    left_out = file.data[half:-half].decode("latin-1")
    if tree.select(_PASSWORD) or any(map(_PASSWORD_IN_CODE.search, (code, left_out))):
        if len(shown.text) > _SIGN_IN_CHARS and len(shown.links) > _SIGN_IN_LINKS:
            yield Hazard("script", file.name, "is a long page with a password field")
        else:
            yield Hazard("sign-in", file.name, "is a page that asks for a password")
    for picture in pictures_in(data):
        yield File("", data=undo_transfer_encoding(picture, b"base64"))


def _scripts(tree: Document) -> Iterator[str]:
    for script in tree.select("script"):
        if not _DATA_BLOCK.search(script.attr("type") or ""):
            yield script.text + _attributes(script)
    yield from map(_attributes, tree.select(_SCRIPTED))


def _attributes(element: Element) -> str:
    return "".join(f' {name}="{element.attr(name)}"' for name in element.attrs)


def _with_hidden_layers(code: str) -> str:
    """Adds what the usual escapes and base64 strings hide. Nothing is run."""
    layers = [code]
    for _ in range(_LAYERS):
        last = layers[-1]
        hidden = [_from_base64(text) for text in _BASE64.findall(last)]
        if (plain := unquote(_ESCAPED.sub("%", last), "latin-1")) != last:
            hidden.append(plain)
        layers.append(" ".join(hidden)[: limits.PAGE_BYTES // 4])
    return " ".join(layers)


def _from_base64(text: str) -> str:
    return undo_transfer_encoding(text.encode(), b"base64").decode("latin-1")
