"""Takes messages out of others: users' forwarded reports, and SpamAssassin's wrappers."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from postsift.engine.mail.headers import Raw
from postsift.engine.mail.limits import MAX_STORED_BYTES, LimitError
from postsift.engine.mail.message import read_head
from postsift.engine.mail.parts import Part, find_parts
from postsift.engine.mail.stored import unframed

AnyRaw = TypeVar("AnyRaw", bound=Raw)
_MARK = "x-spam-type"
_MESSAGE_TYPES = ("message/rfc822", "message/global", "application/vnd.ms-outlook")
_MESSAGE_ENDINGS = (".eml", ".emlx", ".msg")
_USUAL_FIELDS = frozenset(
    b"from to subject received date message-id return-path content-type".split()
)
_FIELD = re.compile(rb">?From |[!-9;-~]+[ \t]*:")
_REPORT_BYTES = 50_000
_WRAPPINGS = 5


def is_mail(start: Raw) -> bool:
    head = read_head(start)
    return bool(_FIELD.match(head.raw, head.start)) and not _USUAL_FIELDS.isdisjoint(head.by_name)


def without_report(raw: AnyRaw) -> AnyRaw | bytes:
    """The original, if SpamAssassin's `report_safe` has wrapped it, once or on several hosts."""
    inner: AnyRaw | bytes = raw
    for _ in range(_WRAPPINGS):
        if (original := _wrapped_in(inner)) is None:
            break
        inner = original
    return inner


def _wrapped_in(raw: Raw) -> bytes | None:
    if raw.find(_MARK.encode() + b"=original", 0, _REPORT_BYTES) < 0:
        return None
    head = read_head(raw)
    try:
        wrapper = find_parts(raw, head.start)[0]
    except LimitError:
        return None
    if len(wrapper.children) != 2 or wrapper.children[1].parameter(_MARK) != "original":
        return None
    original = _content(wrapper.children[1], wrapper)
    # SpamAssassin copies the From field. A spammer must not get another's mail learnt as his.
    is_report = wrapper.children[0].media_type == "text/plain" and _author(original) == head.author
    return original if is_report else None


def attached_messages(raw: bytes) -> list[bytes]:
    """Those that this message carries itself, and not the ones that they carry in turn."""
    found = _attached(find_parts(raw, read_head(raw).start)[0], None)
    return [without_report(each) for each in map(unframed, found) if is_mail(each)]


def _attached(part: Part, parent: Part | None) -> Iterator[bytes]:
    is_named = part.file_name().lower().endswith(_MESSAGE_ENDINGS)
    if is_named or part.media_type in _MESSAGE_TYPES or part.parameter(_MARK) == "original":
        yield _content(part, parent)
    else:
        for child in part.children:
            yield from _attached(child, part)


def _content(part: Part, parent: Part | None) -> bytes:
    """A part that holds a message runs to its parent's next delimiter."""
    if boundary := parent and parent.parameter("boundary"):
        delimiter = rb"(?m)\n--%b(?:--)?[ \t\r]*$" % re.escape(boundary.encode("latin-1"))
        if end := re.compile(delimiter).search(part.raw, part.start, part.end):
            part = replace(part, end=end.start())
    return part.content(MAX_STORED_BYTES).removesuffix(b"\r")


def _author(raw: bytes) -> str:
    return read_head(raw).author
