"""Messages as the rows of a sparse matrix, and the public good mail that ships in that form."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from postsift.engine.content.features import BLOCK_STARTS, Buckets, Floats
from postsift.engine.feedback.traits import TRAITS_VERSION, Traits, block_values

PUBLIC_ANCHORS = Path(__file__).with_name("anchors.npz")
# A trait of fewer messages is left out of the file, so that no text can be pieced together.
_COMMON = 5


class Rows(NamedTuple):
    # The buckets of all rows in a row, and how many each has.
    buckets: Buckets
    values: Floats
    lengths: NDArray[np.intp]

    @classmethod
    def of(cls, messages: Sequence[Traits]) -> Self:
        return cls(
            np.concatenate([np.zeros(0, np.uint32), *(each.buckets for each in messages)]),
            np.concatenate([np.zeros(0, np.float32), *(each.values for each in messages)]),
            np.array([len(each.buckets) for each in messages], np.intp),
        )


def save_anchors(messages: Sequence[Traits], path: Path) -> None:
    buckets, counts = np.unique(Rows.of(messages).buckets, return_counts=True)
    common = buckets[counts >= _COMMON]
    kept = [common.searchsorted(np.intersect1d(each.buckets, common)) for each in messages]
    np.savez_compressed(
        path,
        version=TRAITS_VERSION,
        common=common,
        # The gaps between a row's places are small numbers, which pack well.
        gaps=np.concatenate([np.diff(row, prepend=0) for row in kept]).astype(np.uint32),
        lengths=np.array(list(map(len, kept))),
        sizes=np.array([each.sizes for each in messages]),
    )


def public_anchors() -> Rows:
    with np.load(PUBLIC_ANCHORS) as file:
        assert file["version"] == TRAITS_VERSION, "run starter.anchors again"
        common, gaps, lengths, sizes = (file[n] for n in ("common", "gaps", "lengths", "sizes"))
    places = gaps.cumsum(dtype=np.uint32)
    places -= np.append(np.uint32(0), places)[lengths.cumsum() - lengths].repeat(lengths)
    blocks = (BLOCK_STARTS.searchsorted(common, "right") - 1).astype(np.int8)
    rows = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
    return Rows(common[places], block_values(sizes)[rows, blocks[places]], lengths)
