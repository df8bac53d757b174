"""How far could the rows that sites withhold move a pooled gap?

A site leaves out the counts of its small groups, so the pooled counts lack some people. Taking
those people at their worst, in each direction, bounds the true gap.
"""

from collections.abc import Sequence

import numpy as np

from fedfair.base.arrays import Array, ratio
from fedfair.base.text import in_prose
from fedfair.metrics.gaps import ACCURACY
from fedfair.metrics.intervals import Interval
from fedfair.metrics.tabulator import Rules
from fedfair.metrics.tally import Tally
from fedfair.party.study import Study


class Withheld:
    """Bounds on the rows that are missing from a pooled tally.

    Args:
        parties: For each party, its tally and which of its cells are withheld, or None if none are.
            Both are shaped (attribute, measure, group), with everyone last.
        study: The run's settings and schema.
        rules: What is measured, and which groups count toward a gap.
    """

    def __init__(
        self, parties: Sequence[tuple[Tally, Array | None]], study: Study, rules: Rules
    ) -> None:
        self._attributes, self._rules = study.schema.attributes, rules
        self._classes, everyone = bool(study.schema.classes), Tally.stacked([t for t, _ in parties])
        none = np.zeros(everyone.totals.shape[1:], bool)
        self.cells = np.array([none if cells is None else cells for _, cells in parties])
        sizes = [len(each.groups) for each in self._attributes]
        exists = (np.arange(rules.groups) < np.array(sizes)[:, None])[:, None]
        self._hidden = hidden = self.cells[:, :-1] & exists
        rows, all_rows = everyone.rows[:, :-1, :1], everyone.rows[:, -1:, :1, :1]
        unseen = (all_rows - (rows * ~hidden).sum(axis=-1, keepdims=True)) * hidden.any(
            axis=-1, keepdims=True
        )
        self._missing, self._missing_weight = map(self._most, (everyone.rows, everyone.totals))
        self._share = unseen.sum(axis=0)[..., 0] / max(all_rows.sum(), 1)
        self._rows, self._who = all_rows.sum(), study.mode.withholder

    def _most(self, totals: Array) -> Array:
        """Return the most that the pooled totals can lack, shaped (attribute, measure, group)."""
        groups, everyone = totals[:, :-1], totals[:, -1:, :, :1]
        rows, all_rows = groups[..., :1, :], everyone[..., :1, :]
        most = np.where(rows > 0, rows, all_rows - rows.sum(axis=-1, keepdims=True))
        rest = np.where(everyone > 0, everyone - groups.sum(axis=-1, keepdims=True), np.inf)
        rest[..., self._rules.metrics.binned, :] = np.inf  # whose supports do not add up
        rest[..., ACCURACY, :] = np.inf if self._classes else rest[..., ACCURACY, :]
        return (self._hidden * np.minimum(most, rest).clip(0)).sum(axis=0)

    def reach(self, tally: Tally) -> tuple[Array, Array]:
        """Return the narrowest and widest that each pooled gap could be with the missing rows.

        `tally` is the pooled one, with everyone last. Both results are shaped (attribute, metric).
        """
        # Where nobody is missing, sums of weights still differ by their rounding.
        metrics, missing = self._rules.metrics, self._missing_weight * (self._missing > 0)
        hits, totals, rows = tally.hits[:-1], tally.totals[:-1], tally.rows[:-1]
        least = -np.array([figure.signed for figure in metrics.figures], float)[:, None]
        low, high = (ratio(hits + end * missing, totals + missing) for end in (least, 1))
        surely, maybe = (
            self._rules.estimable(each, self._rows) for each in (rows, rows + self._missing)
        )
        narrowest = np.max(low, -1, where=surely, initial=-1) - np.min(
            high, -1, where=surely, initial=1
        )
        widest = np.max(high, -1, where=maybe, initial=-1) - np.min(low, -1, where=maybe, initial=1)
        return metrics.widest(narrowest.clip(0)), metrics.widest(widest.clip(0))

    def could_change(
        self, attribute: int, gap: int, found: Interval, tallies: Sequence[Tally]
    ) -> bool:
        """Say whether the missing rows, at their worst either way, could change a verdict.

        Args:
            attribute: The index of the attribute.
            gap: The index of the metric.
            found: The interval of the change in that gap, from the rows that are shown.
            tallies: The pooled tallies of the baseline and of the model.
        """
        (least, most), (new_least, new_most) = (
            [end[attribute, gap] for end in self.reach(t)] for t in tallies
        )
        if np.isnan(found.benefit):
            return False
        down, up = found.benefit - (least - new_most), most - new_least - found.benefit
        return bool(
            (found.low - down > 0) != (found.low + up > 0)
            or (found.high - down < 0) != (found.high + up < 0)
        )

    def whose(self, attribute: int, gap: int) -> str:
        """Say in words which groups' rows are missing from a gap. It is empty if none are."""
        metrics = self._rules.metrics
        figures = metrics.figures_of[metrics.names[gap]]
        short = np.flatnonzero(self._missing[attribute, figures].any(axis=0))
        if not len(short):
            return ""
        names = in_prose([self._attributes[attribute].groups[at] for at in short], 6)
        share = max(self._share[attribute, figures].max(), 0.001)
        return f"{self._who} counts for {names}, up to {share:.1%} of all test rows"
