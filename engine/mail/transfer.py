"""Undoes transfer encodings."""

import binascii
import re
from contextlib import suppress
from itertools import islice
from string import ascii_letters, digits

_NOT_BASE64 = bytes(set(range(256)) - set(f"{ascii_letters}{digits}+/=".encode()))
_BYTES_A_PIECE = 32
_FOOTER_BYTES = 8_000
# A rule, or words after the padding or after an empty line.
_FOOTER = re.compile(
    rb"\n(?:-- ?\r?\n|[-_]{10}|(?:(?<==\n)|(?<==\r\n)|\r?\n)(?=\S{1,20} \S{1,20} ))"
)
_WORDY_LINE = re.compile(rb"^(?:\S{1,30}+ ++){2}\S.*", re.MULTILINE)
# Words that are decoded as base64 give neither of these.
_LEGIBLE = re.compile(rb"[ -~]{14}|[\x80-\xff]{18}|(?:[ -~]\0){4}|(?:[\xd0\xd1][\x80-\xbf]){4}")
# binascii skips from "=" and a bare CR to the next LF.
_ODD_SOFT_BREAK = re.compile(rb"=(?:[ \t]+(?=\r?\n)|[ \t]*\r(?!\n))")
_UU_LINE = re.compile(rb"^[!-M][ -`]{4,}(?=\r?$)", re.MULTILINE)
_UU_LINES = 1_000_000
_UUENCODE = (b"x-uuencode", b"uuencode", b"uue", b"x-uue")


def undo_transfer_encoding(data: bytes, encoding: bytes) -> bytes:
    if encoding == b"base64":
        return _base64(data)
    if encoding == b"quoted-printable":
        return binascii.a2b_qp(_ODD_SOFT_BREAK.sub(_plain_soft_break, data))
    if encoding in _UUENCODE:
        return _uudecode(data) or data
    return data


def base64_text(data: bytes) -> bytes:
    """A base64 body that is meant to be read, and may have plain words in place of it or after."""
    whole = _base64(data)
    if b" " in data and data.count(b" ") > max(len(data) // 12, 4):
        return whole + b"\n" + data if _LEGIBLE.search(whole) else data
    tail = max(len(data) - _FOOTER_BYTES, 0)
    if (
        data.find(b" ", tail) >= 0 or data.find(b"_", tail) >= 0 or data.find(b"-", tail) >= 0
    ) and (footer := _FOOTER.search(data, tail)):
        body = _base64(data[: footer.start()])
        if body and not _LEGIBLE.search(whole, len(body)):
            return body + data[footer.start() :]
    return b"\n".join([whole, *_WORDY_LINE.findall(data)]) if b" " in data else whole


def _plain_soft_break(found: re.Match[bytes]) -> bytes:
    return b"" if found[0].endswith(b"\r") else b"="


def _base64(data: bytes) -> bytes:
    if data.find(b"=", 0, -8) < 0:
        return _base64_piece(data)
    # The decoder stops at padding, and some mailers pad each piece on its own.
    *pieces, rest = data.translate(None, _NOT_BASE64).split(b"=", len(data) // _BYTES_A_PIECE + 16)
    pieces.append(rest.rstrip(b"=").replace(b"=", b"A"))
    decoded, carried = [], b""
    for piece, following in zip(pieces, [*pieces[1:], b""], strict=True):
        piece = carried + piece
        odd = len(piece) % 4
        # An equals sign that does not complete a group of four is no padding.
        carried = piece[-odd:] if following and odd in (1, 2) else b""
        decoded.append(_base64_piece(piece[: len(piece) - len(carried)]))
    return b"".join(decoded)


def _base64_piece(piece: bytes) -> bytes:
    try:
        return binascii.a2b_base64(piece + b"==")
    except binascii.Error:  # cut off one character into a group of four
        return binascii.a2b_base64(piece + b"A==")


def _uudecode(data: bytes) -> bytes:
    decoded = []
    for line in islice(_UU_LINE.finditer(data), min(len(data) // _BYTES_A_PIECE + 16, _UU_LINES)):
        with suppress(binascii.Error):
            decoded.append(binascii.a2b_uu(line[0][: 1 + (line[0][0] - 30) // 3 * 4]))
    return b"".join(decoded)
