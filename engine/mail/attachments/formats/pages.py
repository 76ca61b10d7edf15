"""HTML and SVG files. They open in a browser, which runs their scripts and sends their forms."""

import binascii
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from urllib.parse import unquote

from selectolax.lexbor import LexborHTMLParser

from postsift.engine.mail.attachments import limits
from postsift.engine.mail.attachments.formats import Patience, Read
from postsift.engine.mail.attachments.formats.markup import shown_by_html
from postsift.engine.mail.attachments.found import File, Hazard, Shown
from postsift.engine.mail.decode import to_text
from postsift.engine.mail.links import Link, host_of

_PASSWORD = 'input[type=password i], input[style*="text-security" i]'
# Pages that scripts write are looked at as text.
_PASSWORD_IN_CODE = re.compile(r"""<input\b[^<>]{0,500}?\btype\s*=\s*\\?["']?password""", re.I)
_SCRIPTED = '[onload], [onerror], [onbegin], [href^="javascript:" i], iframe[srcdoc]'
_DATA_BLOCK = re.compile(r"json|template|xml", re.IGNORECASE)
_REDIRECT = re.compile(
    r"""(?:location(?:\.href|\.replace|\.assign)?|open|fetch|url|action)\s{0,9}[=(:]\s{0,9}"""
    r"""["'`](https?:[^\s"'`]{1,2000})"""
)
_BASE64 = re.compile(r"""["'`,]([A-Za-z0-9+/]{20,}+={0,2})["'`]""")
_ESCAPED = re.compile(r"(?:\\x|\\u00)(?=[0-9a-fA-F]{2})")
_EMBEDDED_PICTURE = re.compile(r"data:image/(?:png|gif|jpe?g|webp|bmp);base64,([\w+/=\s]{100,})")
_CDATA = re.compile(r"<!\[CDATA\[|\]\]>")
_LAYERS = 3
_PICTURES = 5
# A saved page with a sign-in box in its corner has more text and links than both of these.
_SIGN_IN_CHARS = 1500
_SIGN_IN_LINKS = 10


def read(file: File, patience: Patience) -> Iterator[Read]:
    source = to_text(file.data[: limits.PAGE_BYTES], is_html=True)
    if len(file.data) > limits.PAGE_BYTES:  # padding comes first as often as last
        source = source[: len(source) // 2] + to_text(file.data[-limits.PAGE_BYTES // 2 :])
    markup = _CDATA.sub("", source).replace("xlink:href", "href")
    shown = shown_by_html(markup)
    yield shown
    yield None
    tree = LexborHTMLParser(markup)
    code = " ".join(_scripts(tree))
    if code:
        yield Hazard("script", file.name, "is a page that runs a script")
        code = _with_hidden_layers(code)
        yield Shown("", [Link(url, "", host_of(url)) for url in _REDIRECT.findall(code)])
    if tree.css_first(_PASSWORD) or _PASSWORD_IN_CODE.search(code):
        if len(shown.text) > _SIGN_IN_CHARS and len(shown.links) > _SIGN_IN_LINKS:
            yield Hazard("script", file.name, "is a long page with a password field")
        else:
            yield Hazard("sign-in", file.name, "is a page that asks for a password")
    for picture in islice(_EMBEDDED_PICTURE.finditer(source), _PICTURES):
        yield File("", data=_decoded(picture[1]))


def _scripts(tree: LexborHTMLParser) -> Iterator[str]:
    for script in tree.css("script"):
        if not _DATA_BLOCK.search(script.attributes.get("type") or ""):
            yield script.text() + _values(script.attributes)
    for element in tree.css(_SCRIPTED):
        yield _values(element.attributes)


def _values(attributes: dict[str, str | None]) -> str:
    return " ".join(f'{name}="{value}"' for name, value in attributes.items())


def _with_hidden_layers(code: str) -> str:
    """Adds what the usual escapes and base64 strings hide. Nothing is run."""
    layers = [code]
    for _ in range(_LAYERS):
        last = layers[-1]
        hidden = [_decoded(text).decode("latin-1") for text in _BASE64.findall(last)]
        if (plain := unquote(_ESCAPED.sub("%", last), "latin-1")) != last:
            hidden.append(plain)
        layers.append(" ".join(hidden)[: limits.PAGE_BYTES // 4])
    return " ".join(layers)


def _decoded(base64: str) -> bytes:
    with suppress(ValueError):
        return binascii.a2b_base64(base64 + "==")
    return b""
