"""A message as far as a correction needs it, and the sketch by which its like is found."""

import hashlib
import re
from typing import Literal

import msgspec
import numpy as np

from postsift.engine.content.extract import Extract, extract
from postsift.engine.content.features import Buckets, Features, features
from postsift.engine.content.model import Model
from postsift.engine.mail.addresses import (
    canonical_address,
    domain_of,
    organisation,
    split_mailboxes,
)
from postsift.engine.mail.headers import Raw
from postsift.engine.mail.links import links_in_text
from postsift.engine.mail.message import Message, read_message

# Raised whenever the same message would get another extract, and the same extract another sketch.
EXTRACT_VERSION = 2
SKETCH_VERSION = 1
SAMPLED = 64
# No user can go by this name, since theirs are in lower case.
TRAP = "TRAP"
_REACH_KEPT = 100
# Above this many words a character, the text is in a script that is split into letters.
_UNSPACED = 0.4
_SAME_WORDS = 0.7
# The link targets follow the last field without a line end.
_ID_AND_DATE = re.compile(r"^(?:message-id: [^>\n]*|date: [^\n]{0,25})", re.MULTILINE)


class Provenance(msgspec.Struct, frozen=True, array_like=True):
    """What the scan found out about a message, beyond its text."""

    # Of the From address. It is unknown for a file that shows no verifier's results.
    proof: Literal["proven", "unproven", "unknown"] = "unknown"
    # The client's /24 or /48, if known.
    network: str = ""
    # The codes of its weak signs.
    signs: tuple[str, ...] = ()


UNKNOWN = Provenance()


class Lesson(msgspec.Struct, frozen=True, omit_defaults=True):
    extract: Extract
    author: str
    # Where it can lead a reader: its link and Reply-To domains, and the endings of its files.
    reach: tuple[str, ...]
    # The EXTRACT_VERSION that the message was read with. Release 0.1.0 stored none.
    version: int = 1
    provenance: Provenance = UNKNOWN

    @property
    def digest(self) -> str:
        """The same at the milter and in a mailbox."""
        extract = self.extract
        parts = (extract.subject, extract.text.replace("\0", " "), extract.headers, *self.reach)
        return hashlib.sha256(" ".join(parts).encode(errors="replace")).hexdigest()[:32]

    def heading(self, version: int) -> str:
        """A key from the few fields that all releases read alike, for a lesson of that version."""
        parts = self.author, self.extract.subject, *_ID_AND_DATE.findall(self.extract.headers)
        digest = hashlib.sha256(" ".join(parts).encode(errors="replace"))
        return f"{version}:{digest.hexdigest()[:16]}"

    def has_words_of(self, other: "Lesson") -> bool:
        own, others = (set(f"{x.extract.subject} {x.extract.text}".split()) for x in (self, other))
        return len(own & others) >= _SAME_WORDS * max(len(own), len(others))


class Sketch(msgspec.Struct, frozen=True, array_like=True):
    # The least hashes of its phrases, and how many phrases it has.
    sample: bytes
    phrases: int
    # Release 0.1.0 kept words in this place.
    unused: bytes
    author: str
    reach: tuple[str, ...]
    # What the model made of it at the time.
    points: float
    version: int = 1
    provenance: Provenance = UNKNOWN


class Correction(msgspec.Struct, frozen=True):
    digest: str
    # A canonical address or a mailbox name; empty for the admin, and TRAP for a trap.
    user: str
    # None once it is forgotten.
    is_spam: bool | None
    time: float
    sketch: Sketch | None = None
    # The account that gave it, if that may not speak for others. It then counts in place of `user`.
    voter: str = ""


def lesson_of(message: Message, extracted: Extract, provenance: Provenance = UNKNOWN) -> Lesson:
    # Mail clients turn an address in the text into a link too.
    hosts = {link.host or domain_of(link.target.partition("?")[0]) for link in message.links}
    hosts.update(link.host for link in links_in_text(extracted.text))
    if reply_to := message.head.first(b"reply-to"):
        hosts.update(map(domain_of, split_mailboxes(reply_to)[1]))
    reach = {organisation(host) for host in hosts if host}
    reach |= {"." + name.rpartition(".")[2][:8].lower() for name, _ in message.attachments}
    kept = sorted(reach)
    if len(kept) > _REACH_KEPT:  # one name for all the rest, so that padding hides none
        kept[_REACH_KEPT:] = [hashlib.sha256(" ".join(kept).encode()).hexdigest()]
    author = canonical_address(message.head.author)
    return Lesson(extracted, author, tuple(kept), EXTRACT_VERSION, provenance)


def read_lesson(raw: Raw, subject_tag: str) -> Lesson:
    message = read_message(raw)
    return lesson_of(message, extract(message, subject_tag.strip()))


def correction_of(
    lesson: Lesson, user: str, is_spam: bool | None, time: float, model: Model, voter: str = ""
) -> Correction:
    if is_spam is None:
        return Correction(lesson.digest, user, None, time)
    sketch = sketch_of(lesson, model.score(features(lesson.extract)).points)
    return Correction(lesson.digest, user, is_spam, time, sketch, voter)


def sketch_of(lesson: Lesson, points: float) -> Sketch:
    hashes = phrases(lesson.extract, features(lesson.extract))
    sample, sender = hashes[:SAMPLED].astype("<u4").tobytes(), (lesson.author, lesson.reach)
    return Sketch(sample, len(hashes), b"", *sender, points, SKETCH_VERSION, lesson.provenance)


def _is_unspaced(extract: Extract, found: Features) -> bool:
    return len(found.sequence) > _UNSPACED * (len(extract.text) + len(extract.subject))


def phrases(extract: Extract, found: Features) -> Buckets:
    """Sorted hashes of each two words in a row, or of each six letters of CJK or Thai."""
    words = found.sequence
    length = 6 if _is_unspaced(extract, found) else 2
    hashes = words[: max(len(words) - length + 1, 0)]
    for offset in range(1, length):
        hashes = (hashes * np.uint32(1000003) + words[offset : offset + len(hashes)]) * np.uint32(
            2654435761
        )
    hashes = np.sort(hashes)
    return hashes[np.append(True, hashes[1:] != hashes[:-1])] if len(hashes) else hashes
