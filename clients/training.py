"""One round of local training, toward the objective that the strategy chose."""

from functools import cache

import numpy as np

from fedfair.arrays import Array, stream
from fedfair.data.rows import POOLED
from fedfair.errors import RunError
from fedfair.models.backend import Descent
from fedfair.wire import Objective, Task, Update

from .holdings import Sample
from .toolkit import Toolkit


def train(toolkit: Toolkit, party: str, sample: Sample, model: Array, task: Task) -> Update:
    settings, objective = toolkit.experiment.training, task.objectives[party]
    rows = len(sample.labels)
    # The same batches for every model of a seed, which makes their comparison paired.
    rng = stream("batches", task.job.seed, party, task.round)
    order = np.concatenate([rng.permutation(rows) for _ in range(settings.local_epochs)])
    bounds = batch_bounds(rows, settings.batch_size, settings.local_epochs)
    centralized_rate = settings.centralized_learning_rate if party == POOLED else None
    descent = Descent(
        sample.features,
        sample.labels,
        row_weights(sample, objective),
        order,
        bounds,
        learning_rate=centralized_rate or settings.learning_rate,
        clip_norm=settings.clip_norm or np.inf,
        proximal=float(objective.proximal),
        anchor=_as_model(objective.anchor, model),
        correction=_as_model(objective.correction, np.zeros_like(model)),
        noise_seed=int(rng.integers(2**63)),
    )
    trained = toolkit.backend.train(model, descent)
    require_finite(trained, party, task)
    return Update(party, trained, rows, len(bounds) - 1)


def require_finite(values: Array, party: str, task: Task) -> None:
    if not np.isfinite(values).all():
        where = "on the pooled rows" if party == POOLED else f"at party '{party}'"
        raise RunError(
            f"The {task.job.model} model turned non-finite {where} (seed {task.job.seed}, round "
            f"{task.round + 1}). Lower training.learning_rate, or set training.clip_norm."
        )


@cache
def batch_bounds(rows: int, batch_size: int, epochs: int) -> Array:
    """A last batch of one row joins the one before it, since BatchNorm cannot train on one."""
    starts = np.arange(0, max(rows - (batch_size > 1), 1), batch_size)
    return np.append(starts + rows * np.arange(epochs)[:, None], rows * epochs)


def row_weights(sample: Sample, objective: Objective) -> Array:
    if objective.cell_weights is None:
        return np.ones(len(sample.labels), np.float32)
    groups = sample.groups[:, objective.attribute]
    weights = objective.cell_weights[groups, sample.labels]
    return np.where(groups < 0, 1, weights).astype(np.float32)


def _as_model(given: Array | None, default: Array) -> Array:
    return default if given is None else given.astype(np.float32)
