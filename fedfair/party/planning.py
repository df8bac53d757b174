"""Plans a round of local training: the batches, the rows' weights and the step sizes."""

import math
from functools import cache

import numpy as np

from fedfair.base import codec
from fedfair.base.arrays import Array, subset
from fedfair.config.training import Training
from fedfair.data.rows import POOLED
from fedfair.data.sample import Sample
from fedfair.data.schema import Schema
from fedfair.models.base import TrainingPlan
from fedfair.party.batches import Batches
from fedfair.party.context import PartyContext, Pool
from fedfair.party.reweighing import balancing_weights
from fedfair.protocol.messages import Objective

LEAST_BATCH, LARGEST_BATCH = 32, 2048


def plan_training(
    party: PartyContext, sample: Sample, model: Array, objective: Objective
) -> TrainingPlan:
    """Turn an objective and the training settings into one round's batches and step sizes."""
    plan = Planner(party, sample, len(model), objective).plan(party, model)
    return plan._replace(order=plan.order.copy())


def reused_plan(
    party: PartyContext, sample: Sample, model: Array, objective: Objective
) -> TrainingPlan:
    """As `plan_training`, but quicker, for a caller that changes none of the plan's arrays.

    They are those of the last plan for these rows, unless the objective or settings have changed.
    """
    return reused_planner(party, sample, len(model), objective).plan(party, model)


def reused_planner(
    party: PartyContext, sample: Sample, weights: int, objective: Objective
) -> "Planner":
    """The party's latest planner for the job's rows if it still suits, or else a new one."""
    job = party.job
    key = "planner", party.name, job.seed, job.alone and job.model
    latest = party.data.kept(key, list[Planner])
    if not (latest and latest[0].suits(party, sample, objective)):
        latest[:] = [Planner(party, sample, weights, objective)]
    return latest[0]


class Planner:
    """Plans rounds of training on one sample toward one objective, doing once what they share.

    Attributes:
        common: What every round's plan has.
        batches: Draws each round's order of the rows.
    """

    def __init__(
        self, party: PartyContext, sample: Sample, weights: int, objective: Objective
    ) -> None:
        """`weights` is the length of the model."""
        # With local steps, the pool's batch is as large as all its parties' together.
        schema, parties = party.schema, party.trains_on()[1] if isinstance(party, Pool) else 1
        settings, rows = party.training, len(sample.labels)
        if steps := settings.local_steps:
            size = min(rows, batch_size(settings, schema, rows // parties) * parties)
            bounds, spell = np.arange(steps + 1) * size, (rows, steps, size)
        else:
            bounds = batch_bounds(rows, batch_size(settings, schema, rows), settings.local_epochs)
            spell = rows, settings.local_epochs, 0
        self._sample, self._settings, self._objective = sample, settings, objective
        self.batches, self._rounds = Batches.of(party, *spell), party.experiment.rounds
        zeros = np.zeros(weights, np.float32)
        pooled_rate = party.name == POOLED and settings.centralized_learning_rate
        self.common = TrainingPlan(  # with blanks for what `plan` fills in
            sample.features,
            sample.labels.astype(np.float32),
            loss_weights(sample, objective, party),
            bounds[:0],
            bounds,
            learning_rate=pooled_rate or settings.learning_rate,
            clip_norm=settings.clip_norm or np.inf,
            proximal=float(objective.proximal),
            anchor=zeros,
            control=_as_model(objective.control, zeros),
            control_weight=float(objective.control_weight),
            correction=_as_model(objective.correction, zeros),
            noise_seed=0,
            momentum=settings.momentum,
            weight_decay=settings.weight_decay,
            adam=settings.optimizer == "adam",
        )

    @property
    def only_weighs(self) -> bool:
        """Whether the objective at most weighs the rows, and adds nothing to the gradient."""
        objective = self._objective
        arrays = objective.anchor, objective.control, objective.correction
        pulls = objective.proximal or objective.control_weight
        return not pulls and all(each is None for each in arrays)

    def suits(self, party: PartyContext, sample: Sample, objective: Objective) -> bool:
        """Whether it was made for these rows, this objective and the party's present settings."""
        same = sample is self._sample and party.training is self._settings
        return same and codec.encode(objective) == codec.encode(self._objective)

    def plan(self, party: PartyContext, model: Array) -> TrainingPlan:
        """The plan for the party's present round, from this model."""
        return self.common._replace(
            order=self.batches.order(party.round),
            learning_rate=self.rate(party.round),
            anchor=_as_model(self._objective.anchor, model),
            noise_seed=self.batches.noise_seed(party.round),
        )

    def rate(self, round_: int) -> float:
        """The learning rate of that round."""
        rate = self.common.learning_rate
        if self._settings.schedule == "cosine" and round_ < self._rounds:
            rate *= (1 + math.cos(math.pi * round_ / self._rounds)) / 2
        return self._objective.rate_factor * rate


def batch_size(settings: Training, schema: Schema, rows: int) -> int:
    """The batch size that is set, or else one that gives about 100 batches an epoch.

    Small batches would leave a large party's gaps noisy.
    """
    most = LEAST_BATCH if schema.pixels else LARGEST_BATCH
    return settings.batch_size or min(max(rows // 100, LEAST_BATCH), most)


@cache
def batch_bounds(rows: int, batch_size: int, epochs: int) -> Array:
    """Where each batch starts among the rows of all epochs, and where the last one ends.

    An epoch's last batch joins the one before it if it has one row, since BatchNorm cannot train on
    one.
    """
    starts = np.arange(0, max(rows - (batch_size > 1), 1), batch_size)
    return np.append(starts + rows * np.arange(epochs)[:, None], rows * epochs)


def loss_weights(sample: Sample, objective: Objective, party: PartyContext) -> Array:
    """Each row's weight in the loss: the product of its objective, class and sampling weights."""
    weights = row_weights(sample, objective, party.schema.group_count)
    if party.training.class_weights == "balanced":
        weights *= class_weights(sample.labels, sample.weights)
    if sample.weights is not None:  # with a mean of 1, so that their scale changes no step
        weights *= sample.weights / sample.weights.mean()
    return weights


def row_weights(sample: Sample, objective: Objective, group_count: int) -> Array:
    """Each row's weight under the objective, by its group and label. An unknown group weighs 1."""
    weights, given = np.ones(len(sample.labels), np.float32), objective.cell_weights
    if given is None and not objective.reweigh:
        return weights
    for at, attribute in enumerate(np.atleast_1d(objective.attribute)):
        groups = sample.groups[:, attribute]
        if given is None:
            bins = 2 * groups[groups >= 0].astype(int) + sample.labels[groups >= 0]
            counts = np.bincount(bins, subset(sample.weights, groups >= 0), 2 * group_count)
            cells = balancing_weights(counts.reshape(-1, 2), objective.reweigh)
        else:
            cells = given if given.ndim == 2 else given[at]
        own = np.where(groups < 0, 1, cells[groups, sample.labels]).astype(np.float32)
        weights = weights + (own - 1) if at else own
    return weights.clip(0) if given is None else weights


def class_weights(labels: Array, weights: Array | None = None) -> Array:
    """Row weights that give each class that the party holds the same weight in all."""
    classes, kind = np.unique(labels.round(), return_inverse=True)
    counts = np.bincount(kind, weights)
    return np.where(classes < 0, 1, counts.sum() / max((classes >= 0).sum(), 1) / counts)[kind]


def _as_model(given: Array | None, default: Array) -> Array:
    return default if given is None else given.astype(np.float32)
