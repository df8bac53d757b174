"""One round at many simulated parties, for the analyses that can watch them all at once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedfair.analyses.base import Moment
from fedfair.base.arrays import Array
from fedfair.metrics.stacked import StackedTabulator
from fedfair.models.backends.kernel_sets import row_sets
from fedfair.models.backends.row_sets import RowSets
from fedfair.models.base import Comparer
from fedfair.party.context import PartyContext
from fedfair.party.fit import PARTS, FittingRows
from fedfair.party.training import require_finite
from fedfair.protocol.statistics import Statistic


class StackedTests:
    """The test rows of several parties in one job, one party after another.

    `tabulator` is None if their gaps cannot be counted together.
    """

    def __init__(self, parties: Sequence[PartyContext]) -> None:
        self.rows = row_sets(parties[0].study.backend, [each.sample("test") for each in parties])
        self.cutters = [party.cutter() for party in parties]
        self.has_fitted_cuts = any(each.rows is not None for each in self.cutters)
        own = [party.tabulator("test", party.study.metrics.watched) for party in parties]
        self.tabulator = StackedTabulator(own) if StackedTabulator.can_hold(own[0]) else None
        self._parties = parties

    @cached_property
    def fitting(self) -> tuple[RowSets, FittingRows]:
        """The same parties' training and validation rows, with each party's two parts in turn."""
        samples = [party.sample(part) for party in self._parties for part in PARTS]
        return row_sets(self._parties[0].study.backend, samples), FittingRows(samples)


@dataclass
class CohortMoment:
    """A round of one job at several parties that all received the same model.

    Its arrays have an entry for each row of `tests`.
    """

    moments: list[Moment]
    tests: StackedTests

    @cached_property
    def comparer(self) -> Comparer:
        """Of the model received with each leave-one-out model."""
        return self.moments[0].comparer

    @cached_property
    def reach(self) -> tuple[Array, Array]:
        """The log-odds of the model received, and the most that leaving a party out moves them."""
        return self.tests.rows.reach(self.comparer)

    @cached_property
    def cuts(self) -> Array:
        """Each party's threshold for the model received, in log-odds."""
        return self._cuts([each.received for each in self.moments])

    @cached_property
    def margins(self) -> Array:
        """Those of the model received."""
        if "reach" in vars(self):
            log_odds = self.reach[0]
        else:
            log_odds = self.tests.rows.margins(self.moments[0].received)
        if not np.isfinite(log_odds).all():
            parts = np.split(log_odds, self.tests.rows.starts[1:-1])
            for own, moment in zip(parts, self.moments, strict=True):
                require_finite(own, moment.party)
        return _less(log_odds, self.cuts, self.tests.rows)

    def margins_of(self, models: Sequence[Array]) -> Array:
        """Those of a different model at each party."""
        rows = self.tests.rows
        return _less(rows.margins(np.array(models)), self._cuts(models), rows)

    def fits(self) -> Array:
        """Of the model received, by (party, part), what `FittingRows.figures` gives."""
        rows, fitting = self.tests.fitting
        log_odds = rows.margins(self.moments[0].received)
        margins = _less(log_odds, self.cuts.repeat(len(PARTS)), rows)
        return fitting.figures(log_odds, margins).reshape(len(self.moments), len(PARTS), -1)

    def _cuts(self, models: Sequence[Array]) -> Array:
        if not self.tests.has_fitted_cuts:
            return np.full(len(models), self.tests.cutters[0].fixed)
        pairs = zip(self.moments, models, strict=True)
        return np.array(
            [(m.model if own is m.received else m.party.model(own)).cut for m, own in pairs]
        )


def _less(log_odds: Array, cuts: Array, rows: RowSets) -> Array:
    return log_odds - cuts.repeat(rows.sizes) if cuts.any() else log_odds


class WatchesCohorts(ABC):
    """An analysis whose `watch` has a second form, for many parties at once."""

    @abstractmethod
    def watch_cohort(self, cohort: CohortMoment) -> Sequence[Statistic | None] | None:
        """What `watch` would give at each party, or None if each must be watched in turn."""
