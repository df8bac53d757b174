"""Trains a model at each of many simulated parties, in one call where the backend can."""

from collections.abc import Sequence

import numpy as np

from fedfair.base.arrays import Array
from fedfair.models.backends.kernel_sets import KernelPlans
from fedfair.party.context import PartyContext
from fedfair.party.planning import Planner
from fedfair.party.training import require_finite, train

from .failures import naming


class CohortTraining:
    """Several parties' planners for one job, which serve for as long as their objectives hold."""

    def __init__(self, party: PartyContext, planners: Sequence[Planner]) -> None:
        """`party` is any one of them."""
        self.planners = planners
        plans, plain = [each.common for each in planners], all(e.only_weighs for e in planners)
        self._together = KernelPlans.of(party.study.backend, plans) if plain else None

    def train(self, parties: Sequence[PartyContext], models: Array) -> Array:
        """Train each party's model for their present round. Both arrays are by (party, weight).

        Raises:
            DivergenceError: A weight is NaN or infinite.
        """
        if not self._together:
            return np.array(list(map(_trained, parties, models, self.planners)))
        now = parties[0].round
        orders = [each.batches.order(now) for each in self.planners]
        trained = self._together.train(models, orders, [each.rate(now) for each in self.planners])
        if not np.isfinite(trained).all():
            for model, party in zip(trained, parties, strict=True):
                require_finite(model, party)
        return trained


def _trained(party: PartyContext, model: Array, planner: Planner) -> Array:
    with naming(party.name):
        return train(party, model, planner.plan(party, model)).model
