"""Offsets on the margin, one for each group, and the rates that each would give."""

import numpy as np

from fedfair.arrays import Array, ratio
from fedfair.metrics import GAP_RATES, SELECTION

STEP, REACH = 0.025, 8.0  # offsets are the multiples of STEP, up to REACH either way
OFFSETS = np.arange(round(REACH / STEP), -round(REACH / STEP) - 1, -1) * STEP
ZERO = len(OFFSETS) // 2
MARGIN_BINS = len(OFFSETS) + 1


def shifted(margins: Array, groups: Array, offsets: Array | None) -> Array:
    """Margins plus offsets given by (attribute, group). An unknown group has none."""
    if offsets is None:
        return margins
    by_row = offsets[np.arange(len(offsets)), groups]
    return margins + np.where(groups < 0, 0, by_row).sum(axis=1)


def margin_bins(margins: Array) -> Array:
    """A row in bin b is favoured under each of the first b OFFSETS, and no other."""
    return np.searchsorted(-OFFSETS, margins)


def rate_curves(histogram: Array, metric: str) -> tuple[Array, Array]:
    """From counts by (group, label, bin): rates by (rate, group, offset), and their row counts."""
    favoured = histogram[..., ::-1].cumsum(axis=-1)[..., ::-1]
    by_rate = np.stack([favoured.sum(axis=1), favoured[:, 1], favoured[:, 0]])
    chosen = by_rate[np.subtract(GAP_RATES[metric], SELECTION)]
    return ratio(chosen[..., 1:], chosen[..., :1]), chosen[..., 0]


def rates_at(curves: Array, choice: Array) -> Array:
    """By (rate, group), with each group at its chosen index into OFFSETS."""
    return curves[:, np.arange(len(choice)), choice]


def nearest(curves: Array, targets: Array, prior: Array) -> Array:
    """For each group, the index of the offset whose rates are nearest the targets.

    Among equals it is the one nearest `prior`, and so `prior` itself for a group with no rows.
    """
    misses = np.nan_to_num(np.abs(curves - targets[..., None])).max(axis=0)
    return (misses + 1e-9 * np.abs(np.arange(len(OFFSETS)) - prior[:, None])).argmin(axis=1)


def overall_rates(curves: Array, rows: Array) -> Array:
    """The rates of all groups together with no offset, by (rate, 1)."""
    hits = np.nansum(curves[..., ZERO] * rows, axis=1, keepdims=True)
    return ratio(hits, rows.sum(axis=1, keepdims=True))
