"""The built-in metrics of risk scores, which do not depend on the threshold."""

import numpy as np

from fedfair.base.arrays import Array, ratio
from fedfair.metrics.counting import count_below
from fedfair.metrics.histogram import Predictions, ScoreHistogram
from fedfair.metrics.metric import Average, Metric


class Auroc(Metric):
    """The chance that a row with the outcome scores above one without; a tie counts half."""

    name, figure, rows, signed = "auroc_gap", "AUROC", "test rows of each label", False
    meaning = "AUROC, or how well the scores rank them"
    needs_only_ranks = True

    def value(self, counts: ScoreHistogram) -> Array:
        pairs = (counts.by_score(1) * _below(counts.by_score(0))).sum(axis=-1)
        return ratio(pairs, counts.positives * counts.negatives)

    def support(self, counts: ScoreHistogram) -> Array:
        return np.minimum(counts.positives, counts.negatives)

    def effects(self, counts: ScoreHistogram, places: Array) -> Array:
        """DeLong's exact effects (DeLong et al. 1988), in place of the numerical ones."""
        value, positives, negatives = self.value(counts), counts.positives, counts.negatives
        effects = np.zeros(counts.counts.shape)
        effects[0] = (1 - _below(counts.by_score(1)) / positives - value) / negatives
        effects[1] = (_below(counts.by_score(0)) / negatives - value) / positives
        return effects.take(places)

    def of_rows(self, rows: Predictions) -> tuple[float, float]:
        if rows.weights is not None:
            support = min(rows.total(rows.labels == y) for y in (0, 1))
            if not support:
                return np.nan, 0
            cases = rows.weights * (rows.labels == 1)
            return float(np.average(_weight_below(rows, 0), weights=cases)), support
        negatives, positives = (rows.log_odds.compress(rows.labels == y) for y in (0, 1))
        return auroc_between(negatives, positives), min(len(negatives), len(positives))

    def row_effects(self, rows: Predictions) -> Array:
        if rows.weights is not None:
            value, others, cases = self.of_rows(rows)[0], rows.labels == 0, rows.labels == 1
            as_other = (1 - _weight_below(rows, 1) - value) / rows.total(others)
            as_case = (_weight_below(rows, 0) - value) / rows.total(cases)
            return others * as_other + cases * as_case
        order = np.argsort(rows.log_odds)
        without, within = (order.compress(rows.labels[order] == label) for label in (0, 1))
        negatives, positives = rows.log_odds[without], rows.log_odds[within]
        effects, placed = np.zeros(len(order)), count_below(negatives, positives) / len(negatives)
        above = 1 - count_below(positives, negatives) / len(positives)
        effects[within] = (placed - placed.mean()) / len(positives)
        effects[without] = (above - placed.mean()) / len(negatives)
        return effects


class Brier(Average):
    """The gap in Brier score: the mean squared difference between the risk and the label."""

    name, figure, signed = "brier_gap", "Brier score", False
    meaning = "the Brier score, or the mean squared error of their predicted risk"

    def terms(self, labels: Array, scores: Array) -> Array:
        return (scores - labels) ** 2


class Calibration(Average):
    """The gap in calibration: a group's mean predicted risk less its share with the outcome."""

    name = "calibration_gap"
    meaning = "calibration, or their mean predicted risk less their recorded rate"

    def terms(self, labels: Array, scores: Array) -> Array:
        return scores - labels


def auroc_between(negatives: Array, positives: Array) -> float:
    """The AUROC of these scores of rows without the outcome and with it. It sorts them in place."""
    negatives.sort()
    positives.sort()
    pairs = len(negatives) * len(positives)
    return float(count_below(negatives, positives).sum()) / pairs if pairs else np.nan


def _weight_below(rows: Predictions, label: int) -> Array:
    """For each row, the share of that label's weight that scores below it, with a tie as half."""
    assert rows.weights is not None
    places = np.unique(rows.log_odds, return_inverse=True)[1]
    by_score = np.bincount(places, rows.weights * (rows.labels == label))
    return _below(by_score)[places] / by_score.sum()


def _below(by_bin: Array) -> Array:
    return by_bin.cumsum(axis=-1) - by_bin / 2
