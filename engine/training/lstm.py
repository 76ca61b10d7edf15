"""Trains the attention-LSTM in torch."""

import os
import tempfile
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from postsift.engine.content.lep import WordVectors
from postsift.engine.content.lstm import STEPS
from postsift.engine.training.arrays import Indices
from postsift.engine.training.data import TrainingSet
from postsift.engine.training.progress import Track, quietly

UNITS = 48
_BATCH = 32
_EPOCHS = 8
_MOST_MESSAGES = 80_000
_LEANING_DIMENSIONS = 4
_WORD_DROPOUT = 0.25
_RATE = 0.004

# torch's optimisers make a folder for compiled code, which is never used and never removed.
os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", tempfile.gettempdir())


class Network(nn.Module):
    """A bidirectional LSTM, summed up by attention and peaks, or else by its last states."""

    def __init__(self, words: WordVectors, attention: bool = True) -> None:
        super().__init__()
        torch.manual_seed(0)
        # The network is too small to gain from a second thread, which would also vary the result.
        torch.set_num_threads(1)
        # Word vectors carry their idf as length, which would saturate the gates.
        lengths = np.linalg.norm(words.vectors, axis=1, keepdims=True)
        start = torch.from_numpy(2 * words.vectors / (lengths + 1e-6))
        self.words = words
        self.embedding = nn.Embedding(len(start), start.shape[1], sparse=True, _weight=start)
        self.lstm = nn.LSTM(start.shape[1], UNITS, batch_first=True, bidirectional=True)
        self.project = nn.Linear(2 * UNITS, UNITS)
        self.relevance = nn.Linear(UNITS, 1, bias=False)
        self.decide = nn.Linear(2 * UNITS, 1)
        self.dropout = nn.Dropout(0.3)
        self.attention = attention

    def forward(self, rows: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        states, _ = self.lstm(self.embedding(rows))
        if self.attention:
            scores = self.relevance(torch.tanh(self.project(states)))
            padding = (torch.arange(rows.shape[1]) >= lengths[:, None])[..., None]
            summary = (scores.masked_fill(padding, -1e9).softmax(1) * states).sum(1)
            # Beside attention, the peaks lowered the error on each corpus that was tried.
            summary = summary + states.masked_fill(padding, -1).amax(1)
        else:
            last = states[torch.arange(len(rows)), lengths - 1, :UNITS]
            summary = torch.cat((last, states[:, 0, UNITS:]), dim=1)
        log_odds: torch.Tensor = self.decide(self.dropout(summary))[:, 0]
        return log_odds


def train_network(
    network: Network, data: TrainingSet, rows: Indices, track: Track = quietly, effort: float = 1.0
) -> None:
    """Important mail is shown more often. Past `_MOST_MESSAGES`, more mail costs no more time."""
    mail, is_spam, importance = data.mail, data.is_spam, data.importance[rows]
    # Words start out knowing which class they lean to, which a small set is slow to teach.
    leanings = torch.from_numpy(data.log_ratios(rows)[network.words.buckets])
    network.embedding.weight.data[1:, -_LEANING_DIMENSIONS:] = leanings[:, None] / 2
    random = np.random.default_rng(0)
    share = importance / importance.sum() * min(_EPOCHS * len(rows), _MOST_MESSAGES) * effort
    shown = np.repeat(rows, (share + random.random(len(rows))).astype(int))
    sequences = {row: network.words.rows(mail[row].sequence[: 2 * STEPS]) for row in rows.tolist()}
    batches = list(_batches(random.permutation(shown), sequences, random))
    dense = [p for name, p in network.named_parameters() if name != "embedding.weight"]
    optimisers = [
        torch.optim.Adam(dense, _RATE),
        torch.optim.SparseAdam([network.embedding.weight], 2 * _RATE),
    ]
    schedules = [torch.optim.lr_scheduler.LinearLR(o, 1.0, 0.02, len(batches)) for o in optimisers]
    network.train()
    for batch in track(batches, "attention-LSTM"):
        padded, lengths = pad([_noisy(sequences[row], random) for row in batch.tolist()])
        # Soft targets keep the network from memorising its way to certainty.
        targets = torch.from_numpy(np.where(is_spam[batch], 0.99, 0.01)).float()
        network.zero_grad()
        loss = nn.functional.binary_cross_entropy_with_logits(network(padded, lengths), targets)
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(dense, 1.0)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
    network.eval()


def pad(sequences: list[np.ndarray]) -> tuple[torch.Tensor, torch.Tensor]:
    lengths = [max(len(sequence), 1) for sequence in sequences]
    padded = np.zeros((len(sequences), max(lengths)), np.int64)
    for row, sequence in zip(padded, sequences, strict=True):
        row[: len(sequence)] = sequence
    return torch.from_numpy(padded), torch.tensor(lengths)


def _batches(
    rows: Indices, sequences: dict[int, np.ndarray], random: np.random.Generator
) -> Iterator[Indices]:
    """Batches of similar length, which need little padding."""
    for pool in np.array_split(rows, len(rows) // (40 * _BATCH) + 1):
        ordered = pool[
            np.argsort([min(len(sequences[row]), STEPS) for row in pool.tolist()], kind="stable")
        ]
        batches = np.array_split(ordered, len(ordered) // _BATCH + 1)
        yield from (batches[index] for index in random.permutation(len(batches)))


def _noisy(sequence: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Sometimes a later stretch of the text, and always with some words unknown."""
    spare = len(sequence) - STEPS
    start = random.integers(spare) if spare > 0 and random.random() < 0.5 else 0
    window = sequence[start : start + STEPS]
    return np.where(random.random(len(window)) < _WORD_DROPOUT, 0, window)
