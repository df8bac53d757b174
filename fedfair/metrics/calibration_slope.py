"""The calibration slope: that of the logistic regression of the label on a model's log-odds."""

import numpy as np
from scipy.special import expit

from fedfair.base.arrays import Array
from fedfair.base.compiled import compiled
from fedfair.metrics.bars import Bars, Spread, spreads

MOST_STEPS = 100
SETTLED = 1e-7  # the last step, in standard deviations of the log-odds


def slopes_by_group(
    counts: Array, bars: Bars | None, wanted: Array, typical: Array | None = None
) -> Array:
    """By (attribute, group), the slope and its standard error, or NaN if it is not `wanted`.

    `counts` is a histogram by (attribute, group, label, decision, bin), which `bars` refine.
    Rows that have weights need their `typical` ones, by (attribute, label, group).
    """
    found = np.full((*wanted.shape, 2), np.nan)
    for (at, group), without, within in spreads(counts, bars, wanted):
        weights = None if typical is None else typical[at, :, group]
        found[at, group] = slope_and_error(without, within, weights)
    return found


def slope_and_error(
    without: Spread, within: Spread, typical: Array | None = None
) -> tuple[float, float]:
    """A group's slope and its standard error, from its rows without and with the outcome.

    Both are NaN if the scores separate the labels or are all alike, since no slope then fits best.
    `typical` is what a row of each label weighs, if not 1.
    """
    first, second = without.log_odds, within.log_odds
    if not (len(first) and len(second)) or _apart(without, within) or _apart(within, without):
        return np.nan, np.nan
    rows = np.append(without.rows, within.rows)
    labels = np.repeat([0.0, 1.0], [len(first), len(second)])
    centred = np.append(first, second)
    centred -= rows @ centred / rows.sum()
    scale = np.sqrt(rows @ centred**2 / rows.sum())
    intercept, slope, variance = _fit(centred / scale, labels, rows)
    if typical is not None:  # a sandwich, as weights are no counts of independent rows
        risks = expit(intercept + slope * centred / scale)
        spread = rows * risks * (1 - risks)
        apart = (centred - spread @ centred / spread.sum()) / scale
        variance = (
            variance**2 * (spread * ((1 - risks) * typical[1] + risks * typical[0])) @ apart**2
        )
    return slope / scale, np.sqrt(variance) / scale


def _apart(lower: Spread, upper: Spread) -> bool:
    """Whether no row of the `lower` is surely above one of the `upper`."""
    return bool(lower.ends[0].max() < upper.ends[1].min())


@compiled
def _fit(inputs: Array, labels: Array, rows: Array) -> tuple[float, float, float]:
    """The intercept, the slope and its variance, by Newton's method. A worse step is halved."""
    rate = (rows * labels).sum() / rows.sum()
    intercept, slope = np.log(rate / (1 - rate)), 0.0
    best, by_intercept, by_slope = np.inf, 0.0, 0.0
    for _ in range(MOST_STEPS):
        loss = residual = moment = weight = first = second = 0.0
        for at in range(len(inputs)):
            log_odds = intercept + slope * inputs[at]
            odds = np.exp(-abs(log_odds))
            risk = (1 if log_odds > 0 else odds) / (1 + odds)
            loss += rows[at] * (np.log1p(odds) + max(log_odds, 0) - labels[at] * log_odds)
            miss, spread = rows[at] * (labels[at] - risk), rows[at] * risk * (1 - risk)
            residual, moment = residual + miss, moment + miss * inputs[at]
            weight, first = weight + spread, first + spread * inputs[at]
            second += spread * inputs[at] ** 2
        if loss > best * (1 + 1e-12):
            by_intercept, by_slope = by_intercept / 2, by_slope / 2
            intercept, slope = intercept - by_intercept, slope - by_slope
            continue
        best, determinant = loss, weight * second - first**2
        if not determinant > 0:
            break
        by_intercept = (second * residual - first * moment) / determinant
        by_slope = (weight * moment - first * residual) / determinant
        intercept, slope = intercept + by_intercept, slope + by_slope
        if abs(by_intercept) + abs(by_slope) < SETTLED * (1 + abs(slope)):
            return intercept, slope, weight / determinant
    return np.nan, np.nan, np.nan
