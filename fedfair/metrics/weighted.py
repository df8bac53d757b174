"""Measure models on rows that each stand for some number of people."""

from itertools import product

import numpy as np

from fedfair.base.arrays import Array, share
from fedfair.metrics.gaps import ACCURACY, BY_LABEL
from fedfair.metrics.tabulator import ModelOutputs, Rules, Tabulator
from fedfair.metrics.tally import Tally


def tabulator_of(labels: Array, groups: Array, rules: Rules, weights: Array | None) -> Tabulator:
    """A tabulator for these rows, of the weighted kind if they have `weights`."""
    if weights is None:
        return Tabulator(labels, groups, rules)
    return WeightedTabulator(labels, groups, rules, weights)


class WeightedTabulator(Tabulator):
    """A tabulator for rows that have sampling weights.

    Its counts have three layers, ahead of the attribute axis: weights, people and squared weights.
    """

    def __init__(self, labels: Array, groups: Array, rules: Rules, weights: Array) -> None:
        self.weights = weights
        self._layers = np.array([weights, np.ones(len(weights)), weights**2])
        self._unweighted = Tabulator(labels, groups, rules)
        super().__init__(labels, groups, rules)

    def counts(self, margins: Array) -> Array:
        places = self.cells + self._decisions(margins)
        sums = [[np.bincount(each, own, self.size) for each in places] for own in self._layers]
        return np.sum(sums, axis=1, dtype=float).reshape(-1, *self.shape)

    def counts_of_others(self, margins: Array, near: Array, decisions: Array) -> Array:
        counts = np.repeat(self.counts(margins).reshape(1, -1, self.size), len(decisions) + 1, 0)
        before = self._decisions(margins)
        models, changed = np.nonzero(decisions != before[near])
        rows = near[changed]
        for cells, layer in product(self.cells[:, rows], range(len(self._layers))):
            moved = self._layers[layer, rows]
            np.subtract.at(counts[:, layer], (models, cells + before[rows]), moved)
            np.add.at(counts[:, layer], (models, cells + ~before[rows]), moved)
        counts *= counts[:, [1]] > 0  # rounding must leave no weight in a cell that nobody is in
        return counts.reshape(len(counts), -1, *self.shape)

    def gaps_of(self, counts: Array) -> Array:
        return self.metrics.gaps(self.counting(self.tally_of(counts)).rates())

    def tally_of(self, counts: Array) -> Tally:
        weights, people, squares = map(super().tally_of, np.moveaxis(counts, -4, 0))
        return Tally(weights.hits, weights.totals, people.totals, squares.totals)

    def tally(self, said: ModelOutputs) -> Tally:
        tally = super().tally(said)
        assert tally.people is not None and tally.squares is not None
        for at in (told := self.metrics.told(said.tells)):
            tally.people[:, at] = tally.people[:, ACCURACY]  # a mean is of the labelled rows
            tally.squares[:, at] = tally.squares[:, ACCURACY]
        if binned := [at for at in told if at in self.metrics.binned]:
            people = self._unweighted.tally(said).totals[:, binned] * (tally.totals[:, binned] > 0)
            # Such a measure sets one label against the other, so the less evenly weighted counts.
            evenness = share(tally.effective, tally.people)[BY_LABEL]
            worth = people * evenness.min(axis=1, keepdims=True, where=evenness > 0, initial=1)
            tally.people[:, binned] = people
            tally.squares[:, binned] = share(tally.totals[:, binned] ** 2, worth)
        return tally

    def headcounts(self, said: ModelOutputs) -> Array:
        return self._unweighted.histogram(said)
