"""The built-in metrics that count decisions, such as the gap in sensitivity."""

from fedfair.base.arrays import Array
from fedfair.metrics.histogram import ScoreHistogram
from fedfair.metrics.metric import Metric, Rate


class DemographicParity(Rate):
    """The gap in the share of people who are flagged (Dwork et al. 2012)."""

    name, title, short = "dp_gap", "Demographic parity gap", "DP gap"
    meaning, rows = "how often they are predicted positive", "test rows"
    column, figure, heading = "selection_rate", "the share predicted positive", "Predicted positive"

    def hits(self, counts: ScoreHistogram) -> Array:
        return counts.selected

    def support(self, counts: ScoreHistogram) -> Array:
        return counts.rows


class EqualOpportunity(Rate):
    """The gap in sensitivity (Hardt et al. 2016)."""

    name, title, short = "opportunity_gap", "Equal opportunity gap", "Opportunity gap"
    meaning = "sensitivity, or how often those with the outcome are found"
    rows = "test rows with the outcome"
    column, figure, heading = "true_positive_rate", "sensitivity", "Sensitivity"

    def hits(self, counts: ScoreHistogram) -> Array:
        return counts.true_positives

    def support(self, counts: ScoreHistogram) -> Array:
        return counts.positives


class FalsePositives(Rate):
    """The gap in the share of those without the outcome who are flagged."""

    name = "false_positive_gap"
    column, figure = "false_positive_rate", "the false positive rate"
    heading = "False positive rate"

    def hits(self, counts: ScoreHistogram) -> Array:
        return counts.false_positives

    def support(self, counts: ScoreHistogram) -> Array:
        return counts.negatives


class EqualizedOdds(Metric):
    """The wider of the gaps in sensitivity and in false positive rate (Hardt et al. 2016)."""

    name, title, short = "eo_gap", "Equalized odds gap", "EO gap"
    meaning = "how often the model misses the outcome, or wrongly predicts it"
    rows = "test rows of each label"

    @property
    def parts(self) -> tuple[Metric, ...]:
        return EqualOpportunity(), FalsePositives()


class AccuracyParity(Rate):
    """The gap in the share of decisions that are right."""

    name, meaning = "accuracy_gap", "how often the model is right about them"
    rows = "labelled test rows"

    def hits(self, counts: ScoreHistogram) -> Array:
        return counts.true_positives + counts.true_negatives


class Specificity(Rate):
    """The gap in the share of those without the outcome who are not flagged."""

    name, rows = "specificity_gap", "test rows without the outcome"
    meaning = "specificity, or how often those without the outcome are cleared"

    def hits(self, counts: ScoreHistogram) -> Array:
        return counts.true_negatives

    def support(self, counts: ScoreHistogram) -> Array:
        return counts.negatives


class PredictiveValue(Rate):
    """The gap in PPV: the share of those flagged who have the outcome."""

    name, figure, rows = "ppv_gap", "PPV", "labelled test rows that are predicted positive"
    meaning = "PPV, or how often a positive prediction is right"

    def hits(self, counts: ScoreHistogram) -> Array:
        return counts.true_positives

    def support(self, counts: ScoreHistogram) -> Array:
        return counts.true_positives + counts.false_positives


class RecordedOutcome(Rate):
    """The share who have the outcome. It is shown beside the share flagged, and has no verdict."""

    name, column = "outcome_gap", "outcome_rate"

    def hits(self, counts: ScoreHistogram) -> Array:
        return counts.positives
