"""What a multilingual encoder makes of the common words of 15 languages, one word at a time.

Words that mean the same get nearly the same vector. The encoder is needed only here, and its
answers are kept in a file.
"""

from itertools import groupby
from pathlib import Path

import numpy as np
import wordfreq

from postsift.engine.content.features import Buckets, Floats, split_words, word_hashes
from postsift.engine.training.progress import Track

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# How many of each language's commonest words are used.
LANGUAGES = {
    **dict.fromkeys("de nl fr es pt it".split(), 20_000),
    **dict.fromkeys("pl ru tr sv da cs ro id".split(), 6_000),
}
_COMMONEST = {"en": 25_000, **LANGUAGES}
_BATCH = 128


def taught_words(cache: Path, track: Track) -> tuple[Buckets, Floats]:
    """The sorted hashes of the words, and a vector for each."""
    if not cache.exists():
        spellings = _spellings()
        hashes = word_hashes(list(spellings))
        hashes, rows = np.unique(hashes, return_index=True)
        words = list(spellings.values())
        vectors = _encode([words[row] for row in rows], track)
        cache.parent.mkdir(parents=True, exist_ok=True)
        with cache.open("wb") as file:
            np.savez(file, hashes=hashes, vectors=vectors.astype(np.float16))
    stored = np.load(cache)
    return stored["hashes"], stored["vectors"].astype(np.float32)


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
