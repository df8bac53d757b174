"""FedAvg (McMahan et al. 2017): the next model is the mean of the parties', weighted by rows."""

from fedfair.base.arrays import Array
from fedfair.methods.strategy import Strategy
from fedfair.protocol.rounds import State


class FedAvg(Strategy):
    """Average the parties' models, weighted by their rows."""

    costs = "One model each way, each round."
    discloses = "Each party's update and its number of rows."

    def step(self, state: State, mean: dict[str, Array]) -> State:
        return State(mean["model"], state.memory)
