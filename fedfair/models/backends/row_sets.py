"""Scores several parties' rows in one call, as a simulation's cohort asks."""

from collections.abc import Sequence

import numpy as np

from fedfair.base.arrays import Array
from fedfair.data.sample import Sample
from fedfair.models.base import Backend, Comparer


class RowSets:
    """Several sets of rows as one table, one set after another.

    Its methods are those of a `Backend` and its `Comparer`, and give the very same numbers. This
    class calls the backend for each set, and a subclass may do better.

    Attributes:
        sizes: How many rows each set has.
        starts: Where each set starts in the table, and where the last one ends.
    """

    def __init__(self, backend: Backend, samples: Sequence[Sample]) -> None:
        self._backend, self._samples = backend, samples
        self.sizes = np.array([len(each) for each in samples])
        self.starts = np.append(0, self.sizes.cumsum())

    def margins(self, models: Array) -> Array:
        """Each row's margin under one model, or under `models` that are shaped (set, weight)."""
        each = np.broadcast_to(models, (len(self._samples), models.shape[-1]))
        pairs = zip(each, self._samples, strict=True)
        return np.concatenate([self._backend.margins(m, s.features, s.labels) for m, s in pairs])

    def reach(self, comparer: Comparer) -> tuple[Array, Array]:
        """The margins of the comparer's model, and the most that its others could move them."""
        found = [comparer.reach(each.features, each.labels) for each in self._samples]
        margins, slack = map(np.concatenate, zip(*found, strict=True))
        return margins, slack

    def others(self, comparer: Comparer, rows: Array) -> Array:
        """The other models' margins, by (model, row), for the table's `rows` in rising order."""
        parts = np.split(rows, rows.searchsorted(self.starts[1:-1]))
        sets = zip(self._samples, parts, self.starts[:-1], strict=True)
        return np.hstack([comparer.others(s.features, s.labels, own - at) for s, own, at in sets])
