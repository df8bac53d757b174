"""How does each model do at each party, seed by seed?"""

from functools import cache, reduce
from operator import add
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from msgspec.structs import replace

from fedfair.analyses.base import Analysis
from fedfair.analyses.frames import columns, long
from fedfair.analyses.outputs import RunOutputs
from fedfair.analyses.quality.estimates import Estimated, outcome_gap
from fedfair.analyses.quality.model_comparison import ModelComparison
from fedfair.analyses.quality.scores import Score, pool, untold, why_missing
from fedfair.analyses.quality.withheld import Withheld
from fedfair.base.arrays import Array, ratio
from fedfair.data.columns.scores import as_scored
from fedfair.data.rows import POOLED
from fedfair.data.schema import Schema
from fedfair.metrics.comparison import counting, noise_floors
from fedfair.metrics.gaps import (
    CORE,
    FALSE_POSITIVE,
    FURTHER,
    SELECTION,
    TRUE_POSITIVE,
    balanced_accuracy,
)
from fedfair.metrics.tally import Tally
from fedfair.party.context import Model, PartyContext
from fedfair.party.folds import with_cut
from fedfair.party.training import require_finite
from fedfair.protocol.jobs import STANDALONE, Job
from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import ByMetric, Counted, axes


class FinalMetrics(Counted):
    """A final model's counts by group and by class, its gaps and their noise floors.

    It is of one seed's test rows. `classes` counts the right predictions for each class of the
    label, from which balanced accuracy is computed.
    """

    stored_as: ClassVar[str] = "fedfair.analyses.performance:FinalMetrics"

    score: Score
    noise_floors: ByMetric  # of the core metrics
    classes: Annotated[Tally, axes("class")]  # rows rightly predicted, and in all
    balanced_accuracy: float

    @classmethod
    def of_all_seeds(cls, paired: ModelComparison, schema: Schema) -> Self:
        """Build one from the comparison over all seeds.

        Under a privacy budget that is all there is, since sites send no counts for a single seed.
        """
        tally, classes = paired.moments.tally(1), Tally(*np.zeros((2, 0)))
        if not schema.classes:
            both = tally[-1, [FALSE_POSITIVE, TRUE_POSITIVE], 0]
            classes = Tally(np.array([both.totals[0] - both.hits[0], both.hits[1]]), both.totals)
        return cls(Score(tally, paired.gaps[..., 1], "test", None), np.zeros(0), classes, np.nan)

    def release(self, policy: Policy) -> Self:
        assert self.score.counting is not None
        hidden = policy.steps(self.score.counting, "test")[:, : len(CORE)] > 0
        shown = policy.shows_accuracy(self.classes.rows.sum())
        return replace(
            self._without_rare_classes(policy),
            score=self.score.release(policy),
            noise_floors=np.where(hidden, self.noise_floors.round(2), self.noise_floors),
            balanced_accuracy=self.balanced_accuracy if shown else np.nan,
        )

    def summand(self, policy: Policy) -> "FinalMetrics":
        return FinalMetrics(self.score.summand(policy), np.zeros(0), self.classes, 0.0)

    def totalled(self, policy: Policy) -> Self:
        shown = self._without_rare_classes(policy)
        return replace(shown, score=self.score.totalled(policy), balanced_accuracy=np.nan)

    def _without_rare_classes(self, policy: Policy) -> Self:
        withheld = policy.withheld_classes(self.classes.rows, "test")
        return replace(self, classes=self.classes.keep(~withheld), withheld={"classes": withheld})


class Performance(Analysis):
    """Makes the tables `metrics` and `benefits`, which have a row for each seed.

    The table called `performance`, which joins all seeds, is made by `Estimates`.
    """

    after = ("estimates",)

    def measure(self, party: PartyContext, model: Model) -> FinalMetrics:
        test = party.sample("test")
        require_finite((said := with_cut(model.say(test), model)).margins, party)
        right = (said.margins > 0) == (True if self.schema.classes else test.labels)
        layers = [right, None]
        if (weights := test.weights) is not None:
            layers = [right * weights, weights, None, weights**2]
        sums = [np.bincount(test.labels + 1, w, self.schema.logits + 1)[1:] for w in layers]
        if weights is not None:  # even of no rows, whose sums would be integers
            sums = [each.astype(float) for each in sums]
        score = Score.of(party.tabulator("test", self.study.metrics, everyone=True), said, "test")
        return self._summed_up(score, Tally(*sums))

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        gaps, estimated = self.study.metrics.names, found.shared["estimates"]
        jobs = (
            job
            for job, has in found.measured.items()
            if job.audited and (self.name in has or job in estimated)
        )
        metrics = pd.concat([self._frame(job, found) for job in jobs], ignore_index=True)

        @cache
        def why(gap: str, model: str, pooled: bool) -> str:
            hidden = ", or sites withhold too many rows" * (pooled and self._at_sites)
            return (
                f"{gap}: {untold(gap, self.study, model) or why_missing(gap, self.study) + hidden}"
            )

        missing = zip(
            metrics["model"], metrics["party"], metrics[gaps].isna().to_numpy(), strict=True
        )
        notes = [
            "; ".join(why(gap, model, party == POOLED) for gap in np.compress(row, gaps))
            for model, party, row in missing
        ]
        return {"metrics": metrics.assign(note=notes), "benefits": benefits(metrics, gaps)}

    def _summed_up(self, score: Score, classes: Tally) -> FinalMetrics:
        core = score.tally[:-1, :FURTHER].keep(np.asarray(score.counting)[:, :FURTHER] > 0)
        return FinalMetrics(
            score, noise_floors(self.study.metrics.core, core), classes, balanced_accuracy(classes)
        )

    def _frame(self, job: Job, found: RunOutputs) -> pd.DataFrame:
        estimated: Estimated = found.shared["estimates"][Job(0, job.model)]
        metrics, by_party = self.study.metrics, found.of_job(self.name, job)
        if not by_party:
            by_party[POOLED] = FinalMetrics.of_all_seeds(estimated.everyone.paired, self.schema)
        by_party[POOLED] = self._pooled(by_party)
        wholes = [estimated.counted[party] for party in by_party]
        everyone = list(map(self._over_all_folds, by_party.values(), wholes))
        tally = Tally.stacked([each.score.tally for each in everyone])
        rows, rates = tally.rows[:, -1, SELECTION, 0], tally.rates()
        units = np.array([each.moments.units[-1, ..., 1] for each in wholes])
        enough = self.study.rules().enough(units)[..., 0]
        figures = columns(metrics.columns, np.where(enough, rates[:, -1, :, 0], np.nan))
        overall: dict[str, Any] = {
            "rows": [int(count) or np.nan for count in rows],
            "accuracy": figures.pop("accuracy"),
            "balanced_accuracy": [each.balanced_accuracy for each in everyone],
        }
        values = {name: np.repeat(each, len(found.attributes)) for name, each in overall.items()}
        values |= columns(metrics.names, gaps := np.array([each.score.gaps for each in everyone]))
        # A noise floor falls as the root of the rows.
        tested = np.array([each.moments.units[-1, SELECTION, 0, 1] for each in wholes])
        floors = (
            np.array([each.noise_floors for each in wholes])
            * np.sqrt(ratio(tested, rows))[:, None, None]
        )
        floors[..., : len(CORE)] = [each.noise_floors for each in everyone]
        values |= columns(metrics.names, np.where(np.isnan(gaps), np.nan, floors), "_floor")
        if not self.schema.classes:
            figures["sensitivity"] = figures[metrics.columns[TRUE_POSITIVE]]
            cuts = found.of_job("cut", job)
            log_odds = np.array([cuts[p].log_odds if p in cuts else np.nan for p in by_party])
            figures["threshold"] = as_scored(self.study.score_of(job.model), log_odds)
            values |= {name: each.repeat(len(found.attributes)) for name, each in figures.items()}
            counted = np.array([self._counting(each)[:, SELECTION] for each in wholes]) & (
                tally.rows[:, :-1, SELECTION] > 0
            )
            values["outcome_gap"] = np.where(
                np.isnan(gaps[..., 0]), np.nan, outcome_gap(rates[:, :-1, -1], counted)
            )
        about = {"seed": job.seed, "model": job.model, "party": by_party}
        return long(about | {"attribute": found.attributes}, values)

    def _pooled(self, parties: dict[str, FinalMetrics]) -> FinalMetrics:
        scores, rules = [each.score for each in parties.values()], self.study.rules()
        everyone = self._summed_up(
            pool(scores, rules), reduce(add, (e.classes for e in parties.values()))
        )
        withheld = Withheld([(e.tally, e.withheld.get("tally")) for e in scores], self.study, rules)
        least, most = withheld.reach(everyone.score.tally)
        noise = np.nan_to_num(everyone.noise_floors).max(axis=-1, keepdims=True)
        everyone.score.gaps[most - least > 2 * noise + 1e-9] = np.nan
        if total := parties.get(POOLED):  # whose gaps were worked out before any was withheld
            np.copyto(everyone.score.gaps, total.score.gaps, where=np.isfinite(total.score.gaps))
        return everyone

    @property
    def _at_sites(self) -> bool:
        return not self.experiment.mode.offers("pooled rows")

    def _over_all_folds(self, seed: FinalMetrics, whole: ModelComparison) -> FinalMetrics:
        """Recompute one seed's gaps among the groups that have enough rows over all seeds.

        At real sites, and with `averaging` set to "gaps", a group needs enough rows in the seed
        itself, so nothing changes.
        """
        if self._at_sites or self.experiment.averaging == "gaps":
            return seed
        counted, own = seed.score.tally[:-1].keep(self._counting(whole)), seed.score
        gaps = self.study.metrics.gaps(counted.rates())
        score = replace(own, gaps=gaps, counting=counted.rows)
        same = np.array_equal(gaps[:, : len(CORE)], own.gaps[:, : len(CORE)], equal_nan=True)
        return replace(seed, score=score) if same else self._summed_up(score, seed.classes)

    def _counting(self, whole: ModelComparison) -> Array:
        return counting(whole.moments, self.study.rules())[:-1, ..., 1]


def benefits(metrics: pd.DataFrame, gaps: list[str]) -> pd.DataFrame:
    """Compare each model's rows of the table `metrics` with the baseline's, seed by seed.

    The sign is chosen so that positive is good: higher accuracy or AUROC, or a narrower gap.
    """
    keys, overall = (
        ["seed", "party", "attribute"],
        metrics.columns.intersection(["accuracy", "auroc"]),
    )
    alone = metrics[metrics["model"] == STANDALONE][[*keys, *overall, *gaps]]
    both = metrics[metrics["model"] != STANDALONE].merge(alone, on=keys, suffixes=("", "_alone"))
    gains = {name: both[name] - both[f"{name}_alone"] for name in overall}
    gains |= {gap: both[f"{gap}_alone"] - both[gap] for gap in gaps}
    return both[["seed", "model", "party", "attribute"]].assign(**gains)
