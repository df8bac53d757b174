"""How well two models serve each subgroup, as sums that add up over parties.

The measures are net benefit, Brier score and cases found. Each comes from a number that every row
has, so two models are compared by the mean of the rows' differences. Net benefit and Brier score
are fit to judge harm because, in any subgroup, no model can expect to beat the true risk on them.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from scipy.special import expit, xlog1py

from fedfair.analyses.joining.subgroups import Grouping, safe_in_a_cross_table
from fedfair.base.arrays import Array, ratio, share, significant, weighed
from fedfair.metrics.tabulator import ModelOutputs
from fedfair.protocol.policy import Policy, Rows
from fedfair.protocol.statistics import Counted, axes

MEASURES = ("net_benefit", "brier", "cases_found")
OF_CLASSES = ("accuracy",)  # a label of more than two values has no cases to find
BRIER, CASES_FOUND = 1, 2
ROWS, CASES, UNITS, SQUARED_UNITS = range(4)
FIRST, SECOND, SQUARES, PRODUCTS, VARIANCE_IF_EQUAL, SKEW_IF_EQUAL = range(6)
MOST_SHARPENING = 1.5  # which matches the exact Poisson tail of a subgroup with no cases


def row_values(
    first: ModelOutputs,
    second: ModelOutputs,
    labels: Array,
    cut_risks: Array,
    weights: Array | None = None,
) -> Array:
    """Compute what each row contributes to each of `MEASURES`, under two models.

    Args:
        first: The baseline's outputs.
        second: The other model's outputs on the same rows.
        labels: Each row's outcome, 0 or 1.
        cut_risks: Each row's threshold as a probability. A false alarm costs its odds, in cases
            found (Vickers and Elkin 2006).
        weights: Each row's weight, by which all four parts are multiplied.

    Returns:
        An array shaped (measure, 4, row). The four parts are the first model's value, the second's,
        and the variance and third moment that their difference would have if the two models served
        the row equally well.
    """
    flagged = np.array([first.margins > 0, second.margins > 0], float)
    risks = expit(np.array([first.log_odds, second.log_odds], float))
    newly, odds = flagged[1] - flagged[0], cut_risks / (1 - cut_risks)
    net_benefit = flagged * (labels - (1 - labels) * odds)
    by_label, brier_swing = _Stakes.by_label(weights, labels), 2 * (risks[0] - risks[1])
    values = [
        (*net_benefit, *by_label.if_equal(newly * (1 + odds), cut_risks)),
        (*(risks - labels) ** 2, *by_label.if_equal(brier_swing, risks.mean(axis=0))),
        (*flagged * labels, *_Stakes.own(weights).if_equal(2 * newly * labels, 0.5)),
    ]
    return weighed(np.array(values), weights)


def rows_right(first: ModelOutputs, second: ModelOutputs, weights: Array | None = None) -> Array:
    """Do as `row_values` for a label of more than two values, whose one measure is accuracy."""
    right = np.array([first.margins > 0, second.margins > 0], float)
    moments = _Stakes.own(weights).if_equal(2 * (right[1] - right[0]), 0.5)
    return weighed(np.array([(*right, *moments)]), weights)


class _Stakes(NamedTuple):
    """The weight that each row would have without the event, and with it. None if unweighted."""

    weights: tuple[Array, Array] | None

    @classmethod
    def own(cls, weights: Array | None) -> "_Stakes":
        return cls(None if weights is None else (weights, weights))

    @classmethod
    def by_label(cls, weights: Array | None, labels: Array) -> "_Stakes":
        """Scale each row's weight by the mean weight of either label.

        Cases often weigh less: they are sampled more, or are seen before they can be lost.
        """
        if weights is None or not ((labels == 0).any() and (labels == 1).any()):
            return cls.own(weights)
        means = np.array([weights[labels == label].mean() for label in (0, 1)])
        return cls((weights * means[0] / means[labels], weights * means[1] / means[labels]))

    def if_equal(self, swing: Array, chance: Array | float) -> tuple[Array, Array]:
        """Return the variance and third moment of a row's difference between two equal models.

        An event moves the difference by `swing`. `chance` is the probability of the event at which
        the difference is 0 on average.
        """
        variance = swing**2 * chance * (1 - chance)
        if self.weights is None:
            return variance, variance * swing * (1 - 2 * chance)
        down, up = chance * self.weights[0], (1 - chance) * self.weights[1]
        return variance * (up + down), variance * swing * (up**2 - down**2)


def _tail_variance(total: Array, variance: Array, third_moment: Array) -> Array:
    """The variance of a normal sum that is as unlikely to reach `total` as this skewed one is.

    A sum over rare events is taken as a scaled Poisson count, and judged by its deviance.
    """
    excess = share(total * third_moment, variance**2).clip(-1)
    deviance = 2 * (xlog1py(1 + excess, excess) - excess)
    sharpening = np.where(np.abs(excess) > 1e-4, share(deviance, excess**2), 1)
    return variance / sharpening.clip(None, MOST_SHARPENING)


class SubgroupSums(Struct, omit_defaults=True):
    """Two models' sums for each subgroup of one `Grouping`.

    Each array starts with one axis for each of the grouping's attributes. The comments give the
    axes that follow. A unit is a person, who may have several rows.
    """

    counts: np.ndarray  # (rows, cases, units, or the sum of each unit's rows squared)
    # (measure, part): each model's sum; the sums of each unit's difference squared, and of that
    # difference times its rows; and the variance and third moment of the sum, between equal models.
    sums: np.ndarray
    changes: np.ndarray  # (measure, the second model's mean less the first's or its error)
    # If rows have weights, the sums are weighted, and this has as `counts` does: the weight of the
    # rows and of the cases, and the sum of each row's weight squared and of each unit's.
    weights: np.ndarray | None = None

    @property
    def totals(self) -> Array:
        """The sums of weights if rows have any, and otherwise `counts`."""
        return self.counts if self.weights is None else self.weights

    @classmethod
    def of(
        cls,
        grouping: Grouping,
        values: Array,
        groups: Array,
        cases: Array,
        units: Array | None,
        weights: Array | None = None,
    ) -> Self:
        """Sum the rows' values within each subgroup.

        Args:
            grouping: How rows are sorted into subgroups.
            values: The result of `row_values` or `rows_right`.
            groups: Each row's groups, shaped (row, attribute).
            cases: Whether each row has the outcome.
            units: The person that each row belongs to, or None if each row is one person.
            weights: Each row's weight, if it has one.
        """
        codes, size = grouping.codes(groups) + 1, len(grouping.groups) + 1
        differences, owners = values[:, 1] - values[:, 0], codes
        sizes: Array = np.ones(len(codes))
        masses = sizes if weights is None else weights
        if units is not None:
            distinct, places = np.unique(units.astype(np.intp) * size + codes, return_inverse=True)
            differences = np.array([np.bincount(places, each) for each in differences])
            owners, sizes = distinct % size, np.bincount(places)
            masses = np.bincount(places, masses)

        def summed(places: Array, numbers: Array | None) -> Array:
            return np.bincount(places, numbers, size)[1:]

        counts = summed(codes, None), summed(codes, cases), summed(owners, None)
        sums = [
            [
                *(summed(codes, each) for each in own[:2]),
                *(summed(owners, by_unit * each) for each in (by_unit, masses)),
                *(summed(codes, each) for each in own[2:]),
            ]
            for own, by_unit in zip(values, differences, strict=True)
        ]

        def arranged(numbers: Sequence[Array], kind: type) -> Array:
            return np.transpose(numbers).astype(kind).reshape(*grouping.shape, -1)

        found = arranged([*counts, summed(owners, sizes**2)], int)
        parts = np.moveaxis(np.array(sums, float), -1, 0).reshape(*grouping.shape, len(values), -1)
        if weights is None:
            return cls.judged(found, parts)
        totals = [summed(codes, weights * each) for each in (1, cases, weights)]
        return cls.judged(found, parts, arranged([*totals, summed(owners, masses**2)], float))

    @classmethod
    def judged(cls, counts: Array, sums: Array, weights: Array | None = None) -> Self:
        """Build one from its sums, computing each mean change and its standard error.

        The variance is the larger of what the rows show and what two equal models would give. The
        first alone is far too small where a rare outcome happens to be absent.
        """
        rows, _, units, squared = np.moveaxis(counts[..., None], -2, 0)
        one_row = np.ones(1)
        if weights is not None:
            rows, cases, by_row, squared = np.moveaxis(weights[..., None], -2, 0)
            # Cases often weigh less than others, and it is a case found that counts as 1.
            one_case, units = share(cases, counts[..., 1:2]), share(rows**2, squared)
            one_row = np.where(one_case > 0, one_case, share(by_row, rows))
        change = ratio(total := sums[..., SECOND] - sums[..., FIRST], rows)
        seen = sums[..., SQUARES] - 2 * change * sums[..., PRODUCTS] + change**2 * squared
        if_equal = _tail_variance(total, sums[..., VARIANCE_IF_EQUAL], sums[..., SKEW_IF_EQUAL])
        variance = np.maximum(seen * ratio(units, units - 1), if_equal)
        # Two models that never decide apart on these rows may yet do so on the next.
        variance = np.maximum(variance, one_row**2 * (np.arange(sums.shape[-2]) != BRIER))
        changes = np.stack([change, ratio(np.sqrt(variance), rows)], axis=-1)
        return cls(counts, sums, changes, weights)

    def shown(self, counted: Array, judged: Array, coarse: Array) -> Self:
        """Return a copy that shows each subgroup in full, in part or not at all.

        Each argument marks some subgroups, and the first that marks a subgroup decides. Only the
        `counted` keep their change in cases found.

        Args:
            counted: Those whose counts, sums and changes are shown exactly.
            judged: Those whose changes are shown to two digits, without counts or sums.
            coarse: Those whose changes are rounded toward 0 in steps of half a standard error,
                which is many rows' worth.
        """
        change, error = np.moveaxis(self.changes, -1, 0)
        steps = np.trunc(2 * ratio(change, error)) / 2
        in_steps = np.stack([steps, np.ones_like(steps)], -1) * significant(error, 2)[..., None]
        cells = [each[..., None, None] for each in (judged, coarse)]
        rough = np.select(cells, [significant(self.changes, 2), in_steps], np.nan)
        rough[..., CASES_FOUND:, :] = np.nan
        return type(self)(
            self.counts * counted[..., None],
            self.sums * counted[..., None, None],
            np.where(counted[..., None, None], self.changes, rough),
            None if self.weights is None else self.weights * counted[..., None],
        )


class Service(Counted):
    """Two models' net benefit, Brier score and cases found, summed by group and pair of groups.

    `groupings` has the sums of each `Grouping`, under its `key`.
    """

    stored_as: ClassVar[str] = "fedfair.analyses.service:Service"

    groupings: Annotated[dict[str, SubgroupSums], axes("places-of-attributes group... measure")]
    among: Rows
    paired: bool  # if not, the party has no baseline, and the model stands beside itself

    @classmethod
    def pooled(cls, parties: Sequence["Service"]) -> Self:
        """Add up the parties' sums, and compute the changes and standard errors of the total."""

        def total(own: Iterable[SubgroupSums]) -> SubgroupSums:
            fields = zip(*((each.counts, each.sums, each.weights) for each in own), strict=True)
            return SubgroupSums.judged(*(np.sum(e, axis=0) for e in fields if e[0] is not None))

        first = parties[0]
        totals = {key: total(each.groupings[key] for each in parties) for key in first.groupings}
        return cls(totals, first.among, first.paired)

    def release(self, policy: Policy) -> Self:
        return self._shown(policy, counts=True)

    def summand(self, policy: Policy) -> Self:
        bare = {k: replace(each, changes=np.zeros(0)) for k, each in self.groupings.items()}
        return replace(self, groupings=bare, among="folds")

    def aside(self, policy: Policy) -> Self | None:
        """How much better or worse each group is served, to two digits. It has no count."""
        return (
            self._shown(policy, counts=False) if self.paired and not policy.keeps_verdict else None
        )

    def totalled(self, policy: Policy) -> Self:
        return self.pooled([self])._shown(policy, counts=True, every_pair=True)

    def _shown(self, policy: Policy, counts: bool, every_pair: bool = False) -> Self:
        """Withhold what the policy requires, and all counts unless `counts` is true.

        A large group may be withheld only so that a small one cannot be found by subtraction. Such
        a group still gets a coarse change. So does such a pair of groups, with `every_pair`.
        """
        shown, floor, found, withheld = policy.shown[self.among], policy.floor, {}, {}
        rows, cases = ({k: e.counts[..., at] for k, e in self.groupings.items()} for at in (0, 1))
        sizes = {key: each[..., None] for key, each in rows.items()}
        by_label = {key: np.stack([cases[key], rows[key] - cases[key]], axis=-1) for key in rows}
        for key, own in self.groupings.items():
            judged = _may_show(sizes, key, shown.groups, floor)
            counted = judged & _may_show(by_label, key, shown.labels, floor) & counts
            enough = own.counts[..., UNITS] >= floor
            if policy.rules.censored:  # whoever reads only the changes cannot tell this
                enough &= rows[key] - cases[key] >= floor
            coarse = enough & (every_pair or len(key.split()) < 2)
            found[key] = own.shown(counted, judged & enough, coarse)
            withheld[key] = np.asarray(~counted)
        return replace(self, groupings=found, withheld=withheld)


def _may_show(by_grouping: dict[str, Array], key: str, allowed: Array, floor: int) -> Array:
    """Say which subgroups of the grouping `key` may be shown without revealing a small count.

    `by_grouping` has each grouping's counts, whose last axis is the kind of row, such as its label.
    `allowed` marks the groups that the policy shows, by (attribute, group) with everyone last.
    """
    counts, attributes = by_grouping[key], key.split()
    enough = ((counts == 0) | (counts >= floor)).all(axis=-1) & counts.any(axis=-1)
    if not attributes:
        return np.asarray(enough & allowed[-1, 0])
    own = [allowed[int(at), :size] for at, size in zip(attributes, enough.shape, strict=True)]
    if len(own) == 1:
        return enough & own[0]
    # The margins give away the rows that lack either attribute, so those are cells too.
    table = np.pad(counts, ((0, 1), (0, 1), (0, 0)))
    table[:-1, -1] = by_grouping[attributes[0]] - counts.sum(axis=1)
    table[-1, :-1] = by_grouping[attributes[1]] - counts.sum(axis=0)
    table[-1, -1] = by_grouping[""] - table.sum(axis=(0, 1))
    cells = np.pad(enough & np.outer(*own), (0, 1), constant_values=True)
    return safe_in_a_cross_table(table, cells, floor)[:-1, :-1]
