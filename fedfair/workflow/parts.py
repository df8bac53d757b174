"""A run's parts, made from their names: its methods, its analyses and its scorers."""

import hashlib
from dataclasses import replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np
from flwr.serverapp import strategy as flower

from fedfair import __version__
from fedfair.analyses.base import Analysis
from fedfair.base.arrays import Array, seeded
from fedfair.base.fingerprints import fingerprint, strategy_fingerprint
from fedfair.base.registry import Kind, find, registered
from fedfair.base.text import listed
from fedfair.config.experiment import Experiment
from fedfair.config.sweeps import Variant
from fedfair.data.sample import Sample
from fedfair.errors import InputError
from fedfair.flower.stock import Stock, StockClient
from fedfair.methods.method import Method, assemble
from fedfair.methods.part import Part, overrides
from fedfair.methods.postprocessor import checked
from fedfair.metrics.gaps import ALWAYS_TRACED
from fedfair.party.study import Study
from fedfair.protocol.jobs import ALL_ROWS, Job


def built_in_analyses() -> list[str]:
    """The names of fedfair's own analyses, which every run has."""
    ours = "fedfair.", "fedfair_strategies."
    return sorted(name for name, each in registered("analysis").items() if each.startswith(ours))


class Parts:
    """Makes a run's methods, analyses and scorers from the names in its experiment.

    `code` has the digests of the user's own code, by each part's name.
    """

    def __init__(self, study: Study, code: dict[str, list[str]] | None = None) -> None:
        self.study, self.experiment, self._code = study, study.experiment, code or {}
        self._covering: dict[tuple[Job, str], list[Analysis]] = {}

    def method(self, job: Job) -> Method:
        """A new instance of the job's method. The baselines and the scorers get FedAvg's."""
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
        """The run's analyses, each after those that it needs, and a user's after the built-in."""
        ours = built_in_analyses()
        kinds = {name: find("analysis", name) for name in (*ours, *self.experiment.analyses)}
        for name, kind in kinds.items():
            if not (isinstance(kind, type) and issubclass(kind, Analysis)):
                raise InputError(f"'{name}' is no fedfair.Analysis.")
            for other in {*kind.after} - {*kinds}:
                raise InputError(f"'{name}' comes after '{other}', which is not in the run.")
        needs = {name: [*k.after, *ours * (name not in ours)] for name, k in kinds.items()}
        try:
            return [
                kinds[name](name, self.study) for name in TopologicalSorter(needs).static_order()
            ]
        except CycleError as error:
            raise InputError(
                f"These analyses wait for each other: {listed(error.args[1])}."
            ) from None

    def covering(self, job: Job, hook: str) -> list[Analysis]:
        """The analyses that have something to do in this hook for this job."""
        if (job, hook) not in self._covering:
            found = [a for a in self.analyses if overrides(a, Analysis, hook) and a.covers(job)]
            explained = self.experiment.explains(job.model)
            self._covering[job, hook] = [each for each in found if explained or not each.explains]
        return self._covering[job, hook]

    def watched(self, job: Job) -> list[str]:
        """What must be measured in the job's rounds, beyond what always is.

        A checkpoint that was made without one of these cannot be reused.
        """
        if not self.experiment.trains(job.model):
            return []
        watching, metrics = self.covering(job, "fold"), self.study.metrics
        names = [each.name for each in watching if each.name not in built_in_analyses()]
        if job.federated and (names or any(each.explains for each in watching)):
            names += metrics.traced[ALWAYS_TRACED:]
        found = [f"{name} {self._digest(self._reference(name))}" for name in names]
        # A model of all rows stops where the seeds did, so more seeds may move that round.
        follows = job.seed == ALL_ROWS and self.study.training_of(job.model).chooses_round
        return found + [f"{self.experiment.seeds} seeds"] * follows

    def measured_by(self, job: Job) -> str:
        """A digest of all that measures the job's final model, to tell when to measure again."""
        names = [self._reference(name) for name in self.study.metrics.names]
        names += [each.name for each in self.covering(job, "measure")]
        names += [f"{self.experiment.seeds} {self.experiment.sweep}"] * bool(self.experiment.score)
        if job.model in self.experiment.variants and (post := self.method(job).post):
            names += [f"{self.experiment.seeds} seeds"] * post.heeds_source_test
        return self._digest(*names, job.model, __version__)

    def score(self, name: str, sample: Sample) -> Array:
        """Call a user's scorer with the labels hidden, and check that it gave log-odds."""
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
    stored = experiment.evaluates.code if experiment.evaluates else []
    found |= {name: name for name in filter(None, [experiment.model.factory, *stored])}
    return {
        name: each
        for name, each in found.items()
        if {*":."} & {*each} or name == experiment.model.factory
    }


def fingerprints(experiment: Experiment) -> dict[str, list[str]]:
    """As `own_code`, with the parts that a strategy names. Built-in parts have no digests."""
    found = own_code(experiment)
    strategies = dict.fromkeys(variant.strategy for variant in experiment.variants.values())
    return found | {name: strategy_fingerprint(name) for name in strategies}
