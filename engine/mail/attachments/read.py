"""Gathers the names, hazards, text and links of a message's files."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from postsift.engine.clock import Clock
from postsift.engine.mail.attachments import limits, uuencode
from postsift.engine.mail.attachments.embedded import pictures_in
from postsift.engine.mail.attachments.found import Attachment, File, Found, Hazard, Shown
from postsift.engine.mail.attachments.hazards import hazard_of
from postsift.engine.mail.attachments.kinds import KINDS, kind_by_content, kinds_of
from postsift.engine.mail.headers import Raw
from postsift.engine.mail.limits import LINKS, TEXT_CHARS
from postsift.engine.mail.links import Link
from postsift.engine.mail.parts import Part
from postsift.engine.mail.transfer import undo_transfer_encoding

_GLANCE_BYTES = 200
_HEAD_BYTES = limits.HEAD_BYTES * 3 // 2  # as base64
# All the heads of one message. The openers look at what is left.
_HEADS_BYTES = 8_000_000
_HTML_BODIES = 3


class Sealed(NamedTuple):
    """A file that needs a parser, still as it lies in the message."""

    name: str
    media_type: str
    kind: str
    encoding: bytes
    raw: Raw
    start: int
    end: int


OpenFiles = Callable[[list[Sealed], Clock, float], Iterable[Found]]


@dataclass(slots=True)
class Contents:
    """A message's text and links, with those of its files after them."""

    text: str
    links: list[Link]
    attachments: list[Attachment] = field(default_factory=list)
    hazards: list[Hazard] = field(default_factory=list)
    # The message's own text, if its files have added to it. Theirs must not outweigh it.
    own_text: str = ""


def open_apart(files: list[Sealed], clock: Clock, seconds: float) -> Iterable[Found]:
    from postsift.engine.mail.attachments.sandbox import open_files

    return open_files(files, clock, seconds)


def with_attachments(
    parts: list[Part],
    pictured: list[Part],
    body: Contents,
    clock: Clock,
    open_files: OpenFiles,
    started: float,
) -> Contents:
    """`pictured` are the HTML parts that may hold pictures.

    `started` is the thread's processor time when the reading of this message began.
    """
    text, blocks = uuencode.cut_out(body.text)
    contents = Contents(text, body.links)
    sealed = [*_look_at_parts(parts, contents), *_embedded_pictures(pictured)]
    for name, block in blocks:
        contents.attachments.append(Attachment(name, "application/octet-stream"))
        _add_hazard(hazard_of(File(name)), contents)
        sealed.append(Sealed("", "", "uuencoded", b"", block, 0, len(block)))
    if sealed:
        sealed.sort(key=lambda file: (KINDS.index(file.kind), file.end - file.start))
        left = limits.WITH_TEXT_SECONDS - (time.thread_time() - started)
        seconds = max(min(left, limits.MESSAGE_SECONDS), limits.LEAST_MESSAGE_SECONDS)
        _gather(open_files(sealed, clock, seconds), contents)
    return contents


def _look_at_parts(parts: list[Part], contents: Contents) -> Iterator[Sealed]:
    room = _HEADS_BYTES
    for part in parts:
        name = part.file_name()
        is_body = part.children or part.media_type.startswith(("text/", "multipart/"))
        if name or part.is_attachment or not is_body:
            contents.attachments.append(Attachment(name, part.media_type))
        elif "calendar" not in part.media_type:
            continue
        # What is labelled as a message in base64 may be any file, and saved under its name.
        is_file = not part.children or part.encoding == b"base64"
        file = File(name, part.media_type, _head(part, room) if is_file else b"")
        room -= len(file.data)
        _add_hazard(hazard_of(file), contents)
        kind = _kind(file, part.end - part.start) if is_file else ""
        if kind and not (part.children and kind == "messages"):
            yield Sealed(name, part.media_type, kind, part.encoding, part.raw, part.start, part.end)


def _embedded_pictures(parts: list[Part]) -> Iterator[Sealed]:
    for part in [part for part in parts if not part.is_attachment][:_HTML_BODIES]:
        for picture in pictures_in(part.content(limits.PAGE_BYTES)):
            glance = undo_transfer_encoding(picture[:_GLANCE_BYTES], b"base64")
            if kinds_of(File("", data=glance)) == ["pictures"]:
                yield Sealed("", "", "pictures", b"base64", picture, 0, len(picture))


def _head(part: Part, room: int) -> bytes:
    glance = part.content(_GLANCE_BYTES)
    is_plain_to_see = part.media_type.startswith("image/") and kind_by_content(glance) == "pictures"
    is_all = part.end - part.start <= _GLANCE_BYTES
    return glance if is_plain_to_see or is_all or room < 0 else part.content(_HEAD_BYTES)


def _kind(file: File, encoded_size: int) -> str:
    if kinds := kinds_of(file):
        return min(kinds, key=KINDS.index)
    # Padding in the encoding may have kept its first bytes out of sight. An opener sees them all.
    is_unseen = len(file.data) < 300 and encoded_size > 4 * len(file.data) + 400
    return KINDS[0] if is_unseen and not kind_by_content(file.data) else ""


def _add_hazard(hazard: Hazard | None, contents: Contents) -> None:
    if hazard:
        alike = [each.name for each in contents.hazards if each.danger == hazard.danger]
        if len(alike) < limits.HAZARDS_OF_A_KIND and hazard.name not in alike:
            contents.hazards.append(hazard)


def _gather(findings: Iterable[Found], contents: Contents) -> None:
    inside: dict[Attachment, None] = {}
    links: dict[str, Link] = {}
    texts, room = [contents.text], TEXT_CHARS
    known = ""
    for found in findings:
        if isinstance(found, Hazard):
            _add_hazard(found, contents)
        elif isinstance(found, Shown):
            links.update((link.target, link) for link in found.links[: LINKS - len(links)])
            known = known or _squeezed(contents.text[:TEXT_CHARS]) + " "
            # An invitation comes twice, and a page may have been read as the body already.
            if room > 0 and (words := _squeezed(found.text)) and words not in known:
                texts.append(found.text)
                known += words
                room -= len(found.text)
        elif len(inside) < limits.NAMES:
            inside[found] = None
    listed = {attachment.name for attachment in contents.attachments}
    contents.attachments += [each for each in inside if each.name not in listed]
    for link in contents.links:
        links.pop(link.target, None)
    contents.links = [*contents.links, *links.values()]
    contents.own_text = contents.text if len(texts) > 1 else ""
    contents.text = "\n\n".join(filter(None, texts))


def _squeezed(text: str) -> str:
    return "".join(text.split())
