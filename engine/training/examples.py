"""Labelled extracts: read from the admin's mail, and kept for later retraining."""

import email.utils
import gzip
import logging
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from postsift.engine.content.extract import Extract, extract
from postsift.engine.errors import PostsiftError
from postsift.engine.files import make_folder, write_atomically
from postsift.engine.mail.limits import LimitError
from postsift.engine.mail.mailboxes import read_paths
from postsift.engine.mail.message import Head, read_message
from postsift.engine.state import StateFolder, new_name
from postsift.engine.training.tables import read_table

# Calibration holds out a fifth of each class, and needs something in it.
LEAST_OF_A_CLASS = 2
_SET_FORMAT = 1
_CONFLICTS_SHOWN = 5
log = logging.getLogger(__name__)


class TooLittleMail(PostsiftError):
    pass


class Example(msgspec.Struct, frozen=True):
    extract: Extract
    is_spam: bool
    date: float | None = None
    name: str = ""


class Labelled(NamedTuple):
    name: str
    raw: bytes
    is_spam: bool


class _SetHeader(msgspec.Struct):
    format: int


@dataclass(frozen=True)
class Inputs:
    ham: Sequence[str] = ()
    spam: Sequence[str] = ()
    table: Path | None = None
    label_column: str | None = None
    text_column: str | None = None

    def __bool__(self) -> bool:
        return bool(self.ham or self.spam or self.table)

    def messages(self) -> Iterator[Labelled]:
        # Both are opened first, so that a wrong path is named before anything is read.
        ham = read_paths(self.ham, to_learn=True, as_ham=True)
        spam = read_paths(self.spam, to_learn=True)
        for mail, is_spam in [(ham, False), (spam, True)]:
            yield from (Labelled(name, raw, is_spam) for name, raw in mail)
        if self.table:
            for row in read_table(self.table, self.label_column, self.text_column):
                raw = _as_mail(row.subject, row.text)
                yield Labelled(f"{self.table}:{row.line}", raw, row.is_spam)

    def read(self, subject_tag: str = "") -> Iterator[Example]:
        for name, raw, is_spam in self.messages():
            try:
                message = read_message(raw)
            except LimitError as error:
                log.warning("%s is left out: %s", name, error)
                continue
            yield Example(extract(message, subject_tag), is_spam, date_of(message.head), name)


def _as_mail(subject: str, text: str) -> bytes:
    """A row goes through the mail reader too, so that it has the features that mail would."""
    return f"Subject: {' '.join(subject.split())}\n\n{text}".encode(errors="replace")


def date_of(head: Head) -> float | None:
    """When it arrived, if a Received header says so: spammers make up the Date."""
    for value in (head.first(b"received").rpartition(b";")[2], head.first(b"date")):
        try:
            return email.utils.parsedate_to_datetime(value[:100].decode()).timestamp()
        except (ValueError, OverflowError):
            continue
    return None


def checked(examples: Iterable[Example]) -> list[Example]:
    """Leaves out what stands under both labels, and insists on enough of each class."""
    examples = list(examples)
    spam = {example.extract: example for example in examples if example.is_spam}
    conflicts = {e.extract: e for e in examples if not e.is_spam and e.extract in spam}
    for key, example in list(conflicts.items())[:_CONFLICTS_SHOWN]:
        log.warning("the same message is both ham (%s) and spam (%s)", example.name, spam[key].name)
    if conflicts:
        log.warning("left out %d that stood under both labels", len(conflicts))
        examples = [example for example in examples if example.extract not in conflicts]
    for label, is_spam in (("ham", False), ("spam", True)):
        count = sum(example.is_spam == is_spam for example in examples)
        if count < LEAST_OF_A_CLASS:
            cause = " once messages under both labels are left out" if conflicts else ""
            raise TooLittleMail(
                f"there is {f'only {count}' if count else 'no'} {label}{cause}; both ham and spam "
                f"are needed, at least {LEAST_OF_A_CLASS} of each"
            )
    return examples


def keep_examples(state: StateFolder, examples: list[Example]) -> None:
    folder = state.folder / "training"
    make_folder(folder, 0o700)
    lines = msgspec.json.Encoder().encode_lines([_SetHeader(_SET_FORMAT), *examples])
    write_atomically(folder / f"{new_name(folder)}.jsonl.gz", gzip.compress(lines, 3), 0o600)


def kept_examples(state: StateFolder) -> list[Example]:
    """Every message of the earlier training sets once, under its latest label."""
    latest: dict[Extract, Example] = {}
    decoder = msgspec.json.Decoder(Example)
    for path in sorted((state.folder / "training").glob("*.jsonl.gz")):
        try:
            with gzip.open(path) as lines:
                found = msgspec.json.decode(lines.readline(), type=_SetHeader).format
                if found != _SET_FORMAT:
                    raise PostsiftError(f"{path}: format {found} needs a newer postsift")
                latest |= {example.extract: example for example in map(decoder.decode, lines)}
        except (OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
            raise PostsiftError(f"{path}: the training set cannot be read: {error}") from error
    return list(latest.values())
