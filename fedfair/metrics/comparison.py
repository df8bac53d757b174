"""Compares two models on every metric of a run, with intervals and noise floors.

A noise floor is the gap that chance alone would give to a model that treats all groups alike.
"""

import numpy as np

from fedfair.base.arrays import Array
from fedfair.metrics.gaps import SELECTION, Metrics
from fedfair.metrics.intervals import Cells, Interval, errors, gain_interval, gap_intervals
from fedfair.metrics.moments import Moments
from fedfair.metrics.noise import noise_floor, noise_floor_of
from fedfair.metrics.tabulator import Rules
from fedfair.metrics.tally import Tally

OVERALL = ("accuracy", "auroc")  # measures of everyone's rows that get a verdict


def counting(moments: Moments, rules: Rules) -> Array:
    """Which cells count toward a gap, for each model. The last attribute is everyone."""
    units, rows = np.moveaxis(moments.units, -1, 0), moments.units[-1, SELECTION, 0, 0]
    return np.moveaxis(rules.estimable(units, rows), 0, -1)


def judge(moments: Moments, rules: Rules) -> tuple[Array, Array]:
    """The intervals for the change from the first model to the second.

    Returns:
        Those of the gaps by (attribute, metric), and those of everyone's accuracy and AUROC if the
        run has them. The last axis of each has the fields of an `Interval`.
    """
    metrics, present, cells = rules.metrics, counting(moments, rules), Cells.of(moments)
    attributes = np.arange(len(present) - 1)
    gaps = np.empty((len(attributes), len(metrics.names), len(Interval._fields)))
    for (_, binomial), alike in _alike(metrics).items():
        figures = np.array([metrics.figures_of[metrics.names[at]] for at in alike])
        cases = attributes.repeat(len(alike))[:, None], np.tile(figures, (len(attributes), 1))
        found = gap_intervals(cells.at(*cases), present[cases], binomial)
        gaps[:, alike] = np.reshape(found, (len(attributes), len(alike), gaps.shape[-1]))
    overall = [
        gain_interval(cells.at(-1, [at], slice(1))) if present[-1, at, 0].all() else Interval()
        for at in overall_figures(metrics)
    ]
    return gaps, np.array(overall)


def _alike(metrics: Metrics) -> dict[tuple[int, bool], list[int]]:
    """The gaps that can be judged together: by their number of measures, and if those are rates."""
    found: dict[tuple[int, bool], list[int]] = {}
    for at, name in enumerate(metrics.names):
        figures = metrics.figures_of[name]
        found.setdefault((len(figures), _is_rate(metrics, figures)), []).append(at)
    return found


def overall_figures(metrics: Metrics) -> list[int]:
    """The indices of accuracy and AUROC among the measures, where the run has them."""
    return [metrics.columns.index(name) for name in OVERALL if name in metrics.columns]


def level_figures(metrics: Metrics) -> list[int]:
    """The measures whose own level gets a verdict: OVERALL, and any that say what is better."""
    usual = overall_figures(metrics)
    return usual + [at for at in metrics.directed if at not in usual]


def judge_with_levels(moments: Moments, rules: Rules) -> tuple[Array, Array]:
    """As `judge`, but the second has an interval for each of `level_figures`."""
    gaps, overall = judge(moments, rules)
    if further := level_figures(rules.metrics)[len(overall) :]:
        cells, present = Cells.of(moments[-1:]), counting(moments, rules)[-1, :, 0]
        levels = [
            judge_level(cells, (0, at, 0), rules.metrics) if present[at].all() else Interval()
            for at in further
        ]
        overall = np.array([*overall, *levels])
    return gaps, overall


def judge_level(cells: Cells, cell: tuple[int, int, int], metrics: Metrics) -> Interval:
    """The interval for one (attribute, measure, group). A benefit above 0 is for the better."""
    attribute, figure, group = cell
    found = gain_interval(cells.at(attribute, [figure], slice(group, group + 1)))
    if metrics.figures[figure].better == "lower":
        return found._replace(benefit=-found.benefit, low=-found.high, high=-found.low)
    return found


def compared_noise_floors(moments: Moments, rules: Rules) -> Array:
    """The second model's noise floors, by (attribute, metric)."""
    present, values = counting(moments, rules)[..., 1], np.nan_to_num(moments.values()[..., 1])
    tally = Tally(values * moments.effective[..., 1], moments.effective[..., 1]).keep(present)
    return noise_floors(
        rules.metrics, tally[:-1], errors(Cells.of(moments), binomial=False)[..., 1]
    )


def noise_floors(metrics: Metrics, counted: Tally, spreads: Array | None = None) -> Array:
    """The gap that chance alone would give, by (attribute, metric).

    `spreads` has the standard errors, which are needed for measures that are not rates.
    """
    found, counted = np.empty((len(counted.hits), len(metrics.names))), counted.evened()
    for attribute, gap in np.ndindex(found.shape):
        cells = attribute, metrics.figures_of[metrics.names[gap]]
        if _is_rate(metrics, cells[1]):
            found[attribute, gap] = noise_floor(counted.hits[cells], counted.totals[cells])
        else:
            assert spreads is not None
            found[attribute, gap] = noise_floor_of(spreads[cells], counted.totals[cells] > 0)
    return found


def _is_rate(metrics: Metrics, figures: list[int]) -> bool:
    return not set(figures) & set(metrics.scored)
