"""`PartyContext` and `Model`: what a method's or an analysis's hooks are given at a party."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, TypeVar

import numpy as np
from scipy.special import expit

from fedfair.base.arrays import Array
from fedfair.config.experiment import Experiment
from fedfair.config.threshold import Threshold
from fedfair.config.training import Training
from fedfair.data.columns.scores import fixed_cut
from fedfair.data.rows import POOLED, Part
from fedfair.data.sample import Sample, joined
from fedfair.data.schema import Scaler, Schema
from fedfair.metrics.gaps import Metrics
from fedfair.metrics.tabulator import ModelOutputs, Tabulator
from fedfair.party.cuts import Cutter
from fedfair.party.data import PartyData, learns_from
from fedfair.party.study import Study
from fedfair.protocol.jobs import ALL_ROWS, STANDALONE, TWIN, Job
from fedfair.protocol.messages import Pooled

T = TypeVar("T")


@dataclass(frozen=True)
class Model:
    """A model as one party uses it, with the party's threshold and any repair.

    Calling it on a `Sample` gives each row's margin: its log-odds less the threshold's, after any
    repair. A row is flagged if its margin is above 0.
    """

    scorer: Callable[[Array | None, Sample], Array]  # log-odds, from weights and rows
    weights: Array | None  # if the run trained it
    cutter: Cutter
    repair: Callable[[Array, Sample], Array] | None = None  # from margins to new margins
    deciding: Array | None = None  # weights that decide in place of those that give the risk
    tells: str = "risk"  # as in `ModelOutputs`
    decided: Callable[[Sample], Array] | None = None  # the margins of one with its own threshold

    def __call__(self, sample: Sample) -> Array:
        return self.say(sample).margins

    def say(self, sample: Sample) -> ModelOutputs:
        """The rows' margins, together with the log-odds of their risks."""
        log_odds = self.scorer(self.weights, sample)
        if self.decided:
            return ModelOutputs(self.decided(sample), log_odds, self.tells)
        margins = log_odds if self.deciding is None else self.scorer(self.deciding, sample)
        margins = margins - np.float64(self.cut) if self.cut else margins
        return ModelOutputs(
            self.repair(margins, sample) if self.repair else margins, log_odds, self.tells
        )

    @cached_property
    def cut(self) -> float:
        """The party's threshold for this model, in log-odds."""
        if (rows := self.cutter.rows) is None:
            return self.cutter.fixed
        return float(self.cutter.fit(self.scorer(self.weights, rows)))

    def with_weights(self, weights: Array) -> "Model":
        """The same model with other weights, for which the threshold is found anew."""
        return replace(self, weights=weights, deciding=None)


@dataclass
class PartyContext:
    """One party at one point of one job. A plug-in's hooks get it as `party`."""

    data: PartyData
    job: Job
    round: int  # rounds trained so far
    pooled: Pooled
    own_weights: Callable[[Job], Array | None]  # those that the party kept of a finished job
    hides_validation: bool = False  # since those rows are to judge what is being fitted
    named_as_source: bool = False  # by the source test, if a post-processor heeds that

    @property
    def name(self) -> str:
        """The party's name."""
        return self.data.name

    @property
    def study(self) -> Study:
        """What the server and all parties know of the run."""
        return self.data.study

    @property
    def experiment(self) -> Experiment:
        """The run's settings."""
        return self.study.experiment

    @property
    def schema(self) -> Schema:
        """The table's columns, label, attributes and groups."""
        return self.study.schema

    @property
    def training(self) -> Training:
        """The training settings of this job's model."""
        return self.study.training_of(self.job.model)

    @property
    def seed(self) -> int:
        """The seed for random draws. `job.seed` is only its position among the run's seeds."""
        return self.experiment.seed(self.job.seed)

    @property
    def scaler(self) -> Scaler:
        """How inputs are standardised in this job: by the party's own rows, or by everyone's."""
        return self.data.own_scaler(self.job) or self.pooled.scalers[self.job.seed]

    @property
    def learns(self) -> bool:
        """Whether it has labels to train on in this job."""
        data, job = self.data, self.job
        rows = data.indices(job.seed, learns_from(job))
        return data.rows.labelled and len(rows) > 0 and data.name not in job.without

    def sample(self, part: Part | Literal["fitting"], shielded: bool = False) -> Sample:
        """The party's "train", "validation" or "test" rows for this seed.

        "fitting" is all that is not for testing: the training rows, and then the validation rows.
        Ask for them `shielded`, with rare values hidden, to work out a gradient or weights that
        will leave the party.
        """
        if self.hides_validation and part in ("fitting", "validation"):
            return self.sample("train", shielded)[: None if part == "fitting" else 0]
        if part == "fitting":
            return joined([self.sample("train", shielded), self.sample("validation", shielded)])
        return self.data.sample(self.job, part, self.pooled.scalers, shielded)

    def training_sample(self, shielded: bool = True) -> Sample:
        """The rows that this job trains on, shielded by default.

        If the party is one without labels, every label is -1.
        """
        sample = self.sample(learns_from(self.job), shielded)
        if self.job.model == TWIN:  # no more rows than the standalone model that it stands in for
            rows = len(self.data.indices(self.job.seed, "train"))
            return self._kept(("twin rows", shielded), lambda: sample[:rows].lasting())
        return self._hiding_labels(sample)

    def tabulator(self, part: Part, metrics: Metrics, everyone: bool = False) -> Tabulator:
        """A tabulator of that part of the rows. With `everyone`, a last attribute has them all."""
        data, seed = self.data, self.job.seed
        return data.kept(
            (seed, part, metrics, everyone),
            lambda: data.tabulator(data.indices(seed, part), metrics, everyone),
        )

    def model(self, weights: Array) -> Model:
        """These flat weights as a model, with the threshold that this party would give it."""
        return Model(self._margins, weights, self.cutter())

    def given(self, name: str) -> Model | None:
        """One of the experiment's ready-made scores as a model, or None if this party lacks it."""
        at, margin = self.schema.place(name), self.schema.place(name, margin=True)
        assert at is not None
        if np.isnan(self.data.rows.values[:1, at]).any():
            return None
        tells = self.schema.columns[at].tells
        margin = at if margin is None and tells == "decision" else margin
        decided = None if margin is None else lambda sample: sample.values()[:, margin]
        cut = fixed_cut(self.schema.columns[at], self.study.threshold) if tells == "rank" else None
        return Model(
            lambda _, sample: sample.values()[:, at],
            None,
            self.cutter(None if cut is None else Threshold("probability", expit(cut))),
            tells=tells,
            decided=decided,
        )

    def cutter(self, rule: Threshold | None = None) -> Cutter:
        """What finds this party's threshold under a rule, which by default is the experiment's."""
        rule = rule or self.study.threshold
        return self._kept(rule, partial(self._cutter, rule))

    def _kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """For every job that reads the same samples."""
        return self.data.kept((self.job.seed, self.job.alone and self.job.model, key), make)

    def _cutter(self, rule: Threshold) -> Cutter:
        if rule.kind == "probability":
            return Cutter(rule, None, None)
        party, prevalence = (
            replace(self, hides_validation=False),
            self.pooled.prevalences.get(self.job.seed),
        )
        if self.experiment.score:  # one threshold for all folds, which the table gives anyone
            everyone = self.data.sample(Job(ALL_ROWS, STANDALONE), "train", {}, False)
            if given := self.schema.leading_cut(rule.kind):
                scores = everyone.values()[:, self.schema.columns.index(given)]
                share = np.average(scores > (fixed_cut(given, rule) or 0), weights=everyone.weights)
                rule = (
                    Threshold("prevalence") if np.isnan(scores).any() else Threshold("top", share)
                )
            return Cutter(rule, self._hiding_labels(everyone), prevalence, most=None)
        unseen, rows = party.sample("validation"), party.sample("train")
        # A model flatters its training rows' labels, but hardly changes how many it selects.
        both = partial(self._kept, "cut rows", lambda: joined([unseen, rows]).lasting())
        rows = unseen if rule.kind == "sensitivity" and len(unseen) else both()
        return Cutter(rule, self._hiding_labels(rows), prevalence)

    def _hiding_labels(self, sample: Sample) -> Sample:
        """An unlabelled party's labels, if the simulation has them, are for scoring alone."""
        if self.data.rows.labelled:
            return sample
        return replace(sample, labels=np.full_like(sample.labels, -1))

    def alone(self) -> tuple["PartyContext", Model | None]:
        """The party's standalone model for this seed, and the context that feeds it rows."""
        context = replace(self, job=Job(self.job.seed, STANDALONE))
        if self.experiment.score:
            return context, context.given(STANDALONE) if self.experiment.baseline else None
        weights = self.own_weights(context.job) if context.learns else None
        return context, None if weights is None else context.model(weights)

    def _margins(self, weights: Array | None, sample: Sample) -> Array:
        assert weights is not None
        return self.study.backend.margins(weights, sample.features, sample.labels)


@dataclass(kw_only=True)
class Pool(PartyContext):
    """Everyone's rows as one party, which only a simulation has."""

    members: list[PartyContext]
    trains_on: Callable[[], tuple[Sample, int]]  # the rows, and how many parties they are from

    @property
    def name(self) -> str:
        return POOLED

    def sample(self, part: Part | Literal["fitting"], shielded: bool = False) -> Sample:
        return joined([member.sample(part) for member in self.members])

    def training_sample(self, shielded: bool = True) -> Sample:
        return self.trains_on()[0]

    def _kept(self, key: Hashable, make: Callable[[], T]) -> T:
        return self.data.kept((POOLED, self.job.seed, key), make)
