"""The rules by which a statistic is released.

The floor applies to denominators (a group, or a group's rows of one label), never to how
many of them were predicted one way. A withheld count reads 0, and a withheld figure NaN.
A real site also has masks, which hide whatever would give a small count away by subtraction.
A simulated party withholds nothing, since its user holds every row.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

import numpy as np

from fedfair.base.arrays import Array, ratio, stream
from fedfair.data.schema import Schema
from fedfair.errors import Refusal
from fedfair.metrics.gaps import ACCURACY, BY_LABEL, FURTHER, SELECTION, Metrics, Tally

# The sets of rows that are counted. "attributed" is the first few test rows, and "fitting" is
# the training and validation rows together.
Rows = Literal["whole", "test", "attributed", "fitting", "train", "validation"]


class Shown(NamedTuple):
    """After the last attribute comes one more, whose first group is everyone."""

    groups: Array  # (attribute, group): its rows may be counted
    labels: Array  # (attribute, group): and counted by label
    classes: Array  # (class): its rows may be counted, over all groups

    def cells(self, attributes: int, figures: int) -> Array:
        """By (attribute, figure, group). Accuracy counts a label if all are decided alike."""
        return np.stack([self.groups, *[self.labels] * (figures - 1)], axis=1)[:attributes]


@dataclass(frozen=True)
class Policy:
    metrics: Metrics
    floor: int = 1
    masks: Mapping[Rows, Shown] | None = None  # at a real site
    secret: str = ""  # seeds the noise
    sums: bool = False  # the party's counts leave only inside a secure sum
    keeps_verdict: bool = False
    widest_step: float = np.inf  # of the noise on a figure

    @classmethod
    def of_totals(cls, metrics: Metrics, floor: int, schema: Schema) -> "Policy":
        """At the coordinator, for a sum over all sites."""
        cells = np.ones((len(schema.attributes) + 1, schema.group_count), bool)
        everything = Shown(cells, cells, np.ones(schema.logits, bool))
        return cls(metrics, floor, dict.fromkeys(get_args(Rows), everything))

    @property
    def countless(self) -> "Policy":
        """A site's, with every count withheld: for what it says beside the sums."""
        assert self.masks
        nothing = {rows: Shown(*map(np.zeros_like, each)) for rows, each in self.masks.items()}
        return replace(self, masks=nothing, widest_step=0.01)

    def require(self, rows: int) -> None:
        """An update from a row or two would give them away."""
        if self.masks and rows < self.floor:
            raise Refusal(
                f"an update would rest on fewer than {self.floor} rows, which is its floor"
            )

    def groups(self, rows: Array, among: Rows, by_label: bool = False) -> Array:
        """Which groups may be shown, given their rows by (attribute, group)."""
        if not self.masks:
            return rows >= self.floor
        shown = self.masks[among]
        return (rows >= self.floor) & (shown.labels if by_label else shown.groups)[: len(rows)]

    def classes(self, rows: Array, among: Rows) -> Array:
        return (rows >= self.floor) & (self.masks[among].classes if self.masks else True)

    def shows_accuracy(self, labelled: int) -> bool:
        """Of any model on the test rows. One that decides all alike would count a label."""
        return labelled >= self.floor and (not self.masks or all(self.masks["test"].classes))

    def cells(self, totals: Array, among: Rows) -> Array:
        """Of totals shaped (..., attribute, figure, group)."""
        cells = totals >= self.floor
        # Either label's count gives away the other's, and any further figure may give away both.
        labels = (cells[BY_LABEL] | (totals[BY_LABEL] == 0)).all(axis=-2, keepdims=True)
        cells[BY_LABEL] &= labels
        cells[..., FURTHER:, :] = labels & cells[..., :1, :]
        return cells & self.masks[among].cells(*totals.shape[-3:-1]) if self.masks else cells

    def cells_and_everyone(self, tally: Tally, among: Rows) -> Array:
        """Everyone's accuracy hides a small label's count, unless all are decided alike."""
        cells, (hits, totals) = self.cells(tally.totals, among), (tally.hits[-1], tally.totals[-1])
        varied = 0 < hits[SELECTION, 0] < totals[SELECTION, 0]
        cells[-1, ACCURACY, 0] |= varied and totals[ACCURACY, 0] >= self.floor
        return cells

    def tally(self, tally: Tally, among: Rows) -> Tally:
        return tally.keep(self.cells(tally.totals, among))

    def histogram(self, counts: Array, among: Rows) -> Array:
        """Shaped (attribute, group, label, ..., bin). A group goes whole or not at all."""
        by_label = counts.reshape(*counts.shape[:3], -1).sum(axis=-1)
        shown = ((by_label >= self.floor) | (by_label == 0)).all(axis=-1)
        if self.masks:
            shown &= self.masks[among].labels[: len(shown)]
        return self.blurred(counts * np.expand_dims(shown, tuple(range(2, counts.ndim))), 3)

    def blurred(self, counts: Array, apart: int) -> Array:
        """At a site, each run of `floor` or more rows of neighbouring bins sits at its mean bin.

        The first axes, as many as are `apart`, are blurred one by one. Only a row's bin changes.
        """
        if not self.masks:
            return counts
        result = np.zeros_like(counts)
        for cell in np.ndindex(counts.shape[:apart]):
            own = counts[cell].reshape(-1, counts.shape[-1])
            bins, kinds = np.nonzero(own.T)
            rows = np.repeat([bins, kinds], own[kinds, bins], axis=1)
            for bins, kinds in np.array_split(rows, max(1, own.sum() // self.floor), axis=1):
                if len(bins):
                    np.add.at(result[cell].reshape(own.shape), (kinds, round(bins.mean())), 1)
        return result

    def figure_steps(self, totals: Array, among: Rows) -> Array:
        """By (attribute, figure): the most that one row of a hidden count moves it, or 0.

        `totals` are those that count toward the gaps, by (attribute, figure, group).
        """
        hidden = ~self.masks[among].cells(*totals.shape[:2]) if self.masks else 0 * totals
        return np.nan_to_num(ratio(hidden, totals)).max(axis=-1).clip(None, self.widest_step)

    def steps(self, totals: Array, among: Rows) -> Array:
        """The same by (attribute, metric)."""
        return self.metrics_with(totals.shape[-2]).widest(self.figure_steps(totals, among))

    def metrics_with(self, figures: int) -> Metrics:
        """The run's metrics, or those of them that a statistic with this many figures has."""
        sets = self.metrics, self.metrics.watched, self.metrics.core
        return next(each for each in sets if len(each.figures) == figures)

    def dithered(self, figures: Array, steps: Array) -> Array:
        """An exact gap is a fraction, whose denominator would give away a hidden count.

        Noise as wide as one row's step hides it. A value always gets the same noise, so that
        repeating it does not average the noise away.
        """
        result, widths = np.array(figures, float), np.broadcast_to(steps, figures.shape)
        for at in zip(*np.nonzero(np.isfinite(result) & (widths > 0)), strict=True):
            result[at] += widths[at] * stream(self.secret, f"{result[at]:.6f}").uniform(-0.5, 0.5)
        return result

    def gaps(self, gaps: Array, totals: Array, among: Rows) -> Array:
        """Shaped (..., attribute, metric)."""
        if not self.masks:
            return gaps
        steps = self.steps(totals, among)[:, : gaps.shape[-1]]
        return self.dithered(gaps, steps).clip(0, np.fmax(gaps, 1))


def fewest(totals: Array) -> Array:
    """Over the first axis, the least that is not 0."""
    if len(totals) == 1:
        return totals[0]
    least = totals.min(axis=0, where=totals > 0, initial=np.inf)
    return np.where(np.isinf(least), 0, least)
