"""Whose influence stands out from what chance gives a party of that size."""

import numpy as np
from scipy import stats

from fedfair.arrays import Array

MIN_PARTIES = 10
FALSE_ALARM = 0.01  # the nominal chance of flagging anyone among parties that are all alike
MAD_EFFICIENCY = 0.37  # a median absolute deviation is worth this share of its sample


def standing(influence: Array, rows: Array) -> Array:
    """Robust z-scores of the parties' mean influence, given as (seed, party).

    Size moves both the centre and the spread of influence even among identical parties, so
    each is fitted as a line in log size that outliers cannot bend (Theil-Sen).
    """
    size = np.log(rows / np.median(rows))
    share = rows / rows.sum()
    per_weight = influence * (1 - share) / share
    mean = per_weight.mean(axis=0)
    residuals = mean - _trend(mean, size)
    scatter = per_weight.std(axis=0) if len(influence) > 1 else np.abs(residuals)
    if (varies := scatter > 0).sum() >= MIN_PARTIES:
        residuals /= np.exp(_slope(np.log(scatter[varies]), size[varies]) * size)
    spread = stats.median_abs_deviation(residuals, scale="normal")
    return (residuals - np.median(residuals)) / spread if spread > 0 else np.zeros(len(rows))


def threshold(parties: int) -> float:
    """The z-score below which a party is flagged."""
    return float(stats.t.ppf(FALSE_ALARM / parties, df=MAD_EFFICIENCY * parties))


def mean_interval(by_seed: Array) -> tuple[Array, Array, Array]:
    """The mean over the first axis, with a 95% t interval that is NaN for a single seed."""
    seeds, mean = len(by_seed), by_seed.mean(axis=0)
    if seeds < 2:
        return mean, mean * np.nan, mean * np.nan
    margin = stats.t.ppf(0.975, seeds - 1) * by_seed.std(axis=0, ddof=1) / np.sqrt(seeds)
    return mean, mean - margin, mean + margin


def _slope(values: Array, size: Array) -> float:
    """The flattest slope that the parties bear out: a chance tilt would make outliers."""
    # Among parties of much the same size, a slope would be noise stretched over any odd one.
    if stats.iqr(size) < 0.1:
        return 0.0
    with np.errstate(invalid="ignore"):  # with many ties it has no interval, and so no trend
        fit = stats.theilslopes(values, size, alpha=0.8)
    return float(np.nan_to_num(np.clip(0, fit.low_slope, fit.high_slope)))


def _trend(values: Array, size: Array) -> Array:
    line = _slope(values, size) * size
    return line + np.median(values - line)
