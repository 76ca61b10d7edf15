"""The one recipe that turns labelled mail into a calibrated model."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from postsift.engine.content.fast import FastTier
from postsift.engine.content.features import WORDS
from postsift.engine.content.lep import WordVectors
from postsift.engine.content.model import Calibration, Model, lstm_vote
from postsift.engine.training import calibrate
from postsift.engine.training.arrays import Labels, Margins
from postsift.engine.training.data import TrainingSet
from postsift.engine.training.doc2vec import fit_word_vectors
from postsift.engine.training.eigenmap import choose_landmarks, fit_eigenmap
from postsift.engine.training.export import export
from postsift.engine.training.lstm import Network, train_network
from postsift.engine.training.progress import Track, quietly
from postsift.engine.training.svm import SvmData

_TRIAL_NETWORKS = 3
_NUDGE = 0.2
_BLOCK_WEIGHTS = np.array([0.7, 0.7, 1.0, 0.0, 0.45, 0.5, 0.7, 1.3], np.float32)
_SMOOTHING = 0.2
_SCALE_POWER = 1.1


class Cascade(NamedTuple):
    model: Model
    # For each message, from a model and thresholds that did not see its fold: the margin of the
    # site's own tier, and the points.
    own_margins: Margins
    points: Margins


def train_cascade(
    data: TrainingSet,
    starter_margins: Margins | None = None,
    track: Track = quietly,
    *,
    with_lep: bool = True,
    with_lstm: bool = True,
) -> Cascade:
    """With `starter_margins`, the tier's weight leaves room for the starter's."""
    # More threads would round differently, and give another model on each machine.
    with threadpool_limits(1):
        words = fit_word_vectors(data.mail, track)
        tier, own = train_fast_tier(data, words, track, with_lep)
    share, margins = 0.0, own
    if starter_margins is not None:
        share = calibrate.starter_share(own, starter_margins, data.is_spam)
        margins = (1 - share) * own + share * starter_margins

    network, band, weight = Network(words), (math.inf, math.inf), 0.0
    if with_lstm:
        band = calibrate.unsure_band(margins, *calibrate.even_and_tag(margins, data.is_spam))
        votes = _held_out_votes(data, words, margins, band, track)
        weight = calibrate.lstm_weight(margins, votes, data.is_spam)
        # The thresholds must be set on the score that is served.
        margins = margins + weight * votes
        network = Network(words)
        train_network(network, data, np.arange(len(data.mail)), track)

    def calibrated(rows: Labels) -> Calibration:
        even, tag = calibrate.even_and_tag(margins[rows], data.is_spam[rows])
        if starter_margins is not None:
            tag += calibrate.room_for_the_starter(data.is_spam[rows])
        return Calibration(even, tag, calibrate.certain_margin(tag, weight), *band, weight)

    without = {fold: calibrated(data.folds != fold) for fold in np.unique(data.folds)}
    points = [without[fold].points(each) for fold, each in zip(data.folds, margins, strict=True)]
    model = Model((tier,), (1 - share,), export(network), calibrated(data.folds >= 0))
    return Cascade(model, own, np.array(points))


def nudge_starter(data: TrainingSet, starter: Model, track: Track = quietly) -> Model:
    """For mail that is mostly corrections. They are the starter's mistakes, and no fair sample.

    A model that was calibrated on them would be wrong about everything else, so the starter keeps
    its weight and its thresholds.
    """
    with threadpool_limits(1):
        tier, _ = train_fast_tier(data, fit_word_vectors(data.mail, track), track, with_lep=False)
    fast = (replace(tier, bias=0.0), *starter.fast)
    return replace(starter, fast=fast, fast_weights=(_NUDGE, *starter.fast_weights))


def train_fast_tier(
    data: TrainingSet, words: WordVectors, track: Track = quietly, with_lep: bool = True
) -> tuple[FastTier, Margins]:
    """Also returns each message's margin from the SVM that did not see its fold."""
    documents = np.array([words.document(each.block(WORDS)) for each in data.mail])
    eigenmap = fit_eigenmap(choose_landmarks(documents))
    coordinates = np.array([eigenmap.place(each) for each in track(documents, "eigenmap")])
    svm_data = SvmData(data, coordinates * with_lep, _BLOCK_WEIGHTS, _SMOOTHING, _SCALE_POWER)
    margins = np.zeros((2, len(data.mail)))
    for fold in track([*np.unique(data.folds[data.folds >= 0]), None], "SVM"):
        held_out, rows = np.flatnonzero(data.folds == fold), np.flatnonzero(data.folds != fold)
        svm = svm_data.fit(rows)
        bayes = svm_data.bayes_like(svm, rows)
        margins[:, held_out] = svm_data.margins(held_out, svm, bayes)
    scored = data.folds >= 0
    share = calibrate.bayes_share(margins[0, scored], margins[1, scored], data.is_spam[scored])
    svm = svm.mixed_with(bayes, share)
    tier = FastTier(svm.table(), words, eigenmap, svm.coordinate_weights(), svm.bias)
    return tier, (1 - share) * margins[0] + share * margins[1]


def _held_out_votes(
    data: TrainingSet, words: WordVectors, margins: Margins, band: tuple[float, float], track: Track
) -> Margins:
    """Votes on the unsure mail, from quickly trained networks that have not seen its fold."""
    is_unsure = (band[0] <= margins) & (margins <= band[1])
    votes = np.where(is_unsure, 0.0, np.sign(margins - band[1]))
    groups = np.where(data.folds >= 0, data.folds % _TRIAL_NETWORKS, -1)
    for group in track(np.unique(groups[is_unsure & (groups >= 0)]), "trial LSTMs"):
        rows = np.flatnonzero(groups != group)
        if 0 < data.is_spam[rows].sum() < len(rows):
            network = Network(words)
            train_network(network, data, rows, effort=1 / _TRIAL_NETWORKS)
            tier = export(network)
            for row in np.flatnonzero(is_unsure & (groups == group)).tolist():
                votes[row] = lstm_vote(tier.log_odds(data.mail[row]))
    return votes
