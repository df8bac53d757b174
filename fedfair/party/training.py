"""One round of local training, by a plan."""

import numpy as np

from fedfair.base.arrays import Array
from fedfair.data.rows import POOLED
from fedfair.errors import DivergenceError
from fedfair.models.base import Trained, TrainingPlan
from fedfair.party.context import PartyContext


def train(party: PartyContext, model: Array, plan: TrainingPlan, own: bool = False) -> Trained:
    """Train a model by the plan, unless the node has already done so in a batch of parties.

    `own` says that this is the party's own model, and not the shared one.

    Raises:
        DivergenceError: A weight is NaN or infinite.
    """
    if done := party.study.ahead.pop((party.name, party.job, own), None):
        trained = done
    elif plan.loss:
        trained = party.study.pytorch.train(model, plan)
    elif plan.targets[0] < 0 and plan.targets.max() < 0:  # no labels, and so nothing to learn from
        trained = Trained(model)
    else:
        trained = party.study.backend.train(model, plan)
    for values in (trained.model, trained.extra):
        if values is not None:
            require_finite(values, party)
    return trained


def require_finite(values: Array, party: PartyContext) -> None:
    """Raise a `DivergenceError` that says where and when, if any value is NaN or infinite."""
    if np.count_nonzero(np.isfinite(values)) < values.size:  # quicker than `all`
        where = "on the pooled rows" if party.name == POOLED else f"at party '{party.name}'"
        raise DivergenceError(
            f"The {party.job.model} model turned non-finite {where} (seed {party.seed}, round "
            f"{party.round + 1}). Lower training.learning_rate, or set training.clip_norm."
        )
