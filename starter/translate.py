"""Puts English mail into other languages word by word, with the teacher's nearest words.

Public good mail is nearly all English, and public spam has few languages. The result is no proper
translation, but it gives each language's words the same spam and the same good mail to stand in.
"""

import json
import random
import re
from pathlib import Path

import numpy as np
import wordfreq

from postsift.engine.content.extract import Extract
from postsift.engine.content.features import Buckets, Floats, split_words, word_hashes
from postsift.engine.training.progress import Track
from starter.teacher import LANGUAGES, taught_words

# For each language, the words that may stand for an English one.
Dictionaries = dict[str, dict[str, list[str]]]

_ENGLISH_WORDS = 12_000
_CHOICES = 3
_ALIKE = 0.65
_WORD = re.compile(r"[A-Za-z']+")
_ONLY_ENGLISH = frozenset("the and you your this that with for have are from our".split())


def dictionaries(cache: Path, track: Track) -> Dictionaries:
    """They take ten minutes to make, and are kept in `cache`."""
    path = cache / "dictionaries.json"
    if not path.exists():
        hashes, vectors = taught_words(cache, track)
        vectors -= vectors.mean(axis=0)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        found = {code: _dictionary(code, hashes, vectors) for code in track(LANGUAGES, "words")}
        path.write_text(json.dumps(found), "utf-8")
    stored: Dictionaries = json.loads(path.read_text("utf-8"))
    return stored


def is_english(text: str) -> bool:
    words = text[:1000].lower().split()
    return sum(word in _ONLY_ENGLISH for word in words) > len(words) / 20


def translated(
    extracted: Extract, dictionary: dict[str, list[str]], chance: random.Random
) -> Extract:
    def translate(text: str) -> str:
        return _WORD.sub(lambda m: chance.choice(dictionary.get(m[0].lower(), [m[0]])), text)

    return Extract(
        translate(extracted.subject),
        translate(extracted.text),
        extracted.author_name,
        "",
        extracted.signals,
    )


def _dictionary(language: str, hashes: Buckets, vectors: Floats) -> dict[str, list[str]]:
    def known(words: list[str]) -> tuple[list[str], Floats]:
        words = [w for w in words if w.replace("'", "").isalpha() and len(split_words(w)) == 1]
        wanted = word_hashes([split_words(word)[0] for word in words])
        rows = hashes.searchsorted(wanted).clip(max=len(hashes) - 1)
        is_known = hashes[rows] == wanted
        return [words[n] for n in np.flatnonzero(is_known)], vectors[rows[is_known]]

    in_english, in_other = map(wordfreq.get_frequency_dict, ("en", language))
    english, sources = known(wordfreq.top_n_list("en", _ENGLISH_WORDS))
    # Every language borrows English words, which would be their own nearest.
    common = wordfreq.top_n_list(language, LANGUAGES[language])
    other, targets = known([word for word in common if in_other[word] > in_english.get(word, 0)])
    cosines = sources @ targets.T
    # Some words lie near everything, and a word's translation is about as common as the word.
    crowding = np.sort(cosines[::3], axis=0)[-5:].mean(axis=0)
    rarity = np.log([in_other[word] for word in other])
    dictionary = {}
    for word, near in zip(english, cosines, strict=True):
        fit = near - 0.3 * crowding - 0.02 * np.abs(rarity - np.log(in_english[word]))
        best = np.sort(np.argpartition(-fit, _CHOICES)[:_CHOICES])
        if choices := [other[n] for n in best if fit[n] > fit.max() - 0.03 and near[n] > _ALIKE]:
            dictionary[word] = choices
    return dictionary
