"""Joins a party's test rows of all seeds, so that models are compared on every fold at once."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from fedfair.metrics.gaps import Metrics
from fedfair.metrics.moments import Moments, Pairing
from fedfair.metrics.tabulator import ModelOutputs, Tabulator
from fedfair.party.context import Model
from fedfair.party.data import PartyData
from fedfair.protocol.policy import Rows


class Folds:
    """A party's test rows of every seed. `rows` has their indices, one seed after another."""

    def __init__(self, data: PartyData) -> None:
        self._data, self._seeds = data, data.study.experiment.seeds
        self._tests = [data.indices(seed, "test") for seed in range(self._seeds)]
        self.rows = np.concatenate(self._tests)
        self._pairings: dict[Metrics, Pairing] = {}

    @classmethod
    def of(cls, data: PartyData) -> "Folds":
        """The party's folds, which are made once and cached."""
        return data.kept("folds", lambda: cls(data))

    @cached_property
    def among(self) -> Rows:
        """Which rule on small counts applies: "whole" if all rows are tested equally often.

        The counts then say no more than those of the whole table. Otherwise it is "test".
        """
        times = np.bincount(self.rows, minlength=len(self._data.rows.labels))
        return "test" if np.ptp(times) else "whole"

    def tabulator(self, metrics: Metrics) -> Tabulator:
        """A tabulator of these rows, whose last attribute has everyone as one group."""
        return self._pairing(metrics).tabulator

    def moments(self, metrics: Metrics, first: ModelOutputs, second: ModelOutputs) -> Moments:
        """The moments that compare two models, from their outputs as `in_turn` joins them."""
        return self._pairing(metrics).moments(first, second)

    def _pairing(self, metrics: Metrics) -> Pairing:
        if metrics not in self._pairings:
            tabulator = self._data.tabulator(self.rows, metrics, everyone=True)
            seeds = np.repeat(np.arange(self._seeds), list(map(len, self._tests)))
            # Given scores are the same in every fold, so there is no luck of training to measure.
            count = 1 if self._data.study.experiment.score else self._seeds
            units = self._data.units(self.rows)
            self._pairings[metrics] = Pairing(tabulator, seeds % count, units, count)
        return self._pairings[metrics]


def in_turn(by_seed: Iterable[ModelOutputs]) -> ModelOutputs:
    """What each seed's model says of its test rows, joined in the order of `Folds.rows`."""
    seeds = list(by_seed)
    margins, log_odds, tells, cuts = zip(*seeds, strict=True)
    stated = any(cut is not None for cut in cuts)
    by_row = np.concatenate([each.cuts for each in seeds]) if stated else None
    return ModelOutputs(np.concatenate(margins), np.concatenate(log_odds), tells[0], by_row)


def with_cut(said: ModelOutputs, model: Model) -> ModelOutputs:
    """The outputs with the model's threshold added, if a repair hides it from the margins."""
    return said._replace(cut=model.cut) if model.repair and not model.decided else said
