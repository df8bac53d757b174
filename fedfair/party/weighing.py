"""The rows that a party counts, and what each of them weighs."""

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from fedfair.base.arrays import Array, share, stream
from fedfair.config.experiment import Experiment
from fedfair.data.censoring import FollowUpTimes, censoring_weights, followed_enough
from fedfair.data.holdout import TEST
from fedfair.data.rows import Rows


def with_final_weights(rows: Rows, experiment: Experiment) -> Rows:
    """The rows, each weighted by its sampling weight times any weight for censoring.

    A row that was lost to follow-up weighs 0. A party that followed too few people to the horizon
    has no outcome for anyone, and so becomes a party without labels.
    """
    if rows.times is UNSET or rows.lost is UNSET:
        return rows
    assert experiment.data.horizon
    sampled = np.ones(len(rows.labels)) if rows.weights is UNSET else rows.weights
    labelled, tested, floor = rows.labels >= 0, _tested(rows), experiment.groups.min_rows
    exact, weights = FollowUpTimes(rows.times, rows.lost, rows.groups, sampled), sampled * ~labelled
    used = exact if experiment.mode.offers("pooled rows") else _blurred(exact, rows, floor)
    for part in (np.flatnonzero(each) for each in (labelled & tested, labelled & ~tested)):
        if len(part := part[followed_enough(exact.take(part), experiment.data.horizon, floor)]):
            weights[part] = sampled[part] * censoring_weights(used.take(part))
    if not weights[labelled & ~tested].any():
        return replace(rows, labels=np.full_like(rows.labels, -1), labelled=False, weights=sampled)
    return replace(rows, weights=weights)


def left_out(rows: Rows, weighed: Rows) -> Array:
    """The `rows` whose outcome is known, but which `with_final_weights` gave no part."""
    assert weighed.weights is not UNSET and rows.lost is not UNSET
    counted = (weighed.weights > 0) & (weighed.labels >= 0)
    return (rows.labels >= 0) & ~rows.lost & ~counted


def blurred_count(rows: Rows, marked: Array, floor: int) -> Array:
    """What each row adds to a site's count of the `marked` ones.

    Where a combination of groups has fewer than the floor, they count by a secret factor. Its mean
    is 1, so that many small counts still add up to about the right one.
    """
    strata = _strata(rows)
    secret = stream("few", rows.secret(), np.packbits(marked).tobytes().hex())
    factors = secret.gamma(2, 1 / 2, strata.max(initial=0) + 1)[strata]
    return marked * np.where(_among_few(strata, marked, floor), factors, 1)


def _blurred(exact: FollowUpTimes, rows: Rows, floor: int) -> FollowUpTimes:
    """The weights stand for the lost, and so count them, in their sum and in their steps.

    So a site takes any few to be lost all at once, and in a blurred number.
    """
    strata, lost = _strata(rows), exact.weights * exact.lost
    mean_time = share(*(np.bincount(strata, each) for each in (lost * exact.times, lost)))
    few = exact.lost & _among_few(strata, exact.lost, floor)
    return exact._replace(
        times=np.where(few, mean_time[strata], exact.times),
        weights=exact.weights * np.where(few, blurred_count(rows, exact.lost, floor), 1),
    )


def _among_few(strata: Array, marked: Array, floor: int) -> Array:
    return (np.bincount(strata, marked) < floor)[strata]


def _strata(rows: Rows) -> Array:
    """Each row's combination of groups, as a number. An unknown group is one more."""
    traits = np.column_stack([rows.groups, _tested(rows)])
    return np.unique(traits, axis=0, return_inverse=True)[1].ravel()


def _tested(rows: Rows) -> Array:
    """Rows that a column marks for testing are often later ones, with less follow-up."""
    return np.zeros(len(rows.labels), bool) if rows.parts is UNSET else rows.parts == TEST
