"""Locates the MIME parts of a message in one pass, without copying or decoding their bodies.

No library that was tried both gets the delimiter lines right and bounds its cost.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum

from postsift.engine.mail import limits, parameters
from postsift.engine.mail.headers import (
    FIELD_END,
    Raw,
    end_of_damage,
    end_of_fields,
    find_body,
    windows,
)
from postsift.engine.mail.limits import LimitError
from postsift.engine.mail.transfer import undo_transfer_encoding

_CONTENT_FIELD = re.compile(
    rb"\ncontent-(type|transfer-encoding|disposition)[ \t]*:", re.IGNORECASE
)
_LIKELY_DELIMITER = re.compile(rb"\n--(\S{1,200})[ \t\r]*\ncontent-", re.IGNORECASE)
_PREAMBLE_BYTES = 2000
_SPACED_NAME = re.compile(rb"\n[!-9;-~]++[ \t]++:")
_STRAY_FROM = re.compile(rb"From [^\n]{0,200}\n\r?\n")
_MBOX_LINE = re.compile(rb"From [^\n]{0,200}\n(?=[!-9;-~]{1,200}:)")
# Longer boundaries are told apart by this much of them.
_BOUNDARY_BYTES = 2048
_DASHED_LINE = re.compile(rb"--(?<=[\r\n]--)([^\r\n]{0,%d})[^\r\n]*+" % _BOUNDARY_BYTES)
_LONGEST_LINE = _BOUNDARY_BYTES + 4
_BARE_CR = re.compile(rb"\r(?!\n)")
_BEFORE_TEXT = re.compile(rb"\r++[^\n]")
_WINDOW = 1 << 22
_ENCODED_MESSAGE_BYTES = 20_000_000
_REREAD_BYTES = 10_000_000
# Any other kind of message is taken for a whole one.
_REPORTS = re.compile(r"message/.*(?:status|notification|report|headers|external-body)")
_ENCODINGS = (b"base64", b"quoted-printable")


class Dialect(Enum):
    """The ways in which mail clients take a message that breaks the rules."""

    # Damage is mended, and of two fields or parameters with one name the first counts.
    USUAL = "usual"
    # The last counts.
    LAST = "last"
    # Nothing is mended, and a bare CR ends a line.
    LITERAL = "literal"


@dataclass(slots=True, eq=False)
class Part:
    raw: Raw
    start: int
    end: int
    depth: int
    media_type: str
    type_field: bytes
    disposition: bytes
    encoding: bytes
    charset: str | None = None
    children: list["Part"] = field(default_factory=list)
    # The file's name, once one has been chosen.
    name: str | None = None

    @property
    def is_attachment(self) -> bool:
        return bool(self.disposition) and (
            parameters.leading_value(self.disposition) == b"attachment"
        )

    def content(self, most: int) -> bytes:
        """The decoded form of at most `most` encoded bytes."""
        data = self.raw[self.start : min(self.end, self.start + most)]
        return undo_transfer_encoding(data, self.encoding)

    def parameter(self, name: str) -> str | None:
        found = parameters.values(self.type_field, name.encode())
        return found[0].decode("latin-1") if found else None

    def file_names(self) -> list[str]:
        """Every name that a client might show, the likeliest first."""
        if not self.disposition and b"name" not in self.type_field.lower():
            return []
        names = parameters.texts(self.disposition, b"filename")
        return list(dict.fromkeys(filter(None, names + parameters.texts(self.type_field, b"name"))))

    def file_name(self) -> str:
        return next(iter(self.file_names()), "") if self.name is None else self.name


def find_parts(raw: Raw, start: int) -> list[Part]:
    """Every part in order of appearance; the first is the message itself."""
    return _Finder(Dialect.USUAL, _Left()).find(raw, start)


def find_readings(raw: Raw, start: int) -> list[list[Part]]:
    """The parts as `find_parts` gives them, and then in each dialect that finds them otherwise."""
    left = _Left()
    usual = _Finder(Dialect.USUAL, left)
    readings = [usual.find(raw, start)]
    for dialect in sorted(usual.rivals, key=lambda rival: rival.value):
        source = raw
        if dialect is Dialect.LITERAL and len(raw) <= _REREAD_BYTES:
            source = raw[:].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        finder = _Finder(dialect, left)
        # The readings share the limits, but only the usual one can have a message refused.
        with suppress(LimitError):
            finder.find(
                source, start if source is raw else len(raw[:start].replace(b"\r\n", b"\n"))
            )
        readings += [finder.parts] if finder.parts else []
    return readings


@dataclass(slots=True)
class _Left:
    parts: int = limits.MAX_PARTS + 1
    header_bytes: int = limits.MAX_HEADER_BYTES
    content_fields: int = 10 * limits.MAX_PARTS
    dashed_lines: int = limits.MAX_DASHED_LINES
    decodable: int = _ENCODED_MESSAGE_BYTES


class _Finder:
    def __init__(self, dialect: Dialect, left: _Left) -> None:
        self.dialect = dialect
        self.left = left
        self.parts: list[Part] = []
        # The dialects that would find other parts.
        self.rivals: set[Dialect] = set()

    def find(self, raw: Raw, start: int, parent: Part | None = None) -> list[Part]:
        # Each open multipart keeps the delimiters that are in force inside it.
        stack: list[tuple[Part, dict[bytes, int]]] = []
        current: Part | None = self._enter(raw, start, parent)
        position = entered = start
        while True:
            if current is not None:
                position = current.start
                outer = stack[-1][1] if stack else {}
                if boundary := self._boundary(current, outer):
                    level = len(stack) + 1
                    own = {boundary + b"--": -level, boundary: level}
                    if not outer.keys().isdisjoint(own):
                        self.rivals.add(Dialect.LITERAL)
                    is_literal = self.dialect is Dialect.LITERAL
                    stack.append((current, own | outer if is_literal else outer | own))
            found = self._next_delimiter(raw, position, stack[-1][1]) if stack else None
            if current is not None:
                self._leave(current, found.start() - 1 if found else len(raw))
            if found is None:
                return self.parts
            level = stack[-1][1][found[1].rstrip(b" \t")]
            if level < 0 and current is not None and found.start() == entered:
                self.rivals.add(Dialect.LITERAL)  # Python skips delimiters that follow another
                level = -level if self.dialect is Dialect.LITERAL else level
            position = entered = (raw.find(b"\n", found.end()) + 1) or len(raw)
            del stack[level if level > 0 else -level - 1 :]
            current = self._enter(raw, position, stack[-1][0]) if level > 0 else None

    def _enter(self, raw: Raw, start: int, parent: Part | None) -> Part:
        """Adds the part that begins at `start`, and returns it or the message inside it."""
        while True:
            self.left.parts -= 1
            if self.left.parts < 0:
                raise LimitError(f"message has more than {limits.MAX_PARTS} MIME parts")
            part = self._describe(raw, start, parent)
            if part.depth > limits.MAX_NESTING:
                most = limits.MAX_NESTING
                raise LimitError(f"message has more than {most} levels of MIME nesting")
            self.parts.append(part)
            if parent:
                parent.children.append(part)
            if not _holds_message(part):
                return part
            if part.encoding in _ENCODINGS:
                # RFC 2046 forbids it, so some clients ignore the label.
                if part.encoding != b"base64" or b":" in raw[part.start : part.start + 200]:
                    self.rivals |= {Dialect.LAST, Dialect.LITERAL}
                if self.dialect is Dialect.USUAL:
                    return part
            start, parent = part.start, part
            if self.dialect is not Dialect.LITERAL and (line := _STRAY_FROM.match(raw, start)):
                self.rivals.add(Dialect.LITERAL)
                start = line.end()

    def _leave(self, part: Part, end: int) -> None:
        part.end = max(part.start, end)
        size = part.end - part.start
        if _holds_message(part) and size <= self.left.decodable:
            self.left.decodable -= size
            self.find(part.content(size), 0, part)

    def _describe(self, raw: Raw, start: int, parent: Part | None) -> Part:
        if self.dialect is Dialect.LITERAL and (line := _MBOX_LINE.match(raw, start)):
            start = line.end()
        end = end_of_fields(raw, start)
        if self.dialect is not Dialect.LITERAL and (mended := end_of_damage(raw, end)) > end:
            self.rivals.add(Dialect.LITERAL)
            end = mended
        self.left.header_bytes -= end - start
        if self.left.header_bytes < 0:
            raise LimitError(f"message has more than {limits.MAX_HEADER_BYTES} bytes of headers")
        block = b"\n" + raw[start:end] + b"\n"
        if (b" :" in block or b"\t:" in block) and (spaced := _SPACED_NAME.search(block)):
            self.rivals.add(Dialect.LITERAL)
            if self.dialect is Dialect.LITERAL:
                block, end = block[: spaced.start() + 1], start + spaced.start()
        fields = self._content_fields(block)
        type_field = fields.get(b"type", b"")
        media_type = self._media_type(type_field, parent)
        encoding_field = fields.get(b"transfer-encoding", b"")
        encoding = encoding_field and parameters.leading_value(encoding_field)
        if encoding == b"base64" and encoding_field.lower() != encoding:
            self.rivals.add(Dialect.LITERAL)  # some know the name only when it stands alone
            encoding = b"" if self.dialect is Dialect.LITERAL else encoding
        charset = self._choose(parameters.values(type_field, b"charset"))
        return Part(
            raw,
            find_body(raw, end)[1],
            len(raw),
            parent.depth + 1 if parent else 0,
            media_type,
            type_field,
            fields.get(b"disposition", b""),
            encoding,
            charset[:100].decode("latin-1") or None,
        )

    def _media_type(self, type_field: bytes, parent: Part | None) -> str:
        if not type_field:
            in_digest = parent and parent.media_type == "multipart/digest"
            return "message/rfc822" if in_digest else "text/plain"
        media_type = parameters.leading_value(type_field).decode()
        if "/" not in media_type[1:]:
            return "text/plain"
        if type_field.partition(b";")[0].count(b"/") > 1:
            self.rivals.add(Dialect.LITERAL)
            return "text/plain" if self.dialect is Dialect.LITERAL else media_type
        return media_type

    def _content_fields(self, block: bytes) -> dict[bytes, bytes]:
        if _BARE_CR.search(block):
            self.rivals.add(Dialect.LITERAL)
        fields: dict[bytes, bytes] = {}
        for match in _CONTENT_FIELD.finditer(block):
            self.left.content_fields -= 1
            if self.left.content_fields < 0:
                raise LimitError(f"message has more than {10 * limits.MAX_PARTS} MIME fields")
            stop = FIELD_END.search(block, match.end())
            assert stop  # the block ends in a line end
            name, value = match[1].lower(), block[match.end() : stop.start()].strip()
            if fields.setdefault(name, value) != value:
                fields[name] = self._choose([fields[name], value])
        return fields

    def _choose(self, values: list[bytes]) -> bytes:
        if len(values) > 1:
            self.rivals.add(Dialect.LAST)
        return values[-(self.dialect is Dialect.LAST)] if values else b""

    def _boundary(self, part: Part, outer: dict[bytes, int]) -> bytes:
        if not part.media_type.startswith("multipart/"):
            return b""
        boundaries = parameters.values(part.type_field, b"boundary")
        if boundaries[1:] and b"*" in part.type_field:  # some know only the plain form
            self.rivals.add(Dialect.LITERAL)
            boundaries = boundaries[self.dialect is Dialect.LITERAL :]
        declared = self._choose(boundaries)
        declared = declared[:_BOUNDARY_BYTES].rstrip()
        top = b"\n" + part.raw[part.start : part.start + _PREAMBLE_BYTES]
        if self.dialect is Dialect.LITERAL or (declared and b"\n--" + declared in top):
            return declared
        # The parameter is missing or damaged, but the body may show what was meant.
        used = _LIKELY_DELIMITER.search(top)
        if not used or used[1] in outer:
            return declared
        self.rivals.add(Dialect.LITERAL)
        return declared if _is_used(part, declared) else used[1]

    def _next_delimiter(
        self, raw: Raw, start: int, known: dict[bytes, int]
    ) -> re.Match[bytes] | None:
        for position in windows(raw, start, _WINDOW):
            end = position + _WINDOW
            for line in _DASHED_LINE.finditer(raw, position, end + _LONGEST_LINE):
                self.left.dashed_lines -= 1
                if self.left.dashed_lines < 0:
                    most = limits.MAX_DASHED_LINES
                    raise LimitError(f"message has more than {most} lines that begin with --")
                if line[1].rstrip(b" \t") in known and line.start() < end:
                    if raw[line.start() - 1] == ord("\n") and not _BEFORE_TEXT.match(
                        raw, line.end()
                    ):
                        return line
                    self.rivals.add(Dialect.LITERAL)
        return None


def _holds_message(part: Part) -> bool:
    return part.media_type.startswith("message/") and not _REPORTS.match(part.media_type)


def _is_used(part: Part, boundary: bytes) -> bool:
    """Looked for only at the top of the tree, since the search may read the whole message."""
    return bool(boundary) and (part.depth > 0 or part.raw.find(b"\n--" + boundary, part.start) >= 0)
