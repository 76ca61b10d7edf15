"""The one reader that training and serving share."""

import re
import time
from dataclasses import dataclass, replace

from postsift.engine.clock import UNLIMITED, Clock
from postsift.engine.mail.addresses import split_mailboxes
from postsift.engine.mail.attachments.found import Attachment, Hazard, ending_of
from postsift.engine.mail.attachments.read import Contents, OpenFiles, open_apart, with_attachments
from postsift.engine.mail.body import BodyReader
from postsift.engine.mail.budget import Budget
from postsift.engine.mail.decode import header_text
from postsift.engine.mail.headers import Field, Raw, find_header_block, split_fields
from postsift.engine.mail.letters import as_shown
from postsift.engine.mail.limits import HEADER_BYTES, MAX_FIELDS, TEXT_BYTES, LimitError
from postsift.engine.mail.links import Link, with_inner_links
from postsift.engine.mail.parts import Part, find_readings
from postsift.engine.mail.views import Views

# What a file may hold before the first header: a byte order mark and an mbox separator.
_PREAMBLE = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:(?:\r?\n){1,9}(?=[A-Za-z-]+: ))?(?:From (?![ \t]*:)\S+ .*\d:\d.*\n)?"
)
_FROM_FIELDS = 10
_EMPTY_WORDS = re.compile(rb"(?>=\?[^?\s]{0,60}\?[bBqQ]\?\?=|\s)++")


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
    # The alternatives that are not shown, if they say something else than `text`.
    unshown_text: str
    links: list[Link]
    images: int
    attachments: list[Attachment]
    hazards: list[Hazard]
    media_types: list[str]
    charset: str | None
    # Words that zero-width characters cut in two.
    split_words: int
    # Texts that a client might show in place of `text`, if they say something else.
    other_views: tuple[str, ...] = ()
    # The steps that gave way to a cruder reading: header, mime, part, html, css, links, files.
    faults: tuple[str, ...] = ()


def read_head(raw: Raw) -> Head:
    if _ends_lines_with_cr(raw):
        raw = raw[:].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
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
    budget, started = Budget(), time.thread_time()
    parts, *rivals = budget.attempt(
        "mime",
        lambda: find_readings(head.raw, head.start),
        lambda: [[_as_one_part(head.raw, head.body_start)]],
    )
    if head.start and head.raw[:1] in b"\r\n":  # to a client, all of it is the body
        rivals.append([_as_one_part(head.raw, 0)])
    reader = BodyReader(parts, budget, TEXT_BYTES)
    shown = reader.read()
    views = Views(shown, reader, rivals, budget)
    links = budget.attempt("links", lambda: with_inner_links(views.links()), lambda: shown.links)
    files = _under_each_name(parts, rivals, budget)
    body = Contents(shown.text, links)
    whole = budget.attempt(
        "files",
        lambda: with_attachments(files, reader.pictured, body, clock, open_files, started),
        lambda: body,
    )
    if len(whole.links) > len(links):
        whole.links = budget.attempt("links", lambda: with_inner_links(whole.links), lambda: links)
    text, split_in_text = as_shown(whole.text)
    hidden_text = shown.hidden and " ".join(as_shown(shown.hidden)[0].split())
    unshown = views.unshown(text)
    without_files = (as_shown(whole.own_text)[0],) if whole.own_text else ()
    subject, split_in_subject = _header(head.by_name.get(b"subject", []), reader.charset, budget)
    return Message(
        head=head,
        subject=subject,
        author_name=_header([head.raw_author_name], reader.charset, budget)[0],
        text=text,
        hidden_text=hidden_text,
        unshown_text=unshown[0] if unshown else "",
        links=whole.links,
        images=shown.images + sum(part.media_type.startswith("image/") for part in parts),
        attachments=whole.attachments,
        hazards=whole.hazards,
        media_types=[part.media_type for part in parts],
        charset=reader.charset,
        split_words=split_in_subject + split_in_text,
        other_views=without_files + views.others(text, hidden_text, unshown),
        faults=tuple(budget.faults),
    )


def _ends_lines_with_cr(raw: Raw) -> bool:
    """As old Macs saved files. A mailbox may have added line feeds at the very end."""
    feed = raw.find(b"\n")
    if feed >= 0 and (len(raw) - feed > 2 or raw[feed + 1 :] not in (b"", b"\n")):
        return False
    return raw.find(b"\r", 0, len(raw) - 3) >= 0


def _as_one_part(raw: Raw, start: int) -> Part:
    return Part(raw, start, len(raw), 0, "text/plain", b"", b"", b"")


def _header(values: list[bytes], charset: str | None, budget: Budget) -> tuple[str, int]:
    value = next(filter(bytes.strip, values), b"")
    if len(value) > HEADER_BYTES:
        value = _EMPTY_WORDS.sub(b" ", value[: 32 * HEADER_BYTES])[:HEADER_BYTES]
    text = budget.attempt(
        "header", lambda: header_text(value, charset), lambda: value.decode("latin-1").strip()
    )
    return as_shown(text)


def _under_each_name(parts: list[Part], rivals: list[list[Part]], budget: Budget) -> list[Part]:
    """The parts, and again each file that some client would take for one of another kind."""
    more, known = [], set()
    for reading in (parts, *rivals):
        for part in reading:
            names: list[str] = budget.attempt("header", part.file_names, list)
            part.name = names[0] if names else ""
            for name in names:
                kind = part.media_type, part.encoding, part.end - part.start, ending_of(name)
                if kind not in known and (reading is not parts or name != part.name):
                    more.append(replace(part, name=name))
                known.add(kind)
    return parts + more
