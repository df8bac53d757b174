"""Trains a model at each of many simulated parties, in one call where the backend can."""

from collections.abc import Sequence

import numpy as np

from fedfair.base.arrays import Array
from fedfair.models.backends.kernel_sets import KernelPlans
from fedfair.party.context import PartyContext
from fedfair.party.planning import Planner
from fedfair.party.training import require_finite, train


class CohortTraining:
    """Several parties' planners for one job, which serve for as long as their objectives hold."""

    def __init__(self, party: PartyContext, planners: Sequence[Planner]) -> None:
        """`party` is any one of them."""
        self.planners = planners
        self._together = KernelPlans.of(party.study.backend, [each.common for each in planners])

    def train(self, parties: Sequence[PartyContext], models: Array) -> Array:
        """Train each party's model for their present round. Both arrays are by (party, weight).

        Raises:
            DivergenceError: A weight is NaN or infinite.
        """
        if not self._together:
            each = zip(parties, models, self.planners, strict=True)
            return np.array([train(p, m, planner.plan(p, m)).model for p, m, planner in each])
        now = parties[0].round
        orders = [each.batches.order(now) for each in self.planners]
        trained = self._together.train(models, orders, [each.rate(now) for each in self.planners])
        if not np.isfinite(trained).all():
            for model, party in zip(trained, parties, strict=True):
                require_finite(model, party)
        return trained
