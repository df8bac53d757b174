"""Local reweighing (Abay et al. 2020): each party balances its own (group, label) cells."""

from pydantic import Field

from fedfair.strategy import Mitigation, State
from fedfair.wire import Objective

from .fedavg import FedAvg


class ReweighLocal(FedAvg):
    """Weight each party's rows so that its labels are independent of the group."""

    class Settings(Mitigation):
        strength: float = Field(1.0, ge=0, le=1)

    def objective(self, state: State, party: str) -> Objective:
        attribute = self.consortium.attribute(self.settings.attribute)
        return Objective(attribute, reweigh=self.settings.strength)
