"""The LSTMs, and postsift's own two methods."""

from collections.abc import Sequence

import numpy as np
import torch

from postsift.engine.content.extract import Extract
from postsift.engine.content.features import features
from postsift.engine.content.lstm import STEPS
from postsift.engine.training.arrays import Margins
from postsift.engine.training.cascade import train_cascade
from postsift.engine.training.data import TrainingSet
from postsift.engine.training.doc2vec import fit_word_vectors
from postsift.engine.training.examples import Example
from postsift.engine.training.lstm import Network, pad, train_network
from postsift.engine.training.methods.base import Method


class Lstm(Method):
    has_attention = False

    def fit(self, examples: Sequence[Example]) -> None:
        data = TrainingSet.by_time(examples)
        self._network = Network(fit_word_vectors(data.mail), self.has_attention)
        train_network(self._network, data, np.arange(len(examples)))

    def score(self, extracts: Sequence[Extract]) -> Margins:
        rows = (self._network.words.rows(features(each).sequence[:STEPS]) for each in extracts)
        with torch.no_grad():
            return np.array([self._network(*pad([each])).item() for each in rows])


class AttentionLstm(Lstm):
    has_attention = True


class Cascade(Method):
    """Never built on the starter, which may have seen the test mail."""

    with_lstm = with_lep = True

    def fit(self, examples: Sequence[Example]) -> None:
        data = TrainingSet.by_time(examples)
        self.model = train_cascade(data, with_lep=self.with_lep, with_lstm=self.with_lstm).model

    def score(self, extracts: Sequence[Extract]) -> Margins:
        assert self.model
        return np.array([self.model.score(features(each)).points for each in extracts])


class Fast(Cascade):
    with_lstm = False
