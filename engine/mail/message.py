"""The one reader that training and serving share."""

import re
from dataclasses import dataclass

from postsift.engine.clock import UNLIMITED, Clock
from postsift.engine.mail.addresses import split_mailboxes
from postsift.engine.mail.attachments.found import Attachment, Hazard
from postsift.engine.mail.attachments.read import OpenFiles, open_apart, with_attachments
from postsift.engine.mail.body import BodyReader
from postsift.engine.mail.decode import header_text
from postsift.engine.mail.headers import Field, Raw, find_header_block, split_fields
from postsift.engine.mail.limits import HEADER_BYTES, MAX_FIELDS, TEXT_CHARS, LimitError
from postsift.engine.mail.links import Link
from postsift.engine.mail.parts import find_parts

_ZERO_WIDTH = (
    "\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180e\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0e\ufeff\uffa0\U000e0000-\U000e01ef"
)
# Joiners are part of the spelling in Arabic and Indic scripts and in emoji.
_UNSEEN = re.compile(
    f"[{_ZERO_WIDTH}](?<![\u0600-\u0dff\u2600-\u27bf\ufe0f\U0001f300-\U0001faff][\u200c\u200d])"
)
_INSIDE_A_WORD = re.compile(f"[A-Za-z](?!\u00ad)[{_ZERO_WIDTH}]{{1,9}}[a-z]")
# What a file may hold before the first header: a byte order mark and an mbox separator.
_PREAMBLE = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:(?:\r?\n){1,9}(?=[A-Za-z-]+: ))?(?:From (?![ \t]*:)\S+ .*\d:\d.*\n)?"
)
_FROM_FIELDS = 10


@dataclass(frozen=True, slots=True)
class Head:
    """The header block, which is all that the origin check needs."""

    raw: Raw
    start: int
    body_start: int
    fields: list[Field]
    by_name: dict[bytes, list[bytes]]
    # Every address of every From field. Honest mail has one.
    authors: list[str]
    raw_author_name: bytes

    def first(self, name: bytes) -> bytes:
        values = self.by_name.get(name)
        return values[0][:HEADER_BYTES] if values else b""

    @property
    def author(self) -> str:
        return self.authors[0] if self.authors else ""

    @property
    def has_one_author(self) -> bool:
        """Whether every mail client will show the same From address."""
        values = self.by_name.get(b"from", [])
        whole = len(self.fields) <= MAX_FIELDS and len(values) == 1
        return whole and len(values[0]) <= HEADER_BYTES and len(self.authors) == 1


@dataclass(frozen=True, slots=True)
class Message:
    head: Head
    subject: str
    author_name: str
    text: str
    hidden_text: str
    unshown_text: str
    links: list[Link]
    images: int
    attachments: list[Attachment]
    hazards: list[Hazard]
    media_types: list[str]
    charset: str | None
    # Words that zero-width characters cut in two.
    split_words: int


def read_head(raw: Raw) -> Head:
    preamble = _PREAMBLE.match(raw[:1000])
    start = preamble.end() if preamble else 0
    end, body_start = find_header_block(raw, start)
    fields = split_fields(raw[start:end])
    by_name: dict[bytes, list[bytes]] = {}
    for name, value in fields:
        by_name.setdefault(name.lower(), []).append(value)
    # The address comes last, so a padded name must not push it out of reach.
    senders = [split_mailboxes(v[-HEADER_BYTES:]) for v in by_name.get(b"from", [])[:_FROM_FIELDS]]
    authors = [address for _, addresses in senders for address in addresses]
    return Head(raw, start, body_start, fields, by_name, authors, senders[0][0] if senders else b"")


def read_message(raw: Raw) -> Message:
    return read_body(read_head(raw))


def read_body(head: Head, clock: Clock = UNLIMITED, open_files: OpenFiles = open_apart) -> Message:
    if len(head.fields) > MAX_FIELDS:
        raise LimitError(f"message has more than {MAX_FIELDS} header fields")
    parts = find_parts(head.raw, head.start)
    reader = BodyReader(parts)
    shown = reader.read(parts[0])
    whole = with_attachments(parts, shown.text, shown.links, clock, open_files)
    subject, split_in_subject = _visible(header_text(head.first(b"subject"), reader.charset))
    text, split_in_text = _visible(whole.text)
    if len(text) > TEXT_CHARS:
        text = " ".join(text.split(None, TEXT_CHARS))[:TEXT_CHARS]
    return Message(
        head=head,
        subject=subject,
        author_name=_visible(header_text(head.raw_author_name, reader.charset))[0],
        text=text,
        hidden_text=_visible(shown.hidden[:TEXT_CHARS])[0],
        unshown_text=reader.unshown,
        links=whole.links,
        images=shown.images + sum(part.media_type.startswith("image/") for part in parts),
        attachments=whole.attachments,
        hazards=whole.hazards,
        media_types=[part.media_type for part in parts],
        charset=reader.charset,
        split_words=split_in_subject + split_in_text,
    )


def _visible(text: str) -> tuple[str, int]:
    if text.isascii():
        return text, 0
    cleaned, removed = _UNSEEN.subn("", text)
    return cleaned, len(_INSIDE_A_WORD.findall(text[:TEXT_CHARS])) if removed else 0
