"""The coordinator's half of a privacy budget, which works only from the sites' noisy counts."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from operator import add

import msgspec
import numpy as np
import pandas as pd
from scipy.special import expit, logit

from fedfair.aggregation.aggregator import Aggregator, Ask, Introduced, Methods
from fedfair.aggregation.gate import Gate
from fedfair.aggregation.noised import inputs, scores
from fedfair.aggregation.noised.costs import Costs
from fedfair.aggregation.noised.gate import NoisedGate
from fedfair.aggregation.noised.pace import choose_pace
from fedfair.aggregation.suppressed import SiteGate
from fedfair.analyses.joining.noisy_counts import NoisyAudit
from fedfair.analyses.outputs import RunOutputs
from fedfair.base.arrays import Array
from fedfair.base.text import listed
from fedfair.data.rows import POOLED
from fedfair.party.budget import Budget
from fedfair.party.data import PartyData
from fedfair.protocol.jobs import Job, all_seeds, in_use
from fedfair.protocol.messages import Answer, Close, Hello, Pooled, Survey
from fedfair.protocol.noisy import NOISY, Noisy
from fedfair.protocol.statistics import Packed
from fedfair.runs.model_files import Cut

IGNORED = (
    "The noise hides how large the numbers in {} are, so the model leaves them out. Raise "
    "privacy.epsilon, or leave out other numeric columns with data.drop."
)


class Noised(Aggregator):
    """Adds differential privacy to the `inner` aggregator, which is plain or secure.

    Since no exact count arrives, it asks the sites for noisy ones with which to scale the inputs,
    calibrate the model and find a threshold.
    """

    def __init__(self, inner: Aggregator) -> None:
        super().__init__(inner.study)
        self._inner, self._costs = inner, Costs(inner.study)

    def gate(self, data: PartyData, method: Methods, budget: Budget | None) -> Gate:
        inner = self._inner.gate(data, method, budget)
        assert budget and isinstance(inner, SiteGate)
        return NoisedGate(inner, method, budget)

    def collect(self, answers: dict[str, Answer]) -> dict[str, Answer]:
        return self._inner.collect(answers)

    def introduce(self, hello: Hello, ask: Ask) -> Introduced:
        """Greet the sites, and choose the scaling and the pace of training from noisy counts."""
        study, experiment = self.study, self.study.experiment
        self._sites = len(ask(hello).keys() - {POOLED})
        counts = _surveyed(ask, Survey("rows"))
        self._labels = Noisy(counts["rows"].counts[:-1], counts["rows"].variance)
        self._pooled = Pooled()
        if experiment.score:
            return Introduced({}, self._pooled)
        if "sizes" in counts:
            counts |= _surveyed(ask, Survey("spreads", inputs.spread_edges(counts["sizes"])))
        labels = self._labels.at_least_one
        scaling = inputs.scaling(study, labels.sum(), counts)
        pace = choose_pace(study, self._costs, self._sites, labels, scaling.variances)
        seeds = all_seeds(experiment)
        prevalences = dict.fromkeys(seeds, float(labels[-1] / labels.sum()))
        self._pooled = Pooled(dict.fromkeys(seeds, scaling.scaler), prevalences, pace=pace)
        names = [c.name for c, span in study.schema.spans() if scaling.ignored[span].all()]
        return Introduced({}, self._pooled, (IGNORED.format(listed(names)),) * bool(names))

    def first_model(self, initial: Array) -> Array:
        """A first model that gives everyone the outcome's overall rate.

        No noisy step is then spent on learning that rate. A user's own network is left as it is.
        """
        if self.study.experiment.model.factory:
            return initial
        logits = np.log(self._labels.at_least_one)
        return scores.rescaled(initial, self.study.backend.layout, logits - logits.mean())

    def recalibrates(self, job: Job) -> bool:
        return self._costs.recalibrates(job)

    def recalibrated(self, job: Job, model: Array, ask: Ask) -> Array:
        edges = self._edges("calibration")
        counts = _surveyed(ask, Survey("calibration", edges, [(job, model)], self._pooled))
        intercept, slope = scores.calibration(
            counts["calibration"], edges, counts["mean risk"], self._labels
        )
        offsets = intercept * np.array([-0.5, 0.5])
        return scores.rescaled(model, self.study.backend.layout, offsets, slope)

    def before_closing(self, request: Close, ask: Ask) -> Close:
        """Add to the last request a threshold for each shared model, which all sites will use."""
        rule, cuts = self.study.threshold, {}
        for job, model in (each for each in request.models if each[0].federated):
            cuts[job.key] = float(logit(rule.value)) if rule.kind == "probability" else 0.0
            if self._costs.fits_cut(job):
                cuts[job.key] = self._fitted_cut(job, model, ask)
            elif stored := self.study.experiment.evaluates:
                cuts[job.key] = stored.cuts[job.model]
        pooled = msgspec.structs.replace(request.pooled, cuts=cuts)
        return Close(request.models, pooled, request.own)

    def outputs(self, found: RunOutputs, request: Close) -> RunOutputs:
        """Add the estimates from the summed noisy counts, and a table of what each site spent."""
        served, skill, cuts = [], [], request.pooled.cuts
        for job in self._costs.jobs:
            kept = found.measured[job]
            kept["cut"] = {POOLED: Packed.of(Cut(cuts[job.key], 1, False))}
            if not job.seed:
                audit = NoisyAudit(_totals(kept), self.study)
                total = {POOLED: Packed.of(audit.paired())}
                found.compared[job]["estimates"] = kept["levels"] | total
                skill.append(audit.skill(self._labels).assign(model=job.model))
                served.append(audit.served(self._risk_at_cut(job, cuts)).assign(model=job.model))
        spent = found.of_job("spent", next(iter(found.measured)))
        rows = [(party, each.epsilon, each.delta) for party, each in spent.items()]
        tables = {
            "privacy": pd.DataFrame(rows, columns=["party", "epsilon", "delta"]),
            "served": pd.concat(served, ignore_index=True),
            "skill": pd.concat(skill, ignore_index=True),
        }
        return replace(found, tables=tables)

    def _fitted_cut(self, job: Job, model: Array | None, ask: Ask) -> float:
        """A first guess from all the bins, whose noise adds up, is put right by counting there."""
        rule, edges, models = self.study.threshold, self._edges("scores"), [(job, model)]
        wanted = scores.share_of(self._labels) if rule.kind == "prevalence" else rule.value
        by_bin = _surveyed(ask, Survey("scores", edges, models, self._pooled))["scores"]
        guess = np.array([scores.cut(by_bin, edges, wanted)])
        found = scores.share_of(_surveyed(ask, Survey("cut", guess, models, self._pooled))["cut"])
        return scores.cut(by_bin, edges, 2 * wanted - found)

    def _edges(self, kind: str) -> Array:
        deviation = (2 * self._sites / self._costs.each[kind]) ** 0.5
        rows = self._labels.at_least_one
        cases_only = kind == "scores" and self.study.threshold.kind == "sensitivity"
        return scores.score_edges(rows[1] if cases_only else rows.sum(), deviation)

    def _risk_at_cut(self, job: Job, cuts: Mapping[str, float]) -> float:
        """Points and decisions have no risk. The rate of the outcome then stands for it."""
        if self._costs.gives_risks(job.model) or self.study.threshold.kind == "probability":
            return float(expit(cuts[in_use(self.study.experiment, job.model).key]))
        return scores.share_of(self._labels)


def _surveyed(ask: Ask, survey: Survey) -> dict[str, Noisy]:
    by_name: dict[str, dict[str, Packed]] = {}
    for party, answer in ask(survey).items():
        for name, packed in answer[0].get(NOISY, {}).items():
            by_name.setdefault(name, {})[party] = packed
    return _totals(by_name)


def _totals(by_name: Mapping[str, Mapping[str, Packed]]) -> dict[str, Noisy]:
    """Each kind of noisy count over the sites, unless it came as their secure sum."""
    return {
        name: reduce(add, (each.open() for each in by_party.values()))
        for name, by_party in by_name.items()
        if all(each.kind == Noisy.kind() for each in by_party.values())
    }
