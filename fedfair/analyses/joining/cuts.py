"""Would the verdict be the same if more people were flagged, or fewer?"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import pandas as pd

from fedfair.analyses.base import Analysis, Tested, seeds_of
from fedfair.analyses.frames import stack
from fedfair.analyses.joining.verdicts import verdict_rows
from fedfair.analyses.outputs import RunOutputs
from fedfair.analyses.quality.estimates import Pooling
from fedfair.analyses.quality.model_comparison import ComparisonList, ModelComparison, at_place
from fedfair.config.threshold import Threshold
from fedfair.data.rows import POOLED
from fedfair.metrics.gaps import Metrics
from fedfair.metrics.tabulator import ModelOutputs
from fedfair.party.context import PartyContext
from fedfair.party.folds import in_turn
from fedfair.protocol.jobs import Job

SHARES = (0.05, 0.1, 0.2, 0.35, 0.5, 0.7)  # of each party's rows, predicted positive


class Cuts(Analysis):
    """Makes the table `cuts`, which repeats the verdicts at other thresholds.

    For each of `SHARES`, both the model and its baseline get the threshold that flags that share of
    the party's people. Models that are repaired, or give only decisions, are skipped.
    """

    explains = True

    def covers(self, job: Job) -> bool:
        shared = job.federated or (bool(self.experiment.score) and not job.alone)
        return job.audited and shared and not self.schema.classes

    def compare(self, party: PartyContext, final: Mapping[Job, Tested]) -> ComparisonList | None:
        sides = [seeds_of(job, final) for job in (party.job.baseline, party.job)]
        if not all(sides) or sides[1][0].model.repair:  # a repair suits only its own threshold
            return None
        if any(side[0].model.decided for side in sides):
            return None
        alone, joined = (
            map(in_turn, zip(*map(_at_each_share, side), strict=True)) for side in sides
        )
        return ComparisonList(
            [
                ModelComparison.of(party, *pair, self._metrics, floored=False)
                for pair in zip(alone, joined, strict=True)
            ]
        )

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        rows = []
        for job, by_party in found.comparisons(self.name):
            opened = dict(by_party)
            for at, share in enumerate(SHARES):
                own: dict[str, Any] = {party: at_place(at, each) for party, each in opened.items()}
                everyone = {POOLED: Pooling.of(own, {}, found, self._metrics)}
                for party, each in (everyone | own | everyone).items():
                    about = {"model": job.model, "party": party, "share": share}
                    rows += [about | row for row in verdict_rows(each, self.study, self._metrics)]
        table = pd.DataFrame(rows).rename(columns={"before": "standalone", "after": "joined"})
        header = (
            "model party attribute metric share standalone joined benefit low high verdict p_value"
        )
        return {"cuts": stack([table], header)}

    @cached_property
    def _metrics(self) -> Metrics:
        metrics = self.study.metrics
        return metrics.core if metrics.watched.scored else metrics.watched


def _at_each_share(tested: Tested) -> list[ModelOutputs]:
    cutters = [tested.party.cutter(Threshold("top", share)) for share in SHARES]
    model, log_odds, rows = tested.model, tested.said.log_odds, cutters[0].rows
    fitting = log_odds[:0] if rows is None else model.scorer(model.weights, rows)
    return [ModelOutputs(log_odds - cutter.fit(fitting), log_odds) for cutter in cutters]
