"""DKIM's body hash (RFC 6376, 3.4) in chunks: dkimpy's own makes several copies of the body."""

import hashlib
from collections.abc import Iterator

import numpy as np

from postsift.engine.mail.headers import Raw, windows

_CHUNK = 1 << 18


def body_hash(raw: Raw, start: int, relaxed: bool) -> tuple[bytes, int]:
    """The SHA-256 digest and the length of the canonical body."""
    digest = hashlib.sha256()
    length = held_back = 0
    for text, line_ends in _canonical_chunks(raw, start, relaxed):
        # Line ends count only once something follows them.
        if text:
            digest.update(b"\r\n" * held_back)
            digest.update(text)
            length += 2 * held_back + len(text)
            held_back = 0
        held_back += line_ends
    if length or not relaxed:
        digest.update(b"\r\n")
        length += 2
    return digest.digest(), length


def _canonical_chunks(raw: Raw, start: int, relaxed: bool) -> Iterator[tuple[bytes, int]]:
    """Each one without the line ends that close it, and their number."""
    carried = b""
    for position in windows(raw, start, _CHUNK):
        chunk = carried + raw[position : position + _CHUNK]
        has_spaces = relaxed and (b" " in chunk or b"\t" in chunk)
        # Most of a large message is base64, which is canonical as it comes.
        if not has_spaces and _has_no_bare_lf(chunk):
            yield (text := chunk.rstrip(b"\r\n")), 0
            chunk = chunk[len(text) :]
        # Stored mail has lost its CRs.
        chunk = chunk.replace(b"\r\n", b"\n")
        if has_spaces:
            chunk = chunk.replace(b"\t", b" ")
            while b"  " in chunk:
                chunk = chunk.replace(b"        ", b" ").replace(b"  ", b" ")
            chunk = chunk.replace(b" \n", b"\n")
        # A space or CR at the edge may belong to a line end in the next chunk.
        whole = chunk.removesuffix(b"\r").removesuffix(b" " if relaxed else b"")
        carried, text = chunk[len(whole) :], whole.rstrip(b"\n")
        yield text.replace(b"\n", b"\r\n"), len(whole) - len(text)
    yield carried.rstrip(b" "), 0


def _has_no_bare_lf(chunk: bytes) -> bool:
    data = np.frombuffer(chunk, np.uint8)
    return data[0] != ord("\n") and not ((data[1:] == ord("\n")) > (data[:-1] == ord("\r"))).any()
