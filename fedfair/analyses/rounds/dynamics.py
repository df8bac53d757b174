"""How do the gaps, and the weights on each attribute, move from round to round?"""

from typing import Any

import numpy as np
import pandas as pd

from fedfair.analyses.base import Analysis, Exchange, Moment
from fedfair.analyses.cohort import CohortMoment, WatchesCohorts
from fedfair.analyses.frames import columns, known_mean, long, stack
from fedfair.analyses.outputs import RunOutputs, Trace
from fedfair.analyses.quality.scores import Score
from fedfair.data.rows import POOLED
from fedfair.party.context import PartyContext
from fedfair.party.fit import NAMES
from fedfair.protocol.jobs import Job
from fedfair.protocol.statistics import Gaps

STAGES = ("received", "local")  # the aggregate after a round, and the party's next update from it


class Dynamics(Analysis, WatchesCohorts):
    """Makes the table `rounds`: each party's gaps in each round, with the learning curves.

    Its trace has `gaps`, shaped (round, party, stage, attribute, metric), and `norms`, the share of
    the first layer's weight that is on each attribute, shaped (round, party, stage, attribute).
    """

    explains = True
    after = ("learning",)

    def covers(self, job: Job) -> bool:
        return job.audited and job.federated and self.experiment.explain.enabled

    def watch(self, party: PartyContext, moment: Moment) -> Gaps | Score | None:
        if not self.experiment.measures(party.round):
            return None
        if not self.experiment.mode.offers("single updates"):
            tabulator = party.tabulator("test", self.study.metrics.watched, everyone=True)
            return Score(tabulator.tally(moment.said), np.zeros(0), "test", None)
        tabulator, said = party.tabulator("test", self.study.metrics.watched), [moment.said]
        if moment.trained is not None:
            said.append(party.model(moment.trained).say(party.sample("test")))
        return Gaps.of(tabulator, said)

    def watch_cohort(self, cohort: CohortMoment) -> list[Gaps] | None:
        tabulator, moments = cohort.tests.tabulator, cohort.moments
        if not (tabulator and self.experiment.measures(moments[0].party.round)):
            return None
        trained = [each.received if each.trained is None else each.trained for each in moments]
        gaps = tabulator.gaps(cohort.margins, cohort.margins_of(trained))
        return [
            Gaps(own[: 1 if moment.trained is None else 2], rows)
            for own, moment, rows in zip(gaps, moments, tabulator.counted_rows, strict=True)
        ]

    def fold(self, trace: Trace, exchange: Exchange, found: dict[str, Any]) -> None:
        task, index, updates = exchange.task, exchange.parties, exchange.updates
        if POOLED in found:
            trace |= trace or self._blank(1)
            trace["gaps"][task.round, 0, 0] = found[POOLED].gaps
            return
        if not trace and exchange.trained and POOLED not in exchange.trained:
            trace |= self._blank(len(index))
        if not (trace and found):
            return
        gaps, norms = trace["gaps"][task.round], trace["norms"][task.round]
        for name, each in found.items():
            gaps[index[name], : len(each.gaps)] = each.gaps
        if task.model is None:
            return
        shares = self.study.first_layer.norms(np.array([task.model, *(u.model for u in updates)]))
        norms[:, 0] = shares[0]
        norms[[index[update.party] for update in updates], 1] = shares[1:]

    def _blank(self, parties: int) -> Trace:
        shape = self.experiment.rounds + 1, parties, len(STAGES), len(self.schema.attributes)
        norms = np.full(shape, np.nan, np.float32)
        return {
            "norms": norms,
            "gaps": np.stack([norms] * len(self.study.metrics.watched.names), -1),
        }

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        frames, names = [], self.study.metrics.watched.names
        for model, by_seed in found.traces(self.name).items():
            gaps = known_mean(
                np.array([each["gaps"][..., : len(names)] for each in by_seed], float)
            )
            norms = known_mean(np.array([each["norms"] for each in by_seed], float))
            axes: dict[str, Any] = {"model": model, "round": range(len(gaps))}
            axes["party"] = found.parties if self.study.mode.offers("single updates") else POOLED
            axes |= {"stage": STAGES, "attribute": found.attributes}
            values = {**columns(names, gaps), "weight_norm": norms}
            frames.append(long(axes, values).dropna(subset=list(values), how="all"))
        header = " ".join(["model round party stage attribute", *names, "weight_norm"])
        both = stack([*frames, found.shared["learning"]], " ".join([header, *NAMES]))
        return {"rounds": both.groupby(header.split()[:5], sort=False).first().reset_index()}
