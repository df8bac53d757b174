"""The rows that a party counts, and what each of them weighs."""

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from fedfair.base.arrays import Array, share
from fedfair.config.experiment import Experiment
from fedfair.data.censoring import censoring_weights
from fedfair.data.holdout import TEST
from fedfair.data.rows import Rows


def with_final_weights(rows: Rows, experiment: Experiment) -> Rows:
    """With each row's sampling weight times any weight for censoring. One that is lost weighs 0.

    A party that followed too few people to the horizon has no outcome for anyone, and so is one
    without labels.
    """
    if rows.times is UNSET or rows.lost is UNSET:
        return rows
    assert experiment.data.horizon
    sampled = np.ones(len(rows.labels)) if rows.weights is UNSET else rows.weights
    weights, labelled = sampled.copy(), rows.labels >= 0
    tested, strata, floor = _tested(rows), _strata(rows), experiment.groups.min_rows
    for part in (each for each in (labelled & tested, labelled & ~tested) if each.any()):
        follow_up = rows.times[part], rows.lost[part], strata[part], sampled[part]
        weights[part] *= censoring_weights(*follow_up, experiment.data.horizon, floor)
    if not weights[labelled & ~tested].any():
        return replace(rows, labels=np.full_like(rows.labels, -1), labelled=False, weights=sampled)
    if not experiment.mode.offers("pooled rows"):
        # A group's weight less its rows is how many it lost. So at a site, a group that lost only
        # a few weighs as its other people do together, which changes none of its own figures.
        known, whole = (np.bincount(strata, each) for each in (sampled * (weights > 0), weights))
        weights *= np.where(among_few(rows, rows.lost, floor), share(known, whole)[strata], 1)
    return replace(rows, weights=weights)


def among_few(rows: Rows, marked: Array, floor: int) -> Array:
    """For each row, whether some of its stratum are `marked`, but fewer than the floor."""
    counts = np.bincount(strata := _strata(rows), marked)
    return ((counts > 0) & (counts < floor))[strata]


def _strata(rows: Rows) -> Array:
    """Each row's combination of groups, as a number. An unknown group is one more."""
    traits = np.column_stack([rows.groups, _tested(rows)])
    return np.unique(traits, axis=0, return_inverse=True)[1].ravel()


def _tested(rows: Rows) -> Array:
    """Rows that a column marks for testing are often later ones, with less follow-up."""
    return np.zeros(len(rows.labels), bool) if rows.parts is UNSET else rows.parts == TEST
