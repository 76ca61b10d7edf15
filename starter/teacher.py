"""What a multilingual encoder makes of the common words of 15 languages, one word at a time.

Words that mean the same get nearly the same vector. The encoder is needed only here, and its
answers are kept in a file.
"""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import wordfreq

from postsift.engine.content.features import (
    WORD_BUCKETS,
    WORDS,
    Buckets,
    Features,
    Floats,
    split_words,
    word_buckets,
    word_hashes,
)
from postsift.engine.content.lep import WordVectors
from postsift.engine.training.doc2vec import DIMENSIONS
from postsift.engine.training.progress import Track

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# How many of each language's commonest words are used.
LANGUAGES = {
    **dict.fromkeys("de nl fr es pt it".split(), 20_000),
    **dict.fromkeys("pl ru tr sv da cs ro id".split(), 6_000),
}
_COMMONEST = {"en": 25_000, **LANGUAGES}
_BATCH = 128
_VOCABULARY = 48_000


def taught_words(cache: Path, track: Track) -> tuple[Buckets, Floats]:
    """The sorted hashes of the words, and a vector for each. They are kept in `cache`."""
    path = cache / "teacher.npz"
    if not path.exists():
        spellings = _spellings()
        hashes = word_hashes(list(spellings))
        hashes, rows = np.unique(hashes, return_index=True)
        words = list(spellings.values())
        vectors = _encode([words[row] for row in rows], track)
        cache.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            np.savez(file, hashes=hashes, vectors=vectors.astype(np.float16))
    stored = np.load(path)
    return stored["hashes"], stored["vectors"].astype(np.float32)


def taught_vectors(mail: Sequence[Features], cache: Path, track: Track) -> WordVectors:
    """Short vectors for the mail's commonest words. Those that the teacher lacks start at zero."""
    counts = np.bincount(np.concatenate([m.block(WORDS) for m in mail]), minlength=WORD_BUCKETS)
    buckets = np.sort(np.argsort(-counts, kind="stable")[:_VOCABULARY]).astype(np.uint32)
    hashes, taught = taught_words(cache, track)
    # Where words share a bucket, the commonest one stands for it.
    words = list(_spellings())[::-1]
    rows = np.full(WORD_BUCKETS, -1)
    rows[word_buckets(words)] = hashes.searchsorted(word_hashes(words))
    is_known = rows[buckets] >= 0
    known = taught[rows[buckets[is_known]]]
    known -= known.mean(axis=0)
    known /= np.linalg.norm(known, axis=1, keepdims=True)
    # The main axes of the words as mail uses them, half whitened.
    spreads, axes = np.linalg.eigh(known.T * np.sqrt(counts[buckets[is_known]]) @ known)
    vectors = np.zeros((len(buckets) + 1, DIMENSIONS), np.float32)
    main = slice(None, -DIMENSIONS - 1, -1)
    vectors[1:][is_known] = known @ axes[:, main] / spreads[main] ** 0.25
    return WordVectors(buckets, vectors)


def _spellings() -> dict[bytes, str]:
    """Each folded word, with its commonest spelling in any language."""
    ranked = sorted(
        (rank, word)
        for language, count in _COMMONEST.items()
        for rank, word in enumerate(wordfreq.top_n_list(language, count))
    )
    spellings: dict[bytes, str] = {}
    for _, word in ranked:
        if len(folded := split_words(word)) == 1:
            spellings.setdefault(folded[0], word)
    return spellings


def _encode(words: list[str], track: Track) -> Floats:
    import torch
    from transformers import AutoModel, AutoTokenizer

    encoder = AutoModel.from_pretrained(ENCODER).eval()
    tokens = AutoTokenizer.from_pretrained(ENCODER)(words)["input_ids"]
    # Words with equally many tokens go together, and so need no padding.
    by_length = sorted(range(len(words)), key=lambda row: len(tokens[row]))
    groups = (list(rows) for _, rows in groupby(by_length, lambda row: len(tokens[row])))
    batches = [rows[n : n + _BATCH] for rows in groups for n in range(0, len(rows), _BATCH)]
    vectors = np.zeros((len(words), encoder.config.hidden_size), np.float32)
    with torch.inference_mode():
        for rows in track(batches, "teacher"):
            states = encoder(torch.tensor([tokens[row] for row in rows])).last_hidden_state
            vectors[rows] = states.mean(1).numpy()
    return vectors
