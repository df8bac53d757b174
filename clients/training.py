"""One round of local training, toward the objective that the strategy chose."""

import math
from functools import cache

import numpy as np
from msgspec.structs import replace

from fedfair.arrays import Array, stream
from fedfair.data.rows import POOLED
from fedfair.errors import DivergenceError
from fedfair.models.backend import Descent
from fedfair.reweighing import balancing_weights
from fedfair.wire import Objective, Task, Update

from .holdings import Sample
from .toolkit import Toolkit

LEAST_BATCH, LARGEST_BATCH = 32, 2048


def train(
    toolkit: Toolkit, party: str, sample: Sample, model: Array, task: Task, parties: int = 1
) -> Update:
    """`parties` is how many the sample stands for: with local steps, a batch grows to match."""
    objective, discriminator = task.objectives[party], None
    descent = plan_descent(toolkit, party, sample, model, task, objective, parties)
    if objective.adversary:
        from fedfair.models.adversary import train_against  # imports torch

        groups = sample.groups[:, objective.attribute]
        trained, discriminator = train_against(
            toolkit.pytorch, model, descent, groups, objective.adversary
        )
        require_finite(discriminator, party, task)
    elif sample.labels.max() < 0:  # no labels and no adversary: nothing to learn from
        trained = model
    else:
        trained = toolkit.backend.train(model, descent)
    require_finite(trained, party, task)
    steps = len(descent.bounds) - 1
    return Update(party, trained, len(sample.labels), steps, descent.learning_rate, discriminator)


def descend(
    toolkit: Toolkit, party: str, sample: Sample, model: Array, task: Task, objective: Objective
) -> Array:
    """A round's training toward an objective of the party's own."""
    return train(toolkit, party, sample, model, replace(task, objectives={party: objective})).model


def plan_descent(
    toolkit: Toolkit,
    party: str,
    sample: Sample,
    model: Array,
    task: Task,
    objective: Objective,
    parties: int,
) -> Descent:
    settings, rows = toolkit.experiment.training, len(sample.labels)
    # The same batches for every model of a seed, which makes their comparison paired.
    rng = stream("batches", task.job.seed, party, task.round)
    if steps := settings.local_steps:
        size = min(rows, batch_size(toolkit, rows // parties) * parties)
        order = np.concatenate([rng.choice(rows, size, replace=False) for _ in range(steps)])
        bounds = np.arange(steps + 1) * size
    else:
        order = np.concatenate([rng.permutation(rows) for _ in range(settings.local_epochs)])
        bounds = batch_bounds(rows, batch_size(toolkit, rows), settings.local_epochs)
    rate = (party == POOLED and settings.centralized_learning_rate) or settings.learning_rate
    if settings.schedule == "cosine" and not task.final:
        rate *= (1 + math.cos(math.pi * task.round / toolkit.experiment.rounds)) / 2
    weights = row_weights(sample, objective, toolkit.schema.group_count)
    if settings.class_weights == "balanced":
        weights *= class_weights(sample.labels)
    zeros = np.zeros(len(model), np.float32)
    return Descent(
        sample.features,
        sample.labels.astype(np.float32),
        weights,
        order,
        bounds,
        learning_rate=objective.rate_factor * rate,
        clip_norm=settings.clip_norm or np.inf,
        proximal=float(objective.proximal),
        anchor=_as_model(objective.anchor, model),
        control=_as_model(objective.control, zeros),
        control_weight=float(objective.control_weight),
        correction=_as_model(objective.correction, zeros),
        noise_seed=int(rng.integers(2**63)),
    )


def batch_size(toolkit: Toolkit, rows: int) -> int:
    """Unless it is set, about 100 batches an epoch: small ones leave a large party's gaps noisy."""
    most = LEAST_BATCH if toolkit.schema.images else LARGEST_BATCH
    return toolkit.experiment.training.batch_size or min(max(rows // 100, LEAST_BATCH), most)


def require_finite(values: Array, party: str, task: Task) -> None:
    if not np.isfinite(values).all():
        where = "on the pooled rows" if party == POOLED else f"at party '{party}'"
        raise DivergenceError(
            f"The {task.job.model} model turned non-finite {where} (seed {task.job.seed}, round "
            f"{task.round + 1}). Lower training.learning_rate, or set training.clip_norm."
        )


@cache
def batch_bounds(rows: int, batch_size: int, epochs: int) -> Array:
    """A last batch of one row joins the one before it, since BatchNorm cannot train on one."""
    starts = np.arange(0, max(rows - (batch_size > 1), 1), batch_size)
    return np.append(starts + rows * np.arange(epochs)[:, None], rows * epochs)


def row_weights(sample: Sample, objective: Objective, group_count: int) -> Array:
    """A row of unknown group always weighs 1."""
    if objective.cell_weights is None and not objective.reweigh:
        return np.ones(len(sample.labels), np.float32)
    groups, cells = sample.groups[:, objective.attribute], objective.cell_weights
    if cells is None:
        bins = 2 * groups[groups >= 0] + sample.labels[groups >= 0]
        counts = np.bincount(bins, minlength=2 * group_count).reshape(-1, 2)
        cells = balancing_weights(counts, objective.reweigh)
    return np.where(groups < 0, 1, cells[groups, sample.labels]).astype(np.float32)


def class_weights(labels: Array) -> Array:
    """Each class that the party holds gets the same weight in all."""
    _, kind, counts = np.unique(labels.round(), return_inverse=True, return_counts=True)
    return (len(labels) / len(counts) / counts)[kind]


def _as_model(given: Array | None, default: Array) -> Array:
    return default if given is None else given.astype(np.float32)
