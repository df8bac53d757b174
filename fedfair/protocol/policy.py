"""The rules on small counts, by which a statistic is released from a site or from a secure sum.

The floor is the least count that may be shown, which is the setting `groups.min_rows`. It applies
to denominators (a group, or a group's rows of one label), and never to how many of them were
flagged. A count is also withheld if subtracting it from a total would give a small one away.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self, get_args

import numpy as np

from fedfair.base.arrays import Array, ratio, share, stream
from fedfair.data.schema import Schema
from fedfair.errors import Refusal
from fedfair.metrics.gaps import BY_LABEL, FURTHER, Metrics
from fedfair.metrics.tabulator import Rules
from fedfair.metrics.tally import Tally

# The sets of rows that are counted. "folds" is the test rows of all seeds together, "attributed"
# the first few of one seed's, and "fitting" the training and validation rows together.
Rows = Literal["whole", "folds", "test", "attributed", "fitting", "train", "validation"]


class Shown(NamedTuple):
    """Which counts may leave a party. After the last attribute comes one more, for everyone."""

    groups: Array  # (attribute, group): its rows may be counted
    labels: Array  # (attribute, group): and counted by label
    classes: Array  # (class): its rows may be counted, over all groups

    @classmethod
    def everything(cls, schema: Schema) -> Self:
        """The choice that withholds no count."""
        cells = np.ones((len(schema.attributes) + 1, schema.group_count), bool)
        return cls(cells, cells, np.ones(schema.logits, bool))

    def cells(self, attributes: int, figures: int) -> Array:
        """Which counts may leave, by (attribute, measure, group).

        Every measure but the first says something of the labels, and so follows `labels`.
        """
        return np.stack([self.groups, *[self.labels] * (figures - 1)], axis=1)[:attributes]


@dataclass(frozen=True)
class Policy:
    """The rules on small counts that a statistic's `release` is given.

    `floor` is the least count that may be shown. `shown` says, for each set of rows such as "test",
    which counts may leave. A method's `among` names one of those sets.
    """

    rules: Rules
    floor: int
    shown: Mapping[Rows, Shown]
    secret: str = ""  # seeds the noise
    keeps_verdict: bool = False
    # The width of the noise on a measure that rests on a withheld count: in rows, and at most.
    noise_rows: int = 3  # one would leave a count's nearest whole number as it was
    widest_noise: float = 1.0

    @classmethod
    def unrestricted(cls, rules: Rules, schema: Schema) -> Self:
        """A policy that withholds nothing."""
        return cls(rules, 1, dict.fromkeys(get_args(Rows), Shown.everything(schema)))

    @property
    def countless(self) -> "Policy":
        """This policy with every count withheld, for what a site sends beside a secure sum."""
        nothing = {rows: Shown(*map(np.zeros_like, each)) for rows, each in self.shown.items()}
        return replace(self, shown=nothing, noise_rows=1, widest_noise=0.01)

    def require(self, rows: int) -> None:
        """Refuse if an update rests on fewer rows than the floor, since it would give them away."""
        if rows < self.floor:
            raise Refusal(
                f"an update would rest on fewer than {self.floor} rows, which is its floor"
            )

    def groups(self, rows: Array, among: Rows, by_label: bool = False) -> Array:
        """Which groups have rows and may be shown, given their rows by (attribute, group)."""
        return (rows > 0) & ~self.withheld_groups(rows, among, by_label)

    def withheld_groups(self, rows: Array, among: Rows, by_label: bool = False) -> Array:
        """Which groups must be withheld, given their rows by (attribute, group).

        With `by_label`, the stricter rule for counts that say something of the labels applies.
        """
        shown = self.shown[among]
        return self.few(rows) | ~(shown.labels if by_label else shown.groups)[: len(rows)]

    def withheld_labels(self, rows: Array, among: Rows) -> Array:
        """Which groups must be withheld, given their rows by (attribute, group, label).

        A group's labels are withheld together or not at all.
        """
        return self.few(rows).any(axis=-1) | ~self.shown[among].labels[: len(rows)]

    def withheld_classes(self, rows: Array, among: Rows) -> Array:
        """Which classes' counts must be withheld, given the rows of each on the last axis."""
        return self.few(rows) | ~self.shown[among].classes

    def withheld_cells(self, totals: Array, among: Rows) -> Array:
        """Which totals must be withheld, of those shaped (..., attribute, measure, group)."""
        small = (totals > 0) & ~enough(totals, self.floor)
        return small | ~self.shown[among].cells(*totals.shape[-3:-1])

    def few(self, rows: Array) -> Array:
        """Which counts are of some rows, but of fewer than the floor."""
        return (rows > 0) & (rows < self.floor)

    def shows_accuracy(self, labelled: int) -> bool:
        """Whether a model's accuracy on this many labelled test rows may be shown.

        Together with the share flagged, it would say how each label's rows did.
        """
        return labelled >= self.floor and all(self.shown["test"].classes)

    def histogram(
        self, counts: Array, among: Rows, people: Array | None = None
    ) -> tuple[Array, Array]:
        """What is shown of counts by (attribute, group, label, ..., bin), and who is withheld.

        Weighted counts need the `people` behind each.
        """
        heads = counts if people is None else people
        withheld = self.withheld_labels(heads.reshape(*heads.shape[:3], -1).sum(axis=-1), among)
        shown = np.expand_dims(~withheld, tuple(range(2, counts.ndim)))
        return self.blurred(counts * shown, 3, heads * shown), withheld

    def blurred(self, counts: Array, apart: int, people: Array | None = None) -> Array:
        """Blur a histogram, by moving each run of `floor` or more neighbours to their mean bin.

        The first axes, as many as are `apart`, are blurred one by one. Only a row's bin changes.
        The `people` are the counts themselves, unless those are weighted.
        """
        people = counts if people is None else people
        result, weights = np.zeros_like(counts), share(counts, people).astype(counts.dtype)
        for cell in np.ndindex(counts.shape[:apart]):
            own, each = (array[cell].reshape(-1, counts.shape[-1]) for array in (people, weights))
            bins, kinds = np.nonzero(own.T)
            rows = np.repeat([bins, kinds], own[kinds, bins], axis=1)
            for bins, kinds in np.array_split(rows, max(1, own.sum() // self.floor), axis=1):
                if len(bins):
                    middle = round(np.average(bins, weights=each[kinds, bins]))
                    np.add.at(result[cell].reshape(own.shape), (kinds, middle), each[kinds, bins])
        return result

    def figure_steps(self, totals: Array, among: Rows) -> Array:
        """By (attribute, measure): the width of the noise that hides a withheld count, or 0.

        `totals` are those that count toward the gaps, by (attribute, measure, group).
        """
        withheld = ~self.shown[among].cells(*totals.shape[:2])
        widths = self.noise_rows * np.nan_to_num(ratio(withheld, totals)).max(axis=-1)
        return widths.clip(None, min(self.widest_noise, 1 / self.floor))

    def with_the_few(self, tally: Tally, among: Rows, times: float = 1) -> tuple[Tally, Array]:
        """The tally with the few rows that no group shows added to the group that hides them.

        Its gaps then say nothing of those rows that subtraction does not. The tally's last
        attribute is everyone, and it counts a row that many `times`. Also returns, by (attribute,
        metric), the gaps that so few rows cannot move by much more than chance does.
        """
        metrics, floor = self.metrics_with(tally.hits.shape[1]), self.floor * times
        reach = tally.rows >= floor
        hosts = reach & ~self.shown[among].cells(*reach.shape[:2])
        few = tally.each(lambda each: each[-1, :, :1] - (each * reach).sum(axis=-1, keepdims=True))
        smallest = np.where(hosts, tally.rows, np.inf).argmin(axis=-1, keepdims=True)
        hosts &= (np.arange(reach.shape[-1]) == smallest) & (few.rows < floor)
        hosts[:, metrics.binned] = False
        chance = tally.totals * times if tally.squares is None else tally.squares
        swamped = (hosts & (few.totals**2 > chance)).any(axis=-1)
        return tally + few.keep(hosts), ~metrics.widest(swamped)[:-1]

    def steps(self, totals: Array, among: Rows) -> Array:
        """As `figure_steps`, by (attribute, metric): the widest over each metric's measures."""
        return self.metrics_with(totals.shape[-2]).widest(self.figure_steps(totals, among))

    def metrics_with(self, figures: int) -> Metrics:
        """The run's metrics, or those of them that a statistic with this many measures has."""
        sets = self.rules.metrics, self.rules.metrics.watched, self.rules.metrics.core
        return next(each for each in sets if len(each.figures) == figures)

    def rules_with(self, figures: int) -> Rules:
        """The run's rules, for the metrics that `metrics_with` gives."""
        return self.rules._replace(metrics=self.metrics_with(figures))

    def dithered(self, figures: Array, steps: Array) -> Array:
        """Add uniform noise, as wide as `steps`, to values that rest on a withheld count.

        An exact gap is a fraction, whose denominator would give the count away. A value always gets
        the same noise, so that repeating it does not average the noise away.
        """
        result, widths = np.array(figures, float), np.broadcast_to(steps, figures.shape)
        for at in zip(*np.nonzero(np.isfinite(result) & (widths > 0)), strict=True):
            result[at] += widths[at] * stream(self.secret, f"{result[at]:.6f}").uniform(-0.5, 0.5)
        return result

    def gaps(self, gaps: Array, totals: Array, among: Rows) -> Array:
        """Add noise to each gap that rests on a withheld count, by (..., attribute, metric)."""
        steps = self.steps(totals, among)[:, : gaps.shape[-1]]
        return self.dithered(gaps, steps).clip(0, np.fmax(gaps, 1))


def enough(totals: Array, floor: int) -> Array:
    """The cells of totals shaped (..., measure, group) that reach the floor."""
    cells = totals >= floor
    # Either label's count gives away the other's, and any further measure may give away both.
    labels = (cells[BY_LABEL] | (totals[BY_LABEL] == 0)).all(axis=-2, keepdims=True)
    cells[BY_LABEL] &= labels
    cells[..., FURTHER:, :] = labels & cells[..., :1, :]
    return cells


def fewest(totals: Array) -> Array:
    """Over the first axis, the least that is not 0."""
    if len(totals) == 1:
        return totals[0]
    least = totals.min(axis=0, where=totals > 0, initial=np.inf)
    return np.where(np.isinf(least), 0, least)
