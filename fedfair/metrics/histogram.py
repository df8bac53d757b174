"""Rows counted by label, decision and score. Every metric derives from these, and they add up."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from fedfair.base.arrays import Array, subset
from fedfair.metrics.counting import bins_of

# Bins are even in log-odds, so that they are fine near 0, where rare outcomes crowd.
BIN_WIDTH = 0.025
EDGES = np.arange(-320, 321) * BIN_WIDTH
BINS = len(EDGES) + 1
LABELS = 3  # negative, positive, and unknown
CELLS = 2 * LABELS


def cells(labels: Array, decisions: Array | int) -> Array:
    """Each row's place on the label and decision axes, taken as one."""
    return np.arange(0, CELLS, 2).take(labels.astype(np.intp)) + decisions  # so -1 comes last


class Predictions(NamedTuple):
    """A model's decisions and log-odds for some rows, beside their labels."""

    labels: Array
    decisions: Array
    log_odds: Array
    cuts: Array | None = None  # the log-odds at each row's threshold, if a metric reads them
    weights: Array | None = None  # how many people each row stands for, if not one

    def take(self, rows: Array) -> "Predictions":
        """The same for only these rows."""
        said = self.labels[rows], self.decisions[rows], self.log_odds[rows]
        return Predictions(*said, subset(self.cuts, rows), subset(self.weights, rows))

    def total(self, rows: Array) -> float:
        """The weight of the rows that are marked, or else their number."""
        return float(rows.sum() if self.weights is None else self.weights @ rows)

    def places(self) -> Array:
        """Each row's place in a histogram, with its axes taken as one."""
        return cells(self.labels, self.decisions) * BINS + bins_of(
            np.asarray(self.log_odds, float), EDGES
        )

    def histogram(self) -> "ScoreHistogram":
        """The rows counted by label, decision and bin, by their weights if they have any."""
        counts = np.bincount(self.places(), self.weights, CELLS * BINS)
        return ScoreHistogram(counts.reshape(LABELS, 2, BINS).astype(float))


class ScoreHistogram(NamedTuple):
    """Rows counted by label, decision and score: the `counts` that a metric's methods take.

    `counts` is shaped (..., label, decision, bin), and each total keeps the leading axes. The
    labels are negative, positive and unknown. If rows have sampling weights, these are sums of
    weights.
    """

    counts: Array

    @property
    def scores(self) -> Array:
        """The probability that each bin stands for, in rising order."""
        if self.counts.shape[-1] != BINS:
            raise ValueError("a Rate sees decisions alone. To read scores, subclass fedfair.Metric")
        return expit(np.append(EDGES, EDGES[-1] + BIN_WIDTH) - BIN_WIDTH / 2)

    def by_score(self, label: int) -> Array:
        """The rows of that label in each bin."""
        return self.counts[..., label, :, :].sum(axis=-2)

    @property
    def rows(self) -> Array:
        """All the rows, with a label or without."""
        return self.counts.sum(axis=(-3, -2, -1))

    @property
    def true_positives(self) -> Array:
        """The rows that have the outcome, and are flagged."""
        return self.counts[..., 1, 1, :].sum(axis=-1)

    @property
    def false_negatives(self) -> Array:
        """The rows that have the outcome, and are not flagged."""
        return self.counts[..., 1, 0, :].sum(axis=-1)

    @property
    def false_positives(self) -> Array:
        """The rows that do not have the outcome, and are flagged."""
        return self.counts[..., 0, 1, :].sum(axis=-1)

    @property
    def true_negatives(self) -> Array:
        """The rows that do not have the outcome, and are not flagged."""
        return self.counts[..., 0, 0, :].sum(axis=-1)

    @property
    def positives(self) -> Array:
        """The rows that have the outcome."""
        return self.true_positives + self.false_negatives

    @property
    def negatives(self) -> Array:
        """The rows that are known not to have the outcome."""
        return self.false_positives + self.true_negatives

    @property
    def selected(self) -> Array:
        """The rows predicted positive, with a label or without."""
        return self.counts[..., 1, :].sum(axis=(-2, -1))
