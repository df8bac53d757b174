"""Ditto (Li et al. 2021): beside FedAvg, each party trains a model of its own, and uses that.

It minimises the party's loss + pull / 2 * |v - shared|^2, so a pull of 0 is training alone.
"""

from pydantic import NonNegativeFloat

import fedfair
from fedfair.base.arrays import Array
from fedfair.methods.local_rule import LocalRule
from fedfair.models.base import TrainingPlan
from fedfair.party.context import PartyContext


class Ditto(LocalRule):
    """Give each party a personal model that is pulled toward the shared one."""

    costs = "Twice the local training, and a model for each party."
    discloses = "Each party's update and its number of rows."
    needs = frozenset({"own models"})

    class Settings(fedfair.Settings):
        pull: NonNegativeFloat = 1.0
        """How strongly each party's personal model is pulled toward the shared one. With 0, each
        party trains alone.
        """

    def plan_own(self, party: PartyContext, own: Array, shared: Array | None) -> TrainingPlan:
        assert shared is not None
        return (
            super()
            .plan_own(party, own, shared)
            ._replace(proximal=self.settings.pull, anchor=shared)
        )
