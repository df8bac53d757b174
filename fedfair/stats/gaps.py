"""Intervals and noise floors for each of the named gaps."""

import numpy as np

from fedfair.arrays import Array
from fedfair.metrics import GAP_RATES, Tally
from fedfair.stats.benefit import Interval, Moments, benefit_interval, noise_floor


def noise_floors(groups: Tally) -> Array:
    """From a tally shaped (attribute, rate, group), to (attribute, gap)."""
    return np.array(
        [
            [noise_floor(hits[list(rates)], totals[list(rates)]) for rates in GAP_RATES.values()]
            for hits, totals in zip(groups.hits, groups.totals, strict=True)
        ]
    )


def gap_intervals(moments: Moments) -> list[Interval | None]:
    return [benefit_interval(moments.select(rates)) for rates in GAP_RATES.values()]


def keep_cells(moments: Moments, cells: Array) -> Moments:
    """The same moments with all but these (seed, rate, group) cells emptied."""
    by_model = np.repeat(cells, 2, axis=0).transpose(1, 2, 0)
    covariance = moments.covariance * by_model[..., None] * by_model[..., None, :]
    return Moments(moments.hits * cells[:, None], moments.totals * cells, covariance)
