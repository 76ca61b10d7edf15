"""Builds the broad good mail that training is held against: `python -m starter.reference CORPORA`.

It needs the cache that `python -m starter` leaves. A set of hashed 4-grams or pairs can be chained
back into its text, so only what many sources have in common is kept, and nothing that joins it.
"""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from zlib import crc32

import click
import numpy as np

from postsift.cli.progress import progress_bars
from postsift.engine.content.extract import Extract
from postsift.engine.content.fast import FastTier
from postsift.engine.content.features import Buckets, features, split_words
from postsift.engine.content.reference import PARTS, REFERENCE, GoodMail, Hashed, save_reference
from postsift.engine.training.data import TrainingSet
from postsift.engine.training.progress import Track
from postsift.engine.training.svm import SvmData
from starter.fit import BLOCK_WEIGHTS
from starter.samples import Sample, distinct_samples, passages
from starter.translate import dictionaries

Phrase = tuple[bytes, ...]

_MOST = {
    "commercial": 1100,
    "newsletter": 900,
    "list": 450,
    "bounce": 100,
    "written": 800,
    "old": 900,
}
_MOST_OF_A_SENDER = 40
# A word or a pair is common if this many senders use it.
_SENDERS = {1: 5, 2: 25}
_FOLDS = 4


def phrases(extracted: Extract) -> set[Phrase]:
    words = split_words(f"{extracted.subject} {extracted.text}")
    return {*((word,) for word in words), *pairwise(words)}


def sender_of(sample: Sample) -> str:
    return sample.extract.author_name or sample.extract.subject


def common_phrases(samples: Sequence[Sample]) -> set[Phrase]:
    used: dict[str, set[Phrase]] = {}
    for sample in samples:
        used.setdefault(sender_of(sample), set()).update(phrases(sample.extract))
    senders = Counter(phrase for each in used.values() for phrase in each)
    return {phrase for phrase, count in senders.items() if count >= _SENDERS[len(phrase)]}


def blurred(extracted: Extract, common: set[Phrase]) -> Hashed:
    pieces = map(_buckets_of, phrases(extracted) & common)
    signals = features(Extract("", "", signals=extracted.signals)).buckets
    return Hashed(np.unique(np.concatenate([signals, *pieces])))


@cache
def _buckets_of(phrase: Phrase) -> Buckets:
    return features(Extract("", b" ".join(phrase).decode(errors="ignore"))).buckets


def all_held_out(samples: Iterable[Sample]) -> Iterator[Sample]:
    """The starter's own folds leave out the old corpora and the written mail."""
    for number, sample in enumerate(samples):
        folds = {"written": number % (_FOLDS - 1), "old": _FOLDS - 1}
        fold = folds.get(sample.source.kind, sample.source.fold)
        yield sample._replace(source=sample.source._replace(fold=fold))


def blind_tier(data: TrainingSet, fold: int) -> FastTier:
    """The starter's SVM without that fold, and without the eigenmap, which adds little."""
    svm_data = SvmData(data, np.zeros((len(data.mail), 1), np.float32), BLOCK_WEIGHTS)
    svm = svm_data.fit(np.flatnonzero(data.folds != fold), at_once=True)
    return replace(svm.without_eigenmap(), reads_ends=True)


def chosen(samples: Sequence[Sample]) -> Iterator[Sample]:
    kinds: Counter[str] = Counter()
    senders: Counter[str] = Counter()
    for sample in random.Random(0).sample(samples, len(samples)):
        kind, sender = sample.source.kind, sender_of(sample)
        has_room = kinds[kind] < _MOST.get(kind, 0) and senders[sender] < _MOST_OF_A_SENDER
        if has_room and not sample.source.is_spam:
            kinds[kind] += 1
            senders[sender] += 1
            yield sample


def good_mail(samples: Sequence[Sample], tiers: Sequence[FastTier], track: Track) -> list[GoodMail]:
    common = common_phrases(samples)
    return [
        GoodMail(
            blurred(sample.extract, common),
            sample.source.kind,
            crc32(sender_of(sample).encode(errors="replace")) % PARTS,
            tiers[sample.source.fold].margin(features(sample.extract)),
            sample.signs,
        )
        for sample in track(list(chosen(samples)), "blurring")
    ]


@click.command()
@click.argument("corpora", type=click.Path(exists=True, path_type=Path, file_okay=False))
@click.option("--out", type=Path, default=REFERENCE, help="Default: into the package.")
@click.option(
    "--cache", "folder", type=click.Path(exists=True, path_type=Path), default=".cache/starter"
)
def main(corpora: Path, out: Path, folder: Path) -> None:
    """Build the reference mail from the train/ folders of the public CORPORA."""
    files = [*sorted(corpora.glob("*/train/*.xz")), *sorted(folder.glob("mail/train/*"))]
    with progress_bars() as track:
        samples = list(all_held_out(track(distinct_samples(files), "reading")))
        data = passages(samples, dictionaries(folder, track))
        tiers = [blind_tier(data, fold) for fold in track(range(_FOLDS), "folds")]
        mail = good_mail(samples, tiers, track)
    save_reference(mail, out)
    click.echo(f"Wrote {out}: {len(mail)} messages in {out.stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    main()
