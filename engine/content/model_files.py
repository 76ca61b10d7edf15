"""A model on disk: safetensors, ONNX, and a JSON manifest with their checksums."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from postsift.engine.content.fast import FastTier
from postsift.engine.content.lep import Eigenmap, WordVectors
from postsift.engine.content.lstm import SecondTier
from postsift.engine.content.model import Calibration, Model
from postsift.engine.errors import PostsiftError
from postsift.engine.files import write_atomically

# Features are part of the format: a change to extraction, folding or hashing needs a new number.
FORMAT = 1
STARTER = Path(__file__).parent / "starter"
MANIFEST, WEIGHTS, NETWORK = "manifest.json", "weights.safetensors", "lstm.onnx"


class _Tier(msgspec.Struct):
    weight: float
    bias: float
    width: float
    reads_ends: bool = False


class _Versioned(msgspec.Struct):
    format: int


class Manifest(_Versioned):
    ham: int
    spam: int
    tiers: list[_Tier]
    calibration: Calibration
    sha256: dict[str, str]
    lstm_reads_ends: bool = False


def save_model(model: Model, folder: Path, ham: int, spam: int) -> None:
    arrays: dict[str, NDArray[Any]] = {
        "lstm.buckets": model.second.words.buckets,
        "lstm.vectors": model.second.words.vectors,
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
    manifest = Manifest(
        FORMAT, ham, spam, tiers, model.calibration, digests, model.second.reads_ends
    )
    contents[MANIFEST] = msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in contents.items():
        write_atomically(folder / name, data)


def read_manifest(folder: Path) -> Manifest:
    data = _read(folder / MANIFEST)
    try:
        if (found := msgspec.json.decode(data, type=_Versioned).format) != FORMAT:
            raise PostsiftError(
                f"{folder / MANIFEST}: the model has format {found}, but this postsift reads "
                f"format {FORMAT}; upgrade postsift or train again"
            )
        return msgspec.json.decode(data, type=Manifest)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise PostsiftError(f"{folder / MANIFEST}: the model is corrupt: {error}") from error


def load_model(folder: Path) -> Model:
    manifest = read_manifest(folder)
    stored = safetensors.numpy.load(_read_verified(folder / WEIGHTS, manifest))
    arrays: dict[str, Any] = {
        k: a.astype(np.float32) if a.dtype.kind == "f" else a for k, a in stored.items()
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
    except KeyError as error:
        raise PostsiftError(f"{folder / WEIGHTS}: the model is corrupt: no {error}") from error
    words = WordVectors(stored["lstm.buckets"], stored["lstm.vectors"])
    second = SecondTier(words, _read_verified(folder / NETWORK, manifest), manifest.lstm_reads_ends)
    weights = tuple(tier.weight for tier in manifest.tiers)
    return Model(fast, weights, second, manifest.calibration, folder.name)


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
