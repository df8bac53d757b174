"""Decision curves (Vickers and Elkin 2006): the net benefit of flagging all at or above a risk."""

import numpy as np
from scipy.special import logit

from fedfair.base.arrays import Array, ratio
from fedfair.metrics.bars import Spread, steps_of

# Every point up to 20%, where the thresholds for a rare outcome lie, and then every fifth.
THRESHOLDS = np.append(np.arange(1, 20), np.arange(20, 95, 5)) / 100
# Scores may be held in single precision, and a risk that equals a threshold must still reach it.
LEAST_LOG_ODDS = np.minimum(logit(THRESHOLDS), logit(THRESHOLDS).astype(np.float32))


def count_flagged(
    log_odds: Array, labels: Array, groups: Array, group_count: int, weights: Array | None = None
) -> Array:
    """Count the rows that each of THRESHOLDS would flag.

    `groups` is by (row, attribute), and -1 is an unknown label or group.

    Returns:
        Counts by (attribute, group, label, 1 + threshold). The first on the last axis is of all the
        rows.
    """
    shape = groups.shape[1], group_count, 2, len(THRESHOLDS) + 1
    cells = (np.arange(shape[0])[:, None] * group_count + groups.T) * 2 + labels
    places = cells * shape[-1] + np.searchsorted(LEAST_LOG_ODDS, log_odds, "right")
    known = (groups.T >= 0) & (labels >= 0)
    weights = None if weights is None else np.broadcast_to(weights, known.shape)[known]
    counts = np.bincount(places[known], weights, int(np.prod(shape))).reshape(shape)
    return (
        counts[..., ::-1].cumsum(axis=-1)[..., ::-1].astype(np.int32 if weights is None else float)
    )


def flagged_in(spread: Spread) -> Array:
    """As `count_flagged` for one group and label, taking rows to lie evenly in each interval."""
    low, high = spread.ends
    above = (high - steps_of(LEAST_LOG_ODDS)[:, None]) / (high - low)
    return np.append(spread.rows.sum(), above.clip(0, 1) @ spread.rows)


def net_benefits(flagged: Array) -> tuple[Array, Array]:
    """The model's net benefit, and that of flagging everyone, each by (..., threshold).

    `flagged` is as `count_flagged` gives it.
    """
    wrong, right, odds = flagged[..., 0, :], flagged[..., 1, :], THRESHOLDS / (1 - THRESHOLDS)
    rows = wrong[..., :1] + right[..., :1]
    return (
        ratio(right[..., 1:] - wrong[..., 1:] * odds, rows),
        ratio(right[..., :1] - wrong[..., :1] * odds, rows),
    )
