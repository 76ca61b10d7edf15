"""Builds a site's model on the starter, and its guard. content/guard.py has the reasoning."""

import math

import numpy as np
from msgspec import structs

from postsift.engine.content.fast import FastTier
from postsift.engine.content.features import BLOCK_STARTS, BUCKETS, GRAMS
from postsift.engine.content.guard import Guard, GuardedModel, TierMargins, beyond_usual
from postsift.engine.content.model import CERTAIN_POINTS, TAG_POINTS, Calibration, Model
from postsift.engine.content.reference import GoodMail, Hashed
from postsift.engine.training.arrays import Margins
from postsift.engine.training.cascade import train_cascade
from postsift.engine.training.data import TrainingSet
from postsift.engine.training.progress import Track, quietly
from postsift.engine.training.svm import SvmData

# With less ham than this, only the anchored tier is trained.
_LEAST_HAM = 10
_BLOCK_WEIGHTS = np.array([1, 1, 0, 0, 0], np.float32)
_POINTS_PER_MARGIN = 8.0
_ANCHORS_REACHING = 0.01
# By the number of ham, the points between what those anchors reach and the threshold.
_SAFETY = {10: 3.5, 20: 3.0, 300: 2.75, 3000: 1.75}
# How far along the way from its usual ham to its usual spam the site's tier vouches for mail.
_VOUCHED = 0.25


def train_on_starter(
    data: TrainingSet,
    signs: Margins,
    starter: Model,
    anchors: list[GoodMail],
    track: Track = quietly,
) -> tuple[GuardedModel, Margins]:
    """Also returns each message's points, signs included, from models that did not see its fold."""
    ham = int((~data.is_spam).sum())
    prior = np.array([starter.fast_margin(each) for each in track(data.mail, "starter model")])
    tier, anchored, of_anchors = _train_anchored(data, anchors, track)
    own: list[float | None] = [None] * len(prior)
    if ham < _LEAST_HAM:
        site, points, vouched = starter, np.zeros(len(prior)), 0.0
        fast, weights = [tier], [1.0, 1.0]
    else:
        site, margins, points = train_cascade(data, prior, track)
        (weight,), own = site.fast_weights, margins.tolist()
        fast, weights = [*site.fast, tier], [weight, 0.0, 1 - weight]
        usual_ham, usual_spam = np.median(margins[~data.is_spam]), np.median(margins[data.is_spam])
        vouched = float(usual_ham + _VOUCHED * (usual_spam - usual_ham))
    # Signs that half of the site's good mail shows say nothing against a message here.
    usual_signs = float(np.median(signs[~data.is_spam])) if ham >= _LEAST_HAM else 0.0
    signs = np.array([beyond_usual(each, usual_signs) for each in signs])
    guard = Guard(starter.calibration, _cap(anchors, of_anchors, ham), vouched)
    model = GuardedModel(
        (*fast, *starter.fast),
        tuple(weights),
        site.second,
        structs.replace(site.calibration, usual_signs=usual_signs),
        guard=guard,
        starter_second=starter.second,
    )

    def held_out(row: int) -> float:
        by_starter = starter.score(data.mail[row], signs[row]).points
        margins = TierMargins(own[row], anchored[row], prior[row])
        return guard.total(margins, points[row], by_starter, signs[row])

    return model, np.array([held_out(row) for row in range(len(prior))])


def _train_anchored(
    data: TrainingSet, anchors: list[GoodMail], track: Track
) -> tuple[FastTier, Margins, Margins]:
    """The tier, and held-out margins of the site's mail and of the anchors.

    It reads only the words and pairs that the anchors have, and scales none above another. Else it
    would tell the anchors by what was taken out of them.
    """
    is_read = np.zeros(BUCKETS, bool)
    is_read[np.concatenate([each.features.buckets for each in anchors])] = True
    is_read[BLOCK_STARTS[GRAMS] :] = False
    is_read[BLOCK_STARTS] = True
    mail = [*data.mail, *(each.features for each in anchors)]
    both = TrainingSet(
        [Hashed(each.buckets[is_read[each.buckets]]) for each in mail],
        np.pad(data.is_spam, (0, len(anchors))),
        np.concatenate((data.folds, [each.part for each in anchors])),
        np.ones(len(mail), np.float32),
    )
    svm_data = SvmData(both, np.zeros((len(mail), 1), np.float32), _BLOCK_WEIGHTS, scale_power=0)
    margins = np.zeros(len(mail))
    for fold in track(np.unique(both.folds), "anchored SVM"):
        held_out = np.flatnonzero(both.folds == fold)
        svm = svm_data.fit(np.flatnonzero(both.folds != fold))
        margins[held_out] = svm_data.margins(held_out, svm)[0]
    tier = svm_data.fit(np.arange(len(mail))).without_eigenmap()
    tier.table[~is_read] = 0
    return tier, margins[: len(data.mail)], margins[len(data.mail) :]


def _cap(anchors: list[GoodMail], of_anchors: Margins, ham: int) -> Calibration:
    points = [
        TierMargins(None, margin, each.starter_margin).cautious * _POINTS_PER_MARGIN + each.signs
        for margin, each in zip(of_anchors, anchors, strict=True)
    ]
    safety = np.interp(math.log(ham or 1), np.log(list(_SAFETY)), list(_SAFETY.values()))
    tag = float(np.quantile(points, 1 - _ANCHORS_REACHING) + safety) / _POINTS_PER_MARGIN
    certain = tag + (CERTAIN_POINTS - TAG_POINTS) / _POINTS_PER_MARGIN
    even = tag - TAG_POINTS / _POINTS_PER_MARGIN
    # The unsure band is empty: it has no LSTM.
    return Calibration(even, tag, certain, certain, even, 0.0, usual_signs=0.0)
