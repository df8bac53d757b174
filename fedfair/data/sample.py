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
    features: Array  # (row, feature): scaled, with categories one-hot
    labels: Array  # 1 positive and 0 not, or the index of a class; -1 unknown
    groups: Array  # (row, attribute): an index into its groups; -1 unknown
    schema: Schema
    values: Callable[[], Array]  # by (row, column), before encoding; fetched only when wanted
    places: Array | None = None  # of each row among its party's, if the rows are a party's
    weights: Array | None = None  # how many people each row stands for, if not one

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Array | slice) -> "Sample":
        arrays = self.features[rows], self.labels[rows], self.groups[rows]
        places, weights = subset(self.places, rows), subset(self.weights, rows)
        return Sample(*arrays, self.schema, lambda: self.values()[rows], places, weights)

    @property
    def weight(self) -> float:
        """How many people its rows stand for."""
        return len(self) if self.weights is None else float(self.weights.sum())

    def mean(self, values: Array) -> float:
        """Of a number that each row has, by the rows' weights if they have any."""
        if self.weights is None:
            return float(values.mean(dtype=float))
        return float(np.average(values, weights=self.weights))

    def lasting(self) -> "Sample":
        """For rows that many rounds read. Nothing can change their features, so a backend may
        keep what it works out from them."""
        features = self.features if self.features.base is None else self.features.copy()
        features.flags.writeable = False
        return replace(self, features=features)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The input columns as the table has them, and each sensitive attribute that is none."""
        found = {}
        for column, cells in zip(self.schema.columns, self.values().T, strict=True):
            codes = np.nan_to_num(cells, nan=-1)
            found[column.name] = _named(codes, column.categories) if column.categories else cells
        for attribute, codes in zip(self.schema.attributes, self.groups.T, strict=True):
            found.setdefault(attribute.name, _named(codes, attribute.groups))
        return pd.DataFrame(found)


def joined(samples: Sequence[Sample]) -> Sample:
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
