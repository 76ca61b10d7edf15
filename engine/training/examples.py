"""Labelled extracts: read from the admin's mail, and kept for later retraining."""

import email.utils
import gzip
import io
import logging
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from postsift.engine.checks.links import link_signs
from postsift.engine.checks.sender import sender_signs
from postsift.engine.content.extract import Extract, extract
from postsift.engine.errors import PostsiftError
from postsift.engine.mail.limits import LimitError
from postsift.engine.mail.mailboxes import read_paths
from postsift.engine.mail.message import Head, read_message
from postsift.engine.training.tables import read_table

if TYPE_CHECKING:
    from postsift.engine.store.training_sets import TrainingSets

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
    # The points of its sender and link signs, where the whole message was at hand.
    signs: float = 0.0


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
        for mail in self.messages():
            try:
                yield example_of(mail, subject_tag)
            except LimitError as error:
                log.warning("%s is left out: %s", mail.name, error)


def example_of(mail: Labelled, subject_tag: str = "") -> Example:
    message = read_message(mail.raw)
    signs = sum(code.points or 0 for code, _ in (*sender_signs(message), *link_signs(message)))
    extracted = extract(message, subject_tag)
    return Example(extracted, mail.is_spam, date_of(message.head), mail.name, signs)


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


def checked(examples: Iterable[Example], needs_ham: bool = True) -> list[Example]:
    """Leaves out what stands under both labels, and insists on enough of each class."""
    examples = list(examples)
    spam = {e.extract.identity: e for e in examples if e.is_spam}
    conflicts = {key: e for e in examples if not e.is_spam and (key := e.extract.identity) in spam}
    for key, example in list(conflicts.items())[:_CONFLICTS_SHOWN]:
        log.warning("the same message is both ham (%s) and spam (%s)", example.name, spam[key].name)
    if conflicts:
        log.warning("left out %d that stood under both labels", len(conflicts))
        examples = [example for example in examples if example.extract.identity not in conflicts]
    needed = {"ham": False, "spam": True} if needs_ham else {"spam": True}
    for label, is_spam in needed.items():
        count = sum(example.is_spam == is_spam for example in examples)
        if count < LEAST_OF_A_CLASS:
            cause = " once messages under both labels are left out" if conflicts else ""
            least = f"at least {LEAST_OF_A_CLASS}"
            need = (
                f"both ham and spam are needed, {least} of each"
                if needs_ham
                else f"it takes {least}"
            )
            raise TooLittleMail(
                f"there is {f'only {count}' if count else 'no'} {label}{cause}; {need}"
            )
    return examples


def packed(examples: list[Example]) -> bytes:
    lines = msgspec.json.Encoder().encode_lines([_SetHeader(_SET_FORMAT), *examples])
    return gzip.compress(lines, 3)


def read_set(sets: "TrainingSets", name: str) -> list[Example]:
    try:
        with gzip.open(io.BytesIO(sets.read(name))) as lines:
            if (
                found := msgspec.json.decode(lines.readline(), type=_SetHeader).format
            ) != _SET_FORMAT:
                raise PostsiftError(f"training set {name}: format {found} needs a newer postsift")
            return list(map(msgspec.json.Decoder(Example).decode, lines))
    except (OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
        raise PostsiftError(
            f"training set {name} cannot be read: {error}; `postsift sets drop {name}` removes it"
        ) from error


def kept_examples(sets: "TrainingSets", names: Iterable[str] | None = None) -> list[Example]:
    """Every message of these sets once, under its latest label. By default, of those in use."""
    names = sets.in_use() if names is None else sorted(names)
    return list({e.extract.identity: e for name in names for e in read_set(sets, name)}.values())
