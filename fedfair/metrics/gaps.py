"""Loads a run's metrics, and works out all their gaps at once.

Counts add up over parties, and gaps do not. So counts are pooled first, and gaps are taken last.
"""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fedfair.base.arrays import Array, share, stream
from fedfair.base.registry import find
from fedfair.errors import InputError
from fedfair.metrics.bars import Bars, auroc_and_variance, has_bars, spreads
from fedfair.metrics.counting import widest_spreads
from fedfair.metrics.histogram import BINS, CELLS, LABELS, ScoreHistogram
from fedfair.metrics.metric import Average, Metric, Rate
from fedfair.metrics.risk import Auroc
from fedfair.metrics.tally import Tally

CORE = ("dp_gap", "eo_gap", "accuracy_gap", "opportunity_gap")
CLINICAL = ("specificity_gap", "ppv_gap", "auroc_gap", "brier_gap", "calibration_gap")
ALIASES = {"sensitivity_gap": "opportunity_gap"}
ALWAYS_TRACED = 3  # influence is measured on that many of them, and on the one that leads
# The core metrics' measures come first, and make up the confusion counts.
SELECTION, TRUE_POSITIVE, FALSE_POSITIVE, ACCURACY, FURTHER = range(5)
BY_LABEL = np.s_[..., TRUE_POSITIVE : FALSE_POSITIVE + 1, :]
TAKEN = "seed model party attribute group rows note round stage source factor balanced_accuracy"
TAKEN += " sensitivity threshold outcome_gap weighted_rows"


class Metrics:
    """All of a run's metrics: the four core ones, and then any further ones.

    Args:
        further: The metrics beyond the core ones.
        leading: The name of the gap that the answers are about.
        shown: Measures that are reported for each group, and have no gap.

    Arrays have a measure axis in the order of `figures`, and a metric axis in the order of `names`.
    """

    def __init__(
        self, further: Sequence[Metric] = (), leading: str = CORE[0], shown: Sequence[Metric] = ()
    ) -> None:
        self.all = [*map(load_metric, CORE), *further]
        self.names, self.leading = [metric.name for metric in self.all], leading
        parts = {type(p): _worded(p) for metric in (*self.all, *shown) for p in metric.parts}
        self.figures = list(parts.values())
        self.columns = [figure.column for figure in self.figures]
        names = [*TAKEN.split(), *self.names, *(c for c in self.columns if c not in self.names)]
        for name in (name for name in names if names.count(name) > 1):
            raise InputError(f"A metric or a column is called '{name}' already. Rename yours.")
        self.figures_of = {m.name: [list(parts).index(type(p)) for p in m.parts] for m in self.all}
        self.traced = list(dict.fromkeys([*CORE[:ALWAYS_TRACED], leading]))
        self.scored = [at for at, each in enumerate(self.figures) if not isinstance(each, Rate)]
        # These are no mean over rows, so they are pooled from counts by score.
        self.binned = [at for at in self.scored if not isinstance(self.figures[at], Average)]
        # By metric: whether its gap follows from the parties' tallies, added up.
        self.additive = np.array([not {*own} & {*self.binned} for own in self.figures_of.values()])
        self.auroc = next((at for at in self.binned if type(self.figures[at]) is Auroc), None)
        self.reads_cut = any("cut" in each.reads for each in self.figures)
        # These say which way is better, so their own levels get verdicts.
        self.directed = [at for at, each in enumerate(self.figures) if each.better]
        # What a row in each cell adds to each rate's numerator and denominator.
        self.hit, self.counted = np.stack([_shares(each) for each in self.figures], axis=1)
        widest = max(map(len, self.figures_of.values()))
        self._parts = np.array([np.resize(each, widest) for each in self.figures_of.values()])
        self._gapped = int(self._parts.max()) + 1  # how many of the measures are behind a gap

    @cached_property
    def watched(self) -> "Metrics":
        """The metrics that are measured in every round: the core ones, and the leading one."""
        further = [each for each in self.all[len(CORE) :] if each.name == self.leading]
        return Metrics(further, self.leading)

    @cached_property
    def core(self) -> "Metrics":
        """The core metrics alone, for training, which must not depend on what else is measured."""
        return Metrics()

    def told(self, tells: str) -> list[int]:
        """Which measures of scores a model has, if it gives a "risk", "rank" or "decision"."""
        return [
            at
            for at in self.scored
            if tells == "risk" or (tells == "rank" and self.figures[at].needs_only_ranks)
        ]

    def tally(self, counts: Array) -> Tally:
        """Each rate's numerator and denominator, from counts shaped (..., group, cell)."""
        by_group = counts.swapaxes(-1, -2)
        return Tally(self.hit @ by_group, self.counted @ by_group)

    def rebinned(self, tally: Tally, counts: Array, bars: Bars | None = None) -> Tally:
        """The tally, with measures such as AUROC worked out again from pooled counts by score.

        `counts` is shaped (..., group, label, decision, bin). Any `bars` that go with it make AUROC
        exact where scores crowd.
        """
        found, histogram = tally.each(np.copy), ScoreHistogram(counts)
        for at in self.binned:
            with np.errstate(all="ignore"):
                value, support = (
                    self.figures[at].value(histogram),
                    self.figures[at].support(histogram),
                )
            found.totals[..., at, :] = support * np.isfinite(value)
            found.hits[..., at, :] = np.nan_to_num(value) * found.totals[..., at, :]
            if found.people is not None and found.squares is not None:
                people, worth = (
                    self.figures[at].support(_scaled(counts, tally, sizes)) * np.isfinite(value)
                    for sizes in (tally.rows, tally.effective)
                )
                found.people[..., at, :] = people.round()
                found.squares[..., at, :] = share(found.totals[..., at, :] ** 2, worth)
        for (attribute, group), (auroc, _) in self.finer_aurocs(counts, bars).items():
            cell = attribute, self.auroc, group
            found.hits[cell] = auroc * found.totals[cell]
        return found

    def finer_aurocs(
        self, counts: Array, bars: Bars | None, typical: Array | None = None
    ) -> dict[tuple[int, int], tuple[float, float]]:
        """For each (attribute, group) that has bars and both labels: AUROC and its variance.

        Rows that have weights need their `typical` ones, by (attribute, label, group).
        """
        if bars is None or self.auroc is None:
            return {}
        wanted = has_bars(counts, bars) & counts[:, :, :2].any(axis=(3, 4)).all(axis=-1)
        weights = np.ones((len(counts), 2, counts.shape[1])) if typical is None else typical
        return {
            (at, group): auroc_and_variance(without, within, weights[at, :, group])
            for (at, group), without, within in spreads(counts, bars, wanted)
        }

    def gaps(self, values: Array) -> Array:
        """Turn the groups' values, shaped (..., measure, group), into gaps by (..., metric).

        Groups whose value is NaN are left out. A gap is NaN, never 0, unless every measure behind
        it is known for two groups or more.
        """
        cases = np.ascontiguousarray(values, float).reshape(-1, *values.shape[-2:])
        if cases.shape[1] < self._gapped:  # compiled code does not check its indices
            raise ValueError(f"expected {len(self.figures)} figures, not {cases.shape[1]}")
        return widest_spreads(cases, self._parts).reshape(*values.shape[:-2], len(self.names))

    def widest(self, by_figure: Array) -> Array:
        """For each metric, the largest over its measures, from an array shaped (..., measure)."""
        return np.maximum.reduce([by_figure[..., each] for each in self._parts.T])

    def describe(self) -> dict[str, dict]:
        """For run.json, so that a report needs none of their code.

        By gap: its `title`, `short` and `meaning`; `figures`, with each column in words and as a
        heading; and `better`, with "higher" or "lower" for each column whose level has verdicts.
        """
        said = "title", "short", "meaning"
        return {
            metric.name: {key: getattr(metric, key) for key in said}
            | {"figures": {f.column: [f.figure, f.heading] for f in map(_worded, metric.parts)}}
            | {"better": {f.column: f.better for f in map(_worded, metric.parts) if f.better}}
            for metric in self.all
        }


def load_metric(reference: str) -> Metric:
    """Load a metric by name, and try it on made-up counts so that a fault shows before training."""
    kind = find("metric", reference)
    if not (isinstance(kind, type) and issubclass(kind, Metric)):
        raise InputError(f"'{reference}' is neither a fedfair.Rate nor a fedfair.Metric.")
    try:
        if not re.fullmatch(r"[a-z]\w*", getattr(kind, "name", ""), re.ASCII):
            raise ValueError('it needs a name in lower case, such as name = "ppv_gap"')
        for part in kind().parts:
            _try_out(part)
    except Exception as error:
        raise InputError(f"The metric '{reference}' cannot be used: {error}.") from error
    return _worded(kind())


def as_histogram(counts: Array) -> ScoreHistogram:
    """Wrap counts shaped (..., cell, bin) as the `counts` that a metric's methods take."""
    return ScoreHistogram(counts.reshape(*counts.shape[:-2], LABELS, 2, -1).astype(float))


def _scaled(counts: Array, tally: Tally, sizes: Array) -> ScoreHistogram:
    """Weighted counts, with each label's scaled to add up to its `sizes` in that tally."""
    by_label = share(sizes, tally.totals)[..., [FALSE_POSITIVE, TRUE_POSITIVE, SELECTION], :]
    return ScoreHistogram(counts * by_label.swapaxes(-1, -2)[..., None, None])


def _try_out(metric: Metric) -> None:
    if metric.better not in (None, "higher", "lower"):
        raise ValueError(f'better must be "higher" or "lower", not {metric.better!r}')
    if metric.better and _worded(metric).column == metric.name:
        raise ValueError(
            f'its level and its gap each get a verdict, so call the gap "{metric.name}_gap"'
        )
    counts = stream("trial").integers(
        1, 9, size=(2, 3, CELLS, 1 if isinstance(metric, Rate) else BINS)
    )
    together = metric.value(as_histogram(counts))
    apart = [[metric.value(as_histogram(group)) for group in each] for each in counts]
    if np.shape(together) != (2, 3) or not np.allclose(together, apart):
        raise ValueError("value must give one number for each group. Sum over the last axes only")
    if np.abs(together).max() > 1 and not isinstance(metric, Rate):
        raise ValueError(f"{metric.name} must lie between -1 and 1. Scale it to that")
    if isinstance(metric, Rate):
        hit, counted = _shares(metric)
        is_share = set(counted) | set(hit) | set(counted - hit) <= {0, 1}
        if not (is_share and np.allclose(together, (hit @ counts / (counted @ counts))[..., 0])):
            raise ValueError("a Rate's hits must be some of the rows of its support. Use Metric")


def _shares(figure: Metric) -> Array:
    if not isinstance(figure, Rate):
        return np.zeros((2, CELLS))
    one_row = as_histogram(np.eye(CELLS)[..., None])
    return np.array([figure.hits(one_row), figure.support(one_row)], float)


def _worded(metric: Metric) -> Metric:
    metric.column = metric.column or metric.name.removesuffix("_gap")
    metric.figure = metric.figure or metric.column.replace("_", " ")
    metric.heading = metric.heading or metric.figure[0].upper() + metric.figure[1:]
    metric.title = metric.title or f"{metric.heading} gap"
    metric.short, metric.meaning = metric.short or metric.title, metric.meaning or metric.figure
    return metric


def balanced_accuracy(classes: Tally) -> float:
    """The mean recall over the classes that have rows."""
    present = classes.rows > 0
    return float(classes.rates()[present].mean()) if present.any() else np.nan
