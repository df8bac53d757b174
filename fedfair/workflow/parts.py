"""A run's parts, made from their names: its methods, its analyses and its scorers."""

import hashlib
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from flwr.serverapp import strategy as flower

from fedfair import __version__
from fedfair.analyses.base import Analysis
from fedfair.base.arrays import Array, seeded
from fedfair.base.fingerprints import fingerprint
from fedfair.base.registry import Kind, find, registered
from fedfair.config.experiment import Experiment
from fedfair.config.sweeps import Variant
from fedfair.data.sample import Sample
from fedfair.errors import InputError
from fedfair.flower.stock import Stock, StockClient
from fedfair.methods.method import Method, assemble
from fedfair.methods.part import Part, overrides
from fedfair.metrics.gaps import ALWAYS_TRACED
from fedfair.party.study import Study
from fedfair.protocol.jobs import Job

# Every run has these. Each may use the tables of those before it.
ANALYSES = (
    *(
        "estimates",
        "performance",
        "make-up",
        "curves",
        "verdicts",
        "shortfalls",
        "cuts",
        "comparison",
    ),
    *(
        "influence",
        "sources",
        "correlations",
        "learning",
        "dynamics",
        "attribution",
        "scaling",
        "shrinking",
    ),
    *("repairs", "probes"),
)


class Parts:
    def __init__(self, study: Study, code: dict[str, list[str]] | None = None) -> None:
        self.study, self.experiment, self._code = study, study.experiment, code or {}
        self._covering: dict[tuple[Job, str], list[Analysis]] = {}

    def method(self, job: Job) -> Method:
        """A new one each time. The baselines and the scorers have FedAvg's."""
        family, name, settings, *_ = self.experiment.variants.get(
            job.model, Variant("", "fedavg", {})
        )
        kind = find("strategy", name)
        with seeded("making", self.experiment.seed(job.seed)):
            if isinstance(kind, type) and issubclass(kind, Part):
                return assemble(kind, settings, f"settings.{family}")
            if isinstance(kind, type) and issubclass(kind, flower.Strategy):
                return Method(Stock(kind, settings), StockClient())
        raise InputError(
            f"'{name}' is neither a fedfair.Strategy nor a Strategy of flwr.serverapp.strategy, "
            "a fedfair.LocalRule or a fedfair.PostProcessor."
        )

    @cached_property
    def analyses(self) -> list[Analysis]:
        kinds = {name: find("analysis", name) for name in (*ANALYSES, *self.experiment.analyses)}
        for name, kind in kinds.items():
            if not (isinstance(kind, type) and issubclass(kind, Analysis)):
                raise InputError(f"'{name}' is no fedfair.Analysis.")
        return [kind(name, self.study) for name, kind in kinds.items()]

    def covering(self, job: Job, hook: str) -> list[Analysis]:
        """The analyses that have something to do in this hook for this job."""
        if (job, hook) not in self._covering:
            found = [a for a in self.analyses if overrides(a, Analysis, hook) and a.covers(job)]
            explained = self.experiment.explains(job.model)
            self._covering[job, hook] = [each for each in found if explained or not each.explains]
        return self._covering[job, hook]

    def watched(self, job: Job) -> list[str]:
        """What the job's rounds must have been measured by, beyond what always measures them."""
        if not self.experiment.trains(job.model):
            return []
        watching, metrics = self.covering(job, "fold"), self.study.metrics
        names = [each.name for each in watching if each.name not in ANALYSES]
        if job.federated and (names or any(each.explains for each in watching)):
            names += metrics.traced[ALWAYS_TRACED:]
        return [f"{name} {self._digest(self._reference(name))}" for name in names]

    def measured_by(self, job: Job) -> str:
        """Changes whenever the job's final model would be measured otherwise."""
        names = [self._reference(name) for name in self.study.metrics.names]
        names += [each.name for each in self.covering(job, "measure")]
        names += [f"{self.experiment.seeds} {self.experiment.sweep}"] * bool(self.experiment.score)
        return self._digest(*names, job.model, __version__)

    def score(self, name: str, sample: Sample) -> Array:
        """The margins of a scorer of the user's."""
        hidden = replace(sample, labels=np.full_like(sample.labels, -1))
        margins = checked(find("scorer", name)(hidden), sample, name)
        if len(margins) > 1 and ((margins >= 0) & (margins <= 1)).all():
            raise ValueError(
                f"{name} gave only numbers from 0 to 1. A scorer gives log-odds, which "
                "scipy.special.logit makes of probabilities"
            )
        return margins

    def _reference(self, name: str) -> str:
        return self.study.metric_references.get(name, name)

    def _digest(self, *names: str) -> str:
        said = [(name, self._code.get(name)) for name in names]
        return hashlib.sha256(repr(said).encode()).hexdigest()[:16]


def checked(margins: Any, sample: Sample, who: str) -> Array:
    found = np.asarray(margins)
    if found.shape != (len(sample),) or found.dtype.kind != "f" or np.isnan(found).any():
        raise ValueError(f"{who} must give each row a margin, in log-odds, as an array of floats")
    return np.nan_to_num(found)


def own_code(experiment: Experiment) -> dict[str, list[str]]:
    """The fingerprint of each part that the experiment names, none of which is loaded."""
    return {name: fingerprint(each) for name, each in references(experiment).items()}


def references(experiment: Experiment) -> dict[str, str]:
    """By its name in the experiment, each part's `module:name`."""
    named: dict[Kind, list[str]] = {
        "strategy": [variant.strategy for variant in experiment.variants.values()],
        "metric": [experiment.metric, *experiment.metrics],
        "analysis": experiment.analyses,
        "scorer": experiment.scorers,
    }
    found = {n: registered(kind).get(n, n) for kind, names in named.items() for n in names}
    found |= {name: name for name in filter(None, [experiment.model.factory])}
    return {
        name: each
        for name, each in found.items()
        if {*":."} & {*each} or name == experiment.model.factory
    }


def fingerprints(experiment: Experiment) -> dict[str, list[str]]:
    """With those of the parts that a strategy names rather than imports. Ours have none."""
    found = own_code(experiment)
    for name in (variant.strategy for variant in experiment.variants.values()):
        for part in (getattr(find("strategy", name), role, None) for role in ("local", "post")):
            if isinstance(part, str):
                found[name] += fingerprint(registered("strategy").get(part, part))
    return found
