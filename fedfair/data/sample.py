"""Some of a party's rows, as a model reads them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array, subset
from fedfair.data.schema import Schema


@dataclass(frozen=True)
class Sample:
    """Some of a party's rows, as arrays that a model can read.

    A plug-in gets one from `party.sample("train")`, or likewise `"validation"`, `"test"` or
    `"fitting"` (training and validation rows together). `len(sample)` counts its rows. Indexing it
    with a slice, indices or a boolean array gives a smaller sample.

    Attributes:
        features: The model's inputs, shaped (row, feature). Numbers are scaled, and categories are
            one-hot. Every job shares this array, so change only a copy.
        labels: For each row, 1 if it has the outcome and 0 if not. With more than two classes, the
            index of its class. An unknown label is -1.
        groups: Each row's group, shaped (row, attribute), as an index into
            `schema.attributes[a].groups`. An unknown group is -1.
        schema: The names of the columns, the label, the attributes and their groups.
        values: A function that gives the inputs before encoding and scaling, shaped (row, column).
            A category is its index, and a missing cell is NaN.
        places: Each row's position among all of its party's rows, if the rows are a party's.
        weights: How many people each row stands for, or None if the rows have no sampling weights.
    """

    features: Array
    labels: Array
    groups: Array
    schema: Schema
    values: Callable[[], Array]
    places: Array | None = None
    weights: Array | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Array | slice) -> "Sample":
        arrays = self.features[rows], self.labels[rows], self.groups[rows]
        places, weights = subset(self.places, rows), subset(self.weights, rows)
        return Sample(*arrays, self.schema, lambda: self.values()[rows], places, weights)

    @property
    def weight(self) -> float:
        """How many people the rows stand for: the sum of their weights, or else their number."""
        return len(self) if self.weights is None else float(self.weights.sum())

    def mean(self, values: Array) -> float:
        """Average a number over the rows, by their weights if they have any.

        Args:
            values: One number for each row.

        Returns:
            The mean.
        """
        if self.weights is not None:
            return float(np.average(values, weights=self.weights))
        if values.dtype == bool and values.size:  # counting is ten times as quick
            return np.count_nonzero(values) / values.size
        return float(values.mean(dtype=float))

    def lasting(self) -> "Sample":
        """Prepare rows that many rounds will read.

        Returns:
            The same rows with read-only features, so that a backend may keep what it works out from
            them.
        """
        features = self.features if self.features.base is None else self.features.copy()
        features.flags.writeable = False
        return replace(self, features=features)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The rows as a DataFrame of the input columns, unscaled and with categories by name.

        It also has a column for each attribute that is not an input. It has no label.
        """
        found = {}
        for column, cells in zip(self.schema.columns, self.values().T, strict=True):
            codes = np.nan_to_num(cells, nan=-1)
            found[column.name] = _named(codes, column.categories) if column.categories else cells
        for attribute, codes in zip(self.schema.attributes, self.groups.T, strict=True):
            found.setdefault(attribute.name, _named(codes, attribute.groups))
        return pd.DataFrame(found)


def joined(samples: Sequence[Sample]) -> Sample:
    """One sample that holds the rows of all these, in their order."""
    features, labels, groups = (
        np.concatenate([getattr(each, name) for each in samples])
        for name in ("features", "labels", "groups")
    )
    values = [each.values for each in samples]
    places, weights = (
        [getattr(each, name) for each in samples if getattr(each, name) is not None]
        for name in ("places", "weights")
    )
    return Sample(
        features,
        labels,
        groups,
        samples[0].schema,
        lambda: np.concatenate([v() for v in values]),
        *(
            np.concatenate(each) if len(each) == len(samples) else None
            for each in (places, weights)
        ),
    )


def _named(codes: Array, names: Sequence[str]) -> Array:
    return np.array([*names, None], object)[codes.astype(int)]
