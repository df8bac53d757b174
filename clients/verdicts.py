"""A party's own verdicts, from its final predictions under every model and seed."""

import numpy as np

from fedfair.arrays import Array
from fedfair.config import Experiment
from fedfair.jobs import STANDALONE, TWIN, Job
from fedfair.metrics import ACCURACY, RATES
from fedfair.stats.benefit import mean_interval, paired_moments
from fedfair.stats.gaps import gap_intervals, keep_cells
from fedfair.wire import Comparison, Finding

from .holdings import Holdings


class Judge:
    def __init__(
        self, holdings: Holdings, experiment: Experiment, predictions: dict[Job, Array]
    ) -> None:
        self._holdings, self._predictions = holdings, predictions
        self._seeds = range(experiment.seeds)
        # Seeds may test the same row, so all of them are laid out over one list of rows.
        tests = [holdings.indices(seed, "test") for seed in self._seeds]
        self._rows = np.unique(np.concatenate(tests))
        self._places = [np.searchsorted(self._rows, test) for test in tests]
        self._counted = np.zeros((len(tests), len(RATES), len(self._rows)), bool)
        for seed, places in enumerate(self._places):
            self._counted[seed][:, places] = holdings.scorer(seed).counted()

    def finding(self, asked: Comparison) -> Finding | None:
        baseline = asked.model if asked.without else STANDALONE
        pairs = [
            (Job(seed, baseline), Job(seed, asked.model, asked.without)) for seed in self._seeds
        ]
        if pairs[0][0] not in self._predictions:
            return None
        scorers = [self._holdings.scorer(seed) for seed in self._seeds]
        hits = np.zeros((len(pairs), 2, *self._counted.shape[1:]), bool)
        for seed, pair in enumerate(pairs):
            for side, job in enumerate(pair):
                hits[seed, side][:, self._places[seed]] = scorers[seed].hits(self._predictions[job])

        estimable = np.stack([scorer.estimable for scorer in scorers], axis=1)
        by_attribute = [
            paired_moments(hits, np.where(self._counted, groups, -1), estimable.shape[-1])
            for groups in self._holdings.rows.groups[self._rows].T
        ]
        only = slice(ACCURACY, ACCURACY + 1)
        overall = paired_moments(hits[:, :, only], np.where(self._counted[:, only], 0, -1), 1)
        return Finding(
            accuracy=mean_interval(overall),
            gaps=[
                gap_intervals(keep_cells(*each))
                for each in zip(by_attribute, estimable, strict=True)
            ],
            accuracy_moments=overall,
            gap_moments=by_attribute,
            disjoint=None if asked.without else self._bias_and_benefit(asked.model),
        )

    def _bias_and_benefit(self, model: str) -> Array | None:
        """The twin's gap on half of the test rows, and the benefit on the other half."""
        results = []
        for seed in self._seeds:
            if Job(seed, TWIN) in self._predictions:
                twin, alone, joined = (
                    self._predictions[Job(seed, name)] for name in (TWIN, STANDALONE, model)
                )
                test = self._holdings.indices(seed, "test")
                even, odd = (self._holdings.scorer_of(test[start::2]) for start in (0, 1))
                benefit = odd.gaps(alone[1::2]) - odd.gaps(joined[1::2])
                results.append([even.gaps(twin[::2]), benefit])
        return np.array(results) if results else None
