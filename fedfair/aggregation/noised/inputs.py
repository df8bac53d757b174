"""The pooled scaling of a model's inputs, from noisy counts of their values.

Nobody knows a number's unit beforehand. So its values are first counted by sign and power of two,
and then in even bins over the range that those counts show.
"""

from typing import NamedTuple

import numpy as np

from fedfair.base.arrays import Array
from fedfair.data.schema import Scaler
from fedfair.party.study import Study
from fedfair.protocol.noisy import Noisy

POWERS = 2.0 ** np.arange(-12, 41)
SIZE_EDGES = np.concatenate([-POWERS[::-1], POWERS])
ZERO = len(POWERS)  # the bin of numbers that are 0, or all but
SPREAD_BINS = 8
# In deviations of the noise. Among a hundred bins, one false one would set a column's scale.
SURE_SIZE, LIKELY = 5.0, 2.0
IGNORED = 2.0**60  # a scale under which no model can see the number


class NoisyScaling(NamedTuple):
    """The inputs' scaling, as noisy counts give it. Each array has an entry for each feature."""

    scaler: Scaler
    variances: Array  # once they are scaled
    ignored: Array  # the numbers whose size the noise hides


def numeric(study: Study) -> Array:
    """Which encoded features are numbers to standardise."""
    if study.schema.images and not study.schema.pixels:  # a backbone's
        return study.schema.scaled() & study.experiment.pools_scaling
    return study.schema.continuous() & study.experiment.pools_scaling


def centred(study: Study) -> Array:
    """Which are categories and flags to centre, so that rows are short and need little clipping.

    A network of the user's own may rely on their being 0 or 1.
    """
    experiment, schema = study.experiment, study.schema
    wanted = experiment.pools_scaling and not (experiment.model.factory or schema.images)
    return schema.scaled() & ~schema.continuous() & wanted


def spread_edges(sizes: Noisy) -> Array:
    """By numeric input, even bins over the powers of two that hold its rows."""
    bounds = np.concatenate([SIZE_EDGES[:1] * 2, SIZE_EDGES, SIZE_EDGES[-1:] * 2])
    held = _held(sizes)
    first, last = held.argmax(axis=1), held.shape[1] - held[:, ::-1].argmax(axis=1)
    return np.linspace(bounds[first], bounds[last], SPREAD_BINS + 1, axis=1)


def scaling(study: Study, rows: float, counts: dict[str, Noisy]) -> NoisyScaling:
    """From the counts of "categories", "sizes" and "spreads" that the study has, of these rows."""
    width, numbers = study.schema.width, numeric(study)
    mean, scale, variances = np.zeros(width), np.ones(width), np.ones(width)
    ignored = np.zeros(width, bool)
    if categories := counts.get("categories"):
        shares = (categories.above(LIKELY) / rows).clip(0, 1)
        mean[centred(study)], variances[centred(study)] = shares, shares * (1 - shares)
    if sizes := counts.get("sizes"):
        mean[numbers], scale[numbers] = _moments(sizes, counts["spreads"], rows)
        ignored[numbers] = ~np.delete(_held(sizes), ZERO, axis=1).any(axis=1)
    mean[ignored], scale[ignored], variances[ignored] = 0, IGNORED, 0
    return NoisyScaling(Scaler(mean, scale), variances, ignored)


def _held(sizes: Noisy) -> Array:
    """The bins that hold rows: surely by themselves, or together with their two neighbours."""
    others = np.pad(sizes.counts, ((0, 0), (1, 1)))
    others[:, ZERO + 1] = 0  # many zeros say nothing of how large the other values are
    together = others[:, :-2] + others[:, 1:-1] + others[:, 2:]
    beside = together >= SURE_SIZE * 3**0.5 * sizes.deviation
    return (sizes.above(SURE_SIZE) > 0) | (beside & (sizes.above(LIKELY) > 0))


def _moments(sizes: Noisy, spreads: Noisy, rows: float) -> tuple[Array, Array]:
    """Each number's mean and deviation. Rows that no bin shows are taken to lie evenly in all."""
    edges, weights = spread_edges(sizes), spreads.above(LIKELY)
    unseen = (sizes.counts * _held(sizes)).sum(axis=1) - weights.sum(axis=1)
    weights = weights + np.maximum(unseen, 1e-6)[:, None] / SPREAD_BINS
    centres, widths = (edges[:, 1:] + edges[:, :-1]) / 2, np.diff(edges)
    mean = np.average(centres, axis=1, weights=weights)
    squares = (centres - mean[:, None]) ** 2 + widths**2 / 12
    # Where nearly all rows have one value, those that the noise hides must not lie far out.
    hidden = min(SURE_SIZE * sizes.deviation / rows, 1 / 3) * (np.ptp(edges, axis=1) / 2) ** 2
    return mean, np.sqrt(np.maximum(np.average(squares, axis=1, weights=weights), hidden))
