"""Reads a spamd request. One that did not arrive whole is refused."""

import zlib
from io import BufferedIOBase

from postsift.engine.mail.buffer import MessageBuffer
from postsift.engine.mail.limits import MAX_STORED_BYTES

# Statuses are those of sysexits.h.
DATAERR, TEMPFAIL, PROTOCOL, NOPERM = 65, 75, 76, 77
_VERBS = "CHECK SYMBOLS REPORT REPORT_IFSPAM PROCESS HEADERS TELL PING SKIP".split()
_LINE, _FIELDS, _CHUNK = 2000, 50, 1 << 16


class BadRequest(Exception):
    def __init__(self, status: int, text: str) -> None:
        self.reply = f"SPAMD/1.1 {status} {text}\r\n".encode()


def read_verb(request: BufferedIOBase) -> tuple[str, str]:
    """The verb, and the client's version of the protocol."""
    verb, _, version = request.readline(_LINE).decode("latin-1").strip().partition(" SPAMC/")
    if verb not in _VERBS or not version:
        raise BadRequest(PROTOCOL, "Bad request line")
    return verb, version


def read_fields(request: BufferedIOBase) -> dict[str, str]:
    fields: dict[str, str] = {}
    for _ in range(_FIELDS):
        if not (line := request.readline(_LINE)).endswith(b"\n"):
            raise BadRequest(PROTOCOL, f"A header line is cut short, or over {_LINE} bytes")
        if not line.strip():
            return fields
        name, _colon, value = line.decode(errors="replace").replace("\0", "").partition(":")
        fields[name.strip().lower()] = value.strip()
    raise BadRequest(PROTOCOL, f"More than {_FIELDS} header lines")


def read_message(request: BufferedIOBase, fields: dict[str, str], buffer: MessageBuffer) -> None:
    too_large = BadRequest(DATAERR, f"The message is over {MAX_STORED_BYTES // 10**6} MB")
    stated, packing = fields.get("content-length"), fields.get("compress", "").lower()
    if stated is not None and not stated.isdecimal():
        raise BadRequest(PROTOCOL, "Bad Content-length")
    if packing not in ("", "zlib"):
        raise BadRequest(PROTOCOL, "Compress must be zlib")
    if stated and int(stated) > MAX_STORED_BYTES:
        raise too_large
    left, room = int(stated or MAX_STORED_BYTES + 1), MAX_STORED_BYTES
    inflater = zlib.decompressobj() if packing else None
    while left and (chunk := request.read1(min(left, _CHUNK))):
        left -= len(chunk)
        try:
            chunk = inflater.decompress(chunk, room + 1) if inflater else chunk
        except zlib.error as error:
            raise BadRequest(DATAERR, "Bad zlib data") from error
        if inflater and inflater.unused_data:
            raise BadRequest(DATAERR, "Bytes follow the zlib data")
        if (room := room - len(chunk)) < 0:
            raise too_large
        buffer.add(chunk)
    if stated and left:
        raise BadRequest(PROTOCOL, "The message is shorter than its Content-length")
    if inflater and not inflater.eof:
        raise BadRequest(DATAERR, "The zlib data is cut short")
