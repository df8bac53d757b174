"""Estimate the pooled scaling, and a model's cut, from the sum of the sites' noisy counts."""

import numpy as np

from fedfair.base.arrays import Array
from fedfair.config.threshold import Threshold
from fedfair.data.schema import Scaler, Schema, Sums
from fedfair.protocol.noisy import SCORE_EDGES, SIZE_EDGES, SURE, Noisy


def scaler(scales: Noisy, schema: Schema) -> Scaler:
    """From each numeric column's values, counted by sign and power of two."""
    mean, squares = np.zeros((2, schema.width))
    for at, counts in zip(np.flatnonzero(schema.continuous()), scales.counts, strict=False):
        mean[at], squares[at] = _mean_and_variance(counts, scales.variance)
    return Sums(np.ones(schema.width), mean, squares).scaler()


def _mean_and_variance(counts: Array, noise: float) -> tuple[float, float]:
    """As if the rows of each bin were spread evenly over it."""
    edges = np.concatenate([SIZE_EDGES[:1] * 2, SIZE_EDGES, SIZE_EDGES[-1:] * 2])
    weights = np.where(counts >= min(SURE * noise**0.5, counts.max()), np.maximum(counts, 1), 0)
    centres, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    mean = np.average(centres, weights=weights)
    if weights.nonzero()[0].tolist() == [len(counts) // 2]:  # the few that are not 0 are drowned
        return 0.0, 1.0
    return mean, np.average((centres - mean) ** 2 + widths**2 / 12, weights=weights)


def cut(scores: Noisy, rule: Threshold) -> float:
    """The log-odds at which the rule cuts, from counts by label and score."""
    from scipy.optimize import isotonic_regression  # slow to import

    negative, positive = scores.counts
    events = np.clip((scores.counted + positive.sum() - negative.sum()) / 2, 1, scores.counted - 1)
    counts, whole = (
        (positive, events) if rule.kind == "sensitivity" else (positive + negative, scores.counted)
    )
    wanted = events if rule.kind == "prevalence" else rule.value * whole
    # The total is known, so the noise in it is taken back evenly from the bins.
    below = isotonic_regression(np.cumsum(counts - (counts.sum() - whole) / len(counts))[:-1]).x
    return float(np.interp(whole - wanted, below, SCORE_EDGES))
