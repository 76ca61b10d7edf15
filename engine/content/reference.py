"""Broad good mail that ships with postsift, so that learning can be held against it.

starter/reference.py makes it. Of each message it keeps the features of its common words and common
pairs of words, in no order, and its signals. It has no headers, and no 4-gram of punctuation, so a
model should learn from it only by the blocks of words and pairs.
"""

import lzma
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from postsift.engine.content.extract import Extract
from postsift.engine.content.features import Buckets, Features

REFERENCE = Path(__file__).with_name("reference.safetensors.xz")
KINDS = ("commercial", "newsletter", "list", "bounce", "written", "old")
# Each sender lies in one part. Nothing may learn from the parts past these, which judge models.
ANCHOR_PARTS = 5
PARTS = 7


class Hashed(Features):
    """Features without their text: they have no reading order, and no ends but the whole."""

    def __init__(self, buckets: Buckets) -> None:
        super().__init__(Extract("", ""))
        self._hashed = buckets, buckets[:0]
        self.ends = [self]


class GoodMail(NamedTuple):
    features: Features
    kind: str
    part: int
    # The starter has learnt this mail, and its own margin would flatter it. This one is from a
    # starter that had not seen the message's source.
    starter_margin: float
    # The points of its sender and link signs.
    signs: float


def anchors() -> list[GoodMail]:
    return [each for each in load_reference() if each.part < ANCHOR_PARTS]


def never_learnt() -> list[GoodMail]:
    return [each for each in load_reference() if each.part >= ANCHOR_PARTS]


@cache
def load_reference(path: Path = REFERENCE) -> list[GoodMail]:
    stored = safetensors.numpy.load(lzma.decompress(path.read_bytes()))
    runs = np.split(stored["steps"], stored["lengths"].cumsum()[:-1])
    found = (Hashed(np.sort(stored["buckets"][run.cumsum()])) for run in runs)
    kinds = (KINDS[number] for number in stored["kinds"])
    columns = (stored[name].tolist() for name in ("parts", "starter_margins", "signs"))
    return list(map(GoodMail, found, kinds, *columns))


def save_reference(mail: list[GoodMail], path: Path) -> None:
    """With the buckets ranked by how common they are, a message is a run of small steps."""
    buckets, places, counts = np.unique(
        np.concatenate([each.features.buckets for each in mail]),
        return_inverse=True,
        return_counts=True,
    )
    order = np.argsort(-counts, kind="stable")
    lengths = np.array([len(each.features.buckets) for each in mail], np.uint32)
    runs = np.split(order.argsort()[places], lengths.cumsum()[:-1])
    steps = np.concatenate([np.diff(np.sort(run), prepend=0) for run in runs])
    arrays = {
        "buckets": buckets[order],
        "lengths": lengths,
        "steps": steps.astype(np.min_scalar_type(steps.max())),
        "kinds": np.array([KINDS.index(each.kind) for each in mail], np.uint8),
        "parts": np.array([each.part for each in mail], np.uint8),
        "starter_margins": np.array([each.starter_margin for each in mail], np.float16),
        "signs": np.array([each.signs for each in mail], np.float16),
    }
    path.write_bytes(lzma.compress(safetensors.numpy.save(arrays)))
