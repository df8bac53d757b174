"""The base classes of every metric: `Metric`, and the simpler `Rate` and `Average`."""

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
FARTHEST_CUT = 16.0  # in log-odds, so that the odds at a threshold stay finite


class Metric:
    """The base class of a metric: a measure of each group, and the gap between the groups.

    The measure must lie between -1 and 1. The gap is the highest group's measure less the lowest's,
    and the audit gives it intervals and verdicts. A subclass sets `name` and defines `value`. For a
    share of rows, subclass `Rate` instead, and for a mean over rows, `Average`. Parties send less
    for those.

    The methods take `counts`, which has a group's test rows counted by label, decision and score.
    It has the totals `rows`, `selected` (flagged), `positives`, `negatives`, `true_positives`,
    `false_positives`, `true_negatives` and `false_negatives`. `by_score(label)` gives the rows of
    one label in each bin of risk, and `scores` each bin's risk. All but `scores` may have leading
    axes for groups and models, so sum over the last axis only.

    Attributes:
        name: The gap's name in settings and tables, such as `"separation_gap"`. It is required.
        title: The gap's name in the report. By default it is made from `name`.
        short: A shorter title, for a column's heading.
        meaning: Words that complete "The gap between groups in ...".
        column: The measure's column in `groups.csv`. By default it is `name` without `_gap`.
        figure: The measure in words, as in "... runs from 3% to 9%".
        heading: The heading of the measure's column in the report.
        rows: Words for the rows that `support` counts.
        signed: Whether the measure may be below 0. If not, its interval is that of a share.
        needs_only_ranks: True if the measure depends only on the order of the scores, so that a
            score in points has it too.
        better: `"higher"` or `"lower"`, if one is better for a group. The measure itself then gets
            a verdict against the baseline, as its gap does.

    Example:
        >>> import fedfair
        >>> class Separation(fedfair.Metric):
        ...     name = "separation_gap"
        ...     meaning = "how much higher those with the outcome score than the rest"
        ...
        ...     def value(self, counts):
        ...         low, high = (counts.by_score(label) @ counts.scores for label in (0, 1))
        ...         return high / counts.positives - low / counts.negatives
    """

    name: str
    title = ""
    short = ""
    meaning = ""
    column = ""
    figure = ""
    heading = ""
    rows = "test rows that it rests on"
    signed = True
    needs_only_ranks = False
    better: Literal["higher", "lower"] | None = None

    @property
    def parts(self) -> tuple["Metric", ...]:
        """The metrics whose widest gap is this one's, as for equalized odds. By default, itself."""
        return (self,)

    @cached_property
    def reads(self) -> frozenset[str]:
        """Which of each row's `"decisions"` and `"cut"` it needs. Only an `Average` needs any."""
        return frozenset()

    def value(self, counts: ScoreHistogram) -> Array:
        """Work out the measure. It is called at parties, and at the server on summed counts.

        Args:
            counts: One group's counts, or those of many along leading axes.

        Returns:
            The measure, with the shape of those leading axes. It is NaN where it is undefined.
        """
        raise NotImplementedError(f"{type(self).__name__} must define value(counts)")

    def support(self, counts: ScoreHistogram) -> Array:
        """Count the rows that the measure rests on. A group with too few is left out of the gap.

        Args:
            counts: As for `value`.

        Returns:
            The number of rows, with the shape of the leading axes. By default, the labelled rows.
        """
        return counts.positives + counts.negatives

    def effects(self, counts: ScoreHistogram, places: Array) -> Array:
        """Say how one more row would change a group's measure. Intervals and gradients use this.

        By default it is found numerically, by adding a little to each count. Override it only for
        speed.

        Args:
            counts: One group's counts, with no leading axes.
            places: Indices into `counts.counts.ravel()`, each a combination of label, decision and
                bin.

        Returns:
            The change in the measure for one more row at each of the places.
        """
        distinct, which = np.unique(places, return_inverse=True)
        nudged = np.tile(counts.counts.ravel(), (len(distinct), 1))
        nudge = NUDGED_SHARE * (counts.counts.sum() or 1)
        nudged[np.arange(len(distinct)), distinct] += nudge
        values = self.value(ScoreHistogram(nudged.reshape(-1, *counts.counts.shape)))
        return ((values - self.value(counts)) / nudge)[which]

    # A party has the rows themselves, so a metric that can be exact there overrides these.

    def of_rows(self, rows: Predictions) -> tuple[float, float]:
        """Work out one group's measure at a party, from the rows themselves.

        By default it counts the rows into bins, and calls `value` and `support`.

        Args:
            rows: The group's `labels`, `decisions`, `log_odds` and any `weights`, one for each row.

        Returns:
            The measure and its support.
        """
        counts = rows.histogram()
        return float(self.value(counts)), float(self.support(counts))

    def row_effects(self, rows: Predictions) -> Array:
        """Say how the group's measure changes with each row's weight. It is called at a party.

        Args:
            rows: As for `of_rows`.

        Returns:
            One derivative for each row.
        """
        return self.effects(rows.histogram(), rows.places())

    def row_slopes(self, rows: Predictions) -> Array:
        """Say how the group's measure changes with each row's log-odds. It is called at a party.

        Args:
            rows: As for `of_rows`.

        Returns:
            One derivative for each row. By default it is smoothed over neighbouring bins.
        """
        counts, places = rows.histogram(), rows.places()
        bins = places % BINS
        ends = (bins // SLOPE_BINS + np.array([[-1], [2]])) * SLOPE_BINS
        low, high = self.effects(counts, (places - bins + ends.clip(0, BINS - 1)).ravel()).reshape(
            2, -1
        )
        return weighed((high - low) / (3 * SLOPE_BINS * BIN_WIDTH), rows.weights)


class Rate(Metric):
    """A metric whose measure is a share of rows, such as sensitivity or PPV.

    A subclass sets `name`, and defines `hits` (the numerator) and `support` (the denominator). It
    sees decisions and labels but no scores, so a party sends only those two counts for each group.
    `Metric` describes `counts` and the other attributes.

    Example:
        >>> from types import SimpleNamespace
        >>> import fedfair
        >>> class Precision(fedfair.Rate):
        ...     name = "precision_gap"
        ...
        ...     def hits(self, counts):
        ...         return counts.true_positives
        ...
        ...     def support(self, counts):
        ...         return counts.true_positives + counts.false_positives
        >>> float(Precision().value(SimpleNamespace(true_positives=3, false_positives=1)))
        0.75
    """

    signed = False

    def hits(self, counts: ScoreHistogram) -> Array:
        """Count the rows in the numerator, which must be among those that `support` counts.

        Args:
            counts: One group's counts, or those of many along leading axes.

        Returns:
            The number of rows, with the shape of those leading axes.
        """
        raise NotImplementedError(f"{type(self).__name__} must define hits(counts)")

    def value(self, counts: ScoreHistogram) -> Array:
        """The hits divided by the support, or NaN for a group with no support."""
        return ratio(self.hits(counts), self.support(counts))


class Average(Metric):
    """A metric whose measure is the mean of a number that each labelled row has.

    A subclass sets `name` and defines `terms`. The mean must lie between -1 and 1. A party sends
    only a sum and a count for each group. `Metric` describes the other attributes.

    Example:
        >>> import numpy as np
        >>> import fedfair
        >>> class AbsoluteError(fedfair.Average):
        ...     name = "absolute_error_gap"
        ...     better = "lower"
        ...
        ...     def terms(self, labels, scores):
        ...         return np.abs(labels - scores)
        >>> AbsoluteError().terms(np.array([1, 0]), np.array([0.75, 0.5])).tolist()
        [0.25, 0.5]
    """

    rows = "labelled test rows"

    def terms(self, labels: Array, scores: Array) -> Array:
        """Give each row's number. It is called at a party, on the test rows.

        An override may also take `decisions`, `cut` or both, by those names. Each has an entry for
        each row. `decisions` is 1 if the row is flagged, after any repair, and otherwise 0. `cut`
        is the model's threshold as a risk, at the row's party and in the row's seed.

        Args:
            labels: 1 for a row with the outcome and 0 for one without, shaped (row,). The result is
                ignored where this is -1, for an unknown label.
            scores: Each row's predicted risk, between 0 and 1.

        Returns:
            One number for each row.
        """
        raise NotImplementedError(f"{type(self).__name__} must define terms(labels, scores)")

    @cached_property
    def reads(self) -> frozenset[str]:
        """Which of `"decisions"` and `"cut"` the class's `terms` takes."""
        return frozenset({"decisions", "cut"} & {*inspect.signature(self.terms).parameters})

    def value(self, counts: ScoreHistogram) -> Array:
        """Approximate the mean from binned counts. An audit uses the exact `of_rows` instead.

        Counts do not say what the threshold was, so `terms` is given a `cut` of 0.5.
        """
        total = np.zeros(counts.counts.shape[:-3])
        for label, decision in np.ndindex(2, 2):
            rows = Predictions(np.full(BINS, label), np.full(BINS, decision), logit(counts.scores))
            total += counts.counts[..., label, decision, :] @ self.row_terms(rows)
        return ratio(total, self.support(counts))

    def row_terms(self, rows: Predictions, shift: float = 0.0) -> Array:
        """Call `terms` on some rows, with the arguments that it asks for.

        Args:
            rows: As for `Metric.of_rows`.
            shift: An amount to add to every row's log-odds first.

        Returns:
            Each row's number, or 0 for a row without a label.
        """
        scores, further = expit(rows.log_odds.astype(float) + shift), {}
        if "decisions" in self.reads:
            further["decisions"] = rows.decisions.astype(int)
        if "cut" in self.reads:
            cuts = np.zeros(len(scores)) if rows.cuts is None else rows.cuts
            further["cut"] = expit(cuts.clip(-FARTHEST_CUT, FARTHEST_CUT))
        return np.where(rows.labels >= 0, self.terms(rows.labels, scores, **further), 0)

    def row_gains(self, rows: Predictions) -> Array:
        """Say how the group's measure changes when one row is flagged rather than cleared.

        Args:
            rows: As for `Metric.of_rows`.

        Returns:
            The change for each row.
        """
        cleared, flagged = (
            self.row_terms(rows._replace(decisions=np.full(len(rows.labels), each)))
            for each in (0, 1)
        )
        return weighed(flagged - cleared, rows.weights) / (rows.total(rows.labels >= 0) or 1)

    def of_rows(self, rows: Predictions) -> tuple[float, float]:
        """The exact mean over one group's labelled rows, and their number or total weight."""
        total = rows.total(rows.labels >= 0)
        return weighed(self.row_terms(rows), rows.weights).sum() / (total or math.nan), total

    def row_slopes(self, rows: Predictions) -> Array:
        """How the mean changes with each row's log-odds, found by nudging them up and down."""
        rise = self.row_terms(rows, NUDGE) - self.row_terms(rows, -NUDGE)
        return weighed(rise, rows.weights) / (2 * NUDGE * (rows.total(rows.labels >= 0) or 1))
