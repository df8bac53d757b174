"""The counts from which fedfair decides what to withhold.

Rows are counted by label and group, within every subset of rows that a run's statistics can tell
apart, such as each seed's test rows. `suppression` then chooses which counts are safe to show.
"""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Annotated, NamedTuple, Self

import numpy as np

from fedfair.base.arrays import Array
from fedfair.data.schema import Schema
from fedfair.party.data import PartyData
from fedfair.protocol.policy import Policy, Rows
from fedfair.protocol.statistics import Statistic, axes

LABELS = 3  # unknown, 0 and 1. A class of many counts as 0.


class Family(NamedTuple):
    """Attributes that share a column, as `sex` and `sex+race` do.

    Their counts can be subtracted from each other, so they must be protected together. A cell is
    one combination of their columns' values. Each column has an extra first value, for "unknown".
    """

    attributes: list[int]
    sizes: dict[str, int]  # each column's number of values, without that one

    @property
    def shape(self) -> list[int]:
        """The number of values of each column, counting "unknown"."""
        return [size + 1 for size in self.sizes.values()]

    @property
    def size(self) -> int:
        """The number of cells."""
        return prod(self.shape)

    def cells(self, groups: Array, schema: Schema) -> Array:
        """Each row's cell, from its groups by attribute."""
        codes = {name: np.zeros(len(groups), np.intp) for name in self.sizes}
        for at in self.attributes:
            names, known = [each.name for each in schema.attributes[at].columns], groups[:, at] >= 0
            values = np.unravel_index(groups[known, at], [self.sizes[name] for name in names])
            for name, value in zip(names, values, strict=True):
                codes[name][known] = value + 1
        return np.ravel_multi_index(tuple(codes.values()), self.shape)

    def groups(self, attribute: int, schema: Schema) -> Array:
        """Each cell's group under one of the attributes, or -1."""
        codes = dict(
            zip(self.sizes, np.indices(self.shape).reshape(len(self.sizes), -1) - 1, strict=True)
        )
        names = [each.name for each in schema.attributes[attribute].columns]
        values = np.array([codes[name] for name in names])
        found = np.ravel_multi_index(tuple(values.clip(0)), [self.sizes[name] for name in names])
        return np.where((values >= 0).all(axis=0), found, -1)


def families(schema: Schema) -> list[Family]:
    """Sort the attributes into families, so that any two which share a column are in the same."""
    found: list[Family] = []
    for at, attribute in enumerate(schema.attributes):
        own = Family([at], {column.name: column.width for column in attribute.columns})
        for related in [each for each in found if each.sizes.keys() & own.sizes]:
            found.remove(related)
            own = Family(related.attributes + own.attributes, related.sizes | own.sizes)
        found.append(own)
    return found


class Census(Statistic):
    """Counts of rows by group and label in each part of the split, to choose what to withhold.

    For each set of rows, it has the parts that must be safe if counts of that set are shown.
    Beside each count stands whether it is above 0, and whether it reaches the floor.
    """

    by_family: Annotated[dict[str, list[np.ndarray]], axes("rows-any-enough part label-and-cell")]
    by_class: Annotated[dict[str, np.ndarray], axes("rows-any-enough part unknown-or-class")]

    @classmethod
    def of(cls, data: PartyData, seeds: int, leftovers: bool = True) -> Self:
        """Of one party's rows, as that many seeds split them.

        The `leftovers` are the rows that a seed does not use, and the test rows that it does not
        attribute.
        """
        schema, floor = data.study.schema, data.study.experiment.groups.min_rows
        parts, classes = _parts(data, seeds, leftovers), data.rows.labels.astype(np.intp) + 1
        labels = np.minimum(classes, 1) if schema.classes else classes

        def counted(among: list[Array], kinds: Array, size: int) -> Array:
            rows = np.array([np.bincount(kinds[part], minlength=size) for part in among])
            return np.array([rows, rows > 0, rows >= floor])

        kinds = [
            (labels * each.size + each.cells(data.rows.groups, schema), LABELS * each.size)
            for each in families(schema)
        ]
        return cls(
            {rows: [counted(own, *each) for each in kinds] for rows, own in parts.items()},
            {rows: counted(own, classes, schema.logits + 1) for rows, own in parts.items()},
        )

    def release(self, policy: Policy) -> None:
        """It leaves only inside a secure sum, and the coordinator stores none of it."""

    def summand(self, policy: Policy) -> Self:
        return self


def _parts(data: PartyData, seeds: int, leftovers: bool) -> dict[Rows, list[Array]]:
    everyone, sampled = np.arange(len(data.rows.labels)), data.study.experiment.explain.rows
    tests = [data.indices(seed, "test") for seed in range(seeds)]
    apart = [(data.indices(s, "train"), data.indices(s, "validation")) for s in range(seeds)]
    fits = [np.concatenate(pair) for pair in apart]
    unused = [np.setdiff1d(everyone, np.append(*pair)) for pair in zip(tests, fits, strict=True)]
    times = np.bincount(np.concatenate(tests), minlength=len(everyone))
    return {
        "whole": [everyone],
        "folds": [everyone[times == count] for count in range(seeds + 1)],
        "test": [*tests, *_untested(everyone, tests)],
        "attributed": [t[:sampled] for t in tests] + [t[sampled:] for t in tests] * leftovers,
        "fitting": fits + unused * leftovers,
        "train": [part for pair in apart for part in pair],
    }


def _untested(everyone: Array, tests: Sequence[Array]) -> Iterator[Array]:
    """For the last of each run of seeds whose test rows do not overlap, the rows that are left."""
    rest = everyone
    for test, following in zip(tests, [*tests[1:], everyone], strict=True):
        rest = np.setdiff1d(rest, test)
        ends = not np.isin(following, rest).all()
        yield rest if ends else rest[:0]
        rest = everyone if ends else rest
