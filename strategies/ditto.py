"""Ditto (Li et al. 2021): beside FedAvg, each party trains a model of its own, and uses that.

It minimises the party's loss + pull / 2 * |v - shared|^2, so a pull of 0 is training alone.
"""

from pydantic import NonNegativeFloat

import fedfair
from fedfair.strategy import State
from fedfair.wire import Objective

from .fedavg import FedAvg


class Ditto(FedAvg):
    """Give each party a personal model that is pulled toward the shared one."""

    costs = "Twice the local training, and a model for each party."
    personal = True

    class Settings(fedfair.Settings):
        pull: NonNegativeFloat = 1.0

    def objective(self, state: State, party: str) -> Objective:
        return Objective(personal=self.settings.pull)
