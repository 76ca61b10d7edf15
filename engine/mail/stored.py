"""Undoes what mail stores do to a file: compression, other line ends and framing."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain

_CHUNK = 1 << 20
_ZSTD = b"\x28\xb5\x2f\xfd"
_DOVECOT_LZ4 = b"Dovecot-LZ4\x0d\x2a\x9b\xc5"
_OUTLOOK = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
# Apple Mail: a line with the message's length, the message, and a property list.
_EMLX = re.compile(rb"(\d{1,10}) {0,10}\r?\n(?=[!-9;-~]+:|From )")
_EXPORT = "copy the mail out with `doveadm backup -u USER mbox:/tmp/export`"
# These hold mail, so a folder of them must not pass for one without any.
_MAIL_STORES = {
    re.compile(rb"[12] M[0-9a-f]+ C[0-9a-f]+\n"): f"is a Dovecot dbox file; {_EXPORT}",
    re.compile(rb"CRYPTED\x03\x07"): (
        "is encrypted by Dovecot; print it with `doveadm fetch -u USER text mailbox NAME`"
    ),
}
_ARCHIVES = {
    re.compile(rb"PK\x03\x04"): "is a zip file; unpack it, or export it as mbox",
    re.compile(rb"7z\xbc\xaf"): "is a 7z file; unpack it",
    re.compile(rb"Rar!\x1a\x07"): "is a RAR file; unpack it",
    re.compile(rb"(?s).{257}ustar[\0 ]"): "is a tar file; unpack it",
    re.compile(rb"!BDN"): "is a PST file; convert it with `readpst -r FILE`",
}


class UnreadableError(Exception):
    """Says what is wrong with a file, as a sentence that lacks the file's name."""


def plain_chunks(stream: io.BufferedReader) -> Iterator[bytes]:
    """The file in large pieces, uncompressed, and with line ends that mail may have."""
    try:
        chunks = _decompressed(stream)
        start = next(chunks, b"")
        chunks = chain([start], chunks)
        if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            chunks = map(str.encode, codecs.iterdecode(chunks, "utf-16", "replace"))
        elif b"\n" not in start[:8192] and b"\r" in start[:1000] and b"\0" not in start[:1000]:
            chunks = (chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for chunk in chunks)
        yield from filter(None, chunks)
    except (EOFError, lzma.LZMAError, zlib.error) as error:
        raise UnreadableError(f"cannot be read: {error}") from error


def _decompressed(stream: io.BufferedReader) -> Iterator[bytes]:
    magic = stream.peek(len(_DOVECOT_LZ4))
    source: io.BufferedIOBase = stream
    if magic.startswith(_DOVECOT_LZ4):
        return _dovecot_lz4(stream)
    if magic.startswith(_ZSTD):
        return _zstd(stream)
    if magic.startswith(b"\x1f\x8b"):
        source = gzip.GzipFile(fileobj=stream)
    elif magic.startswith(b"BZh") and magic[4:10] == b"1AY&SY":
        source = bz2.BZ2File(stream)
    elif magic.startswith(b"\xfd7zXZ\0"):
        source = lzma.LZMAFile(stream)  # noqa: SIM115
    return iter(partial(source.read, _CHUNK), b"")


def _zstd(stream: io.BufferedReader) -> Iterator[bytes]:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    try:
        with zstd.ZstdFile(stream) as source:
            yield from iter(partial(source.read, _CHUNK), b"")
    except zstd.ZstdError as error:
        raise UnreadableError(f"cannot be read: {error}") from error


def _dovecot_lz4(stream: io.BufferedReader) -> Iterator[bytes]:
    """After the magic comes the greatest size of a block, and then each block after its length."""
    from lz4.block import LZ4BlockError, decompress  # type: ignore[import-untyped]

    most = min(int.from_bytes(stream.read(len(_DOVECOT_LZ4) + 4)[-4:]), _CHUNK)
    while length := stream.read(4):
        size = int.from_bytes(length)
        if len(length) < 4 or len(block := stream.read(min(size, 2 * _CHUNK))) < size:
            raise UnreadableError("cannot be read: its LZ4 data is cut short")
        try:
            yield decompress(block, most)
        except (LZ4BlockError, ValueError) as error:
            raise UnreadableError("cannot be read: its LZ4 data is damaged") from error


def refuse_other_stores(start: bytes, archives_too: bool) -> None:
    for pattern, advice in (_MAIL_STORES | _ARCHIVES if archives_too else _MAIL_STORES).items():
        if pattern.match(start):
            raise UnreadableError(advice)


def is_framed(start: bytes) -> bool:
    return start.startswith(_OUTLOOK) or bool(_EMLX.match(start))


def unframed(data: bytes) -> bytes:
    """The message in an Apple .emlx or Outlook .msg file. Anything else comes back as it is."""
    if length := _EMLX.match(data):
        end = length.end() + int(length[1])
        # A copy with other line ends no longer has the stated length.
        properties = data.rfind(b'<?xml version="1.0" encoding="UTF-8"?>', end - 1)
        is_exact = properties < 0 or b"<plist" not in data[properties : properties + 300]
        return data[length.end() : end if is_exact else properties]
    return _from_outlook(data) if data.startswith(_OUTLOOK) else data


def _from_outlook(data: bytes) -> bytes:
    from postsift.engine.mail import mapi, outlook

    try:
        compound = outlook.open_compound(data)
        if not outlook.is_message(compound):
            return data
        return mapi.as_mime(outlook.item_in(compound, len(data)))
    except Exception as error:  # olefile lets many kinds through
        raise UnreadableError(f"is a damaged Outlook .msg or Office file: {error}") from error
