"""Paired 95% intervals for what a party gains by federating.

A gap is the largest signed difference between two groups' rates, over one or more rate kinds.
The interval treats its two errors apart: scatter, from test rows and training seeds, and the
upward bias that comes from picking the largest of several noisy differences.
"""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri, stdtrit

from fedfair.stats.gap_bias import Floats, largest_bias, noise_floor

__all__ = [
    "Interval",
    "Moments",
    "benefit_interval",
    "mean_interval",
    "noise_floor",
    "paired_moments",
]

Z_CONFIDENCE = float(ndtri(0.975))
Z_POWER = float(ndtri(0.8))
Z_LARGEST = 10.0  # p-values stop near 1e-23

# Variance added to each model's hit count in a group, so that a rate of 0 or 1, or two models
# that never disagree, is not taken as certain. It fades as the group grows.
PRIOR_VARIANCE = 1.0


class Moments(msgspec.Struct, frozen=True, eq=False):
    """Hit counts of two models over S seeds, R rate kinds and G groups.

    Attributes:
        hits: (S, 2, R, G). On axis 1, 0 is the standalone model and 1 the federated.
        totals: (S, R, G) rows in each cell; 0 where a cell is left out.
        covariance: (R, G, 2S, 2S) row-sampling covariance of `hits`, indexed by 2 * seed + model.
    """

    hits: Floats
    totals: Floats
    covariance: Floats

    def __add__(self, other: "Moments") -> "Moments":
        """Pool two parties. They share no rows, so their covariances add like their counts."""
        if self.hits.shape != other.hits.shape:
            raise ValueError(f"cannot pool shapes {self.hits.shape} and {other.hits.shape}")
        return Moments(
            self.hits + other.hits, self.totals + other.totals, self.covariance + other.covariance
        )

    def select(self, rate_indices: Sequence[int]) -> "Moments":
        """Keep the given rate kinds, in the given order."""
        kept = list(rate_indices)
        return Moments(self.hits[:, :, kept], self.totals[:, kept], self.covariance[kept])


def paired_moments(hit: NDArray[np.bool_], cell: NDArray[np.integer], groups: int) -> Moments:
    """Summarise a party's N rows.

    Within a cell, for (seed, model) pairs a and b that test n_a and n_b rows at rates p_a and p_b,

        covariance[a, b] = sum over shared rows of (hit_a - p_a) (hit_b - p_b)
                           * sqrt(n_a / (n_a - 1) * n_b / (n_b - 1)),

    plus, where a and b are the same model, PRIOR_VARIANCE * shared rows / rows that any seed tests.

    Args:
        hit: (S, 2, R, N) whether the row counts toward the rate's numerator.
        cell: (S, R, N) the row's group, or -1 where that seed and rate kind do not use the row.
            A row's group must be the same in every seed that uses it.
        groups: G, the number of groups.
    """
    seeds, kinds, rows = cell.shape
    if hit.shape != (seeds, 2, kinds, rows):
        raise ValueError(f"hit has shape {hit.shape}; expected {(seeds, 2, kinds, rows)}")
    group_of_row = cell.max(axis=0, initial=-1)
    if group_of_row.max(initial=-1) >= groups:
        raise ValueError(f"cell names group {group_of_row.max()}, but there are {groups} groups")

    hits = np.zeros((seeds, 2, kinds, groups))
    totals = np.zeros((seeds, kinds, groups))
    covariance = np.zeros((kinds, groups, 2 * seeds, 2 * seeds))
    for kind in range(kinds):
        kind_hit, kind_tested = np.ascontiguousarray(hit[:, :, kind]), cell[:, kind] >= 0
        for group in range(groups):
            members = np.flatnonzero(group_of_row[kind] == group)
            if members.size:
                hits[:, :, kind, group], totals[:, kind, group], covariance[kind, group] = (
                    _cell_moments(kind_hit.take(members, -1), kind_tested.take(members, -1))
                )
    return Moments(hits, totals, covariance)


def _cell_moments(
    hit: NDArray[np.bool_], is_tested: NDArray[np.bool_]
) -> tuple[Floats, Floats, Floats]:
    """Hits (S, 2), totals (S,) and covariance (2S, 2S) from one cell's rows, on the last axis."""
    seeds, rows = is_tested.shape
    tested = is_tested.astype(np.float64)
    shared_rows = tested @ tested.T
    totals = shared_rows.diagonal()
    residuals = (hit & is_tested[:, None]).astype(np.float64)
    hits = residuals.sum(axis=-1)

    # A lone row has no spread about its own mean; centring it on 1/2 assumes the largest there is.
    size = np.maximum(totals, 2)[:, None]
    has_spread = totals[:, None] > 1
    residuals -= np.where(has_spread, hits / size, 0.5)[..., None]
    residuals *= (np.where(has_spread, np.sqrt(size / (size - 1)), 1.0) * tested)[:, None]
    flat = residuals.reshape(2 * seeds, rows)
    covariance = flat @ flat.T
    for model in range(2):
        covariance[model::2, model::2] += PRIOR_VARIANCE * shared_rows / rows
    return hits, totals, covariance


class Interval(msgspec.Struct, frozen=True):
    """An estimate with its 95% interval. Positive means that federating helped.

    Attributes:
        benefit: the plug-in estimate, a mean over seeds.
        low: the interval's lower end.
        high: the interval's upper end.
        p_value: two-sided, for a true benefit of 0; under 0.05 exactly when the interval omits 0.
        detectable: about the smallest true benefit or harm that would be called 80% of the time.
    """

    benefit: float
    low: float
    high: float
    p_value: float
    detectable: float


class _Scatter(msgspec.Struct, frozen=True):
    """The variance of a mean over seeds, split by how well each part is known."""

    seeds: int
    between_seeds: float  # sample variance / S: training, and the rows that seeds do not share
    shared_rows: float  # common to all seeds, so their sample variance cannot see it
    all_rows: float

    @classmethod
    def of(cls, seed_variance: float, row_covariance: Floats) -> "_Scatter":
        """Build from the seeds' sample variance and their (S, S) row-sampling covariance."""
        seeds, total = len(row_covariance), float(row_covariance.sum())
        shared = (total - float(row_covariance.trace())) / max(seeds * (seeds - 1), 1)
        return cls(seeds, seed_variance / seeds, max(shared, 0.0), total / seeds**2)

    def margin(self, z: float) -> float:
        """sqrt(max(t^2 between_seeds + z^2 shared_rows, z^2 all_rows)), with t at the level of z.

        Each part keeps its own quantile: pooled degrees of freedom undercover with 2 or 3 seeds.
        """
        t = stdtrit(self.seeds - 1, ndtr(-z)) if self.seeds > 1 and z > 0 else 0.0
        with_seeds = t * t * self.between_seeds + z * z * self.shared_rows
        return math.sqrt(max(with_seeds, z * z * self.all_rows))

    def p_value(self, distance: float) -> float:
        """The two-sided level at which the margin equals `distance`."""
        if distance <= 0:
            return 1.0
        from scipy.optimize import brentq  # slow to import, and needed only when a run closes

        z = Z_LARGEST
        if self.margin(z) > distance:
            z = brentq(lambda z: self.margin(z) - distance, 0.0, Z_LARGEST)
        return float(2 * ndtr(-z))


def benefit_interval(moments: Moments) -> Interval | None:
    """Interval for the mean over seeds of (standalone gap - federated gap).

        low  = benefit - margin - most that noise inflates the standalone gap
        high = benefit + margin + most that noise inflates the federated gap

    A seed counts if every rate kind has two or more groups. Returns None if no seed counts.
    """
    counted = ((moments.totals > 0).sum(axis=-1) >= 2).all(axis=-1)
    if not counted.any():
        return None
    moments = _keep_seeds(moments, counted)
    present = moments.totals[:, None] > 0
    sizes = np.where(present, moments.totals[:, None], 1.0)
    rates = moments.hits / sizes

    contrast = _widest_contrast(rates, present) * np.array([1.0, -1.0])[:, None, None]
    benefits = (contrast * rates).sum(axis=(1, 2, 3))
    # Gaps fold at 0, which skews them and hides spread; signed differences still show it.
    # Going halfway to their variance restores coverage when signs flip between seeds.
    variance = _sample_variance(benefits)
    signed_variance = _sample_variance(_signed_benefits(rates, present))
    scatter = _Scatter.of(
        max(variance, (variance + signed_variance) / 2),
        _row_covariance(contrast / sizes, moments.covariance),
    )
    standalone_bias, federated_bias = largest_bias(moments.hits, sizes, present)
    return _interval(float(benefits.mean()), scatter, standalone_bias, federated_bias)


def mean_interval(moments: Moments) -> Interval | None:
    """Interval for the mean over seeds of (federated rate - standalone rate), such as accuracy.

    Takes one rate kind and one group. Returns None if no seed has rows.
    """
    if moments.totals.shape[1:] != (1, 1):
        raise ValueError(f"expected one rate kind and one group, got {moments.totals.shape[1:]}")
    counted = moments.totals[:, 0, 0] > 0
    if not counted.any():
        return None
    moments = _keep_seeds(moments, counted)
    weights = np.array([-1.0, 1.0])[:, None, None] / moments.totals[:, None]
    benefits = (weights * moments.hits).sum(axis=(1, 2, 3))
    scatter = _Scatter.of(_sample_variance(benefits), _row_covariance(weights, moments.covariance))
    return _interval(float(benefits.mean()), scatter, 0.0, 0.0)


def _interval(benefit: float, scatter: _Scatter, bias_up: float, bias_down: float) -> Interval:
    """Assemble the interval for an estimate whose bias lies in [-bias_down, bias_up]."""
    benefit = min(max(benefit, -1.0), 1.0)
    margin = scatter.margin(Z_CONFIDENCE)
    return Interval(
        benefit=benefit,
        low=max(benefit - bias_up - margin, -1.0),
        high=min(benefit + bias_down + margin, 1.0),
        p_value=scatter.p_value(max(benefit - bias_up, -benefit - bias_down)),
        # An effect must clear one bias allowance while the other bias may be working against it.
        detectable=min(margin + scatter.margin(Z_POWER) + bias_up + bias_down, 1.0),
    )


def _keep_seeds(moments: Moments, kept: NDArray[np.bool_]) -> Moments:
    if kept.all():
        return moments
    pairs = np.repeat(kept, 2)
    covariance = moments.covariance[:, :, pairs][..., pairs]
    return Moments(moments.hits[kept], moments.totals[kept], covariance)


def _sample_variance(values: Floats) -> float:
    centred = values - values.mean()
    return float(centred @ centred) / max(len(values) - 1, 1)


def _widest_contrast(rates: Floats, present: NDArray[np.bool_]) -> Floats:
    """Weights like `rates` (..., R, G): +1 and -1 on the two cells whose difference is the gap."""
    kinds, groups = rates.shape[-2:]
    for_max, for_min = np.where(present, rates, -np.inf), np.where(present, rates, np.inf)
    highest = for_max.argmax(axis=-1)
    # Search from the other end, so that equal rates still give two different groups.
    lowest = groups - 1 - for_min[..., ::-1].argmin(axis=-1)
    widest = (for_max.max(axis=-1) - for_min.min(axis=-1)).argmax(axis=-1)
    one_group = np.eye(groups)
    return (one_group[highest] - one_group[lowest]) * np.eye(kinds)[widest][..., None]


def _signed_benefits(rates: Floats, present: NDArray[np.bool_]) -> Floats:
    """Each seed's benefit with every model held to the pair of groups that is widest on average."""
    appearances = present.sum(axis=0)
    mean_rates = (rates * present).sum(axis=0) / np.maximum(appearances, 1)
    contrast = _widest_contrast(mean_rates, appearances > 0)
    differences = (contrast * np.where(present, rates, mean_rates)).sum(axis=(2, 3))
    return differences[:, 0] - differences[:, 1]


def _row_covariance(weights: Floats, covariance: Floats) -> Floats:
    """(S, S) covariance between seeds of sum(weights * hits), for weights shaped like hits."""
    seeds = len(weights)
    flat = weights.reshape(2 * seeds, -1)
    pairs = np.einsum("ac,cab,bc->ab", flat, covariance.reshape(-1, 2 * seeds, 2 * seeds), flat)
    return pairs.reshape(seeds, 2, seeds, 2).sum(axis=(1, 3))
