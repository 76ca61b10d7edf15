"""The second tier: an attention-LSTM, run by onnxruntime."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from postsift.engine.content.features import Buckets, Features, Floats
from postsift.engine.content.lep import WordVectors

STEPS = 160


@dataclass(frozen=True)
class SecondTier:
    words: WordVectors
    network: bytes
    reads_ends: bool = False

    @cached_property
    def _session(self) -> Any:
        # onnxruntime reports to Microsoft unless it finds this when it is loaded.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        # Imported late: most runs of `check` on one message never need it.
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(self.network, options, ["CPUExecutionProvider"])

    def log_odds(self, features: Features) -> float:
        parts = features.ends if self.reads_ends else [features]
        return max(self.read(part.sequence)[0] for part in parts)

    def deciding(self, features: Features) -> Features:
        """The part of the message that gives it its odds."""
        parts = features.ends if self.reads_ends else [features]
        return max(parts, key=lambda part: self.read(part.sequence)[0])

    def read(self, sequence: Buckets) -> tuple[float, Floats]:
        """The log-odds of spam, and the attention paid to each of the first words."""
        if not len(sequence):
            return 0.0, np.zeros(0, np.float32)
        vectors = self.words.of(sequence[:STEPS])[:, None].astype(np.float32, copy=False)
        odds, attention = self._session.run(None, {"words": vectors})
        return float(odds.item()), attention.ravel()
