"""Finds a party's threshold: the log-odds above which a model flags a person."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from fedfair.base.arrays import Array, subset, weighed
from fedfair.config.experiment import Experiment
from fedfair.config.threshold import Threshold
from fedfair.data.sample import Sample
from fedfair.models.base import Comparer
from fedfair.party.top import TIE, Top, WeightedTop
from fedfair.protocol.introduction import Introduction
from fedfair.protocol.jobs import all_seeds

LEAST_EVENTS = 10  # a party with fewer makes up the rest from what the federation knows
COMMON = 0.75  # where more have the outcome, the events are those who do not
MOST_ROWS = 20_000  # that a threshold is fitted on


class Cutter:
    """Finds the threshold of any model under one rule, such as `top:0.1`, on one party's rows."""

    def __init__(
        self,
        rule: Threshold,
        rows: Sample | None,
        prevalence: float | None,
        most: int | None = MOST_ROWS,
    ) -> None:
        """A probability needs no `rows`. `prevalence` is the federation's, if it is known."""
        self.rule, self._prevalence = rule, prevalence
        self._rows = rows if rows and len(rows) > 1 else None
        if rows and most and len(rows) > most:
            self._rows = rows[:most]
        self._labels = np.zeros(0) if rows is None else rows.labels
        self._weights = None if rows is None else rows.weights

    @property
    def rows(self) -> Sample | None:
        """The rows whose log-odds `fit` needs, or None if the threshold is fixed."""
        return self._rows

    @cached_property
    def share(self) -> float:
        """The share of the party's rows to flag.

        Under `prevalence` it is the share that has the outcome. A party with few events leans on
        the federation's share.
        """
        if self.rule.kind == "top":
            return self.rule.value
        known, shared = self._labels[self._labels >= 0], self._prevalence
        if not len(known):
            return shared if shared and shared < 1 else 0.5
        cases = known.sum()
        if (weights := subset(self._weights, self._labels >= 0)) is not None:
            cases = len(known) * np.average(known, weights=weights)
        if not shared or shared == 1:
            return cases / len(known)
        events, rate = (
            ((known == 0).sum(), 1 - shared) if shared > COMMON else (known.sum(), shared)
        )
        borrowed = max(LEAST_EVENTS - events, 0) / rate
        return (cases + borrowed * shared) / (len(known) + borrowed)

    def fit(self, log_odds: Array) -> Array:
        """Each model's threshold, from its log-odds on `rows`, which are shaped (..., row)."""
        if self._rows is None:
            return np.full(log_odds.shape[:-1], self.fixed)
        if self.rule.kind != "sensitivity":
            return self._top.cut(log_odds)
        # Missing events are made up of all rows, each as likely as the model says.
        events, chances = self._rows.labels == 1, expit(log_odds.astype(float))
        missing = max(2 * LEAST_EVENTS - events.sum(), 0)
        if (weights := self._rows.weights) is not None:
            missing *= weights[events].mean() if events.any() else weights.mean()
        events, chances = weighed(events, weights), weighed(chances, weights)
        missing = missing / chances.sum(axis=-1, keepdims=True)
        order = np.argsort(-log_odds, axis=-1, kind="stable")
        found = np.take_along_axis(events + missing * chances, order, -1).cumsum(axis=-1)
        last = (found < self.rule.value * found[..., -1:] * (1 - 1e-12)).sum(axis=-1, keepdims=True)
        return np.take_along_axis(log_odds, np.take_along_axis(order, last, -1), -1)[..., 0] - TIE

    def fit_others(self, comparer: Comparer) -> Array | float:
        """As `fit` for a comparer's other models, scoring only the rows near their thresholds."""
        if (rows := self._rows) is None:
            return self.fixed
        if self.rule.kind == "sensitivity":
            return self.fit(comparer.others(rows.features, rows.labels, np.arange(len(rows))))
        margins, slack = comparer.reach(rows.features, rows.labels)
        least, most = margins - slack, margins + slack
        low, high = self._top.neighbours(least)[0], self._top.neighbours(most)[1]
        (near,) = ((most >= low) & (least <= high)).nonzero()
        theirs = comparer.others(rows.features, rows.labels, near)
        return self._top.among(near, above=least > high).cut(theirs)

    def anchors(self, labels: Array) -> Array | None:
        """Mark the rows of which the rule flags a fixed share. None if the threshold is fixed."""
        if self._rows is None:
            return None
        return labels == 1 if self.rule.kind == "sensitivity" else np.ones(len(labels), bool)

    @property
    def fixed(self) -> float:
        """The threshold in log-odds when no rows are fitted: the rule's probability, or else 0."""
        return float(logit(self.rule.value)) if self.rule.kind == "probability" else 0.0

    @cached_property
    def _top(self) -> Top | WeightedTop:
        assert self._rows is not None
        if self._rows.weights is None:
            return Top.of(self.share, len(self._rows))
        return WeightedTop.of(self.share, self._rows.weights)


def prevalences(parties: Iterable[Introduction], experiment: Experiment) -> dict[int, float]:
    """The share with the outcome in each seed, over the parties that show both labels' counts."""
    seeds = all_seeds(experiment)
    sizes = (party.weighed or party for party in parties if party.labelled)
    rows = (
        np.tile(each.class_rows, (len(seeds), 1)) if experiment.score else each.fitting_rows
        for each in sizes
    )
    counts = np.sum([each * each.all(axis=1, keepdims=True) for each in rows], axis=0)
    return {
        s: float(each[1] / each.sum()) for s, each in zip(seeds, counts, strict=True) if each.any()
    }
