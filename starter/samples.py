"""Reads the recipe's mail, and cuts it into the passages that the starter learns from."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from postsift.engine.checks.links import link_signs
from postsift.engine.checks.sender import sender_signs
from postsift.engine.content.extract import END_CHARS, Extract, ends, with_text
from postsift.engine.content.features import Features, features
from postsift.engine.content.sketch import bands
from postsift.engine.mail.mailboxes import read_paths
from postsift.engine.mail.message import read_message
from postsift.engine.training.data import TrainingSet
from starter.neutral import neutral_extract
from starter.sources import Source, describe, every_nth
from starter.translate import Dictionaries, is_english, translated

_SHORTEST_PASSAGE = 100
_LONGEST_WHOLE = 1500


class Sample(NamedTuple):
    extract: Extract
    source: Source
    # What the sender and link checks give it by default, without authentication.
    signs: float


@dataclass(frozen=True, kw_only=True)
class Passages(TrainingSet):
    kinds: Sequence[str]


def distinct_samples(files: list[Path]) -> Iterator[Sample]:
    """One copy of each campaign: the same spam went to many of the lists."""
    seen: set[bytes] = set()
    for file in files:
        chance = random.Random(file.name)
        # The archive of R's lists garbles every address.
        has_senders = not file.name.startswith("list-r-")
        mail = list(read_paths([file]))[:: every_nth(file)]
        for number, stored in enumerate(mail):
            source, message = describe(file, number / len(mail)), read_message(stored.raw)
            extracted = neutral_extract(message, chance, source.is_generated)
            keys = bands(features(extracted))
            if seen.isdisjoint(keys):
                signs = [*link_signs(message), *(sender_signs(message) if has_senders else ())]
                yield Sample(extracted, source, sum(code.points or 0 for code, _ in signs))
            seen.update(keys)


def passages(samples: Sequence[Sample], dictionaries: Dictionaries) -> Passages:
    chance = random.Random(0)
    rows = [(part, s.source) for s in samples for part in _passages(s, dictionaries, chance)]
    return Passages(
        [Features(part) for part, _ in rows],
        np.array([source.is_spam for _, source in rows]),
        np.array([source.fold for _, source in rows]),
        np.array([source.importance for _, source in rows], np.float32),
        kinds=[source.kind for _, source in rows],
    )


def _passages(sample: Sample, words: Dictionaries, chance: random.Random) -> Iterator[Extract]:
    """Any passage of good mail is good, but a spam's close may be an innocent footer."""
    extracted, source = sample.extract, sample.source
    opening, *close = ends(extracted)
    yield opening
    if close and (source.is_spam or len(extracted.text) <= _LONGEST_WHOLE):
        yield extracted
    if close and not source.is_spam:
        yield from close
        start = chance.randrange(len(extracted.text) - _SHORTEST_PASSAGE)
        length = chance.randrange(_SHORTEST_PASSAGE, END_CHARS)
        yield with_text(extracted, extracted.text[start : start + length])
    if is_english(extracted.text):
        for language in chance.sample(list(words), int(source.translations + chance.random())):
            yield translated(opening, words[language], chance)
