"""An Outlook item, as a .msg file or TNEF holds it, and the same as a MIME message."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from email.header import Header
from email.utils import encode_rfc2231
from hashlib import sha256

from compressed_rtf import decompress  # type: ignore[import-untyped]
from striprtf.striprtf import rtf_to_text

from postsift.engine.mail.decode import to_text
from postsift.engine.mail.headers import split_fields

# Property types and ids, from MS-OXCDATA and MS-OXPROPS.
UNICODE = 0x001F
SUBJECT, _HEADERS, _SENDER_NAME, _TO_NAMES = 0x0037, 0x007D, 0x0C1A, 0x0E04
BODY, _RTF, _HTML, _MESSAGE_ID = 0x1000, 0x1009, 0x1013, 0x1035
DATA, SHORT_NAME, _LONG_NAME, _MEDIA_TYPE, _DISPLAY_NAME = 0x3701, 0x3704, 0x3707, 0x370E, 0x3001
CODE_PAGE, _HTML_CODE_PAGE = 0x3FFD, 0x3FDE
_SENDER_ADDRESSES = (0x5D01, 0x5D02, 0x0C1F, 0x0065)
_RTF_BYTES = 60_000
_TYPE = re.compile(r"[a-z]{1,20}/[a-z0-9.+-]{1,100}")
_CODE_PAGES = {
    932: "shift_jis", 936: "gbk", 949: "euc-kr", 950: "big5", 20866: "koi8-r", 21866: "koi8-u",
    50220: "iso-2022-jp", 51932: "euc-jp", 51949: "euc-kr", 54936: "gb18030", 65001: "utf-8",
    **{number: f"windows-{number}" for number in (874, *range(1250, 1259))},
    **{28590 + part: f"iso-8859-{part}" for part in range(1, 16)},
}  # fmt: skip


@dataclass
class Item:
    """A message or one of its attachments. Unicode properties are text, and all others bytes."""

    properties: dict[int, str | bytes] = field(default_factory=dict)
    attachments: list["Item"] = field(default_factory=list)
    # Of an attachment that is a message itself.
    message: "Item | None" = None

    def set(self, name: int, kind: int, value: bytes) -> None:
        self.properties[name] = value.decode("utf-16-le", "replace") if kind == UNICODE else value

    def text(self, *names: int, code_page: int = CODE_PAGE) -> str:
        value = next(filter(None, map(self.properties.get, names)), "")
        if isinstance(value, bytes):
            number = self.data(code_page) or self.data(_HTML_CODE_PAGE)
            value = to_text(value, _CODE_PAGES.get(int.from_bytes(number[:4], "little")))
        return value.rstrip("\0")

    def data(self, name: int) -> bytes:
        value = self.properties.get(name, b"")
        return value if isinstance(value, bytes) else value.encode()

    @property
    def file_name(self) -> str:
        return self.text(_LONG_NAME, SHORT_NAME, _DISPLAY_NAME)[-1000:]

    @property
    def media_type(self) -> str:
        found = _TYPE.match(self.text(_MEDIA_TYPE).lower())
        return found[0] if found else ""

    def body(self) -> tuple[str, bool]:
        """Its text, and whether that is HTML."""
        if html := self.text(_HTML, code_page=_HTML_CODE_PAGE):
            return html, True
        text = self.text(BODY)
        if not text and 0 < len(rtf := self.data(_RTF)) < _RTF_BYTES:
            with suppress(Exception):  # the library raises nothing more particular
                source = decompress(rtf).decode("latin-1")
                text = rtf_to_text(source, errors="replace")  # type: ignore[no-untyped-call]
        return text, False


def as_mime(item: Item) -> bytes:
    parts = [_body(item), *map(_attachment, item.attachments)]
    return b"".join(_headers(item)) + (_multipart(parts) if item.attachments else parts[0])


def _headers(item: Item) -> Iterator[bytes]:
    # Mail that came from outside keeps the headers that it came with.
    block = item.text(_HEADERS).encode(errors="replace").replace(b"\r\n", b"\n")
    fields = [(name, value) for name, value in split_fields(block) if b" " not in name]
    present = {name.lower() for name, _ in fields}
    for name, value in fields:
        if not name.lower().startswith(b"content-"):
            yield b"%b:%b\n" % (name, value)
    address = next((text for text in map(item.text, _SENDER_ADDRESSES) if "@" in text), "")
    author = _encoded(item.text(_SENDER_NAME), always=True)
    made_up = {
        b"From": b"%b <%b>" % (author, _line(address).encode()) if address else author,
        b"To": _encoded(item.text(_TO_NAMES)),
        b"Subject": _encoded(item.text(SUBJECT)),
        b"Message-ID": _encoded(item.text(_MESSAGE_ID)),
    }
    for name, value in made_up.items():
        if value and name.lower() not in present:
            yield b"%b: %b\n" % (name, value.strip())


def _line(text: str) -> str:
    return " ".join(text[:2000].split())


def _encoded(text: str, always: bool = False) -> bytes:
    text = _line(text)
    return (Header(text, "utf-8").encode() if always or not text.isascii() else text).encode()


def _body(item: Item) -> bytes:
    text, is_html = item.body()
    media_type = "text/html" if is_html else "text/plain"
    return _part(f"{media_type}; charset=utf-8", text.encode(errors="replace"))


def _attachment(item: Item) -> bytes:
    if item.message:
        return b"Content-Type: message/rfc822\n\n" + as_mime(item.message)
    name = encode_rfc2231(item.file_name, "utf-8")
    media_type = item.media_type
    if media_type == "multipart/signed":  # the whole signed entity, with its own headers
        return item.data(DATA)
    if not media_type or media_type.startswith("multipart/"):
        media_type = "application/octet-stream"
    disposition = f"Content-Disposition: attachment; filename*={name}\n".encode()
    return disposition + _part(media_type, item.data(DATA))


def _part(media_type: str, content: bytes) -> bytes:
    head = f"Content-Type: {media_type}\nContent-Transfer-Encoding: base64\n\n"
    return head.encode() + base64.encodebytes(content)


def _multipart(parts: list[bytes]) -> bytes:
    # The same for the same item, and found in no part.
    boundary = sha256(b"".join(parts)).hexdigest()[:32].encode()
    body = b"".join(b"\n--%b\n%b" % (boundary, part) for part in parts)
    return b"Content-Type: multipart/mixed; boundary=%b\n%b\n--%b--\n" % (boundary, body, boundary)
