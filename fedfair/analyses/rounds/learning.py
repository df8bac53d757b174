"""How does the shared model fit the training and validation rows, round by round?"""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fedfair.analyses.base import Analysis, Exchange, Moment
from fedfair.analyses.cohort import CohortMoment, WatchesCohorts
from fedfair.analyses.frames import columns, known_mean, long, stack
from fedfair.analyses.outputs import RunOutputs, Trace
from fedfair.data.rows import POOLED
from fedfair.party.context import PartyContext
from fedfair.party.fit import NAMES, Fit
from fedfair.protocol.jobs import ALL_ROWS, Job

MOST_ROUNDS, MOST_SWEPT = 50, 10  # on a curve, and on that of a sweep's point


class Learning(Analysis, WatchesCohorts):
    """Records the learning curves: loss, accuracy and AUROC on training and validation rows.

    Its trace has `figures`, shaped (round, party, measure), where the last party is the weighted
    mean of all and the measures are `NAMES`. If training chose its best round, the trace also has
    `kept`, from which the table `kept_rounds` is made. The curves are left in `found.shared`, and
    `Dynamics` adds them to the table `rounds`.
    """

    def covers(self, job: Job) -> bool:
        wanted = self.experiment.explain.enabled or self.study.followed
        chooses = self.study.training_of(job.model).chooses_round and job.seed != ALL_ROWS
        usual = job.audited and job.federated and wanted
        return self.experiment.trains(job.model) and (usual or (chooses and not job.alone))

    def watch(self, party: PartyContext, moment: Moment) -> Fit | None:
        if not self._is_wanted(party) or party.name in party.job.without:
            return None
        return Fit.of(party, moment.model)

    def watch_cohort(self, cohort: CohortMoment) -> list[Fit | None] | None:
        parties = [each.party for each in cohort.moments]
        if not self._is_wanted(parties[0]):
            return [None] * len(parties)
        if self.schema.classes or not all(each.data.rows.labelled for each in parties):
            return None
        return [
            None if party.name in party.job.without else Fit.of_figures(party, found)
            for party, found in zip(parties, cohort.fits(), strict=True)
        ]

    def fold(self, trace: Trace, exchange: Exchange, found: dict[str, Any]) -> None:
        now, places = exchange.task.round, exchange.parties | {POOLED: -1}
        if found and now in self._rounds(exchange.task.job.model):
            shape = self.experiment.rounds + 1, len(places), len(NAMES)
            trace |= trace or {"figures": np.full(shape, np.nan, np.float32)}
            for party, each in (found | {POOLED: Fit.pooled(found.values())}).items():
                trace["figures"][now, places[party]] = each.figures.ravel()

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        curves, kept = dict[str, list[Any]](), list[Any]()
        for job, traces in found.traced.items():
            if job.audited and (trace := traces.get(self.name)):
                curves.setdefault(job.model, []).append(trace["figures"])
                kept += [(job.seed, job.model, *trace["kept"])] if "kept" in trace else []
        frames = []
        for model, by_seed in curves.items():
            means = known_mean(np.array(by_seed, float))[:, :, None].repeat(
                len(found.attributes), 2
            )
            axes: dict[str, Any] = {"model": model, "round": range(len(means))}
            axes |= {"party": [*found.parties, POOLED], "stage": "received"}
            frame = long(axes | {"attribute": found.attributes}, columns(NAMES, means))
            frames.append(frame.dropna(subset=NAMES, how="all"))
        found.shared[self.name] = stack(
            frames, " ".join(["model round party stage attribute", *NAMES])
        )
        return {"kept_rounds": pd.DataFrame(kept, columns=["seed", "model", "kept", "trained"])}

    def _is_wanted(self, party: PartyContext) -> bool:
        return self.study.followed or party.round in self._rounds(party.job.model)

    def _rounds(self, model: str) -> set[int]:
        """Choose the rounds to measure: all if the best is to be kept, or enough for a curve."""
        if model not in self._measured:
            experiment = self.experiment
            rounds = list(filter(experiment.measures, range(experiment.rounds + 1)))
            brief = experiment.is_swept(model) and not experiment.explains(model)
            step = -(-(len(rounds) - 1) // (MOST_SWEPT if brief else MOST_ROUNDS))
            step = 1 if self.study.training_of(model).chooses_round else step
            self._measured[model] = {*rounds[::step], rounds[-1]}
        return self._measured[model]

    @cached_property
    def _measured(self) -> dict[str, set[int]]:
        return {}
