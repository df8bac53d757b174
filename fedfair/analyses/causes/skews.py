"""A party's side of the source test, which looks for a party that records a group differently.

A group's skew is how much more often its people have the outcome than the party's other people who
have the same score, in log-odds. `sources` compares each party's skews with the others'.
"""

from typing import Annotated, ClassVar, Self

import numpy as np
from msgspec import UNSET
from scipy.special import expit

from fedfair.analyses.base import Tested
from fedfair.analyses.causes.missing_cells import MissingCells
from fedfair.base.arrays import Array, share, significant, subset, weighed
from fedfair.models.regression import FREE, fit_logistic, membership, worth
from fedfair.party.data import PartyData
from fedfair.party.folds import Folds, in_turn
from fedfair.protocol.policy import Policy, Rows
from fedfair.protocol.statistics import Statistic, axes

# On the intercept, the slope and the skew. The last keeps it finite for a group with no cases.
PENALTIES = np.array([FREE, FREE, 1 / 2.5**2])
MOST_LOG_ODDS = 10.0  # a score of exactly 0 or 1 would otherwise outweigh all the others


class Skews(Statistic):
    """Each group's skew, and how much more often each input is missing for it, with errors."""

    stored_as: ClassVar[str] = "fedfair.analyses.skews:Skews"

    skews: Annotated[np.ndarray, axes("attribute group value-or-error")]
    missing: Annotated[np.ndarray, axes("column attribute group value-or-error")]
    among: Rows
    cells: MissingCells | None = None  # the counts behind those, which never leave

    @classmethod
    def of(cls, final: list[Tested]) -> Self:
        """Compute a party's skews from each seed's shared model, on that seed's test rows."""
        party = final[0].party
        data, schema, folds = party.data, party.schema, Folds.of(party.data)
        tested, places, times = np.unique(folds.rows, return_inverse=True, return_counts=True)
        log_odds = in_turn(each.said for each in final).log_odds.clip(-MOST_LOG_ODDS, MOST_LOG_ODDS)
        skews = _skews(data, tested, np.bincount(places, log_odds) / times)
        rows = data.with_the_lost()  # an input is missing or not, whatever became of the person
        members = rows.groups[..., None] == np.arange(schema.group_count)
        inputs = 0 if party.experiment.score or schema.images else len(schema.columns)
        weights = None if rows.weights is UNSET else rows.weights
        cells = MissingCells.of(rows.values[:, :inputs], members, weights)
        return cls(skews, cells.differences(party.experiment.groups.min_rows), folds.among, cells)

    def release(self, policy: Policy) -> Self:
        return self.aside(policy)

    def summand(self, policy: Policy) -> None:
        return None

    def aside(self, policy: Policy) -> Self:
        """Each group's skew and each input's difference in missing rates, to two digits."""
        assert self.cells
        shown, floor = policy.groups(self.cells.rows, self.among)[..., None], policy.floor
        missing = self.cells.without_small_counts(floor).differences(floor)
        rough = (significant(each.round(2), 2) for each in (self.skews, missing))
        skews, missing = (np.where(shown, each, np.nan) for each in rough)
        for each in (skews, missing):
            each[..., 1] = each[..., 1].clip(0.01)
        return type(self)(skews, missing, "test")


def _skews(data: PartyData, tested: Array, log_odds: Array) -> Array:
    """Return each group's skew and its standard error, shaped (attribute, group, 2).

    Both are NaN unless the group, the other people, and each label all have enough rows.
    """
    schema, floor = data.study.schema, data.study.experiment.groups.min_rows
    found = np.full((len(schema.attributes), schema.group_count, 2), np.nan)
    for at, attribute in enumerate(schema.attributes):
        known = (data.rows.groups[tested, at] >= 0) & (data.rows.labels[tested] >= 0)
        rows, sizes = tested[known], len(attribute.groups)
        labels, groups = data.rows.labels[rows], data.rows.groups[rows, at]
        units = None if data.rows.units is None else data.units(rows)
        weights = subset(data.weights, rows)
        for group in range(1 if sizes == 2 else sizes):
            counts = [np.bincount(each, minlength=2) for each in (labels, groups == group)]
            if np.min(counts) >= max(floor, 2):
                found[at, group] = skew(log_odds[known], labels, groups == group, units, weights)
        if sizes == 2:
            found[at, 1] = found[at, 0] * [-1, 1]
    return found


def skew(
    log_odds: Array,
    labels: Array,
    members: Array,
    units: Array | None,
    weights: Array | None = None,
) -> tuple[float, float]:
    """Estimate one group's skew, by a logistic regression of the label on score and membership.

    The party has its own intercept and slope, so having sicker patients gives it no skew.

    Args:
        log_odds: The shared model's score of each row.
        labels: Each row's outcome, 0 or 1.
        members: Whether each row is in the group.
        units: The person that each row belongs to, or None if each row is one person.
        weights: Each row's weight, if it has one.

    Returns:
        The skew, in log-odds, and its standard error.
    """
    design = np.array([np.ones(len(labels)), log_odds - log_odds.mean(), members]).T
    coefficients, covariance = fit_logistic(design, labels, PENALTIES, weights=weights)
    variance = covariance[2, 2]
    if units is not None or weights is not None:
        risks, reach = expit(design @ coefficients), design @ covariance[2]
        effects = weighed(reach * (labels - risks), scaled := worth(weights))
        if scaled is not None:  # what the fitted risks would give, where few cases show little
            expected = _either(scaled, labels, members, risks)
            variance = (scaled * reach**2 * risks * (1 - risks)) @ expected
        seen = effects if units is None else membership(units) @ effects
        variance = max(variance, np.square(seen).sum())
    return coefficients[2], variance**0.5


def _either(weights: Array, labels: Array, members: Array, risks: Array) -> Array:
    """Return the weight that each row's squared residual is expected to have, over either label.

    It goes by the mean weight of each label. The members may have been sampled differently from the
    rest, so each side has its own means.
    """
    cells = 2 * members + labels
    totals, counts = (np.bincount(cells, each, 4).reshape(2, 2) for each in (weights, None))
    means = np.where(counts > 0, share(totals, counts), totals.sum(0) / counts.sum(0))[1 * members]
    own = means[np.arange(len(labels)), labels]
    return weights / own * (risks * means[:, 0] + (1 - risks) * means[:, 1])
