"""Hashes an extract into sparse binary features. A model holds no readable text."""

import re
from functools import cached_property
from itertools import accumulate
from string import ascii_lowercase, ascii_uppercase, digits
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from postsift.engine.content.extract import Extract, ends
from postsift.engine.content.fold import fold

Buckets = NDArray[np.uint32]
Floats = NDArray[np.float32]

# Each block has its own range of buckets and is normalised on its own, so that a long text
# cannot drown the headers or the signals.
WORDS, PAIRS, GRAMS, HEADERS, SIGNALS = range(5)
_BITS = (19, 20, 19, 18, 16)
*_starts, BUCKETS = accumulate((1 << bits for bits in _BITS), initial=0)
BLOCK_STARTS = np.array(_starts, np.uint32)
WORD_BUCKETS = _starts[PAIRS]
_SHIFTS = 32 - np.array(_BITS, np.uint32)
_PIECES = [WORDS, PAIRS, PAIRS, GRAMS, HEADERS, SIGNALS]
_PIECE_SHIFTS, _PIECE_STARTS = _SHIFTS[_PIECES], BLOCK_STARTS[_PIECES]
# More blocks follow, which only a site's own model reads: the shape of the text, the route, and the
# headers without what changes from day to day.
_FORM_BITS = (16, 18, 18)
_form_bounds = list(accumulate((1 << bits for bits in _FORM_BITS), initial=BUCKETS))
# Where each of all the blocks starts, and where the last one ends.
BOUNDS = np.array([*_starts, *_form_bounds], np.uint32)
_FIRST = np.array([True])

_WORD_BYTES = bytes(
    ord(chr(byte).lower()) if byte < 128 and chr(byte).isalnum() else
    byte if byte >= 128 or byte in b"$%'" else 32
    for byte in range(256)
)  # fmt: skip
_SHAPES = bytes.maketrans(
    f"{ascii_lowercase}{ascii_uppercase}{digits}".encode(), b"a" * 26 + b"A" * 26 + b"0" * 10
)
_IS_RUN = np.isin(np.arange(256), list(b"aA0"))
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_DAY_AND_TIME = re.compile(rb"^date: [^\n]{0,40}?\d\d:\d\d(?::\d\d)?", re.MULTILINE)
_LONG_NUMBER = re.compile(rb"[0-9][0-9]{6,}")
_SCATTER = np.uint32(2654435761)
_NEXT_WORD = np.uint32(1000003)
_IN_SUBJECT = np.uint32(0x5BD1E995)


class Features:
    """An extract's features. They are hashed at first use, as a model may read only the ends."""

    def __init__(self, extract: Extract) -> None:
        self.extract = extract

    @cached_property
    def _hashed(self) -> tuple[Buckets, Buckets]:
        return _buckets_and_sequence(self.extract)

    @property
    def buckets(self) -> Buckets:
        """Sorted and distinct. The first bucket of every block is always there and never weighs."""
        return self._hashed[0]

    @property
    def sequence(self) -> Buckets:
        """The bucket of each word, in reading order."""
        return self._hashed[1]

    @cached_property
    def ends(self) -> "list[Features]":
        return list(map(Features, ends(self.extract)))

    @cached_property
    def _form(self) -> Buckets:
        read = self.extract
        pieces = (
            _shape(f"{read.subject} {read.text}"),
            read.route.encode(errors="replace"),
            _DAY_AND_TIME.sub(b"date:", read.headers.encode(errors="replace")).translate(
                _DIGITS_AS_ZERO
            ),
        )
        blocks = zip(pieces, _FORM_BITS, _form_bounds, strict=False)
        placed = (_place(_grams(data), 32 - bits, start) for data, bits, start in blocks)
        return _distinct(np.concatenate((BOUNDS[len(_BITS) : -1], *placed)))

    def in_blocks(self, count: int) -> Buckets:
        """`buckets`, and for a model of more blocks also those that follow."""
        return self.buckets if count == len(_BITS) else np.concatenate((self.buckets, self._form))

    def block(self, block: int) -> Buckets:
        bounds = [*self.buckets.searchsorted(BLOCK_STARTS), None]
        return self.buckets[bounds[block] : bounds[block + 1]][1:]


def split_words(text: str) -> list[bytes]:
    return _words(fold(text).encode(errors="replace"))


def word_buckets(words: list[bytes]) -> Buckets:
    return _in_block(word_hashes(words), WORDS)


def pair_buckets(words: list[bytes]) -> Buckets:
    return _in_block(_pairs(word_hashes(words)), PAIRS)


def signal_buckets(signals: tuple[str, ...]) -> Buckets:
    return _in_block(word_hashes([signal.encode(errors="replace") for signal in signals]), SIGNALS)


def features(extract: Extract) -> Features:
    return Features(extract)


def _buckets_and_sequence(extract: Extract) -> tuple[Buckets, Buckets]:
    subject = fold(f"{extract.subject} {extract.author_name}").encode(errors="replace")
    text = b" ".join([*subject.split(), *fold(extract.text).encode(errors="replace").split()])
    words = word_hashes(_words(text))
    pieces = (
        words,
        _pairs(words),
        words[: len(_words(subject))] ^ _IN_SUBJECT,
        _grams(text),
        _grams(extract.headers.encode(errors="replace")),
        word_hashes([signal.encode(errors="replace") for signal in extract.signals]),
    )
    # All blocks in one pass: on arrays this small, a numpy call costs more than its work.
    sizes = list(map(len, pieces))
    placed = _place(
        np.concatenate(pieces), _PIECE_SHIFTS.repeat(sizes), _PIECE_STARTS.repeat(sizes)
    )
    return _distinct(np.concatenate((BLOCK_STARTS, placed))), placed[: len(words)].copy()


def _distinct(buckets: Buckets) -> Buckets:
    buckets.sort()
    return buckets.compress(np.concatenate((_FIRST, buckets[1:] != buckets[:-1])))


def _shape(text: str) -> bytes:
    """Its punctuation, spacing and case, with each run of letters or digits cut to one."""
    shapes = np.frombuffer(text.encode(errors="replace").translate(_SHAPES), np.uint8)
    return shapes[1:].compress((shapes[1:] != shapes[:-1]) | ~_IS_RUN.take(shapes[1:])).tobytes()


def _words(folded: bytes) -> list[bytes]:
    # A telephone number is seldom seen twice, but its length is.
    if b"0000000" in folded.translate(_DIGITS_AS_ZERO):
        folded = _LONG_NUMBER.sub(lambda n: b"%b %ddigits" % (n[0], min(len(n[0]), 16)), folded)
    return folded.translate(_WORD_BYTES).split()


def word_hashes(words: list[bytes]) -> Buckets:
    return np.fromiter(map(crc32, words), np.uint32, len(words))


def _pairs(words: Buckets) -> Buckets:
    return words[:-1] * _NEXT_WORD + words[1:]


def _grams(data: bytes) -> Buckets:
    """Every run of four bytes, as overlapping integers."""
    return np.ndarray(max(len(data) - 3, 0), "<u4", data, 0, (1,))


def _place(hashes: Buckets, shifts: Buckets | int, starts: Buckets | int) -> Buckets:
    placed = hashes * _SCATTER
    placed >>= shifts
    placed += starts
    return placed


def _in_block(hashes: Buckets, block: int) -> Buckets:
    return _place(hashes, _SHIFTS[block], BLOCK_STARTS[block])
