"""Score many sets of predictions on one set of rows."""

import numpy as np
from scipy.special import expit

from fedfair import metrics
from fedfair.arrays import Array, ratio
from fedfair.config import Groups
from fedfair.metrics import ACCURACY, COUNTED, GAP_RATES, HIT, INFLUENCE_GAPS, OUTCOMES
from fedfair.wire import Score

TEMPERATURE = 0.1  # a smoothed prediction is sigmoid(margin / TEMPERATURE)


class Scorer:
    def __init__(
        self, labels: Array, groups: Array, group_count: int, floors: Groups, classes: bool = False
    ) -> None:
        """With `classes`, a prediction is whether the row was got right; only accuracy counts."""
        labels = np.where(labels < 0, -1, 1) if classes else labels
        self.labels, self.groups = labels, groups
        attributes = groups.shape[1]
        # Each row's bin under each attribute if it is predicted 0, with a first bin for no group.
        self._shape = (attributes, group_count + 1, OUTCOMES)
        self._bins = (
            np.arange(attributes)[:, None] * (group_count + 1) + groups.T + 1
        ) * OUTCOMES + metrics.outcomes(labels, 0)
        self._size = int(np.prod(self._shape))
        self.totals = self.tally_of(self._counts(np.zeros(len(labels), bool))).totals
        self.estimable = metrics.estimable(
            self.totals, len(labels), floors.min_rows, floors.min_share
        )
        self.estimable[:, :ACCURACY] &= not classes
        self._divisors = np.where(self.estimable, self.totals, np.nan)

    def score(self, predictions: Array) -> Score:
        counts = self._counts(predictions)
        overall = metrics.tally(counts[0].sum(axis=0, keepdims=True))
        return Score(overall, self.tally_of(counts), self.gaps_of(counts))

    def gaps(self, predictions: Array) -> Array:
        """Shaped (attribute, gap)."""
        return self.gaps_of(self._counts(predictions))

    def counts_after_flips(
        self, predictions: Array, variants: int, variant: Array, row: Array
    ) -> Array:
        """Of each variant, given where it predicts otherwise, and then of the model itself."""
        before = self._bins[:, row] + predictions[row] + variant * self._size
        length = (variants + 1) * self._size
        moved = np.bincount((before ^ 1).ravel(), minlength=length)
        moved -= np.bincount(before.ravel(), minlength=length)
        return self._counts(predictions) + moved.reshape(-1, *self._shape)

    def smoothed_slopes(self, margins: Array) -> Array:
        """The derivative of each smoothed gap in each row's margin, as (attribute, gap, row).

        A gap that cannot be estimated has slopes of zero.
        """
        soft = expit(margins / TEMPERATURE)
        steepness = soft * (1 - soft) / TEMPERATURE
        weights = np.tile(soft, len(self._bins))
        counts = np.bincount(self._bins.ravel() + 1, weights, self._size)
        counts += np.bincount(self._bins.ravel(), 1 - weights, self._size)
        rates = self._rates(counts.reshape(self._shape))
        known = np.isfinite(metrics.gaps(rates))
        # By bin: how much the gap grows when one row there turns from 0 to 1.
        gains = np.zeros((len(INFLUENCE_GAPS), *self._shape))
        gain = np.zeros_like(HIT)
        gain[:, ::2] = HIT[:, 1::2] - HIT[:, ::2]
        for attribute, gap in zip(*np.nonzero(known[:, : len(INFLUENCE_GAPS)]), strict=True):
            own = rates[attribute]
            rate = max(GAP_RATES[INFLUENCE_GAPS[gap]], key=lambda r: _spread(own[r]))
            for group, sign in ((np.nanargmax(own[rate]), 1), (np.nanargmin(own[rate]), -1)):
                share = sign / self.totals[attribute, rate, group]
                gains[gap, attribute, group + 1] += share * gain[rate]
        by_row = gains.reshape(len(gains), -1)[:, self._bins] * steepness
        return by_row.swapaxes(0, 1).astype(np.float32)

    def hits(self, predictions: Array) -> Array:
        """Whether each row counts as a hit for each rate, shaped (rate, row)."""
        return HIT[:, metrics.outcomes(self.labels, predictions)] > 0

    def counted(self) -> Array:
        """Whether each row is in each rate's denominator, shaped (rate, row)."""
        return COUNTED[:, metrics.outcomes(self.labels, 0)] > 0

    def _counts(self, predictions: Array) -> Array:
        bins = (self._bins + predictions).ravel()
        return np.bincount(bins, minlength=self._size).reshape(self._shape)

    def tally_of(self, counts: Array) -> metrics.Tally:
        return metrics.tally(counts[..., 1:, :])

    def _rates(self, counts: Array) -> Array:
        return HIT @ counts[..., 1:, :].swapaxes(-1, -2) / self._divisors

    def gaps_of(self, counts: Array) -> Array:
        return metrics.gaps(self._rates(counts))


def effective_rows(slopes: Array) -> Array:
    """How many equally weighted rows a weighted sum is worth (Kish 1965)."""
    sizes = np.abs(slopes, dtype=float)
    return np.nan_to_num(ratio(sizes.sum(axis=-1) ** 2, (sizes**2).sum(axis=-1)))


def _spread(rates: Array) -> float:
    return np.nanmax(rates) - np.nanmin(rates)
