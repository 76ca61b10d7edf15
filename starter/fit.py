"""Fits the starter, and sets its thresholds on whole sources that were held out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from postsift.engine.content.fast import FastTier
from postsift.engine.content.features import WORDS, features
from postsift.engine.content.lep import WordVectors
from postsift.engine.content.lstm import SecondTier
from postsift.engine.training.arrays import Indices, Margins
from postsift.engine.training.doc2vec import fit_word_vectors
from postsift.engine.training.eigenmap import choose_landmarks, fit_eigenmap
from postsift.engine.training.export import export
from postsift.engine.training.lstm import Network, train_network
from postsift.engine.training.progress import Track
from postsift.engine.training.svm import SvmData
from starter.samples import Passages, Sample

# The sender and link checks see much of what the signals do, so those weigh less than usual.
BLOCK_WEIGHTS = np.array([0.7, 0.7, 1.0, 0.0, 0.33], np.float32)
_NETWORK_EFFORT = 1.2
# Posts to technical lists are many and easy, so the LSTM spends less of its time on them.
_LISTS_SHOWN = 0.35


class Fitted(NamedTuple):
    fast: FastTier
    second: SecondTier
    # For each sample, from tiers that did not see its fold. Zero if it is never held out.
    margins: Margins
    log_odds: Margins


def fit(samples: Sequence[Sample], data: Passages, taught: WordVectors, track: Track) -> Fitted:
    """The LSTM starts from the `taught` vectors, and so knows what the SVM does not."""
    words = fit_word_vectors(data.mail, track)
    documents = np.array([words.document(each.block(WORDS)) for each in data.mail])
    eigenmap = fit_eigenmap(choose_landmarks(documents))
    coordinates = np.array([eigenmap.place(each) for each in track(documents, "eigenmap")])
    svm_data = SvmData(data, coordinates, BLOCK_WEIGHTS)
    margins, log_odds = np.zeros((2, len(samples)))
    for fold in track([*np.unique(data.folds[data.folds >= 0]), None], "folds"):
        rows = np.flatnonzero(data.folds != fold)
        svm = svm_data.fit(rows, at_once=True)
        weights = svm.coordinate_weights()
        fast = FastTier(svm.table(), words, eigenmap, weights, svm.bias, reads_ends=True)
        second = _second_tier(taught, data, rows)
        for number, sample in enumerate(samples):
            if sample.source.fold == fold:
                found = features(sample.extract)
                margins[number], log_odds[number] = fast.margin(found), second.log_odds(found)
    return Fitted(fast, second, margins, log_odds)


def _second_tier(words: WordVectors, data: Passages, rows: Indices) -> SecondTier:
    network = Network(words)
    shares = np.where(np.array(data.kinds) == "list", _LISTS_SHOWN, 1).astype(np.float32)
    shown = replace(data, importance=data.importance * shares)
    train_network(network, shown, rows, effort=_NETWORK_EFFORT)
    return replace(export(network), reads_ends=True)
