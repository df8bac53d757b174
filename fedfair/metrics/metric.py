"""The bases of every metric."""

import inspect
import math
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import expit, logit

from fedfair.base.arrays import Array, ratio, weighed
from fedfair.metrics.histogram import BIN_WIDTH, BINS, Predictions, ScoreHistogram

NUDGE = 1e-4  # of a score's log-odds
NUDGED_SHARE = 1e-7  # of a group's rows, whatever the scale of their weights
SLOPE_BINS = 12  # on either side of a row, over which its score's effect is smoothed
FARTHEST_CUT = 16.0  # in log-odds, so that the odds at a cut stay finite


class Metric:
    """A figure for each group, between -1 and 1. Its gap is the highest group's less the lowest's.

    Subclasses set `name` and define `value`.
    """

    name: str  # of the gap, in settings and tables
    title = ""  # by default, from the name
    short = ""  # for a column's heading
    meaning = ""  # completes "The gap between groups in ..."
    column = ""  # of the figure itself, in groups.csv; by default the name, less "_gap"
    figure = ""  # the figure in words, as in "... runs from 3% to 9%"
    heading = ""  # of that column in the report
    rows = "test rows that it rests on"  # what `support` counts
    signed = True  # it may be below 0; if not, its interval is that of a share
    needs_only_ranks = False  # so that a score in points has it too
    # If set, the figure's own level gets a verdict against training alone, as its gap does.
    better: Literal["higher", "lower"] | None = None

    @property
    def parts(self) -> tuple["Metric", ...]:
        """The gap is the widest of these metrics' gaps."""
        return (self,)

    @cached_property
    def reads(self) -> frozenset[str]:
        """Which of each row's "decisions" and "cut" it asks for. Only an `Average` can."""
        return frozenset()

    def value(self, counts: ScoreHistogram) -> Array:
        raise NotImplementedError(f"{type(self).__name__} must define value(counts)")

    def support(self, counts: ScoreHistogram) -> Array:
        """The rows behind the figure. A group with fewer than the floor is left out of the gap."""
        return counts.positives + counts.negatives

    def effects(self, counts: ScoreHistogram, places: Array) -> Array:
        """How one more row would change a group's figure, at each place in its flattened counts.

        Intervals and gradients rest on it. By default it is found by trying each place.
        """
        distinct, which = np.unique(places, return_inverse=True)
        nudged = np.tile(counts.counts.ravel(), (len(distinct), 1))
        nudge = NUDGED_SHARE * (counts.counts.sum() or 1)
        nudged[np.arange(len(distinct)), distinct] += nudge
        values = self.value(ScoreHistogram(nudged.reshape(-1, *counts.counts.shape)))
        return ((values - self.value(counts)) / nudge)[which]

    # A party has the rows themselves, so a metric that can be exact there overrides these.

    def of_rows(self, rows: Predictions) -> tuple[float, float]:
        """One group's figure, and its support."""
        counts = rows.histogram()
        return float(self.value(counts)), float(self.support(counts))

    def row_effects(self, rows: Predictions) -> Array:
        """How the group's figure changes with each row's weight."""
        return self.effects(rows.histogram(), rows.places())

    def row_slopes(self, rows: Predictions) -> Array:
        """How the group's figure changes with each row's log-odds."""
        counts, places = rows.histogram(), rows.places()
        bins = places % BINS
        ends = (bins // SLOPE_BINS + np.array([[-1], [2]])) * SLOPE_BINS
        low, high = self.effects(counts, (places - bins + ends.clip(0, BINS - 1)).ravel()).reshape(
            2, -1
        )
        return weighed((high - low) / (3 * SLOPE_BINS * BIN_WIDTH), rows.weights)


class Rate(Metric):
    """The share of some rows that are hits. It needs no scores, so a party sends only two counts.

    Subclasses set `name`, and define `hits` and `support`.
    """

    signed = False

    def hits(self, counts: ScoreHistogram) -> Array:
        raise NotImplementedError(f"{type(self).__name__} must define hits(counts)")

    def value(self, counts: ScoreHistogram) -> Array:
        return ratio(self.hits(counts), self.support(counts))


class Average(Metric):
    """The mean of a number that each labelled row has. A party sends only its sum and its count.

    Subclasses set `name` and define `terms`.
    """

    rows = "labelled test rows"

    def terms(self, labels: Array, scores: Array) -> Array:
        """Each row's number, from its label and its risk.

        It may also take either of these, by name. Each is an array with an entry for each row.

        decisions: 1 if the model predicts positive, after any repair, and otherwise 0.
        cut: the risk at the cut of that model, at the row's party and in the row's seed.
        """
        raise NotImplementedError(f"{type(self).__name__} must define terms(labels, scores)")

    @cached_property
    def reads(self) -> frozenset[str]:
        """Which of "decisions" and "cut" `terms` takes."""
        return frozenset({"decisions", "cut"} & {*inspect.signature(self.terms).parameters})

    def value(self, counts: ScoreHistogram) -> Array:
        """Counts hold no cut, so it is taken to be a risk of a half. A run uses `of_rows`."""
        total = np.zeros(counts.counts.shape[:-3])
        for label, decision in np.ndindex(2, 2):
            rows = Predictions(np.full(BINS, label), np.full(BINS, decision), logit(counts.scores))
            total += counts.counts[..., label, decision, :] @ self.row_terms(rows)
        return ratio(total, self.support(counts))

    def row_terms(self, rows: Predictions, shift: float = 0.0) -> Array:
        """`terms`, with the log-odds moved by `shift`. A row without a label has 0."""
        scores, further = expit(rows.log_odds.astype(float) + shift), {}
        if "decisions" in self.reads:
            further["decisions"] = rows.decisions.astype(int)
        if "cut" in self.reads:
            cuts = np.zeros(len(scores)) if rows.cuts is None else rows.cuts
            further["cut"] = expit(cuts.clip(-FARTHEST_CUT, FARTHEST_CUT))
        return np.where(rows.labels >= 0, self.terms(rows.labels, scores, **further), 0)

    def row_gains(self, rows: Predictions) -> Array:
        """How the group's figure changes when each row's decision turns from 0 to 1."""
        cleared, flagged = (
            self.row_terms(rows._replace(decisions=np.full(len(rows.labels), each)))
            for each in (0, 1)
        )
        return weighed(flagged - cleared, rows.weights) / (rows.total(rows.labels >= 0) or 1)

    def of_rows(self, rows: Predictions) -> tuple[float, float]:
        total = rows.total(rows.labels >= 0)
        return weighed(self.row_terms(rows), rows.weights).sum() / (total or math.nan), total

    def row_slopes(self, rows: Predictions) -> Array:
        rise = self.row_terms(rows, NUDGE) - self.row_terms(rows, -NUDGE)
        return weighed(rise, rows.weights) / (2 * NUDGE * (rows.total(rows.labels >= 0) or 1))
