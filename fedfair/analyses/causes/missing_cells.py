"""How much more often each input is missing for a group than for a party's other people."""

from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from fedfair.base.arrays import Array, ratio, share


class MissingCells(Struct):
    """One party's counts of missing inputs in each group.

    `rows` is shaped (attribute, group). `lacking` counts those of the rows in which an input is
    missing, and is shaped (column, attribute, group).
    """

    rows: np.ndarray
    lacking: np.ndarray
    # The same by weight, and the sum of each group's squared weights. A plain row weighs 1.
    weights: np.ndarray
    lacking_weights: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, values: Array, members: Array, weights: Array | None) -> Self:
        """Count the missing inputs.

        Args:
            values: The inputs, shaped (row, column), with NaN where one is missing.
            members: Whether each row is in each group, shaped (row, attribute, group).
            weights: Each row's weight, if it has one.
        """

        def summed(by_row: Array) -> tuple[Array, Array]:
            lacking = np.zeros((values.shape[1], *members.shape[1:]), by_row.sum().dtype)
            for at, cells in enumerate(values.T):
                lacking[at] = by_row[np.isnan(cells)].sum(axis=0)
            return by_row.sum(axis=0), lacking

        people = summed(members)
        if weights is None:
            return cls(*people, *people, people[0])
        by_row = members * weights[:, None, None]
        return cls(*people, *summed(by_row), np.square(by_row).sum(axis=0))

    def without_small_counts(self, floor: int) -> Self:
        """Return a copy in which `differences` cannot reveal a count under `floor`.

        Where few of a group's cells are missing, or few are present, the count is replaced by the
        small count that is nearest to the other groups' rate. So the replacement does not make the
        group look unusual.
        """
        rows, lacking = self.rows, self.lacking
        few_lack, few_have = lacking < floor, rows - lacking < floor
        exact, sums = ~(few_lack | few_have), (self.lacking_weights, self.weights)
        rate = ratio(*((each * exact).sum(axis=-1, keepdims=True) for each in sums))
        usual = np.where(np.isnan(rate), 2 * lacking >= rows, rate) * rows
        least, most = (
            np.where(few_have & ~few_lack, rows - floor + 1, 0),
            np.where(few_lack & ~few_have, floor - 1, rows),
        )
        stand_in = usual.clip(least, most) * share(self.weights, rows)
        return replace(self, lacking_weights=np.where(exact, self.lacking_weights, stand_in))

    def differences(self, floor: int) -> Array:
        """Return each group's share of missing cells less that of the party's other people.

        The shape is (column, attribute, group, 2): the difference, and its standard error by
        Agresti and Caffo's method. Both are NaN if either side has fewer than `floor` rows.
        """
        counts, totals, squares, rows = (
            np.array([each, each.sum(axis=-1, keepdims=True) - each])
            for each in (
                self.lacking_weights,
                self.weights[None],
                self.squares[None],
                self.rows[None],
            )
        )
        even = share(totals, squares)  # which scales weights to the rows that they are worth
        smoothed = (counts * even + 1) / (totals * even + 2)
        error = np.sqrt((smoothed * (1 - smoothed) / (totals * even + 2)).sum(axis=0))
        found = np.stack([np.subtract(*ratio(counts, totals)), error], axis=-1)
        return np.where((rows.min(axis=0) >= floor)[..., None], found, np.nan)
