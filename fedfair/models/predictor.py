"""A stored model, back in use on raw rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open
from scipy.special import softmax

from fedfair.arrays import Array
from fedfair.config import Model
from fedfair.data.encoding import column_values, group_indices, require_columns
from fedfair.data.header import column_name
from fedfair.data.image_cache import CHUNK, decoded
from fedfair.data.schema import Scaler, Schema
from fedfair.errors import InputError, suggest
from fedfair.folder import FORMAT_VERSION
from fedfair.models.backend import Backend, build_backend
from fedfair.models.offsets import shifted


class About(msgspec.Struct):
    """The metadata of a model file."""

    format_version: int
    schema: Schema
    model: dict[str, Any]


@dataclass(frozen=True, repr=False)
class Predictor:
    """Takes a DataFrame with the audited table's columns, or for images the paths as `file`."""

    schema: Schema
    backend: Backend
    weights: Array
    scaler: Scaler
    offsets: Array | None

    def predict(self, rows: pd.DataFrame) -> Array:
        """True where the favourable label is predicted; with more classes, the class's name."""
        logits = self._logits(rows)
        if self.schema.classes:
            return np.array(self.schema.classes)[logits.argmax(axis=1)]
        return logits[:, 1] > logits[:, 0]

    def predict_proba(self, rows: pd.DataFrame) -> Array:
        """The probability of the favourable label, or a column for each of `schema.classes`."""
        chances = softmax(self._logits(rows), axis=1)
        return chances if self.schema.classes else chances[:, 1]

    def _logits(self, rows: pd.DataFrame) -> Array:
        if not isinstance(rows, pd.DataFrame):
            raise InputError(f"Give a DataFrame with named columns, not {type(rows).__name__}.")
        frame = rows.rename(columns=column_name)
        logits = np.concatenate([self.backend.logits(self.weights, x) for x in self._inputs(frame)])
        if self.offsets is None:
            return logits
        used = np.flatnonzero(self.offsets.any(axis=1))
        groups = group_indices(
            frame, [self.schema.attributes[at] for at in used], "The table to predict"
        )
        logits[:, 1] = shifted(logits[:, 1], groups, self.offsets[used])
        return logits

    def _inputs(self, frame: pd.DataFrame) -> Iterator[Array]:
        if not (images := self.schema.images):
            values = column_values(frame, self.schema.columns, "The table to predict")
            return iter([self.schema.encode(values, self.scaler)])
        require_columns(frame, ["file"], "The table to predict")
        files = list(frame["file"])
        chunks = (files[start : start + CHUNK] for start in range(0, len(files), CHUNK))
        pixels = decoded(chunks, images.size, images.backbone)
        grey = images.shape[0] == 1
        return (
            each.mean(axis=1, keepdims=True).astype(np.uint8) if grey else each for each in pixels
        )


def load_model(path: str | Path, party: str | None = None, factory: str | None = None) -> Predictor:
    """Open a file from a run's `models` folder.

    Name the `party` if each has its own weights, scaling or offsets. A model of your own needs
    its `factory` named again, since opening a file never runs code that the file names.
    """
    try:
        with safe_open(path, "numpy") as file:
            about = msgspec.json.decode(file.metadata()["fedfair"], type=About)
            stored = {name: file.get_tensor(name) for name in list(file.keys())}
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a fedfair model: {error}") from error
    if about.format_version > FORMAT_VERSION:
        raise InputError(f"{path} has format {about.format_version}. Upgrade fedfair to open it.")
    if re.fullmatch(
        r"fedfair\.models\.networks:(cnn|bottleneck|projection|digits)", str(about.model["factory"])
    ):
        factory = about.model["factory"]
    if about.model["factory"] and not factory:
        raise InputError(f"{path} was made by {about.model['factory']!r}. Pass it as `factory`.")
    settings = Model.model_validate(about.model | {"factory": factory, "device": "cpu"})
    backend = build_backend(settings, about.schema)

    names = [tensor.name for tensor in backend.layout.tensors]
    found = _own_tensors(stored, [*names, "scaler/mean", "scaler/scale", "group/offsets"], party)
    if missing := [name for name in (*names, "scaler/mean") if name not in found]:
        raise InputError(f"{path} has no {missing[0]} for {party or 'the shared model'}.")
    weights = np.concatenate([found[name].ravel() for name in names])
    scaler = Scaler(found["scaler/mean"], found["scaler/scale"])
    return Predictor(about.schema, backend, weights, scaler, found.get("group/offsets"))


def _own_tensors(stored: dict[str, Array], names: list[str], party: str | None) -> dict[str, Array]:
    """The shared tensors, with the party's own in their place."""
    owners = {
        key.removeprefix("parties/").removesuffix(f"/{name}")
        for key in stored
        for name in names
        if key.startswith("parties/") and key.endswith(f"/{name}")
    }
    if owners and party not in owners:
        hint = suggest(party or "", sorted(owners))
        raise InputError(
            f"Each party has its own version of this model, so name one of them. {hint}"
        )
    keys = [(name, key) for name in names for key in (name, f"parties/{party}/{name}")]
    return {name: stored[key] for name, key in keys if key in stored}
