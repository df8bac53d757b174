"""Finds the threshold that flags a given share of some rows, by their number or their weight."""

from typing import NamedTuple

import numpy as np

from fedfair.base.arrays import Array

TIE = 1e-5  # in log-odds: how far a threshold stands from rows that tie at it
ROUNDING = 1e-12  # of a sum of weights


class Top(NamedTuple):
    """The `flagged` rows with the highest log-odds. Methods take log-odds shaped (..., row)."""

    flagged: int

    @classmethod
    def of(cls, share: float, rows: int) -> "Top":
        """That share of so many rows, but neither all nor none."""
        return cls(int(np.clip(round(share * rows), 1, rows - 1)))

    def among(self, rows: Array, above: Array) -> "Top":
        """How many to flag among `rows`, given which others are surely `above` the threshold."""
        return Top(self.flagged - int(np.count_nonzero(above)))

    def neighbours(self, log_odds: Array) -> tuple[Array, Array]:
        """The highest log-odds that are not flagged, and the lowest that are."""
        last = log_odds.shape[-1] - self.flagged
        ordered = np.partition(log_odds, last)  # about one place, which is vectorised, and not two
        return ordered[..., :last].max(axis=-1), ordered[..., last]

    def cut(self, log_odds: Array) -> Array:
        """The threshold that flags that many rows or, if rows tie there, as nearly so as it can."""
        return _cut(log_odds, *self.neighbours(log_odds), self.flagged, 1)


class WeightedTop(NamedTuple):
    """As `Top`, for an amount of weight. A row of weight 3 is treated as three tied rows."""

    flagged: float
    weights: Array
    slack: float

    @classmethod
    def of(cls, share: float, weights: Array) -> "WeightedTop":
        """That share of the weight. Whole numbers stand for whole people."""
        total, least = weights.sum(), weights.min()
        flagged = share * total if (weights % 1).any() else round(share * total)
        return cls(
            np.clip(flagged, min(least, 1), total - min(least, 1)), weights, ROUNDING * total
        )

    def among(self, rows: Array, above: Array) -> "WeightedTop":
        """As `Top.among`, by weight."""
        return WeightedTop(self.flagged - self.weights @ above, self.weights[rows], self.slack)

    def neighbours(self, log_odds: Array) -> tuple[Array, Array]:
        """As `Top.neighbours`. Both are one row's, if the threshold falls within its weight."""
        order = np.argsort(-log_odds, axis=-1)
        reached, falling = (
            self.weights[order].cumsum(axis=-1),
            np.take_along_axis(log_odds, order, -1),
        )
        out, within = (
            np.take_along_axis(falling, (reached[..., :-1] < end).sum(-1, keepdims=True), -1)
            for end in (self.flagged + self.slack, self.flagged - self.slack)
        )
        return out[..., 0], within[..., 0]

    def cut(self, log_odds: Array) -> Array:
        """The threshold that flags as nearly that much weight as it can."""
        return _cut(log_odds, *self.neighbours(log_odds), self.flagged, self.weights)


def _cut(log_odds: Array, out: Array, within: Array, flagged: float, weights: Array | int) -> Array:
    out, within = out.astype(float), within.astype(float)
    if (out < within).all():
        return (out + within) / 2
    above, tied = (
        (test(log_odds, within[..., None]) * weights).sum(axis=-1)
        for test in (np.greater, np.equal)
    )
    aside = within + np.where(2 * (flagged - above) > tied, -TIE, TIE)
    return np.where(out < within, (out + within) / 2, aside)
