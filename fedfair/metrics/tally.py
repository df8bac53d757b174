"""Measures as numerators and denominators, which add up over parties as ratios would not."""

from collections.abc import Callable, Sequence
from operator import add
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from fedfair.base.arrays import Array, ratio, share


class Tally(Struct, omit_defaults=True):
    """Each measure as a numerator and a denominator, shaped (..., measure, group).

    Adding two parties' tallies gives that of their rows together. If rows have weights, both
    numbers are sums of weights, and `rows` says whether a group is large enough.
    """

    hits: np.ndarray
    totals: np.ndarray
    # Only if rows have weights: how many are behind each total, and their squared weights' sum.
    people: np.ndarray | None = None
    squares: np.ndarray | None = None

    @classmethod
    def stacked(cls, tallies: Sequence["Tally"]) -> "Tally":
        """Several as one, along a new first axis."""
        return tallies[0].each(lambda *arrays: np.array(arrays), *tallies[1:])

    def each(self, change: Callable[..., Array], *others: "Tally") -> "Tally":
        """With `change` applied to each of its arrays, and to the same array of any `others`."""
        fields = zip(*map(astuple, (self, *others)), strict=True)
        return Tally(*[change(*arrays) for arrays in fields if arrays[0] is not None])

    def __add__(self, other: "Tally") -> "Tally":
        return self.each(add, other)

    def __getitem__(self, cells: Any) -> "Tally":
        return self.each(lambda array: array[cells])

    def keep(self, cells: Array) -> "Tally":
        """The same tally with every other cell emptied."""
        return self.each(lambda array: array * cells)

    def rates(self) -> Array:
        """Each measure, or NaN where it has no rows."""
        return ratio(self.hits, self.totals)

    @property
    def rows(self) -> Array:
        """How many rows are behind each measure, whatever they weigh."""
        return self.totals if self.people is None else self.people

    @property
    def effective(self) -> Array:
        """How many rows of equal weight those are worth (Kish 1965)."""
        return self.totals if self.squares is None else share(self.totals**2, self.squares)

    def evened(self) -> "Tally":
        """The same measures, as if from that many rows with no weights. Noise is judged by it."""
        if self.squares is None:
            return self
        return Tally(share(self.hits, self.totals) * self.effective, self.effective)
