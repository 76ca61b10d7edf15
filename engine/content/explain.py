"""Names the words and signals behind a content score."""

import re
from collections import defaultdict
from itertools import pairwise

from postsift.engine.content import features as hashing
from postsift.engine.content.extract import Extract
from postsift.engine.content.model import Model

_SHOWN = 8
_WORD = re.compile(r"[\w$%']+")


def shown_words(extract: Extract) -> tuple[list[bytes], list[str]]:
    """The words that the model reads, folded and as the message spells them."""
    text = f"{extract.subject} {extract.author_name} {extract.text}"
    spelling = {}
    for word in _WORD.findall(text):
        if len(folded := hashing.split_words(word)) == 1:
            spelling[folded[0]] = word.lower()
    words = hashing.split_words(text)
    return words, [spelling.get(word) or word.decode(errors="replace") for word in words]


def weightiest(model: Model, extract: Extract) -> tuple[dict[str, float], dict[str, float]]:
    """The words and word pairs, and the signals, that moved the SVM most, in points."""
    features = hashing.features(extract)
    phrases: defaultdict[str, float] = defaultdict(float)
    signals: defaultdict[str, float] = defaultdict(float)
    for tier, weight in zip(model.fast, model.fast_weights, strict=True):
        part = tier.deciding(features)
        shares = weight * model.calibration.points_per_margin * tier.contributions(part)
        words, shown = shown_words(part.extract)
        for totals, names, buckets in (
            (phrases, shown, hashing.word_buckets(words)),
            (phrases, map(" ".join, pairwise(shown)), hashing.pair_buckets(words)),
            (signals, extract.signals, hashing.signal_buckets(extract.signals)),
        ):
            points = shares[part.buckets.searchsorted(buckets)].tolist()
            for name, share in dict(zip(names, points, strict=True)).items():
                totals[name] += share
    return _largest(phrases), _largest(signals)


def attention(model: Model, extract: Extract) -> list[tuple[str, float]]:
    """The words that the LSTM reads, each with its share of the attention."""
    words, shown = shown_words(model.second.deciding(hashing.features(extract)).extract)
    return list(
        zip(shown, model.second.read(hashing.word_buckets(words))[1].tolist(), strict=False)
    )


def most_attended(model: Model, extract: Extract) -> dict[str, float]:
    totals: dict[str, float] = {}
    for word, share in attention(model, extract):
        totals[word] = totals.get(word, 0.0) + share
    return _largest(totals)


def _largest(values: dict[str, float]) -> dict[str, float]:
    ranked = sorted(values.items(), key=lambda item: -abs(item[1]))[:_SHOWN]
    return {name: round(value, 3) for name, value in ranked if value}
