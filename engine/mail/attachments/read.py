"""Gathers the names, hazards, text and links of a message's files."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from postsift.engine.clock import Clock
from postsift.engine.mail.attachments import limits, uuencode
from postsift.engine.mail.attachments.found import Attachment, File, Found, Hazard, Shown
from postsift.engine.mail.attachments.hazards import hazard_of
from postsift.engine.mail.attachments.kinds import KINDS, kind_by_content, kinds_of
from postsift.engine.mail.headers import Raw
from postsift.engine.mail.limits import LINKS, TEXT_CHARS
from postsift.engine.mail.links import Link
from postsift.engine.mail.parts import Part

_WORDS_IN_NAMES = 200_000
_GLANCE_BYTES = 200
_HEAD_BYTES = limits.HEAD_BYTES * 3 // 2  # as base64
# All the heads of one message. The openers look at what is left.
_HEADS_BYTES = 8_000_000
_HAZARDS = 100


class Sealed(NamedTuple):
    """A file that needs a parser, still as it lies in the message."""

    name: str
    media_type: str
    kind: str
    encoding: bytes
    raw: Raw
    start: int
    end: int


OpenFiles = Callable[[list[Sealed], Clock], Iterable[Found]]


@dataclass(slots=True)
class Contents:
    """A message's text and links, with those of its files after them."""

    text: str
    links: list[Link]
    attachments: list[Attachment] = field(default_factory=list)
    hazards: list[Hazard] = field(default_factory=list)


def open_apart(files: list[Sealed], clock: Clock) -> Iterable[Found]:
    from postsift.engine.mail.attachments.sandbox import open_files

    return open_files(files, clock)


def with_attachments(
    parts: list[Part], text: str, links: list[Link], clock: Clock, open_files: OpenFiles
) -> Contents:
    text, blocks = uuencode.cut_out(text)
    contents = Contents(text, links)
    sealed: list[Sealed] = []
    room = _HEADS_BYTES
    for part in parts:
        name = part.file_name(_WORDS_IN_NAMES // len(parts))
        is_body = part.children or part.media_type.startswith(("text/", "multipart/"))
        if name or part.is_attachment or not is_body:
            contents.attachments.append(Attachment(name, part.media_type))
        elif "calendar" not in part.media_type:
            continue
        head = b"" if part.children else _head(part, room)
        room -= len(head)
        file = File(name, part.media_type, head)
        kind = _look(file, contents, has_more=part.end - part.start > 4 * len(head) + 400)
        if kind and not part.children:
            sealed.append(
                Sealed(name, part.media_type, kind, part.encoding, part.raw, part.start, part.end)
            )
    for name, block in blocks:
        contents.attachments.append(Attachment(name, "application/octet-stream"))
        _look(File(name), contents)
        sealed.append(Sealed("", "", "uuencoded", b"", block, 0, len(block)))
    if sealed:
        sealed.sort(key=lambda file: (KINDS.index(file.kind), file.end - file.start))
        _gather(open_files(sealed, clock), contents)
    return contents


def _head(part: Part, room: int) -> bytes:
    glance = part.content(_GLANCE_BYTES)
    is_plain_to_see = part.media_type.startswith("image/") and kind_by_content(glance) == "pictures"
    return glance if is_plain_to_see or room < 0 else part.content(_HEAD_BYTES)


def _look(file: File, contents: Contents, has_more: bool = False) -> str:
    """Notes the file's hazard, and returns the kind that it is to be opened as."""
    if hazard := hazard_of(file):
        _add_hazard(hazard, contents)
    if kinds := kinds_of(file):
        return min(kinds, key=KINDS.index)
    # Padding in the encoding has kept its first bytes out of sight.
    is_unseen = has_more and len(file.data) < 300 and not kind_by_content(file.data)
    return KINDS[0] if is_unseen else ""


def _add_hazard(hazard: Hazard, contents: Contents) -> None:
    alike = [each.name for each in contents.hazards if each.danger == hazard.danger]
    if len(alike) < _HAZARDS and hazard.name not in alike:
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
            if room > 0 and (words := _squeezed(found.text)) not in known:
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
    contents.text = "\n\n".join(filter(None, texts))


def _squeezed(text: str) -> str:
    return "".join(text.split())
