"""The forms in which two names, or two domains, are the same to a hurried reader.

Likeness is put as keys that two sets share, so that it can be tested against hashes.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from postsift.engine.content.fold import fold

_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ß": "ss", "æ": "ae", "œ": "oe", "'": ""}
)
_SHAPES = str.maketrans("01i345", "olleas")
_SOUNDS = str.maketrans("eiouymq", "aaaaang")
_DOUBLED = re.compile(r"(.)\1+")
# The shortest labels that are judged by shape, by swapped or doubled letters, and by any slip.
# Below these, honest domains differ from each other in just those ways.
_BY_SHAPE, _BY_ORDER, _BY_SLIP = 5, 6, 8
_DIGIT_IN_WORD = re.compile(r"[a-z][01]|[01][a-z]")


def plain(text: str) -> str:
    """Lower case, with no accents or look-alike letters."""
    folded = fold(text).lower()
    return folded.replace("'", "") if folded.isascii() else folded.translate(_PLAIN)


def shape(word: str) -> str:
    """Of a plain word: the same for rn and m, vv and w, 0 and o, and 1, i and l."""
    return word.replace("rn", "m").replace("vv", "w").translate(_SHAPES)


def undoubled(word: str) -> str:
    return _DOUBLED.sub(r"\1", word)


def with_a_letter_dropped(word: str) -> Iterator[str]:
    """The first letter stays, here and in a swap: a reader does see that one."""
    return (word[:at] + word[at + 1 :] for at in range(1, len(word)))


def with_two_letters_swapped(word: str) -> Iterator[str]:
    return (word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(1, len(word) - 1))


def plain_label(label: str) -> str:
    if label.startswith("xn--"):
        with suppress(UnicodeError):
            label = plain(label[4:].encode().decode("punycode")).replace(" ", "")
    return label.replace("-", "")


@lru_cache(maxsize=1024)
def marks(label: str) -> frozenset[str]:
    """Of the label of a real domain. An imitation has one of them among its `probes`."""
    word = plain_label(label[:63])
    shaped = shape(word)
    found = {f"={shaped}"}
    if len(word) >= _BY_ORDER:
        found.add(f"2{undoubled(word)}")
    if len(word) >= _BY_SLIP:
        found.add(f"~{word[0]}{word[1:].translate(_SOUNDS)}")
        found.update(f"-{each}" for each in with_a_letter_dropped(shaped))
    return frozenset(found)


def probes(label: str) -> set[str]:
    word = plain_label(label[:63])
    shaped, found = shape(word), set()
    is_disguised = label.startswith("xn--") or _DIGIT_IN_WORD.search(word)
    if len(word) >= _BY_SHAPE or (is_disguised and len(word) > 2):
        found |= {f"={shaped}", f"2{undoubled(word)}", f"-{shaped}"}
    if len(word) >= _BY_ORDER:
        found.update(f"={each}" for each in with_two_letters_swapped(shaped))
    if len(word) >= _BY_SLIP:
        found.add(f"~{word[0]}{word[1:].translate(_SOUNDS)}")
    if len(word) > _BY_SLIP:
        found.update(f"={each}" for each in with_a_letter_dropped(shaped))
    return found
