"""Intervals for measures, and for gaps, whose numerators and denominators both carry noise.

A measure's interval is every value that its counts do not refute (Fieller 1954). So it holds
however small the denominator, and is the whole range where the noise drowns that.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from fedfair.base.arrays import Array
from fedfair.metrics.intervals import Z_CONFIDENCE

# The ways to share a distance of one standard error between two independent measures.
ANGLES = np.linspace(0, np.pi / 2, 25)


class Ratios(NamedTuple):
    """Measures that are each `hits / totals`, and truly between `least` and 1. All have one shape.

    If a measure is truly r, then hits - r * totals has a mean of 0, and a variance of
    constant + linear * r + square * r^2.
    """

    hits: Array
    totals: Array
    constant: Array
    linear: Array
    square: Array
    least: Array

    @classmethod
    def of_cells(
        cls, counts: Array, noise: Array, hit: Array, counted: Array, clustering: float = 1.0
    ) -> "Ratios":
        """From counts by (..., cell), each with noise of the variance `noise`, shaped (...).

        A row in each cell adds `hit` to the numerator and `counted` to the denominator. Sampling
        varies the measure `clustering` times as much as if the rows were independent.
        """
        hits, totals = counts @ hit, counts @ counted
        constant, linear, square = (
            noise * each for each in (hit @ hit, -2 * hit @ counted, counted @ counted)
        )
        if np.isin(hit, (0, 1)).all():  # a share, whose variance follows from its value
            rows = clustering * totals.clip(0)
            linear, square = linear + rows, square - rows
        else:
            constant = constant + clustering * (counts.clip(0) @ hit**2 + np.max(hit**2))
        return cls(*np.broadcast_arrays(hits, totals, constant, linear, square, min(hit.min(), 0)))

    def at(self, *cells: Any) -> "Ratios":
        """The same, with every array indexed in this way."""
        return Ratios(*(array[cells] for array in self))

    def values(self) -> Array:
        """Each `hits / totals`, brought within the range that the measure can have."""
        return (self.hits / np.maximum(self.totals, 1e-9)).clip(self.least, 1)

    def ends(self, z: float | Array = Z_CONFIDENCE) -> tuple[Array, Array]:
        """The lowest and the highest value within `z` standard errors, which may be an array."""
        a = self.totals**2 - z**2 * self.square
        b = -2 * self.hits * self.totals - z**2 * self.linear
        c = self.hits**2 - z**2 * self.constant
        with np.errstate(all="ignore"):
            root = np.sqrt(b * b - 4 * a * c)
            roots = [(-b + sign * root) / (2 * a) for sign in (-1, 1)]
        inside = [np.where((self.least <= r) & (r <= 1), r, np.nan) for r in roots]
        bounds = [np.where((a * r + b) * r + c <= 0, r, np.nan) for r in (self.least, 1.0)]
        found = np.broadcast_arrays(self.values(), *inside, *bounds)
        return np.fmin.reduce(found), np.fmax.reduce(found)


def differences(ratios: Ratios, z: float) -> Array:
    """By (..., first, second) along the last axis: the most by which one can exceed the other.

    That is over all pairs of values that are within `z` standard errors together.
    """
    shape = -1, *[1] * ratios.hits.ndim
    highs = ratios.ends(z * np.cos(ANGLES).reshape(shape))[1]
    lows = ratios.ends(z * np.sin(ANGLES).reshape(shape))[0]
    return (highs[..., :, None] - lows[..., None, :]).max(axis=0)


def gap(ratios: Ratios, present: Array) -> tuple[float, float, float]:
    """The widest difference between two groups in any measure, and its 95% interval.

    Both arguments are by (measure, group). Any pair may be the one that is furthest apart by
    chance, so the lower end allows for how many there are.
    """
    pairs = present[..., :, None] & present[..., None, :] & ~np.eye(present.shape[-1], dtype=bool)
    if not pairs.any(axis=(1, 2)).all():
        return np.nan, np.nan, np.nan
    values, strict = ratios.values(), float(-ndtri(0.05 / pairs.sum()))
    widest = (values[..., :, None] - values[..., None, :])[pairs].max()
    low = max(-differences(ratios, strict)[pairs].min(), 0)
    return widest, low, differences(ratios, Z_CONFIDENCE)[pairs].max()
