"""A client for clamd(8): one command on one connection, which ends at a deadline."""

import socket
import struct
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from postsift.engine.endpoints import Endpoint
from postsift.engine.mail.headers import Raw

_CHUNK, _LONGEST_REPLY = 1 << 16, 4096
# clamd takes a stream for mail, and so unpacks it, only if it knows its first header field.
_AS_MAIL = b"Received: by postsift\r\n"
_TOO_SLOW = "it gives no answer in time"


class ClamdError(Exception):
    """clamd cannot be reached, is too slow, or reports a fault of its own."""


class Finding(NamedTuple):
    # `limit`: too large or too deep for clamd's settings. `heuristic`: suspect, but no signature.
    kind: Literal["clean", "virus", "heuristic", "limit", "error"]
    name: str = ""


class Request:
    """A scan of a message that runs on a thread of its own."""

    def __init__(self, address: Endpoint, raw: Raw, start: int, deadline: float) -> None:
        self._deadline = deadline
        self._finding = Finding("error", _TOO_SLOW)
        self._thread = threading.Thread(target=self._run, args=(address, raw, start), daemon=True)
        try:
            self._thread.start()
        except RuntimeError:  # no thread is to be had
            self._run(address, raw, start)

    def finding(self) -> Finding:
        if self._thread.is_alive():
            # It has the same deadline, but looking up a host's name knows none.
            self._thread.join(max(self._deadline - time.monotonic(), 0))
        return self._finding

    def _run(self, address: Endpoint, raw: Raw, start: int) -> None:
        try:
            self._finding = scan_mail(address, raw, start, self._deadline)
        except ClamdError as error:
            self._finding = Finding("error", str(error))


def version(address: Endpoint, deadline: float) -> str:
    return _ask(address, [b"zVERSION\0"], deadline)


def scan_mail(address: Endpoint, raw: Raw, start: int, deadline: float) -> Finding:
    reply = _ask(address, _stream(raw, start), deadline)
    if reply == "stream: OK":
        return Finding("clean")
    if reply.startswith("INSTREAM size limit exceeded"):
        return Finding("limit", "StreamMaxLength")
    if not (reply.startswith("stream: ") and reply.endswith(" FOUND")):
        raise ClamdError(f"it answers {reply[:100]!r}" if reply else "it hung up without an answer")
    name = reply.removeprefix("stream: ").removesuffix(" FOUND")
    if name.startswith("Heuristics.Limits.Exceeded"):
        return Finding("limit", name)
    # Not `PUA.`, which the admin has to ask for, and which can hide a virus in the same file.
    return Finding("heuristic" if name.startswith("Heuristics.") else "virus", name)


def _stream(raw: Raw, start: int) -> Iterator[bytes]:
    yield b"zINSTREAM\0" + _framed(_AS_MAIL)
    for position in range(start, len(raw), _CHUNK):
        yield _framed(raw[position : position + _CHUNK])
    yield _framed(b"")


def _framed(chunk: bytes) -> bytes:
    return struct.pack("!I", len(chunk)) + chunk


def _ask(address: Endpoint, request: Iterable[bytes], deadline: float) -> str:
    reply = b""
    try:
        with _connected(address, deadline) as connection:
            # Past its size limit it answers, and hangs up on the rest.
            with suppress(ConnectionError):
                for piece in request:
                    connection.settimeout(_left(deadline))
                    connection.sendall(piece)
            while b"\0" not in reply and len(reply) < _LONGEST_REPLY:
                connection.settimeout(_left(deadline))
                if not (piece := connection.recv(_LONGEST_REPLY)):
                    break
                reply += piece
    except TimeoutError:
        raise ClamdError(_TOO_SLOW) from None
    except (OSError, UnicodeError) as error:  # the second for a host name that cannot be
        raise ClamdError(getattr(error, "strerror", None) or str(error)) from None
    return reply.partition(b"\0")[0].decode("ascii", "backslashreplace").strip()


def _connected(address: Endpoint, deadline: float) -> socket.socket:
    while True:
        try:
            return address.connect(_left(deadline))
        except BlockingIOError:  # a unix socket whose backlog is full
            time.sleep(0.02)


def _left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left
