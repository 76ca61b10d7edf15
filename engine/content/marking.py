"""Lays the SVM's weights and the LSTM's attention over the text of a message."""

import re
from difflib import SequenceMatcher
from itertools import groupby

import msgspec

from postsift.engine.content.explain import attention
from postsift.engine.content.extract import Extract
from postsift.engine.content.features import split_words
from postsift.engine.content.model import Model

# A word, or one letter of a script that is written without spaces.
_PIECE = re.compile(r"([\u0e00-\u0e7f\u3040-\u9fff]|(?:[^\W\u0e00-\u0e7f\u3040-\u9fff]|[$%'])+)")


class Span(msgspec.Struct, omit_defaults=True):
    """A piece of the text, with the SVM's points for it and its share of the LSTM's attention."""

    text: str
    points: float = 0.0
    attention: float = 0.0


def marked(model: Model, extract: Extract, weights: dict[str, float]) -> list[Span]:
    """The subject, the sender's name and the text, in the order in which the models read them."""
    text = "\n".join(filter(None, (extract.subject, extract.author_name, "\n" + extract.text)))
    pieces = _PIECE.split(text)
    words = [_folded(word) for word in pieces[1::2]]
    spans = list(map(Span, pieces))
    of_words = spans[1::2]
    for phrase, points in weights.items():
        wanted = [_folded(word) for word in phrase.split()]
        for at in range(len(words)):
            if words[at : at + len(wanted)] == wanted:
                for span in of_words[at : at + len(wanted)]:
                    span.points = round(span.points + points, 3)
    # The LSTM reads only the subject and one end of a long text.
    attended = attention(model, extract)
    matcher = SequenceMatcher(None, words, [_folded(word) for word, _ in attended], autojunk=False)
    for here, there, length in matcher.get_matching_blocks():
        for step in range(length):
            of_words[here + step].attention = round(attended[there + step][1], 4)
    runs = groupby(spans, lambda span: (span.points, span.attention))
    return [Span("".join(span.text for span in run), *marks) for marks, run in runs]


def _folded(word: str) -> bytes:
    return b" ".join(split_words(word))
