"""The main estimate of each measure and gap, from the test rows of all seeds together.

Each party sends a `ModelComparison` of each model with its baseline. This module pools them, makes
the tables of measures and gaps, and leaves the pooled results for later analyses.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from msgspec.structs import replace

from fedfair.analyses.base import Analysis, Tested, seeds_of
from fedfair.analyses.frames import columns, long, name_groups, stack
from fedfair.analyses.outputs import RunOutputs
from fedfair.analyses.quality.model_comparison import (
    Judgement,
    ModelComparison,
    followed_figures,
    pooled,
)
from fedfair.analyses.quality.risks import CURVE_HEADER, SLOPE_COLUMNS, Risks, decision_curves
from fedfair.analyses.quality.withheld import Withheld
from fedfair.base.arrays import Array
from fedfair.data.rows import POOLED
from fedfair.metrics.bars import merged
from fedfair.metrics.comparison import counting, level_figures
from fedfair.metrics.gaps import ACCURACY, SELECTION, Metrics
from fedfair.metrics.intervals import Interval
from fedfair.party.context import PartyContext
from fedfair.party.folds import Folds, in_turn, with_cut
from fedfair.protocol.jobs import STANDALONE, TWIN, Job


@dataclass
class Pooling:
    """Several parties' comparisons added into one, with an account of what sites withheld.

    Attributes:
        paired: The pooled comparison.
        withheld: Bounds on how far the withheld rows could move its gaps.
        complete: Shaped (attribute, metric). True where the gap was computed from a secure sum
            before any group was withheld, so that no rows are missing from it.
    """

    paired: ModelComparison
    withheld: Withheld
    complete: Array

    @classmethod
    def of(
        cls,
        parties: Mapping[str, ModelComparison],
        first: Mapping[str, ModelComparison],
        found: RunOutputs,
        metrics: Metrics,
        among: Iterable[str] | None = None,
    ) -> "Pooling":
        """Pool the parties' comparisons.

        Args:
            parties: Each party's comparison. If one is called `POOLED`, only that is used.
            first: For each party, another comparison whose second model is the first model here. It
                supplies that model's histogram of scores, since a comparison carries only its
                second model's. A party that is missing has compared one model with itself.
            found: The run's outputs.
            metrics: The metrics that the comparisons were made with.
            among: The parties to pool. By default, all.
        """
        rules = found.study.rules(metrics)
        own, counts, bars = [], None, []
        for party in [POOLED] if POOLED in parties else among or parties:
            each = parties[party]
            if each.counts is not None:
                before = first.get(party, each)
                both = np.array([before.counts, each.counts])
                bars.append((before.bars, each.bars))
                counts = both if counts is None else counts + both
            own.append(replace(each, counts=None, bars=None, people=None))
        paired = pooled(
            own, counts, rules, [merged(side) for side in zip(*bars, strict=True)] or [None, None]
        )
        shown = [(each.moments.tally(1), each.withheld.get("moments")) for each in own]
        withheld, complete = (
            Withheld(shown, found.study, rules),
            np.zeros(paired.noise_floors.shape, bool),
        )
        paired.withheld = {"moments": withheld.cells.max(axis=0)}
        if POOLED in parties and own[0].gaps.size:
            complete = np.isfinite(own[0].gaps[..., 1])
            paired.gaps[complete] = own[0].gaps[complete]
            paired.noise_floors[complete] = own[0].noise_floors[complete]
        return cls(paired, withheld, complete)

    def levels(self) -> Array:
        """Return the second model's pooled gaps, shaped (attribute, metric).

        A gap is NaN if withheld rows leave it open by more than twice its noise floor, which is the
        gap that chance alone would give.
        """
        least, most = self.withheld.reach(self.paired.moments.tally(1))
        unsure = (most - least > 2 * self.paired.noise_floors + 1e-9) & ~self.complete
        return np.where(unsure, np.nan, self.paired.gaps[..., 1])


@dataclass
class Estimated:
    """All the estimates for one model: each party's, and the pooled ones.

    Attributes:
        parties: Each party's comparison of the model with its baseline, or with itself if it has no
            baseline. A site that sends no counts has only a `Judgement`.
        compared: The parties that have a baseline.
        everyone: The pool of all parties.
        against: The pool of only the `compared` parties, or None if there are none.
    """

    parties: dict[str, ModelComparison | Judgement]
    compared: list[str]
    everyone: Pooling
    against: Pooling | None

    @property
    def with_pool(self) -> dict[str, ModelComparison | Judgement]:
        """Each party's comparison, and the pooled one under the name `POOLED`."""
        return self.parties | {POOLED: self.everyone.paired}

    @property
    def counted(self) -> dict[str, ModelComparison]:
        """The entries of `with_pool` that have counts, and not only verdicts."""
        return {
            party: each
            for party, each in self.with_pool.items()
            if isinstance(each, ModelComparison)
        }


class Estimates(Analysis):
    """Makes the tables `groups`, `performance`, `compared_groups` and `decision_curves`.

    For later analyses it leaves an `Estimated` in `found.shared["estimates"]` for each model, under
    the job of its first seed. That includes each what-if, a model that is retrained without some
    parties.
    """

    def covers(self, job: Job) -> bool:
        return job.model != TWIN

    def compare(self, party: PartyContext, final: Mapping[Job, Tested]) -> ModelComparison | None:
        if not (own := seeds_of(party.job, final)):
            return None
        sides = seeds_of(party.job.baseline, final) or own, own
        first, second = (in_turn(with_cut(e.said, e.model) for e in side) for side in sides)
        flagged = Folds.of(party.data).tabulator(self.study.metrics).flagged(second)
        return replace(
            ModelComparison.of(party, first, second, self.study.metrics), flagged=flagged
        )

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        models: dict[Job, Estimated] = {}
        risks: dict[Job, dict[str, Risks]] = {}  # of the models in the main tables, by party
        whole, metrics = dict(found.comparisons(self.name)), self.study.metrics
        for job, parties in whole.items():
            first: Mapping[str, ModelComparison] = (
                whole.get(job.baseline, {}) if job.baseline else {}
            )
            compared = [party for party in parties if party in first]
            everyone = Pooling.of(parties, first, found, metrics)
            against = everyone if len(compared) == len(parties) else None
            if compared and not against:
                against = Pooling.of(parties, first, found, metrics, among=compared)
            brief: dict[str, ModelComparison | Judgement] = {}
            for party, each in parties.items():
                brief[party] = each
                if isinstance(each, ModelComparison):
                    brief[party] = replace(each, counts=None, bars=None, flagged=None, people=None)
                    if job.audited and party != POOLED:
                        risks.setdefault(job, {})[party] = Risks.of(each, self.study, job.model)
            if job.audited:
                risks.setdefault(job, {})[POOLED] = Risks.of(everyone.paired, self.study, job.model)
            models[job] = Estimated(brief, [p for p in compared if p != POOLED], everyone, against)
        found.shared[self.name] = models
        frames = [self._frames(job.model, models[job], own, found) for job, own in risks.items()]
        groups, performance = (
            pd.concat(each, ignore_index=True) for each in zip(*frames, strict=True)
        )
        curves = (decision_curves(job.model, own, self.study) for job, own in risks.items())
        return {
            "groups": groups,
            "performance": performance,
            "compared_groups": self._compared_groups(models, groups, found),
            "decision_curves": stack(curves, CURVE_HEADER),
        }

    def _compared_groups(
        self, models: Mapping[Job, Estimated], groups: pd.DataFrame, found: RunOutputs
    ) -> pd.DataFrame:
        """Make rows like those of `groups`, pooled over only the parties that have a baseline.

        The table is empty if all parties have one, or none.
        """
        frames = []
        for job, each in models.items():
            if job.audited and each.against and each.against is not each.everyone:
                paired = each.against.paired
                risks = Risks.of(paired, self.study, job.model)
                values = self._columns({POOLED: paired}, {POOLED: risks})
                frames.append(self._groups(job.model, [POOLED], values, found))
        alone = groups[(groups["model"] == STANDALONE) & (groups["party"] == POOLED)]
        return pd.concat([alone, *frames], ignore_index=True) if frames else groups[:0]

    def _columns(
        self, by_party: Mapping[str, ModelComparison], risks: Mapping[str, Risks]
    ) -> dict[str, Array]:
        """Return each column of `groups`, shaped (party, attribute, group), with everyone last."""
        metrics = self.study.metrics
        figures = np.array([self._figures(each) for each in by_party.values()])
        values = {"rows": figures[..., 0, 3].astype(int)}
        for at, name in enumerate(metrics.columns):
            values |= columns([name, f"{name}_low", f"{name}_high"], figures[..., at, :3])
        values |= {
            f"sensitivity{end}": values[f"true_positive_rate{end}"] for end in ("", "_low", "_high")
        }
        if self.study.rules().weighted:
            weights = [each.moments.totals[:, SELECTION, :, 1] for each in by_party.values()]
            values["weighted_rows"] = np.where(values["rows"] > 0, weights, np.nan)
        if not self.schema.classes and SLOPE_COLUMNS[0] not in values:  # a user's may have the name
            values |= columns(SLOPE_COLUMNS, np.array([risks[party].slopes for party in by_party]))
        return values

    def _groups(
        self, model: str, parties: Iterable[str], values: Mapping[str, Array], found: RunOutputs
    ) -> pd.DataFrame:
        axes = {"model": model, "party": parties} | found.group_axes
        groups = long(axes, {name: each[:, :-1] for name, each in values.items()})
        return name_groups(groups[groups["rows"] > 0], self.schema)

    def _frames(
        self, model: str, estimated: Estimated, risks: Mapping[str, Risks], found: RunOutputs
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The model's rows of `groups` and of `performance`."""
        metrics, by_party, counted = self.study.metrics, estimated.with_pool, estimated.counted
        about, values = {"model": model, "party": by_party}, self._columns(counted, risks)
        groups = self._groups(model, counted, values, found)
        everyone = pd.DataFrame({name: each[:, -1, 0] for name, each in values.items()}, [*counted])
        everyone["rows"] = everyone["rows"].where(everyone["rows"] > 0)
        everyone = everyone.reindex(np.repeat([*by_party], len(found.attributes)))
        overall = {name: everyone[name].to_numpy() for name in values}
        if len(counted) < len(
            by_party
        ):  # a site sends no count, but its verdicts have these levels
            for at, name in enumerate(metrics.columns[each] for each in level_figures(metrics)):
                levels = [Interval(*each.overall[at]).after for each in by_party.values()]
                overall[name] = np.repeat(levels, len(found.attributes))
            self._add_followed(overall, by_party)
        found_gaps = Interval(
            *np.moveaxis(np.array([each.gaps for each in by_party.values()]), -1, 0)
        )
        gaps = np.array([*np.asarray(found_gaps.after)[:-1], estimated.everyone.levels()])
        overall |= columns(metrics.names, gaps)
        for suffix, end in (("_low", found_gaps.after_low), ("_high", found_gaps.after_high)):
            overall |= columns(metrics.names, np.where(np.isnan(gaps), np.nan, end), suffix)
        if not self.schema.classes:
            outcome_gaps = {party: self._outcome_gap(each) for party, each in counted.items()}
            outcome_gaps[POOLED][estimated.everyone.complete[:, 0]] = np.nan
            unknown = np.full(len(found.attributes), np.nan)
            overall["outcome_gap"] = np.array([outcome_gaps.get(p, unknown) for p in by_party])
        return groups, long(about | {"attribute": found.attributes}, overall)

    def _add_followed(
        self, overall: dict[str, Array], by_party: Mapping[str, ModelComparison | Judgement]
    ) -> None:
        """Fill in the overall measures, with intervals, that sites send beside a secure sum."""
        names = [self.study.metrics.columns[at] for at in followed_figures(self.study.rules())]
        owners = np.repeat(np.arange(len(by_party)), len(self.schema.attributes))
        for at, own in enumerate(by_party.values()):
            if isinstance(own, Judgement) and own.levels is not None:
                figures = dict(zip(names, own.levels, strict=True))
                if "true_positive_rate" in figures:
                    figures["sensitivity"] = figures["true_positive_rate"]
                for name, level in figures.items():
                    for end, value in zip(("", "_low", "_high"), level, strict=True):
                        overall[name + end] = np.where(owners == at, value, overall[name + end])

    def _figures(self, paired: ModelComparison) -> Array:
        """Return each measure's value, the two ends of its interval, and its number of rows.

        The shape is (attribute, group, measure, 4). With too few rows, the first three are NaN.
        """
        moments, found = paired.moments, []
        enough = self.study.rules().enough(moments.units[..., 1])
        for at in range(len(self.study.metrics.figures)):
            own, values = moments[:, at], paired.level(at, self.study.metrics)
            shown, listed = enough[:, at], own.units[..., 1] >= self.experiment.groups.min_rows
            meant = at == ACCURACY or not self.schema.classes
            found.append(
                np.dstack(
                    [np.where(shown[..., None] & meant, values, np.nan), own.rows[..., 1] * listed]
                )
            )
        return np.stack(found, axis=2)

    def _outcome_gap(self, paired: ModelComparison) -> Array:
        """Return the gap in the recorded outcome, among the groups that `dp_gap` compares.

        It is NaN unless the outcome rate of each of those groups is known.
        """
        present = counting(paired.moments, self.study.rules())[:-1, SELECTION, :, 1]
        return outcome_gap(paired.moments.values()[:-1, -1, :, 1], present)


def outcome_gap(rates: Array, present: Array) -> Array:
    """Return the highest less the lowest of `rates`, among the groups that are `present`.

    The last axis of both arrays is the group. The gap is NaN unless two or more are present.
    """
    gaps = rates.max(axis=-1, where=present, initial=0) - rates.min(
        axis=-1, where=present, initial=1
    )
    return np.where(present.sum(axis=-1) > 1, gaps, np.nan)
