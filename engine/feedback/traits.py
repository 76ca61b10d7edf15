"""What a layer sees of a message: its words, its build and the evidence about it."""

import re
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from postsift.engine.content.features import BLOCK_STARTS, GRAMS, SIGNALS, Buckets, Features, Floats
from postsift.engine.feedback.lesson import Lesson
from postsift.engine.mail.addresses import domain_of
from postsift.engine.mail.hosts import is_free_mail, kind_of

# Raised whenever the same lesson would get other traits. Layers are then fitted again.
TRAITS_VERSION = 1
# Words, pairs, evidence, header shapes and signals. The middle two take the buckets of the
# letter runs and header fields, which match too much good mail after only a few corrections.
_BLOCK_WEIGHTS = np.array([1, 1, 0.6, 0.6, 0.4], np.float32)
_TOKEN_BITS = 18
_MANY_LINKS = 4
_SHAPED = ("message-id", "date", "from", "to", "reply-to", "content-type", "mime-version")
_SHAPE = bytes.maketrans(
    b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789",
    b"a" * 26 + b"A" * 26 + b"9" * 10,
)
_REPEATS = re.compile(rb"(?<=a)a+|(?<=A)A+|(?<=9)9+")
_JUMBLE = re.compile(rb"[aA9]{3,}")


class Traits(NamedTuple):
    buckets: Buckets
    # How many traits each block has. Each block weighs the same however many those are.
    sizes: NDArray[np.intp]

    @property
    def values(self) -> Floats:
        return block_values(self.sizes).repeat(self.sizes)


def traits_of(lesson: Lesson, found: Features) -> Traits:
    starts = found.buckets.searchsorted(BLOCK_STARTS)
    tokens = (_evidence(lesson), _header_shapes(lesson.extract.headers))
    hashed = sorted(
        {
            start + (crc32(token) >> 32 - _TOKEN_BITS)
            for start, block in zip(BLOCK_STARTS[GRAMS:SIGNALS].tolist(), tokens, strict=True)
            for token in block
        }
    )
    # The first bucket of each block is in every message, and would act as a bias.
    buckets = np.concatenate(
        (
            found.buckets[1 : starts[1]],
            found.buckets[starts[1] + 1 : starts[GRAMS]],
            np.array(hashed, np.uint32),
            found.buckets[starts[SIGNALS] + 1 :],
        )
    )
    return Traits(buckets, np.diff(buckets.searchsorted(BLOCK_STARTS), append=len(buckets)))


def block_values(sizes: NDArray[np.integer]) -> Floats:
    return (_BLOCK_WEIGHTS / np.sqrt(sizes + 1)).astype(np.float32)


def _evidence(lesson: Lesson) -> list[bytes]:
    domain = domain_of(lesson.author)
    linked = [each for each in lesson.reach if not each.startswith(".")]
    kinds = set(map(kind_of, linked))
    tokens = [
        *lesson.provenance.signs,
        f"from {'free-mail' if is_free_mail(domain) else kind_of(domain)}",
        f"from .{domain.rpartition('.')[2]}",
        f"links {min(len(linked), _MANY_LINKS)}",
        *[f"link {kind}" for kind in kinds],
        *[f"link .{each.rpartition('.')[2]}" for each in linked],
        *["no popular link"] * (bool(kinds) and "popular" not in kinds),
    ]
    return [token.encode(errors="replace") for token in tokens]


def _header_shapes(headers: str) -> list[bytes]:
    """A spammer changes his words more often than his software."""
    names, tokens = [], []
    for line in headers.split("\n"):
        name, _, value = line.partition(": ")
        # The link targets follow the last field.
        start = value.partition("http")[0].encode(errors="replace")
        names.append(label := name[:30].encode(errors="replace"))
        if name in _SHAPED:
            tokens.append(
                label + _JUMBLE.sub(b"x", _REPEATS.sub(b"", start.translate(_SHAPE)))[:24]
            )
        if name in ("x-mailer", "content-type", "content-transfer-encoding"):
            tokens.append(label + start[:26])
    return [*names, *tokens, b" ".join(names)]
