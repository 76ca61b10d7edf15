"""Finds a header block and splits it into fields, keeping every byte."""

import re
from collections.abc import Iterator
from mmap import MADV_DONTNEED, mmap

from postsift.engine.mail.limits import MAX_FIELDS

# The milter maps a large message from a file.
Raw = bytes | mmap
# A name, and the value as sent: leading space and folds included, the last line end not.
Field = tuple[bytes, bytes]

_NAME = rb"(?!--)[!-9;-~]{1,200}[ \t]{0,20}:"
_FIELD_START = re.compile(_NAME)
_BLOCK_END = re.compile(rb"\n(?![ \t]|" + _NAME + rb")")
FIELD_END = re.compile(rb"\n(?![ \t])")
# A stray line is damage, not the start of the body, if a well-known field follows it closely.
_DAMAGE = re.compile(
    rb"(?:(?!--)[^\r\n][^\n]{0,2000}\n){1,3}?"
    rb"(?=(?:(?:content|list|x|dkim|arc)-[a-z-]+|mime-version|subject|from|sender|reply-to|to|cc|"
    rb"date|message-id|received|return-path|in-reply-to|references):)"
    rb"|(?:--[!-9;-~]{0,200})?:[^\n]{0,2000}\n",
    re.IGNORECASE,
)
_MOST_DAMAGE = 8


def windows(raw: Raw, start: int, size: int) -> Iterator[int]:
    """The start of each stretch of `size` bytes. A mapped message leaves memory as it is read."""
    for position in range(start, len(raw), size):
        yield position
        if isinstance(raw, mmap):
            raw.madvise(MADV_DONTNEED)


def find_header_block(raw: Raw, start: int) -> tuple[int, int]:
    """Where the block that begins at `start` ends, and where the body begins."""
    return find_body(raw, end_of_damage(raw, end_of_fields(raw, start)))


def end_of_fields(raw: Raw, start: int) -> int:
    """Where the first line begins that is no part of a field."""
    if not _FIELD_START.match(raw, start):
        return start
    found = _BLOCK_END.search(raw, start)
    return found.end() if found else len(raw)


def end_of_damage(raw: Raw, end: int) -> int:
    """Where the fields end if they go on after a few stray lines."""
    for _ in range(_MOST_DAMAGE):
        if not (damage := _DAMAGE.match(raw, end)):
            break
        end = end_of_fields(raw, damage.end())
    return end


def find_body(raw: Raw, end: int) -> tuple[int, int]:
    """The end of the fields, and the start of the body after the empty line if there is one."""
    if raw[end : end + 2] == b"\r\n":
        return end, end + 2
    return end, end + (raw[end : end + 1] == b"\n")


def split_fields(block: bytes, most: int = MAX_FIELDS + 1) -> list[Field]:
    """By default it stops one field past the limit."""
    lines = FIELD_END.split(block.removesuffix(b"\n"), most)[:most]
    split = (line.partition(b":") for line in lines)
    return [(name.rstrip(), value.removesuffix(b"\r")) for name, colon, value in split if colon]
