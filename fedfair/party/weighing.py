"""The rows that a party counts, and what each of them weighs."""

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from fedfair.base.arrays import Array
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
    # Rows that a column marks for testing are often later ones, with less follow-up.
    tested = np.zeros(len(weights), bool) if rows.parts is UNSET else rows.parts == TEST
    for part in (each for each in (labelled & tested, labelled & ~tested) if each.any()):
        weights[part] *= censoring_weights(
            rows.times[part],
            rows.lost[part],
            _strata(rows.groups[part]),
            sampled[part],
            experiment.data.horizon,
            experiment.groups.min_rows,
        )
    if weights[labelled & ~tested].any():
        return replace(rows, weights=weights)
    return replace(rows, labels=np.full_like(rows.labels, -1), labelled=False, weights=sampled)


def _strata(groups: Array) -> Array:
    """Each row's combination of groups, as a number. An unknown group is one more."""
    return np.unique(groups, axis=0, return_inverse=True)[1].ravel()
