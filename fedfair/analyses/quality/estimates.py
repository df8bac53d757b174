"""The one estimate of each figure: from the test rows of all seeds together."""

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
    """Some parties' comparisons as one, with what the sites among them left out of it."""

    paired: ModelComparison
    withheld: Withheld
    # By (attribute, metric): the gap is that of a secure sum's groups, withheld ones and all.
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
        """`first` has, for each party, a comparison whose second model is this one's first.

        One that it lacks was compared with itself. They are pooled `among` some, or else all.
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
        """The second model's gaps, but for those that withheld rows could move beyond noise."""
        least, most = self.withheld.reach(self.paired.moments.tally(1))
        unsure = (most - least > 2 * self.paired.noise_floors + 1e-9) & ~self.complete
        return np.where(unsure, np.nan, self.paired.gaps[..., 1])


@dataclass
class Estimated:
    """One model. A party that has no baseline has compared the model with itself."""

    parties: dict[str, ModelComparison | Judgement]  # the latter, of a site that sends no count
    compared: list[str]  # the parties that have a baseline
    everyone: Pooling
    against: Pooling | None  # of the compared parties alone

    @property
    def with_pool(self) -> dict[str, ModelComparison | Judgement]:
        return self.parties | {POOLED: self.everyone.paired}

    @property
    def counted(self) -> dict[str, ModelComparison]:
        """Those of `with_pool` that have counts."""
        return {
            party: each
            for party, each in self.with_pool.items()
            if isinstance(each, ModelComparison)
        }


class Estimates(Analysis):
    """Shares an `Estimated` for each model and what-if, by its first job."""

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
        """As `groups`, but pooled over the parties that have a baseline, if some have none."""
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
        """Each column of `groups`, by (party, attribute, group) with everyone last."""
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
        """Fill in the levels that sites send beside the sums, with their intervals."""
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
        """By (attribute, group, figure): the value, its interval and its rows, if it has enough."""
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
        """Among the groups of the DP gap, if the outcomes of all those are known."""
        present = counting(paired.moments, self.study.rules())[:-1, SELECTION, :, 1]
        return outcome_gap(paired.moments.values()[:-1, -1, :, 1], present)


def outcome_gap(rates: Array, present: Array) -> Array:
    gaps = rates.max(axis=-1, where=present, initial=0) - rates.min(
        axis=-1, where=present, initial=1
    )
    return np.where(present.sum(axis=-1) > 1, gaps, np.nan)
