"""FedProx (Li et al. 2020): each party minimises its loss + mu / 2 * |w - shared|^2."""

from pydantic import NonNegativeFloat

import fedfair
from fedfair.protocol.messages import Objective
from fedfair.protocol.rounds import State

from .fedavg import FedAvg


class FedProx(FedAvg):
    """Keep each party's update near the shared model."""

    class Settings(fedfair.Settings):
        mu: NonNegativeFloat = 0.01
        """How strongly local training is held near the shared model. Each party adds `mu` / 2 times
        its squared distance from that model to its loss. With 0, this is FedAvg.
        """

    def objective(self, state: State, party: str) -> Objective:
        return Objective(proximal=self.settings.mu)
