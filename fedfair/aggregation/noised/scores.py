"""Calibrate a model and find its threshold, from the sites' noisy counts of its scores."""

import numpy as np
from scipy.special import expit

from fedfair.base.arrays import Array
from fedfair.models.layout import Layout
from fedfair.protocol.noisy import Noisy

FARTHEST = 8  # in log-odds
NARROWEST, WIDEST = 1 / 16, 1 / 2  # of a bin
SURE = 3.5  # deviations of noise, above which a bin is taken to hold rows
TAIL = 1.0  # in log-odds: how far beyond those bins rows are looked for
# Training leaves a model about calibrated. Its intercept and slope are thought this near, before
# the counts are seen, so that the noise on those moves them little.
INTERCEPT_DOUBT, SLOPE_DOUBT = 0.3, 0.4
LEAST_SHARE = 0.001  # on either side of a cut
LEAST_SLOPE = 0.05  # so that no model is turned round


def score_edges(rows: float, deviation: float) -> Array:
    """Bins as narrow as the noise on each allows, for this many rows."""
    width = 2.0 ** np.ceil(np.log2(np.clip(400 * deviation / rows, NARROWEST, WIDEST)))
    return np.arange(-FARTHEST, FARTHEST + width, width)


def calibration(scores: Noisy, edges: Array, excess: Noisy, labels: Noisy) -> tuple[float, float]:
    """The intercept and slope that make risks of a model's log-odds (Platt 1999).

    `scores` are counts by label and bin. `excess` is the sum of the rows' risks above the
    prevalence that `labels` give, and has the rows of the thin tails too.
    """
    from scipy.optimize import least_squares  # slow to import

    both = Noisy(scores.counts.sum(axis=0), 2 * scores.variance)
    held, width = _occupied(both, edges), edges[1] - edges[0]
    centres = np.append(edges - width / 2, edges[-1] + width / 2)[held]
    (without, within), rows = scores.counts[:, held], both.counts[held]
    if rows.sum() <= SURE * both.deviation * len(rows) ** 0.5:
        return 0.0, 1.0
    middle = np.average(centres, weights=rows.clip(0))

    def misfits(change: Array) -> Array:
        """In deviations. Each is linear in the noise, which so adds no bias."""
        risks = expit(middle + change[0] + change[1] * (centres - middle))
        noise = scores.variance * (risks**2 + (1 - risks) ** 2)
        by_bin = within * (1 - risks) - without * risks
        by_bin /= np.sqrt(noise + rows.clip(0) * risks * (1 - risks))
        moved = risks - expit(centres)
        overall = excess.counts[0] + rows @ moved
        overall /= np.sqrt(labels.variance + excess.variance + both.variance * (moved @ moved))
        return np.append(by_bin, [overall, *(change - [0, 1]) / [INTERCEPT_DOUBT, SLOPE_DOUBT]])

    shift, slope = least_squares(misfits, [0.0, 1.0], bounds=([-np.inf, LEAST_SLOPE], np.inf)).x
    return float(middle + shift - slope * middle), float(slope)


def rescaled(model: Array, layout: Layout, offsets: Array, slope: float = 1.0) -> Array:
    """A built-in model whose logits are `offsets` plus `slope` times this one's."""
    tensors = layout.unflatten(changed := model.astype(np.float32))
    tensors["head.weight"] *= slope
    tensors["head.bias"][:] = offsets + slope * tensors["head.bias"]
    return changed


def share_of(counts: Noisy) -> float:
    """The second of two counts as a share of both, such as the share that has the outcome."""
    first, second = counts.at_least_one
    return float(second / (first + second))


def cut(scores: Noisy, edges: Array, share: float) -> float:
    """The log-odds above which that share of the rows lie, from their counts by bin."""
    from scipy.interpolate import PchipInterpolator  # slow to import
    from scipy.optimize import isotonic_regression

    held, width = _occupied(scores, edges), edges[1] - edges[0]
    bounds = np.concatenate([edges[:1] - width, edges, edges[-1:] + width])
    bounds = bounds[held.start : held.stop + 1]
    below = isotonic_regression(np.append(0, scores.counts[held].cumsum())).x
    wanted = below[-1] - np.clip(share, LEAST_SHARE, 1 - LEAST_SHARE) * (below[-1] - below[0])
    finely = np.linspace(bounds[0], bounds[-1], 64 * len(bounds))
    return float(np.interp(wanted, PchipInterpolator(bounds, below)(finely), finely))


def _occupied(scores: Noisy, edges: Array) -> slice:
    """The bins about those that surely hold rows. The others would add only noise."""
    sure = np.flatnonzero(scores.above(SURE))
    if not len(sure):
        return slice(0, len(scores.counts))
    tail = round(TAIL / (edges[1] - edges[0]))
    return slice(max(sure[0] - tail, 0), min(sure[-1] + tail + 1, len(scores.counts)))
