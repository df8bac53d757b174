"""How much more often each input is missing for a group than for a party's other people."""

from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from fedfair.base.arrays import Array, ratio, share


class MissingCells(Struct):
    """One party's rows by (attribute, group), and those that lack an input, by column too."""

    rows: np.ndarray
    lacking: np.ndarray
    # The same by weight, and the sum of each group's squared weights. A plain row weighs 1.
    weights: np.ndarray
    lacking_weights: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, values: Array, members: Array, weights: Array | None) -> Self:
        """From `values` by (row, column), and `members` by (row, attribute, group)."""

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
        """Where few of a group's cells are missing, or few are not, the least notable count.

        That is the nearest to the rate in the other groups, so hiding a count makes no difference.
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
        """A group's share of missing cells less the others', with Agresti and Caffo's error."""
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
