"""A simulation's aggregator. Its user holds every row, so nothing is withheld."""

from fedfair.aggregation.aggregator import Aggregator, Methods
from fedfair.aggregation.gate import Draft, Gate, released, whole
from fedfair.party.budget import Budget
from fedfair.party.data import PartyData
from fedfair.protocol.messages import Answer, Body


class OpenGate(Gate):
    """Sends every statistic whole."""

    def __init__(self, data: PartyData) -> None:
        super().__init__(data)
        self._rules = {"": whole(data.study)}

    def release(self, body: Body, drafts: list[Draft]) -> Answer:
        return [released(draft, self._rules) for draft in drafts]


class Open(Aggregator):
    """Each party's statistics reach the server as they are."""

    def gate(self, data: PartyData, method: Methods, budget: Budget | None) -> Gate:
        return OpenGate(data)
