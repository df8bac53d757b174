"""A party's side of the source test: how its records of each group differ from its others.

A group's skew is how much more often its people have the outcome than the party's other people
who have the same score, in log-odds.
"""

from typing import Annotated, Self

import numpy as np
from scipy.special import expit

from fedfair.analyses.base import Tested
from fedfair.base.arrays import Array, ratio, significant
from fedfair.models.regression import FREE, fit_logistic, membership
from fedfair.party.data import PartyData
from fedfair.party.folds import Folds, in_turn
from fedfair.protocol.policy import Policy, Rows
from fedfair.protocol.statistics import Statistic, axes

# On the intercept, the slope and the skew. The last keeps it finite for a group with no cases.
PENALTIES = np.array([FREE, FREE, 1 / 2.5**2])
MOST_LOG_ODDS = 10.0  # a score of exactly 0 or 1 would otherwise outweigh all the others


class Skews(Statistic):
    """Each group's skew, and how much more often each input is missing for it, with errors."""

    skews: Annotated[np.ndarray, axes("attribute group value-or-error")]
    missing: Annotated[np.ndarray, axes("column attribute group value-or-error")]
    among: Rows
    # The rows of each group, and those that lack each column. They never leave.
    rows: Annotated[np.ndarray | None, axes("attribute group")] = None
    lacking: Annotated[np.ndarray | None, axes("column attribute group")] = None

    @classmethod
    def of(cls, final: list[Tested]) -> Self:
        """From each seed's shared model, on the rows that it did not learn from."""
        party = final[0].party
        data, schema, folds = party.data, party.schema, Folds.of(party.data)
        tested, places, times = np.unique(folds.rows, return_inverse=True, return_counts=True)
        log_odds = in_turn(each.said for each in final).log_odds.clip(-MOST_LOG_ODDS, MOST_LOG_ODDS)
        skews = _skews(data, tested, np.bincount(places, log_odds) / times)
        members = data.rows.groups[..., None] == np.arange(schema.group_count)
        inputs = 0 if party.experiment.score or schema.images else len(schema.columns)
        lacking = np.zeros((inputs, *members.shape[1:]), int)
        for at in range(inputs):
            lacking[at] = members[np.isnan(data.rows.values[:, at])].sum(axis=0)
        rows, floor = members.sum(axis=0), party.experiment.groups.min_rows
        return cls(skews, _more_missing(lacking, rows, floor), folds.among, rows, lacking)

    def release(self, policy: Policy) -> Self:
        return self.aside(policy)

    def summand(self, policy: Policy) -> None:
        return None

    def aside(self, policy: Policy) -> Self:
        """Each group's skew and each input's difference in missing rates, to two digits."""
        assert self.rows is not None and self.lacking is not None
        shown, floor = policy.groups(self.rows, self.among)[..., None], policy.floor
        missing = _more_missing(
            _without_small_counts(self.lacking, self.rows, floor), self.rows, floor
        )
        rough = (significant(each.round(2), 2) for each in (self.skews, missing))
        skews, missing = (np.where(shown, each, np.nan) for each in rough)
        for each in (skews, missing):
            each[..., 1] = each[..., 1].clip(0.01)
        return type(self)(skews, missing, "test")


def _skews(data: PartyData, tested: Array, log_odds: Array) -> Array:
    """NaN unless the group, the others, and each label all have enough rows."""
    schema, floor = data.study.schema, data.study.experiment.groups.min_rows
    found = np.full((len(schema.attributes), schema.group_count, 2), np.nan)
    for at, attribute in enumerate(schema.attributes):
        known = (data.rows.groups[tested, at] >= 0) & (data.rows.labels[tested] >= 0)
        rows, sizes = tested[known], len(attribute.groups)
        labels, groups = data.rows.labels[rows], data.rows.groups[rows, at]
        units = None if data.rows.units is None else data.units(rows)
        for group in range(1 if sizes == 2 else sizes):
            counts = [np.bincount(each, minlength=2) for each in (labels, groups == group)]
            if np.min(counts) >= max(floor, 2):
                found[at, group] = skew(log_odds[known], labels, groups == group, units)
        if sizes == 2:
            found[at, 1] = found[at, 0] * [-1, 1]
    return found


def skew(
    log_odds: Array, labels: Array, members: Array, units: Array | None
) -> tuple[float, float]:
    """The skew of the rows that are `members`, and its standard error.

    The party has its own intercept and slope, so sicker patients alone give it no skew.
    """
    design = np.column_stack([np.ones(len(labels)), log_odds - log_odds.mean(), members])
    coefficients, covariance = fit_logistic(design, labels, PENALTIES)
    variance = covariance[2, 2]
    if units is not None:
        effects = design @ covariance[2] * (labels - expit(design @ coefficients))
        variance = max(variance, np.square(membership(units) @ effects).sum())
    return coefficients[2], variance**0.5


def _without_small_counts(lacking: Array, rows: Array, floor: int) -> Array:
    """Where few of a group's cells are missing, or few are not, the count that stands out least.

    That is the nearest to the rate in the other groups, so that hiding a count makes no difference.
    """
    few_lack, few_have = lacking < floor, rows - lacking < floor
    exact = ~(few_lack | few_have)
    rate = ratio(*((each * exact).sum(axis=-1, keepdims=True) for each in (lacking, rows)))
    usual = np.where(np.isnan(rate), 2 * lacking >= rows, rate) * rows
    least, most = (
        np.where(few_have & ~few_lack, rows - floor + 1, 0),
        np.where(few_lack & ~few_have, floor - 1, rows),
    )
    return np.where(exact, lacking, usual.clip(least, most))


def _more_missing(lacking: Array, rows: Array, floor: int) -> Array:
    """A group's share of missing cells less the others', with Agresti and Caffo's error."""
    counts, sizes = (np.array([e, e.sum(axis=-1, keepdims=True) - e]) for e in (lacking, rows))
    sizes = sizes[:, None]
    smoothed = (counts + 1) / (sizes + 2)
    error = np.sqrt((smoothed * (1 - smoothed) / (sizes + 2)).sum(axis=0))
    found = np.stack([np.subtract(*ratio(counts, sizes)), error], axis=-1)
    return np.where((sizes.min(axis=0) >= floor)[..., None], found, np.nan)
