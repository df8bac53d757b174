"""A run's evidence as a party's page or the card may show it: without the small counts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import isfinite, isnan, nan
from typing import Any, NamedTuple

import numpy as np

from fedfair.base.table_rows import Row
from fedfair.data.rows import POOLED
from fedfair.protocol.jobs import STANDALONE
from fedfair.report.disclosure.small_counts import EVERYONE, Cell, cells_of, safe_cells
from fedfair.report.text.hidden import Hidden
from fedfair.report.view import ReportView

# They give no count by outcome. But with the other groups', a mean gives the few who are left over.
OF_SIZE = (
    "rows",
    "weighted_rows",
    "selection_rate",
    "auroc",
    "brier",
    "calibration",
    "calibration_slope",
)
LEVELS = ("standalone", "joined", "joined_low", "joined_high", "before", "after")
CHANGES = ("benefit", "low", "high")


class Countable(NamedTuple):
    """Which of one party's subgroups may be counted."""

    listed: set[Cell]  # all that the tables count
    sized: set[Cell]  # those whose people may be
    by_outcome: set[Cell]  # and with the outcome and without

    def hides(self, cell: Cell, figure: str) -> bool:
        """Whether that figure of a subgroup is withheld. A user's own may rest on outcomes."""
        safe = self.sized if figure in OF_SIZE else self.by_outcome
        return cell in self.listed and cell not in safe


class CountGuard:
    """Decides what may be counted at each party, once for all of a run's attributes.

    A card is `published`: it sets a party beside the federation, which leaves the other parties'
    sum. So it counts a party's subgroup only if every party's can be counted.
    """

    def __init__(self, exact: ReportView, published: bool) -> None:
        self._exact, self._published = exact, published
        self._tables, self._own = cells_of(exact.schema), dict[str, Countable]()
        self._everywhere: list[set[Cell]] = []

    def shown(self, party: str) -> Countable:
        """Which of that party's subgroups a page may count. The party may be the federation."""
        own = self._by_itself(party)
        if party == POOLED or not self._published:
            return own
        if not self._everywhere:
            _, *safe = zip(*map(self._by_itself, self._exact.parties), strict=True)
            self._everywhere = [set.intersection(*each) for each in safe]
        return Countable(own.listed, *self._everywhere)

    def _by_itself(self, party: str) -> Countable:
        if party not in self._own:
            # Counts that carry a budget's noise give nobody away.
            counts = {} if self._exact.noisy else self._counts(party)
            floor = self._exact.experiment.groups.min_rows
            sizes = {cell: np.array([own[0], own[1]]) for cell, own in counts.items()}
            sized = safe_cells(sizes, self._tables, floor)
            outcomes = {cell: np.array(counts[cell][2:]) for cell in sized}
            self._own[party] = Countable(
                {*counts}, sized, safe_cells(outcomes, self._tables, floor)
            )
        return self._own[party]

    def _counts(self, party: str) -> dict[Cell, tuple[float, float, float, float]]:
        """By subgroup: its rows tested, and its people who have a label, the outcome, and not."""
        exact, found = self._exact, {}
        figures = {(r.attribute, r.group): r for r in exact.rows("groups", party, attribute=None)}
        figures[EVERYONE] = exact.level(party)
        served = {(r.attribute, r.group): r for r in exact.rows("served", party, attribute=None)}
        for cell in figures | served:
            own, people = figures.get(cell, Row()), served.get(cell, Row())
            tested, labelled, cases = own["rows"] or nan, people["rows"], people["cases"]
            others, rate = labelled - cases, own["outcome_rate"]
            if isnan(cases):  # an older run has only the rates
                cases, others = np.round([tested * rate, tested * (1 - rate)])
            # A rate by outcome is missing if too few people are behind it, whatever their rows.
            if rate > 0 and isnan(own["true_positive_rate"]):
                cases = 1
            if rate < 1 and isnan(own["false_positive_rate"]):
                others = 1
            if isfinite(tested) or isfinite(labelled):
                found[cell] = tested, labelled, cases, others
        if found:
            found.setdefault(EVERYONE, (nan, nan, nan, nan))
        return found


@dataclass(frozen=True)
class Handout(ReportView):
    """Its `rows` and `level` have `Hidden` in place of each figure that would give a small count.

    Its data frames are exact, so a page takes no figure from those.
    """

    guard: CountGuard = field(kw_only=True)

    def rows(self, name: str, party: str | None = POOLED, **where: Any) -> list[Row]:
        """The rows of a table, with `Hidden` for each number that would give a small count."""
        return [self._covered(name, row) for row in super().rows(name, party, **where)]

    def level(self, party: str = POOLED, model: str | None = None) -> Row:
        """One party's measures and gaps, hidden in the same way."""
        found = super().level(party, model)
        # An older run has no such table, and so its levels have not been through `rows`.
        return found if self.has("performance") else self._covered("performance", found)

    def _covered(self, table: str, row: Row) -> Row:
        if "party" not in vars(row):
            return row
        shown = self.guard.shown(row.party)
        if shown.listed <= shown.by_outcome:
            return row
        values = ((column, row[column]) for column in self._withheld(table, row, shown))
        hidden = {c: Hidden(v) for c, v in values if isinstance(v, int | float) and isfinite(v)}
        return Row(**vars(row) | hidden) if hidden else row

    def _withheld(self, table: str, row: Row, shown: Countable) -> Iterable[str]:
        """The columns to hide. A change from one model to another counts nobody, and stays.

        But it is a fraction of the subgroup's size, which it would show if that is withheld.
        """
        if table in ("served", "what_if_served", "update_gains"):
            cell = row.attribute, row.group
            sizes = "rows", "cases", "weighted_rows", "weighted_cases"
            counts = [column for column in sizes if shown.hides(cell, column)]
            figures = LEVELS + CHANGES * ("rows" in counts)
            return [*counts, *figures * shown.hides(cell, row.measure)]
        if table in ("verdicts", "what_if"):
            unsized = self._has_unsized_end(row, row.metric, shown)
            return LEVELS * self._hides(row, row.metric, shown) + CHANGES * unsized
        if table not in ("groups", "compared_groups", "performance"):
            return ()
        named = {c: c.removesuffix("_low").removesuffix("_high") for c in vars(row)}
        if table == "performance":
            return [c for c, figure in named.items() if self._hides(row, figure, shown)]
        return [c for c, figure in named.items() if shown.hides((row.attribute, row.group), figure)]

    def _hides(self, row: Row, measure: str, shown: Countable) -> bool:
        """Of a gap, or of a figure of everyone's.

        A gap is one group's rate less another's. That gives a count if the group's size is shown.
        """
        if measure not in self.figures:
            return shown.hides(EVERYONE, measure)
        attribute = vars(row).get("attribute", self.attribute)
        cells = [cell for cell in shown.sized if cell[0] == attribute]
        hidden = any(shown.hides(cell, each) for cell in cells for each in self.figures[measure])
        return hidden or self._has_unsized_end(row, measure, shown)

    def _has_unsized_end(self, row: Row, measure: str, shown: Countable) -> bool:
        """Whether a gap would give the rate of a group that is withheld for a few people's sake."""
        if measure not in self.figures or shown.listed <= shown.sized:
            return False
        attribute = vars(row).get("attribute", self.attribute)
        for model, figure in product({row.model, STANDALONE}, self.figures[measure]):
            groups = super().rows("groups", row.party, model=model, attribute=attribute)
            known = sorted((e for e in groups if isfinite(e[figure])), key=lambda e: e[figure])
            if any((attribute, each.group) not in shown.sized for each in known[:1] + known[-1:]):
                return True
        return False


def handouts(views: Sequence[ReportView], published: bool = False) -> list[ReportView]:
    """The same views, for the parties' pages or, if `published`, for the card."""
    guard = CountGuard(views[0], published)
    return [
        Handout(f.result, f.model, f.attribute, f.metric, f.wants_parity, guard=guard)
        for f in views
    ]
