"""Group-fairness metrics, derived from confusion counts. Counts add up; gaps do not."""

import numpy as np
from msgspec import Struct

from fedfair.arrays import Array, ratio

RATES = ("selection_rate", "true_positive_rate", "false_positive_rate", "accuracy")

# A gap is the widest spread between groups among the rates listed for it.
GAP_RATES = {
    "dp_gap": (0,),  # demographic parity (Dwork et al. 2012)
    "eo_gap": (1, 2),  # equalized odds (Hardt et al. 2016)
    "accuracy_gap": (3,),
    "opportunity_gap": (1,),  # equal opportunity (Hardt et al. 2016)
}
GAPS = tuple(GAP_RATES)
INFLUENCE_GAPS = GAPS[:3]

SCORE_BINS = 40  # over predicted probabilities, 0 to 1
PICTURE_BINS = 32  # along each side of a representation's picture
ATTRIBUTION_BINS = 80  # over attributions, -1 to 1

# A row's outcome is 2 * label + prediction, with an unknown label counted as 2.
OUTCOMES = 6
HIT = np.array(
    [[0, 1, 0, 1, 0, 1], [0, 0, 0, 1, 0, 0], [0, 1, 0, 0, 0, 0], [1, 0, 0, 1, 0, 0]], float
)
COUNTED = np.array(
    [[1, 1, 1, 1, 1, 1], [0, 0, 1, 1, 0, 0], [1, 1, 0, 0, 0, 0], [1, 1, 1, 1, 0, 0]], float
)
SELECTION, TRUE_POSITIVE, FALSE_POSITIVE, ACCURACY = range(4)


class Tally(Struct):
    """Numerators and denominators of each rate, shaped (..., rate, group)."""

    hits: np.ndarray
    totals: np.ndarray

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.hits + other.hits, self.totals + other.totals)

    def keep(self, cells: Array) -> "Tally":
        """The same tally with every other cell emptied."""
        return Tally(self.hits * cells, self.totals * cells)

    def rates(self) -> Array:
        return ratio(self.hits, self.totals)

    def gaps(self) -> Array:
        return gaps(self.rates())


def outcomes(labels: Array, predictions: Array | int) -> Array:
    return labels.astype(np.intp) % 3 * 2 + predictions


def tally(counts: Array) -> Tally:
    """From confusion counts shaped (..., group, outcome)."""
    by_group = counts.swapaxes(-1, -2)
    return Tally(HIT @ by_group, COUNTED @ by_group)


def gaps(rates: Array) -> Array:
    """Each of GAPS from rates shaped (..., rate, group): the highest group's minus the lowest's.

    Groups whose rate is NaN are left out. A gap is NaN, never 0, unless every rate
    behind it is known for two groups or more.
    """
    by_group = np.ascontiguousarray(np.moveaxis(rates, -1, 0))
    spread = np.fmax.reduce(by_group) - np.fmin.reduce(by_group)
    spread[np.isfinite(by_group).sum(axis=0) < 2] = np.nan
    first, last = ([kinds[end] for kinds in GAP_RATES.values()] for end in (0, -1))
    return np.maximum(spread[..., first], spread[..., last])


def estimable(totals: Array, rows: int | Array, min_rows: int, min_share: float) -> Array:
    """The cells that count toward the gaps of a party with this many test rows."""
    return (totals >= min_rows) & (totals[..., :1, :] > min_share * rows)


def shareable(totals: Array, min_rows: int) -> Array:
    """The cells that may leave a party. Either label's count gives away the other's."""
    cells = totals >= min_rows
    by_label = np.s_[..., TRUE_POSITIVE : FALSE_POSITIVE + 1, :]
    cells[by_label] &= (cells[by_label] | (totals[by_label] == 0)).all(axis=-2, keepdims=True)
    return cells


def balanced_accuracy(classes: Tally) -> float:
    """The mean recall over the classes that have rows."""
    present = classes.totals > 0
    return float(classes.rates()[present].mean()) if present.any() else np.nan
