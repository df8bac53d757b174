"""Counts the decisions of many parties in one pass, as if their rows were one table."""

from collections.abc import Sequence

import numpy as np

from fedfair.base.arrays import Array
from fedfair.metrics.counting import count_decisions, count_others, rates_of
from fedfair.metrics.gaps import FURTHER
from fedfair.metrics.tabulator import Tabulator


class StackedTabulator:
    """Several parties' tabulators as one, whose rows are theirs, one party after another.

    Each party has cells of its own, so the gaps are exactly those that its own tabulator gives.
    """

    def __init__(self, tabulators: Sequence[Tabulator]) -> None:
        first = tabulators[0]
        self._metrics, self._parties = first.metrics, len(tabulators)
        self._by_attribute, self._size = first.shape[1:], first.size * self._parties
        self._cells = np.hstack(
            [each.cells + at * first.size for at, each in enumerate(tabulators)]
        )
        self._estimable = np.concatenate([each.estimable for each in tabulators])
        self.counted_rows = [each.sizes.rows * each.estimable for each in tabulators]

    @staticmethod
    def can_hold(tabulator: Tabulator) -> bool:
        """Whether its gaps need only counts of people, and the same groups for every model."""
        return tabulator.weights is None and len(tabulator.metrics.figures) == FURTHER

    def gaps(self, *margins: Array) -> Array:
        """The gaps of each model whose margins are given, by (party, model, attribute, metric)."""
        counts = [count_decisions(self._cells, self._flags(each), self._size) for each in margins]
        return self._gaps_of(np.array(counts))

    def gaps_of_others(self, margins: Array, near: Array, decisions: Array) -> Array:
        """As `gaps`, of several models much like this one, and last of this one.

        The others differ from it only in their `decisions` on the rows `near`.
        """
        flags = self._flags(margins)
        return self._gaps_of(count_others(self._cells, flags, near, decisions, self._size))

    def _flags(self, margins: Array) -> Array:
        if margins.shape != self._cells.shape[1:]:  # compiled code does not check its indices
            raise ValueError(f"expected {self._cells.shape[1]} margins, not {margins.shape}")
        return margins > 0

    def _gaps_of(self, counts: Array) -> Array:
        metrics, counts = self._metrics, counts.reshape(len(counts), -1, *self._by_attribute)
        gaps = metrics.gaps(rates_of(counts, metrics.hit, metrics.counted, self._estimable))
        return gaps.reshape(len(gaps), self._parties, -1, gaps.shape[-1]).swapaxes(0, 1)
