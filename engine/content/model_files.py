"""A model on disk: safetensors, ONNX, and a JSON manifest with their checksums."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from postsift.engine.content.fast import FastTier
from postsift.engine.content.features import BUCKETS
from postsift.engine.content.guard import Guard, GuardedModel
from postsift.engine.content.lep import Eigenmap, WordVectors
from postsift.engine.content.lstm import SecondTier
from postsift.engine.content.model import Calibration, Model
from postsift.engine.errors import PostsiftError
from postsift.engine.files import write_atomically

# Features are part of the format: a change to extraction, folding or hashing needs a new number.
# Format 2 adds three blocks of features, and the guard. A model without them is still 1.
FORMAT = 2
MANIFEST, WEIGHTS, NETWORK = "manifest.json", "weights.safetensors", "lstm.onnx"


class _Tier(msgspec.Struct):
    weight: float
    bias: float
    width: float
    reads_ends: bool = False


class _Versioned(msgspec.Struct):
    format: int


class Manifest(_Versioned, omit_defaults=True):
    ham: int
    spam: int
    tiers: list[_Tier]
    calibration: Calibration
    sha256: dict[str, str]
    lstm_reads_ends: bool = False
    guard: Guard | None = None
    starter_lstm_reads_ends: bool = False
    # The training sets that it learnt from. Release 0.1.0 did not record them.
    sets: list[str] | None = None


def save_model(
    model: Model, folder: Path, ham: int, spam: int, sets: list[str] | None = None
) -> None:
    arrays: dict[str, NDArray[Any]] = {
        "lstm.buckets": model.second.words.buckets,
        "lstm.vectors": model.second.words.vectors,
    }
    guard, starter_reads_ends = None, False
    if isinstance(model, GuardedModel):
        guard, starter_reads_ends = model.guard, model.starter_second.reads_ends
        arrays |= {
            "starter.buckets": model.starter_second.words.buckets,
            "starter.vectors": model.starter_second.words.vectors,
            "starter.network": np.frombuffer(model.starter_second.network, np.uint8),
        }
    tiers = []
    for number, (tier, weight) in enumerate(zip(model.fast, model.fast_weights, strict=True)):
        tiers.append(_Tier(weight, tier.bias, tier.eigenmap.width, tier.reads_ends))
        arrays |= {
            f"{number}.table": tier.table,
            f"{number}.buckets": tier.words.buckets,
            f"{number}.vectors": tier.words.vectors,
            f"{number}.landmarks": tier.eigenmap.landmarks,
            f"{number}.coordinates": tier.eigenmap.coordinates,
            f"{number}.coordinate_weights": tier.coordinate_weights,
        }
    # Training has rounded every weight to half precision already, so nothing is lost.
    halved = {
        k: np.ascontiguousarray(a, np.float16 if a.dtype.kind == "f" else None)
        for k, a in arrays.items()
    }
    contents = {WEIGHTS: safetensors.numpy.save(halved), NETWORK: model.second.network}
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}
    is_plain = not guard and all(len(tier.table) == BUCKETS for tier in model.fast)
    manifest = Manifest(
        1 if is_plain else FORMAT,
        ham,
        spam,
        tiers,
        model.calibration,
        digests,
        model.second.reads_ends,
        guard,
        starter_reads_ends,
        sets,
    )
    contents[MANIFEST] = msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in contents.items():
        write_atomically(folder / name, data)


def read_manifest(folder: Path) -> Manifest:
    data = _read(folder / MANIFEST)
    try:
        if (found := msgspec.json.decode(data, type=_Versioned).format) not in (1, FORMAT):
            raise PostsiftError(
                f"{folder / MANIFEST}: the model has format {found}, but this postsift reads "
                f"up to format {FORMAT}; upgrade postsift or train again"
            )
        return msgspec.json.decode(data, type=Manifest)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise PostsiftError(f"{folder / MANIFEST}: the model is corrupt: {error}") from error


def load_model(folder: Path) -> Model:
    manifest = read_manifest(folder)
    stored = safetensors.numpy.load(_read_verified(folder / WEIGHTS, manifest))
    # The second tier's vectors stay at half precision: it reads few of them, and seldom.
    arrays: dict[str, Any] = {
        k: a.astype(np.float32) if a.dtype.kind == "f" else a
        for k, a in stored.items()
        if k[0].isdigit()
    }
    try:
        fast = tuple(
            FastTier(
                arrays[f"{n}.table"],
                WordVectors(arrays[f"{n}.buckets"], arrays[f"{n}.vectors"]),
                Eigenmap(arrays[f"{n}.landmarks"], arrays[f"{n}.coordinates"], tier.width),
                arrays[f"{n}.coordinate_weights"],
                tier.bias,
                tier.reads_ends,
            )
            for n, tier in enumerate(manifest.tiers)
        )
        words = WordVectors(stored["lstm.buckets"], stored["lstm.vectors"])
        network = _read_verified(folder / NETWORK, manifest)
        second = SecondTier(words, network, manifest.lstm_reads_ends)
        weights = tuple(tier.weight for tier in manifest.tiers)
        parts = fast, weights, second, manifest.calibration, folder.name
        if not manifest.guard:
            return Model(*parts)
        starter_second = SecondTier(
            WordVectors(stored["starter.buckets"], stored["starter.vectors"]),
            stored["starter.network"].tobytes(),
            manifest.starter_lstm_reads_ends,
        )
        return GuardedModel(*parts, guard=manifest.guard, starter_second=starter_second)
    except KeyError as error:
        raise PostsiftError(f"{folder / WEIGHTS}: the model is corrupt: no {error}") from error


def _read_verified(path: Path, manifest: Manifest) -> bytes:
    data = _read(path)
    if hashlib.sha256(data).hexdigest() != manifest.sha256.get(path.name):
        raise PostsiftError(f"{path}: the model is corrupt: the checksum differs from {MANIFEST}")
    return data


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise PostsiftError(f"{path}: the model cannot be read: {error.strerror}") from error
