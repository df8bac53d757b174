"""What a party sends about a model and its baseline, measured on the test rows of all seeds.

`ModelComparison` has the counts, which add up over parties, and the party's own verdicts.
`Judgement` has the verdicts alone. In both, the first model is the baseline and the second is the
one that is judged. An `interval` axis holds the fields of `fedfair.metrics.intervals.Interval`.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Annotated, ClassVar, Self

import numpy as np
from msgspec import field
from msgspec.structs import replace

from fedfair.analyses.quality import crowded_scores
from fedfair.analyses.quality.crowded_scores import ByBar, Scores
from fedfair.analyses.quality.scores import ByScore
from fedfair.base.arrays import Array, share, significant
from fedfair.metrics.bars import Bars
from fedfair.metrics.calibration_slope import slopes_by_group
from fedfair.metrics.comparison import (
    compared_noise_floors,
    counting,
    judge_with_levels,
    level_figures,
)
from fedfair.metrics.gaps import BY_LABEL, SELECTION, Metrics
from fedfair.metrics.intervals import level_interval
from fedfair.metrics.metric import Rate
from fedfair.metrics.moments import Moments, rebinned
from fedfair.metrics.tabulator import ModelOutputs, Rules
from fedfair.party.context import PartyContext
from fedfair.party.folds import Folds
from fedfair.protocol.policy import Policy, Rows, fewest
from fedfair.protocol.statistics import Counted, Statistic, axes

ROUNDED = 2  # significant digits, which keep each end's sign and so the verdict
# The measures of all its rows by which a site is followed from one period to the next.
FOLLOWED = ("true_positive_rate", "auroc", "calibration")


class Judgement(Statistic):
    """The party's verdicts: gaps, accuracy, sensitivity and (with no budget) AUROC, calibration.

    Under secure aggregation, this is what a site sends in its own name. It is a `ModelComparison`
    without the counts, and with its numbers rounded or given noise.
    """

    stored_as: ClassVar[str] = "fedfair.analyses.paired:Judgement"

    gaps: Annotated[np.ndarray, axes("attribute metric interval")]
    overall: Annotated[np.ndarray, axes("level interval")]
    noise_floors: Annotated[np.ndarray, axes("attribute metric")] = field(name="floors")
    kept: bool = False  # the site keeps its verdicts to itself, so every number is NaN
    # The second model's, for those of FOLLOWED that the run has.
    levels: Annotated[np.ndarray | None, axes("figure value-low-high")] = None

    def release(self, policy: Policy) -> "Judgement":
        if not policy.keeps_verdict:
            return self
        return Judgement(
            self.gaps * np.nan, self.overall * np.nan, self.noise_floors * np.nan, True
        )

    def summand(self, policy: Policy) -> None:
        return None

    def aside(self, policy: Policy) -> "Judgement":
        return self.release(policy)


class ModelComparison(Counted):
    """Two models' counts of decisions and scores by group and label, and any verdicts on them.

    `moments` has the sums from which each measure and its interval are computed. `gaps` and
    `overall` have the party's own intervals for how the gaps, and measures such as accuracy,
    changed from the first model to the second. `among` says which set of rows was counted, which
    decides what the policy lets out.
    """

    stored_as: ClassVar[str] = "fedfair.analyses.paired:Paired"

    moments: Annotated[Moments, axes("attribute figure group ...")]
    among: Rows
    gaps: Annotated[np.ndarray, axes("attribute metric interval")]
    overall: Annotated[np.ndarray, axes("level interval")]  # accuracy, AUROC, and a user's
    noise_floors: Annotated[np.ndarray, axes("attribute metric")] = field(
        name="floors"
    )  # the second model's
    # The groups' units that count toward the gaps. They never leave.
    counting: Annotated[np.ndarray | None, axes("attribute figure group")]
    counts: ByScore = None  # the second model's, if a measure needs them
    bars: ByBar = None  # the second model's finer counts, where scores crowd
    # The second model's rows at or above each threshold of risk. They never leave a real site.
    flagged: Annotated[np.ndarray | None, axes("attribute group label threshold")] = None
    # Calibration slopes, which the coordinator fits to a secure sum before it blurs that.
    slopes: Annotated[np.ndarray | None, axes("attribute group slope-or-error")] = None
    # Of counts with noise: the intervals of the second model's measures, which no moments give.
    ends: Annotated[np.ndarray | None, axes("attribute figure group low-or-high")] = None
    people: ByScore = None  # behind weighted counts. They leave a site only in a secure sum.

    @classmethod
    def of(
        cls,
        party: PartyContext,
        first: ModelOutputs,
        second: ModelOutputs,
        metrics: Metrics,
        judged: bool = True,
        floored: bool = True,
    ) -> Self:
        """Compare two models on a party's test rows.

        Args:
            party: The party whose rows they are.
            first: The baseline's outputs on the test rows of all seeds, as `in_turn` joins them.
            second: The other model's outputs on the same rows.
            metrics: What to measure.
            judged: Whether to compute the party's own intervals. Pooling does not need them.
            floored: Whether to compute the noise floors, the gaps that chance alone would give.
        """
        folds, rules = Folds.of(party.data), party.study.rules(metrics)
        moments = folds.moments(metrics, first, second)
        counts = folds.tabulator(metrics).histogram(second) if metrics.binned else None
        counted = _counting_units(moments, rules)
        gaps, overall, noise = _judged(moments, rules, floored) if judged else np.zeros((3, 0))
        bars = folds.tabulator(metrics).bars(second)
        people = folds.tabulator(metrics).headcounts(second) if metrics.binned else None
        found = moments, folds.among, gaps, overall, noise, counted, counts
        return cls(*found, bars=bars, people=people)

    @property
    def _scores(self) -> Scores:
        return Scores(self.counts, self.people, self.bars)

    def judgement(self, rules: Rules) -> Judgement:
        """Return the verdicts without the counts. They are exact, with no rounding or noise."""
        return Judgement(self.gaps, self.overall, self.noise_floors, levels=self._levels(rules))

    def level(self, at: int, metrics: Metrics) -> Array:
        """Return the second model's value of the measure at index `at`, with its 95% interval.

        The shape is (attribute, group, 3): the value, the low end and the high end.
        """
        own, figure = self.moments[:, at], metrics.figures[at]
        ends = level_interval(own, figure.signed, isinstance(figure, Rate))
        values = np.stack([own.values(), *ends], -1)[..., 1, :]
        if self.ends is not None:
            values[..., 1:] = self.ends[:, at]
        return values

    def release(self, policy: Policy) -> Self:
        shown = self._shown(policy)
        shown.bars = crowded_scores.released(self._scores, shown.counts, policy)
        # A seed's share of a measure is a fraction of its own rows, of which less may be shown.
        moments = shown.moments
        apart = ~policy.shown["test"].cells(*moments.hits.shape[:2]) & moments.totals.any(axis=-1)
        one_row = share(moments.totals, moments.rows)[..., None, :]
        moments.by_seed = policy.dithered(moments.by_seed, apart[..., None, None] * one_row)
        if self.gaps.size:
            rough = self._roughened(policy, shown.withheld["moments"])
            shown.gaps, shown.overall, shown.noise_floors = rough
        return shown

    def summand(self, policy: Policy) -> Self:
        none = np.zeros(0)
        counts_only = replace(self, gaps=none, overall=none, noise_floors=none, counting=None)
        bars = crowded_scores.summand(self._scores)
        return replace(counts_only, among="folds", bars=bars, flagged=None)

    def aside(self, policy: Policy) -> Judgement | None:
        if not (found := self.rough_verdicts(policy)) or found.kept:
            return found
        values, low, high = self._levels(policy.rules._replace(min_rows=policy.floor)).T
        rough = policy.dithered(values, np.array(policy.countless.widest_noise))
        below, above = (significant(each, ROUNDED) for each in (values - low, high - values))
        return replace(found, levels=np.stack([rough, rough - below, rough + above], axis=-1))

    def rough_verdicts(self, policy: Policy) -> Judgement | None:
        """Return the verdicts with rounding and noise, so that no count can be worked out.

        The result is None if the comparison was made without verdicts.
        """
        if not self.gaps.size:
            return None
        everything = np.ones(self.moments.hits.shape[:3], bool)
        return Judgement(*self._roughened(policy.countless, everything)).release(policy)

    def _levels(self, rules: Rules) -> Array:
        """Return the `FOLLOWED` measures of all the party's rows, shaped (measure, 3).

        Each says something about the labels, so all are NaN unless both labels have enough rows.
        """
        places = followed_figures(rules)
        enough = (self.moments.units[-1, :, :1, 1][BY_LABEL] >= rules.min_rows).all()
        levels = [self.level(at, rules.metrics)[-1, 0] for at in places]
        return np.where(enough, np.reshape(levels, (-1, 3)), np.nan)

    def totalled(self, policy: Policy) -> Self:
        """Withhold the small counts of a secure sum, and keep the gaps that depend on them.

        Those gaps get noise. Every other gap is NaN here, and is computed later from what is shown.
        """
        shown = self._shown(policy)
        shown.bars = crowded_scores.totalled(self._scores, shown.counts, policy)
        if self.counts is not None and shown.counts is not None:
            wanted = shown.counts.sum(axis=(2, 3, 4)) > 0
            shown.slopes = slopes_by_group(
                self.counts, shown.bars, wanted, self.moments.typical_weights()
            )
        shown.gaps, shown.noise_floors = self._withheld_gaps(policy)
        return shown

    def _withheld_gaps(self, policy: Policy) -> tuple[Array, Array]:
        """Return the gaps of a secure sum that depend on withheld counts, and noise floors."""
        moments, rules = self.moments, policy.rules_with(self.moments.hits.shape[1])
        steps = policy.steps(_counting_units(moments, rules), self.among)[:-1]
        if not (needed := (steps > 0) & rules.metrics.additive).any():
            return np.zeros(0), np.zeros(0)
        times = moments.rows[-1, SELECTION, 0, 0] / moments.units[-1, SELECTION, 0, 0]
        (first, sound), (second, also_sound) = (
            policy.with_the_few(moments.tally(model), self.among, times) for model in (0, 1)
        )
        both = moments.each(np.copy)
        both.set_tally(0, first)
        both.set_tally(1, second)
        gaps, _, noise = _judged(both, rules)
        needed &= sound & also_sound
        rough = np.where(needed[..., None], _rough(gaps, steps, 1, policy), np.nan)
        return rough, np.where(needed, noise.round(2), np.nan)

    def _shown(self, policy: Policy) -> Self:
        """Return a copy that has only the counts which the policy lets out."""
        moments, among = self.moments, self.among
        # A row that is tested five times is still one person.
        sizes = np.array([moments.rows[..., 0], moments.rows[..., 1], moments.units[..., 0]])
        withheld = {"moments": policy.withheld_cells(sizes, among).max(axis=0)}
        moments = moments.keep(~withheld["moments"])
        shown = replace(self, moments=moments, counting=None, bars=None, flagged=None, people=None)
        if self.counts is not None:
            shown.counts, withheld["counts"] = policy.histogram(self.counts, among, self.people)
        return replace(shown, withheld=withheld)

    def _roughened(self, policy: Policy, withheld: Array) -> tuple[Array, Array, Array]:
        """Return `gaps`, `overall` and `noise_floors`, blurred where a count is withheld."""
        assert self.counting is not None
        steps = policy.steps(self.counting, self.among)[:-1]
        # A comparison at other thresholds has fewer metrics than the run, in other places.
        metrics = policy.metrics_with(self.counting.shape[-2])
        figures = level_figures(metrics)
        kinds = [metrics.figures[at] for at in figures]
        overall = _rough(
            self.overall,
            withheld[-1, figures, 0] * policy.figure_steps(self.counting, self.among)[-1, figures],
            np.array([1 if each.better == "lower" else -1 for each in kinds]),
            policy,
            least=np.array([[-np.inf if each.signed else 0] for each in kinds]),
        )
        rough_floors = np.where(steps > 0, self.noise_floors.round(2), self.noise_floors)
        return _rough(self.gaps, steps, 1, policy), overall, rough_floors


class Judgements(Statistic):
    """The party's verdicts at several thresholds. They have no count.

    This is what a site sends of a `ComparisonList` in its own name under secure aggregation.
    """

    stored_as: ClassVar[str] = "fedfair.analyses.paired:Judgements"

    pairs: list[Judgement]

    def release(self, policy: Policy) -> Self:
        return self


class ComparisonList(Statistic):
    """Two models' counts of decisions by group, at other thresholds or with some weights shrunk.

    It holds one `ModelComparison` for each threshold, or for each attribute whose weights are
    shrunk, and releases each by that class's rules.
    """

    stored_as: ClassVar[str] = "fedfair.analyses.paired:Series"

    pairs: list[ModelComparison]

    def release(self, policy: Policy) -> "ComparisonList":
        return ComparisonList([each.release(policy) for each in self.pairs])

    def summand(self, policy: Policy) -> "ComparisonList":
        return ComparisonList([each.summand(policy) for each in self.pairs])

    def aside(self, policy: Policy) -> Judgements | None:
        pairs = list(filter(None, (each.rough_verdicts(policy) for each in self.pairs)))
        return Judgements(pairs) if pairs and not policy.keeps_verdict else None

    def totalled(self, policy: Policy) -> "ComparisonList":
        return ComparisonList([each.totalled(policy) for each in self.pairs])


def followed_figures(rules: Rules) -> list[int]:
    """Return the indices of the `FOLLOWED` measures that the run has.

    There are none if the label has more than two values.
    """
    columns = [] if rules.classes else rules.metrics.columns
    return [columns.index(name) for name in FOLLOWED if name in columns]


def at_place(at: int, several: ComparisonList | Judgements) -> ModelComparison | Judgement:
    """Pick the comparison at index `at` from a party's list. It is for use with `Opened.each`."""
    return several.pairs[at]


def pooled(
    parties: Sequence[ModelComparison],
    counts: Array | None,
    rules: Rules,
    bars: Sequence[Bars | None] = (None, None),
) -> ModelComparison:
    """Add up the parties' comparisons, and compute the intervals of the total.

    Args:
        parties: The comparisons to add.
        counts: The pooled histograms of scores, shaped (model, attribute, group, label, decision,
            bin). Measures such as AUROC need them. None if the run has no such measure.
        rules: What is measured, and which groups count toward a gap.
        bars: Each model's pooled bars, which refine its histogram.
    """
    if parties[0].ends is not None:  # the total of noisy counts, which has been judged
        return replace(parties[0])
    moments = reduce(add, (each.moments for each in parties))
    moments = moments if counts is None else rebinned(moments, counts, rules.metrics, bars)
    found = ModelComparison(moments, parties[0].among, *_judged(moments, rules), None, bars=bars[1])
    flagged = [each.flagged for each in parties if each.flagged is not None]
    return replace(
        found,
        counts=None if counts is None else counts[1],
        slopes=parties[0].slopes if len(parties) == 1 else None,
        flagged=np.sum(flagged, axis=0) if len(flagged) == len(parties) else None,
    )


def _counting_units(moments: Moments, rules: Rules) -> Array:
    return fewest(np.moveaxis(moments.units * counting(moments, rules), -1, 0))


def _judged(moments: Moments, rules: Rules, floored: bool = True) -> tuple[Array, Array, Array]:
    gaps, overall = judge_with_levels(moments, rules)
    return (
        gaps,
        overall,
        compared_noise_floors(moments, rules) if floored else np.zeros(gaps.shape[:2]),
    )


def _rough(
    intervals: Array, steps: Array, sign: int | Array, policy: Policy, least: float | Array = 0
) -> Array:
    """Blur the intervals whose `steps` are above 0, because a withheld count is behind them.

    The two models' values get noise of that width, and the benefit is recomputed from them. The
    other fields are rounded.
    """
    rough = significant(intervals, ROUNDED)
    rough[..., :2] = policy.dithered(intervals[..., :2], steps[..., None]).clip(least)
    rough[..., 2] = sign * (rough[..., 0] - rough[..., 1])
    return np.where(steps[..., None] > 0, rough, intervals)
