"""Did joining narrow or widen each gap, and raise or lower accuracy and AUROC?

A verdict is "better" or "worse" if the 95% interval of the change excludes 0, and otherwise
"unclear" or "not estimable". For a gap, "worse" means only wider. Whether anyone is harmed is the
question of `served`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fedfair.analyses.base import Analysis
from fedfair.analyses.frames import stack
from fedfair.analyses.outputs import RunOutputs
from fedfair.analyses.quality.estimates import Estimated, Pooling
from fedfair.analyses.quality.model_comparison import Judgement, ModelComparison
from fedfair.analyses.quality.scores import untold, why_missing
from fedfair.data.rows import POOLED
from fedfair.metrics.comparison import judge_level, level_figures
from fedfair.metrics.gaps import ACCURACY, SELECTION, Metrics
from fedfair.metrics.intervals import Cells, Interval
from fedfair.metrics.two_sample import discovered
from fedfair.party.study import Study
from fedfair.protocol.jobs import STANDALONE, Job

NO_LABELS = "the party has no labels to train a model of its own"
KEPT = "the site keeps its verdicts to itself"
UNACCOUNTED = "a site's own model is under no privacy budget, so only the site compares with it"
UNFOLLOWED = "the party followed too few people to the horizon"
NO_BASELINE = "there is no baseline to compare with"
Row = dict[str, Any]


class Verdicts(Analysis):
    """Makes the tables `verdicts`, `what_if` and `group_verdicts` from the pooled estimates.

    `verdicts` compares each model with the baseline, for each party and for the federation.
    `what_if` compares a model that is retrained without some parties with the original.
    """

    after = ("estimates",)

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        unlabelled = {party for party, each in found.introductions.items() if not each.labelled}
        unfollowed = (
            unlabelled - {*self.experiment.data.unlabelled} if self.experiment.data.time else set()
        )
        rows = [
            {"model": job.model, "without": ", ".join(job.without), "party": party}
            | row
            | self._untold(row, job, party, estimated)
            for job, estimated in found.shared["estimates"].items()
            if job.baseline
            for party in (POOLED, *found.parties)
            for row in self._rows(party, estimated, unfollowed)
        ]
        table = pd.DataFrame(rows)
        main = table[table["without"] == ""].rename(
            columns={"before": "standalone", "after": "joined"}
            | {f"after_{end}": f"joined_{end}" for end in ("low", "high")}
        )
        header = (
            "model party attribute metric benefit low high verdict detectable standalone joined"
        )
        what_if = (
            "model without party attribute metric benefit low high verdict detectable before after"
        )
        return {
            "verdicts": stack(
                [main.assign(discovery=_discoveries(main))],
                f"{header} joined_low joined_high noise_floor p_value discovery reason",
            ),
            "what_if": stack([table[table["without"] != ""]], f"{what_if} p_value reason"),
            "group_verdicts": self._group_verdicts(found),
        }

    def _group_verdicts(self, found: RunOutputs) -> pd.DataFrame:
        """Judge each group's change in the measures that say whether higher or lower is better."""
        rows, wanted = [], self.study.metrics.directed and not self.schema.classes
        for job, estimated in found.shared["estimates"].items():
            if wanted and job.audited and job.baseline:
                pool = {POOLED: (estimated.against or estimated.everyone).paired}
                for party, paired in (pool | estimated.counted | pool).items():
                    compared = estimated.against if party == POOLED else party in estimated.compared
                    about = {"model": job.model, "party": party}
                    rows += [about | row for row in self._group_rows(paired, bool(compared))]
        table = pd.DataFrame(rows).rename(columns={"before": "standalone", "after": "joined"})
        header = "model party attribute group metric standalone joined benefit low high verdict"
        return stack([table], header)

    def _group_rows(self, paired: ModelComparison, compared: bool) -> Iterator[Row]:
        """Yield a row for each group and measure. Unless `compared`, it has no baseline value."""
        metrics, cells = self.study.metrics, Cells.of(paired.moments)
        by_model = np.moveaxis(paired.moments.units, -1, 0)
        enough = np.moveaxis(self.study.rules().enough(by_model), 0, -1)
        for attribute, group in np.argwhere(enough[:-1, SELECTION, :, 1]).tolist():
            named = self.schema.attributes[attribute]
            for figure in metrics.directed:
                cell = attribute, figure, group
                if compared and enough[cell].all():
                    found = judge_level(cells, cell, metrics)
                else:
                    before, after = np.where(enough[cell], cells.values[cell], np.nan)
                    found = Interval(before if compared else np.nan, after)
                about = {"attribute": named.name, "group": named.groups[group]}
                yield about | {"metric": metrics.columns[figure]} | _said(found, "")

    def _rows(self, party: str, estimated: Estimated, unfollowed: set[str]) -> Iterator[Row]:
        metrics = self.study.metrics
        if party in estimated.compared:
            yield from verdict_rows(estimated.parties[party], self.study, metrics)
        elif party == POOLED and estimated.against:
            among = "at the parties that can train alone, " * (
                estimated.against is not estimated.everyone
            )
            for row in verdict_rows(estimated.against, self.study, metrics):
                yield row | {"reason": among * (row["verdict"] == "not estimable") + row["reason"]}
        else:
            for row in verdict_rows(estimated.with_pool[party], self.study, metrics):
                own = {key: row[key] for key in ("after", "after_low", "after_high")}
                why = NO_BASELINE if self.experiment.score else NO_LABELS
                why = why if self.experiment.mode.offers("exact counts") else UNACCOUNTED
                unknown = why != NO_LABELS and np.isnan(row["after"])
                if party in unfollowed:
                    why, unknown = UNFOLLOWED, False
                yield row | _said(Interval(**own), row["reason"] if unknown else why)

    def _untold(self, row: Row, job: Job, party: str, estimated: Estimated) -> Row:
        paired = party in estimated.compared or (party == POOLED and estimated.against)
        reason = untold(row["metric"], self.study, job.model, *[STANDALONE] * bool(paired))
        if isinstance(own := estimated.parties.get(party), Judgement) and own.kept:
            reason = KEPT
        return {"reason": reason} if reason else {}


def verdict_rows(
    compared: ModelComparison | Judgement | Pooling, study: Study, metrics: Metrics
) -> Iterator[Row]:
    """Yield the rows of verdicts for one party's comparison, or for a pooled one.

    Each attribute gets a row for accuracy, AUROC and any other overall measure, and then one for
    each gap. A pooled verdict is "not estimable" if rows that sites withhold could change it.
    """
    paired, floor = (
        compared.paired if isinstance(compared, Pooling) else compared,
        study.experiment.groups.min_rows,
    )
    withholds = paired is not compared and not study.mode.offers("pooled rows")
    shown = ", or that few were followed to the horizon" * study.rules().censored
    shown += ", or sites withhold them" * withholds
    for at, attribute in enumerate(study.experiment.data.sensitive):
        for figure, each in zip(level_figures(metrics), paired.overall, strict=True):
            why = f"there are fewer than {floor} {metrics.figures[figure].rows}{shown}"
            if study.schema.classes and figure != ACCURACY:
                why = why_missing(metrics.columns[figure], study)
            about = {"attribute": attribute, "metric": metrics.columns[figure]}
            yield about | _said(Interval(*each), why)
        for gap, name in enumerate(metrics.names):
            row = _said(found := Interval(*paired.gaps[at, gap]), why_missing(name, study))
            if (
                isinstance(compared, Pooling)
                and not compared.complete[at, gap]
                and (whose := compared.withheld.whose(at, gap))
            ):
                tallies = [compared.paired.moments.tally(model) for model in (0, 1)]
                if np.isnan(found.benefit) or compared.withheld.could_change(
                    at, gap, found, tallies
                ):
                    row = _said(Interval(), f"{whose}, and those could change the answer")
                else:
                    row["reason"] = f"{whose}, but those could not change the answer"
            known = np.isfinite(row["after"])
            yield {
                "attribute": attribute,
                "metric": name,
                "noise_floor": paired.noise_floors[at, gap] if known else np.nan,
            } | row


def verdict(interval: Interval) -> str:
    """Name what an interval shows: "better", "worse", "unclear" or "not estimable"."""
    if np.isnan(interval.benefit):
        return "not estimable"
    return "better" if interval.low > 0 else "worse" if interval.high < 0 else "unclear"


def _said(interval: Interval, why_not: str) -> Row:
    return interval._asdict() | {
        "verdict": verdict(interval),
        "reason": why_not * bool(np.isnan(interval.benefit)),
    }


def _discoveries(table: pd.DataFrame) -> pd.Series:
    tested = table[(table["party"] != POOLED) & table["p_value"].notna()]
    found = tested.groupby(["model", "attribute", "metric"])["p_value"].transform(discovered)
    return found.astype("boolean")
