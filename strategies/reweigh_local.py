"""Local reweighing (Abay et al. 2020): each party balances its own (group, label) cells."""

from pydantic import NonNegativeFloat

from fedfair.methods.part import Mitigation
from fedfair.protocol.messages import Objective
from fedfair.protocol.rounds import State

from .fedavg import FedAvg


class ReweighLocal(FedAvg):
    """Weight each party's rows so that its labels are independent of the group."""

    needs = frozenset({"two classes", "exact counts"})

    class Settings(Mitigation):
        strength: NonNegativeFloat = 1.0
        """How far to reweigh. 0 leaves the rows as they are, 1 makes the label independent of the
        group at each party, and more than 1 overcorrects.
        """

    def objective(self, state: State, party: str) -> Objective:
        return Objective(self.attributes, reweigh=self.settings.strength)
