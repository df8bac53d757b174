"""A model's measures and their intervals under a privacy budget, where every count has noise.

No group is left out for being noisy. Its interval widens instead, as does that of every gap.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from fedfair.analyses.frames import long, name_groups
from fedfair.analyses.joining.served import HEADER, HIGHEST_CUT
from fedfair.analyses.quality.model_comparison import ModelComparison
from fedfair.base.arrays import Array
from fedfair.base.table_rows import marked
from fedfair.data.rows import POOLED
from fedfair.metrics import noisy_ratios
from fedfair.metrics.comparison import level_figures
from fedfair.metrics.definitions import RecordedOutcome
from fedfair.metrics.gaps import ACCURACY, FALSE_POSITIVE, SELECTION, TRUE_POSITIVE
from fedfair.metrics.intervals import Z_CONFIDENCE, Interval
from fedfair.metrics.metric import Metric, Rate
from fedfair.metrics.moments import Moments
from fedfair.metrics.noise import noise_floor_of
from fedfair.metrics.noisy_ratios import Ratios
from fedfair.metrics.risk import Calibration
from fedfair.party.study import Study
from fedfair.protocol.noisy import Noisy

SURE = 4.0  # standard deviations of the noise, beyond which a difference is taken as real


class NoisyAudit:
    """Computes one model's measures, gaps and net benefit from noisy counts.

    Its arrays are shaped (attribute, group), with everyone last, unless they say otherwise.

    Args:
        counts: The noisy counts of one site, or the total of all, under the names that sites give
            them, such as "outcomes" and "outcomes overall".
        study: The run's settings, schema and metrics.
    """

    def __init__(self, counts: Mapping[str, Noisy], study: Study) -> None:
        self._counts, self._study = counts, study
        sizes = [*(len(each.groups) for each in study.schema.attributes), 1]
        self._exists = np.arange(study.schema.group_count) < np.array(sizes)[:, None]

    def paired(self) -> ModelComparison:
        """Return the measures and gaps as a `ModelComparison`, from which the tables are made.

        There is no baseline under a budget, so the model is on both sides.
        """
        ratios, present, metrics = self._figures, self._present, self._study.metrics
        values, (low, high) = ratios.values(), ratios.ends()
        totals = present * ratios.totals.clip(1)
        units = present * totals.clip(self._study.experiment.groups.min_rows)
        hits, totals, units = (
            np.stack([each] * 2, -1) for each in (values * totals, totals, units)
        )
        unused = np.zeros((*values.shape, 2, 4, 4)), np.zeros((*values.shape, 1, 2))
        errors, gaps, floors = (high - low) / (2 * Z_CONFIDENCE), [], []
        for attribute in range(len(present) - 1):
            for figures in metrics.figures_of.values():
                at = attribute, figures
                gaps.append(_level(*noisy_ratios.gap(ratios.at(*at), present[at])))
                floors.append(noise_floor_of(errors[at], present[at]))
        levels = np.where(present, [values, low, high], np.nan)
        return ModelComparison(
            Moments(hits, totals, units, *unused),
            "test",
            np.reshape(gaps, (len(present) - 1, len(metrics.names), -1)),
            np.array([_level(*levels[:, -1, at, 0]) for at in level_figures(metrics)]),
            np.reshape(floors, (len(present) - 1, -1)),
            None,
            ends=np.stack([low, high], axis=-1),
        )

    def skill(self, labels: Noisy) -> pd.DataFrame:
        """Return one row that says how much better than a guess the model is, with an interval.

        That is its sensitivity less its false positive rate (Youden 1950) or, with more than two
        classes, its accuracy less the share of the commonest. `labels` counts the rows of each
        class.
        """
        if self._study.schema.classes:
            accuracy = self._figures.at(-1, ACCURACY, 0)
            commonest = np.eye(len(labels.counts))[labels.counts.argmax()]
            guess = Ratios.of_cells(
                labels.counts, np.array(labels.variance), commonest, np.ones(len(commonest))
            )
            rates = Ratios(*np.stack([accuracy, guess], axis=-1))
        else:
            rates = self._figures.at(-1, [TRUE_POSITIVE, FALSE_POSITIVE], 0)
        most = noisy_ratios.differences(rates, Z_CONFIDENCE)
        found = -np.diff(rates.values())[0], -most[1, 0], most[0, 1]
        return pd.DataFrame([found], columns=["skill", "low", "high"])

    def served(self, risk_at_cut: float) -> pd.DataFrame:
        """Make rows of the table `served`, with each group's net benefit and no verdict.

        `risk_at_cut` is the threshold as a probability, which sets the cost of a false alarm. If
        the label has more than two values, the measure is accuracy.
        """
        if self._study.schema.classes:
            measure, ratios = "accuracy", self._figures.at(np.s_[:], ACCURACY)
            cases = np.full(self._exists.shape, np.nan)
        else:
            risk = min(risk_at_cut, HIGHEST_CUT)
            worth = np.array([0, -risk / (1 - risk), 0, 1])
            measure, ratios = "net_benefit", self._ratios("outcomes", worth, np.ones(4))
            cases = self._figures.totals[:, TRUE_POSITIVE].clip(0).round()
        low, high = ratios.ends()
        values = {"rows": ratios.totals.clip(1).round(), "cases": cases, "joined": ratios.values()}
        values |= {"joined_low": low, "joined_high": high, "kept": self._present[:, ACCURACY]}
        attributes, groups = self._study.schema.attributes, range(self._exists.shape[1])
        everyone = long(
            {"attribute": POOLED, "group": POOLED}, {k: v[-1, 0] for k, v in values.items()}
        )
        by_group = long(
            {"attribute": [each.name for each in attributes], "group": groups},
            {name: each[:-1] for name, each in values.items()},
        )
        frame = marked(pd.concat([everyone, name_groups(by_group, self._study.schema)]), "kept")
        frame = frame.assign(party=POOLED, measure=measure, verdict="not estimable")
        return frame.reindex(columns=["model", *HEADER.split(), "joined_low", "joined_high"])

    @cached_property
    def _figures(self) -> Ratios:
        """Each measure, shaped (attribute, measure, group). NaN if the counts cannot give it."""
        each = [self._figure(*figure) for figure in enumerate(self._study.metrics.figures)]
        return Ratios(*np.stack(each, axis=2))

    @cached_property
    def _present(self) -> Array:
        """Which cells are kept: all but those that are surely too small, despite the noise."""
        ratios, floors = self._figures, self._study.experiment.groups
        noise = (ratios.square + self._clustering * ratios.totals.clip(0)).clip(0)
        most = ratios.totals + SURE * np.sqrt(noise)
        rows = ACCURACY if self._study.schema.classes else SELECTION
        large = most[:, [rows]] > floors.min_share * ratios.totals[-1, rows, 0]
        return self._exists[:, None] & (most >= floors.min_rows) & large

    def _figure(self, at: int, figure: Metric) -> Ratios:
        metrics = self._study.metrics
        hit, counted = metrics.hit[at], metrics.counted[at]
        if self._study.schema.classes:  # every row has the label 1, and is right if it is flagged
            if at in (SELECTION, ACCURACY):
                return self._ratios("outcomes", hit[2:4], counted[2:4])
        elif at == SELECTION:
            return self._ratios("flagged", hit[:2], counted[:2])
        elif type(figure) is RecordedOutcome:
            return self._ratios("recorded", hit[:4:2], counted[:4:2])
        elif isinstance(figure, Rate):
            return self._ratios("outcomes", hit[:4], counted[:4])
        elif type(figure) is Calibration and "errors" in self._counts:
            return self._calibration()
        return Ratios(*np.full((len(Ratios._fields), *self._exists.shape), np.nan))

    def _ratios(self, kind: str, hit: Array, counted: Array) -> Ratios:
        return Ratios.of_cells(*self._reconciled(kind), hit, counted, self._clustering)

    def _calibration(self) -> Ratios:
        """Return the mean predicted risk less the recorded rate.

        A row's error is at most 1, so the sum of errors bounds the sum of their squares, and with
        it the sampling variance.
        """
        (errors, noise), (outcomes, rows_noise) = map(self._reconciled, ("errors", "outcomes"))
        sampling = self._clustering * (errors.clip(0).sum(axis=-1) + 1)
        excess, rows = errors[..., 0] - errors[..., 1], outcomes.sum(axis=-1)
        return Ratios(
            *np.broadcast_arrays(excess, rows, 2 * noise + sampling, 0, 4 * rows_noise, -1)
        )

    def _reconciled(self, kind: str) -> tuple[Array, Array]:
        """Adjust the groups' counts by least squares to add up to everyone's.

        Returns the counts and the variance of their noise. The adjustment also takes some noise off
        the groups, but their variance is left as it was, to be safe.
        """
        by_group, overall = self._counts[kind], self._counts[f"{kind} overall"]
        cells = np.pad(self._exists[:-1], ((0, 0), (1, 0)), constant_values=True)[..., None]
        sums = np.array([*(by_group.counts * cells).sum(axis=1), overall.counts])
        weights = 1 / np.append(cells.sum(axis=(1, 2)) * by_group.variance, overall.variance)
        everyone = np.average(sums, axis=0, weights=weights)
        groups = by_group.counts + ((everyone - sums[:-1]) / cells.sum(axis=1))[:, None]
        counts = np.concatenate([groups[:, 1:], np.broadcast_to(everyone, groups[:1, 1:].shape)])
        noise = np.append(np.full(len(groups), by_group.variance), 1 / weights.sum())
        return counts, noise[:, None]

    @cached_property
    def _clustering(self) -> float:
        """The factor by which sampling variances grow because a person has several rows.

        At worst a person's rows are all alike, so it is the mean number of rows a person. It is 1
        unless that mean is surely above 1, despite the noise.
        """
        people = self._counts["people"]
        rows, units = people.at_least_one
        return rows / max(units, people.deviation) if rows - units > SURE * people.deviation else 1


def _level(value: float, low: float, high: float) -> Interval:
    """Make an `Interval` that has only the model's own value, with no baseline."""
    return Interval(after=value, after_low=low, after_high=high)
