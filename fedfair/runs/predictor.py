"""Opens a stored model, and applies it to rows as a table has them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from fedfair.base.arrays import Array
from fedfair.base.registry import find, registered
from fedfair.base.text import suggest
from fedfair.config.experiment import ModelSettings
from fedfair.data.columns.encoding import column_values, group_indices, require_columns
from fedfair.data.images import CHUNK, decoded
from fedfair.data.reading.header import column_name, respellings
from fedfair.data.sample import Sample
from fedfair.data.schema import Attribute, Scaler, Schema
from fedfair.errors import InputError
from fedfair.methods.method import assemble
from fedfair.methods.postprocessor import PostProcessor
from fedfair.models.backends.select import build_backend
from fedfair.models.base import Backend
from fedfair.models.frozen import Frozen
from fedfair.runs.model_files import read_model

ORIGIN = "The table to predict"


@dataclass(frozen=True, repr=False)
class Predictor:
    """One trained model, ready to score new rows.

    `Result.model` and `load_model` each return one. Its methods take a DataFrame with the audited
    table's input columns, and encode and scale them as the audit did. For a model of images, the
    DataFrame has each image's path in a column `file`.

    Attributes:
        schema: The input columns, the label and the attributes.
        settings: The experiment's `model` settings.
        backend: The code that runs this kind of model.
        weights: The model's weights, as one flat array.
        scaler: The mean and scale by which each encoded input is standardised.
        post: The post-processor that repairs the model, if there is one.
        arrays: What the post-processor learned at this party, by name.
        cut: The threshold, in log-odds. `threshold` gives it as a probability.
    """

    schema: Schema
    settings: ModelSettings
    backend: Backend
    weights: Array
    scaler: Scaler
    post: PostProcessor | None
    arrays: dict[str, Array]
    cut: float

    @property
    def threshold(self) -> float:
        """The risk above which a person is flagged, before any repair."""
        return float(expit(self.cut))

    @property
    def coefficients(self) -> pd.Series:
        """The coefficients of a logistic regression, by name, with `(intercept)` first.

        Each is the change in log-odds for one unit of a number as the table has it, or for being in
        a category.

        Raises:
            InputError: The model is not a logistic regression on a table with two classes, or the
                party has updated its risks.
        """
        if self.settings.kind != "logistic" or self.schema.classes or self.schema.images:
            raise InputError(
                "Only logistic regression on a table, of two classes, has coefficients."
            )
        if self.is_rescored:
            raise InputError("This model's risks are updated at the party. Ask the shared model.")
        weights, bias = (
            each[1] - each[0] for each in self.backend.layout.unflatten(self.weights).values()
        )
        names = [
            f"{column.name} = {category}" if column.categories else column.name
            for column in self.schema.columns
            for category in column.categories or [""]
        ]
        slopes = weights / self.scaler.scale
        return pd.Series([bias - slopes @ self.scaler.mean, *slopes], ["(intercept)", *names])

    def predict(self, rows: pd.DataFrame) -> Array:
        """Decide each row, by the threshold and any repair.

        Args:
            rows: A DataFrame with the model's input columns, and any attribute in `reads`.

        Returns:
            For each row, True if the person is flagged. With more than two classes, the name of the
            likeliest class.

        Raises:
            InputError: `rows` is not a DataFrame, or a column is missing or cannot be read.
        """
        logits, margins = self.say(rows)
        return (
            np.array(self.schema.classes)[logits.argmax(axis=1)]
            if self.schema.classes
            else margins > 0
        )

    def say(self, rows: pd.DataFrame) -> tuple[Array, Array]:
        """The raw outputs from which `predict_proba` and `predict` are worked out.

        Args:
            rows: As for `predict`.

        Returns:
            The logits, shaped (row, class), whose softmax is the risk. Then each row's margin: its
            log-odds less the threshold's, after any repair. A margin above 0 flags the row. Margins
            mean nothing with more than two classes.
        """
        frame = self.named(rows)
        return self._say(partial(self._logits, frame), partial(self._sample, frame))

    def say_of(self, rows: Sample) -> tuple[Array, Array]:
        """As `say`, for rows that an audit has already read.

        Args:
            rows: The rows. Their `values` are scaled here, and their labels are not used.

        Returns:
            The logits and the margins, as `say` gives them.
        """
        inputs = features = self.schema.encode(rows.values(), self.scaler)
        if images := self.schema.pixels:
            inputs = images.at(features)
        sample = replace(rows, features=features, labels=np.full(len(rows), -1))
        return self._say(lambda weights: self.backend.logits(weights, inputs), lambda _: sample)

    def _say(
        self, logits_of: Callable[[Array], Array], sample: Callable[[dict[str, Array]], Sample]
    ) -> tuple[Array, Array]:
        arrays = dict(self.arrays)
        logits = deciding = logits_of(self.weights)
        if "deciding" in arrays:
            deciding = logits_of(arrays.pop("deciding"))
        log_odds = deciding[:, 1] - deciding[:, 0]
        if not (self.post and self.arrays):
            return logits, log_odds - np.float64(self.cut)
        rows = sample(arrays)
        if self.post.changes_risks:
            risks = self.post.rescore(arrays, logits[:, 1] - logits[:, 0], rows)
            logits, log_odds = risks[:, None] * [0, 1], self.post.rescore(arrays, log_odds, rows)
        return logits, self.post.apply(arrays, log_odds - np.float64(self.cut), rows)

    @property
    def is_rescored(self) -> bool:
        """Whether the party has changed the shared model's risks, as a local update does."""
        return bool(self.post and self.arrays and self.post.changes_risks)

    @property
    def reads(self) -> list[Attribute]:
        """The attributes whose groups the repair looks up. New rows must have them."""
        arrays = {name: each for name, each in self.arrays.items() if name != "deciding"}
        places = self.post.reads(arrays, self.schema) if self.post else []
        return [self.schema.attributes[at] for at in places]

    def predict_proba(self, rows: pd.DataFrame) -> Array:
        """Each row's risk, which neither the threshold nor a group's offset to it changes.

        Args:
            rows: As for `predict`.

        Returns:
            The probability of the positive label, shaped (row,). With more than two classes it is
            shaped (row, class), in the order of `schema.classes`.

        Raises:
            InputError: `rows` is not a DataFrame, or a column is missing or cannot be read.
        """
        frame = self.named(rows)
        logits = self.say(frame)[0] if self.is_rescored else self._logits(frame, self.weights)
        chances = softmax(logits, axis=1)
        return chances if self.schema.classes else chances[:, 1]

    def _logits(self, frame: pd.DataFrame, weights: Array) -> Array:
        return np.concatenate([self.backend.logits(weights, each) for each in self._inputs(frame)])

    def named(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Respell a table's headings as the model has them, where only case or spacing differs.

        Args:
            rows: Any DataFrame.

        Returns:
            The same rows, under the model's names for its columns.

        Raises:
            InputError: `rows` is not a DataFrame.
        """
        if not isinstance(rows, pd.DataFrame):
            raise InputError(f"Give a DataFrame with named columns, not {type(rows).__name__}.")
        frame = rows.rename(columns=column_name)
        grouping = (column for each in self.schema.attributes for column in each.columns)
        names = [column.name for column in (*self.schema.columns, *grouping)]
        return frame.rename(columns=respellings(frame.columns, names))

    def _sample(self, frame: pd.DataFrame, arrays: dict[str, Array]) -> Sample:
        assert self.post
        schema, read = self.schema, self.post.reads(arrays, self.schema)
        groups = np.full((len(frame), len(schema.attributes)), -1)
        groups[:, read] = group_indices(frame, [schema.attributes[at] for at in read], ORIGIN)
        values = np.zeros((len(frame), 1)) if schema.images else self._values(frame)
        features, unknown = (
            values if schema.images else schema.encode(values, self.scaler),
            np.full(len(frame), -1),
        )
        return Sample(features, unknown, groups, schema, lambda: values)

    def _values(self, frame: pd.DataFrame) -> Array:
        return column_values(frame, self.schema.columns, ORIGIN)

    def _inputs(self, frame: pd.DataFrame) -> Iterator[Array]:
        if not (images := self.schema.images):
            return iter([self.schema.encode(self._values(frame), self.scaler)])
        require_columns(frame, ["file"], ORIGIN)
        files = list(frame["file"])
        chunks = (files[start : start + CHUNK] for start in range(0, len(files), CHUNK))
        pixels = decoded(chunks, images.size, Frozen(images.backbone) if images.backbone else None)
        if not self.schema.pixels:
            return map(self.scaler.scaled, pixels)
        grey = images.shape[0] == 1
        return (
            each.mean(axis=1, keepdims=True).astype(np.uint8) if grey else each for each in pixels
        )


def load_model(
    path: str | Path,
    party: str | None = None,
    factory: str | None = None,
    strategy: str | None = None,
    shared: bool = False,
) -> Predictor:
    """Open one file from a run's `models` folder. The rest of the run is not needed.

    Opening a file never runs code of your own that the file names. So a network or a post-processor
    of your own must be named again here. `Result.model` does that for you.

    Args:
        path: A `.safetensors` file that an audit wrote.
        party: The party whose threshold to use, in place of the parties' mean. It is required if
            each party has its own weights, scaling or repair.
        factory: The `"module:name"` of the function that made the network, if it is your own.
        strategy: The `"module:name"` of the post-processor or its strategy, if it is your own.
        shared: Open the shared model without any party's own changes, as for a party that has just
            joined.

    Returns:
        The model, ready to predict.

    Raises:
        InputError: The file cannot be read, or it needs a `party`, `factory` or `strategy` that was
            not given.
    """
    about, stored = read_model(path)
    made_by, post = about.model["factory"], None
    if re.fullmatch(
        r"fedfair\.models\.networks:(cnn|convnet|bottleneck|projection|digits)", str(made_by)
    ):
        factory = made_by
    if made_by and not factory:
        raise InputError(f"{path} was made by {made_by!r}. Pass it as `factory`.")
    settings = ModelSettings.model_validate(about.model | {"factory": factory, "device": "cpu"})
    backend = build_backend(settings, about.schema)
    if shared:
        stored = {key: each for key, each in stored.items() if not key.startswith("parties/")}
    elif about.post:
        name, own = about.post
        if not (strategy := name if name in registered("strategy") else strategy):
            raise InputError(f"{path} was made by {name!r}. Pass it as `strategy`.")
        post = assemble(find("strategy", strategy), own, str(path)).post

    names = [tensor.name for tensor in backend.layout.tensors]
    found = _own_tensors(stored, [*names, "scaler/mean", "scaler/scale"], party)
    if missing := [name for name in (*names, "scaler/mean") if name not in found]:
        raise InputError(f"{path} has no {missing[0]} for {party or 'the shared model'}.")
    weights = np.concatenate([found[name].ravel() for name in names])
    scaler = Scaler(found["scaler/mean"], found["scaler/scale"])
    arrays = {k.removeprefix("post/"): v for k, v in found.items() if k.startswith("post/")}
    cut = float(stored.get(f"cuts/{party}" if party else "cuts", stored.get("cuts", 0)))
    return Predictor(about.schema, settings, backend, weights, scaler, post, arrays, cut)


def _own_tensors(stored: dict[str, Array], names: list[str], party: str | None) -> dict[str, Array]:
    """The shared tensors, with the party's own in their place."""
    owned = re.compile(rf"parties/(.+?)/({'|'.join(map(re.escape, names))}|post/\w+)", re.DOTALL)
    keys = list(filter(None, map(owned.fullmatch, stored)))
    if (owners := {key[1] for key in keys}) and party not in owners:
        hint = suggest(party or "", sorted(owners))
        raise InputError(
            f"Each party has its own version of this model, so name one of them. {hint}"
        )
    shared = {name: stored[name] for name in names if name in stored}
    return shared | {key[2]: stored[key[0]] for key in keys if key[1] == party}
