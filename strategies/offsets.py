"""The arithmetic of giving each group its own threshold.

A row is flagged if its margin, its log-odds less the threshold's, is above 0. Adding an offset to a
group's margins thus moves that group's threshold. Offsets come from the grid `OFFSETS`, so one
histogram of margins gives every rate under every offset.
"""

from typing import Literal

import numpy as np

from fedfair.base.arrays import Array, ratio
from fedfair.data.sample import Sample
from fedfair.data.schema import Schema
from fedfair.methods.postprocessor import PostProcessor
from fedfair.metrics.gaps import FALSE_POSITIVE, SELECTION, TRUE_POSITIVE

GapName = Literal["dp_gap", "eo_gap", "opportunity_gap"]
RATES = {
    "dp_gap": [SELECTION],
    "eo_gap": [TRUE_POSITIVE, FALSE_POSITIVE],
    "opportunity_gap": [TRUE_POSITIVE],
}
STEP, REACH = 0.025, 8.0  # offsets are the multiples of STEP, up to REACH either way
OFFSETS = np.arange(round(REACH / STEP), -round(REACH / STEP) - 1, -1) * STEP
ZERO = len(OFFSETS) // 2
MARGIN_BINS = len(OFFSETS) + 1


def shifted(margins: Array, groups: Array, offsets: Array | None) -> Array:
    """Add to each row's margin the offsets of its groups. An unknown group has none.

    `groups` is shaped (row, attribute), and `offsets` (attribute, group).
    """
    if offsets is None:
        return margins
    by_row = offsets[np.arange(len(offsets)), groups]
    return margins + np.where(groups < 0, 0, by_row).sum(axis=1)


def margin_bins(margins: Array) -> Array:
    """Bin the margins, so that a row in bin b is flagged under only the first b `OFFSETS`."""
    return np.searchsorted(-OFFSETS, margins)


def rate_curves(histogram: Array, metric: str) -> tuple[Array, Array]:
    """Compute the metric's rates under every offset, from counts shaped (group, label, bin).

    Returns:
        The rates, shaped (rate, group, offset), and the rows behind them, shaped (rate, group).
    """
    selected = histogram[..., ::-1].cumsum(axis=-1)[..., ::-1]
    by_rate = np.stack([selected.sum(axis=1), selected[:, 1], selected[:, 0]])
    chosen = by_rate[RATES[metric]]
    return ratio(chosen[..., 1:], chosen[..., :1]), chosen[..., 0]


def counted_curves(histogram: Array, people: Array, metric: str, floor: int) -> Array:
    """Return the rates of `rate_curves`, with NaN where under `floor` `people` are behind one."""
    rows = rate_curves(people, metric)[1]
    return np.where(rows[..., None] >= floor, rate_curves(histogram, metric)[0], np.nan)


def rates_at(curves: Array, choice: Array) -> Array:
    """Pick each group's rates at its chosen index into `OFFSETS`, shaped (rate, group)."""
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


def widest(rates: Array) -> float:
    """The gap, from rates by (rate, group); 0 if it is unknown."""
    return np.nan_to_num(np.fmax.reduce(rates, axis=1) - np.fmin.reduce(rates, axis=1)).max()


class Offsetting(PostProcessor):
    """The base of a post-processor that learns an array `offsets`, shaped (attribute, group)."""

    def apply(self, arrays: dict[str, Array], margins: Array, sample: Sample) -> Array:
        return shifted(margins, sample.groups, arrays.get("offsets"))

    def reads(self, arrays: dict[str, Array], schema: Schema) -> list[int]:
        return np.flatnonzero(arrays["offsets"].any(axis=1)).tolist() if arrays else []


def as_table(by_group: Array, attribute: int, schema: Schema) -> Array:
    """Place one attribute's offsets in an array of zeros shaped (attribute, group)."""
    offsets = np.zeros((len(schema.attributes), schema.group_count))
    offsets[attribute, : len(by_group)] = by_group
    return offsets
