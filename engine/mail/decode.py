"""Turns bytes and encoded words into text."""

import binascii
import re
from contextlib import suppress
from encodings import normalize_encoding
from encodings.aliases import aliases
from functools import lru_cache
from itertools import groupby

import webencodings
from turbohtml.detect import Detection, detect

from postsift.engine.mail.transfer import undo_transfer_encoding

# Browsers show one replacement character for ISO-2022-KR and its like. Mail clients show text.
_AS_MAIL_CLIENTS = Detection(excluded=frozenset({"replacement"}))
_PYTHON_CODECS = {codec: codec for codec in aliases.values()} | aliases
# Python's UTF-16 also heeds a mark for the other byte order.
_SAME_IN_PYTHON = {"utf-8": "utf-8", "utf-16le": "utf-16"}
_SURROGATE = re.compile("[\ud800-\udfff]")
_ENCODED_WORD = re.compile(rb"=\?([^?\s]{0,60})\?([bBqQ])\?([^?]*)\?=")


def to_text(data: bytes, charset: str | None = None, is_html: bool = False) -> str:
    """By the label, or by the bytes if that is of no use. Only HTML can name its own charset."""
    codec = _codec(charset[:60]) if charset else None
    codec = codec or detect(data if is_html else data.replace(b"<", b" "), _AS_MAIL_CLIENTS).codec
    text = data.decode(codec or "utf-8", "replace").removeprefix("\ufeff").replace("\0", "")
    return _SURROGATE.sub("\ufffd", text) if codec == "utf_7" else text


@lru_cache(maxsize=256)
def _codec(label: str) -> str | None:
    label = label.strip("'\" \t").lower()
    if label in ("us-ascii", "ascii"):  # MIME's default, which mailers put on any bytes
        return None
    web = webencodings.lookup(label) if label.isascii() else None
    if web and web.name not in ("replacement", "x-user-defined"):
        return _SAME_IN_PYTHON.get(web.name, f"whatwg-{web.name}")
    codec = _PYTHON_CODECS.get(normalize_encoding(label))
    # A client that does not know the label still shows ASCII, so the codec must do so too.
    with suppress(LookupError, UnicodeError):
        if codec and b"Az 09".decode(codec) == "Az 09":
            return codec
    return None


def header_text(value: bytes, body_charset: str | None = None) -> str:
    """A header value as a mail client shows it, on one line."""
    if value.isascii() and b"=?" not in value and b"\x1b" not in value:
        return " ".join(value.decode().split())
    # Raw bytes are UTF-8 under RFC 6532; older mailers write them in the charset of the body.
    raw_charset = body_charset if "\ufffd" in value.decode(errors="replace") else None
    first, *rest = _ENCODED_WORD.split(value)
    pieces: list[tuple[str | None, bytes]] = [(None, first)]
    for at in range(0, len(rest), 4):
        label, encoding, word, after = rest[at : at + 4]
        is_q = encoding in b"qQ"
        data = binascii.a2b_qp(word, True) if is_q else undo_transfer_encoding(word, b"base64")
        if not is_q and len(word) == 1:  # too short to hold a byte
            data = b" "
        pieces.append((label.partition(b"*")[0].decode("latin-1").lower(), data))
        if after.strip():
            pieces.append((None, after))
    # Neighbours in one charset are joined, which mends a character that is split between them.
    texts = (
        _piece_text(b"".join(data for _, data in run), raw_charset if charset is None else charset)
        for charset, run in groupby(pieces, key=lambda piece: piece[0])
    )
    return " ".join("".join(texts).split())


def _piece_text(data: bytes, charset: str | None) -> str:
    # ISO-2022-JP decoders flag the two escapes that meet where words were joined.
    return to_text(data.replace(b"\x1b(B\x1b", b"\x1b"), charset) if data else ""
