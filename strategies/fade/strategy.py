"""FADE (Hong et al. 2021): federated adversarial debiasing.

Parties train the model against a discriminator that guesses a row's group from its
representation. The discriminator is averaged like the model, so that a party of one group
still learns what sets it apart. No row and no representation leaves a party.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from fedfair.base.arrays import Array, ratio
from fedfair.base.settings import Names
from fedfair.base.text import suggest
from fedfair.config.experiment import Experiment
from fedfair.data.schema import Schema
from fedfair.methods.part import Mitigation
from fedfair.methods.strategy import Strategy
from fedfair.metrics.gaps import SELECTION
from fedfair.models import mlp
from fedfair.protocol.capabilities import Capability
from fedfair.protocol.messages import Objective, Query
from fedfair.protocol.rounds import State, Update

from .adversary import AgainstAdversary


class Fade(Strategy):
    """Learn a representation from which a shared discriminator cannot tell the groups apart."""

    costs = "A discriminator travels with the model, and parties train in PyTorch."
    local = AgainstAdversary

    class Settings(Mitigation):
        strength: NonNegativeFloat = 1.0
        """How hard the model is trained to fool the discriminator, which is the network that
        guesses each row's group. This is the paper's lambda. It multiplies the reversed gradient
        only, and warms up from 0 over the rounds.
        """

        condition: Literal["none", "predictions", "labels"] = "none"
        """What the discriminator sees beside the representation. `predictions` gives it the model's
        predictions (the method called CDAN), which guards against erasing real differences between
        parties. `labels` gives it the true labels, which aims at equalized odds in place of parity.
        """

        loss: Literal["plain", "squared"] = "plain"
        """The discriminator's loss. `plain` is its cross-entropy, and `squared` is half the square
        of that.
        """

        weighting: Literal["rows", "parties", "groups"] = "rows"
        """How the parties' updates are weighted: by their `rows`, all `parties` alike, or so that
        all `groups` weigh the same. `groups` tells the server which groups each party holds.
        """

        opt_out: Names = []
        """Parties that train without the discriminator."""

        pretraining_rounds: NonNegativeInt = 0
        """The number of rounds at the start in which only parties with labels train, and without
        the discriminator.
        """

        momentum: float = Field(0.0, ge=0, lt=1)
        """The server's momentum, for both the model and the discriminator."""

        hidden: PositiveInt = 64
        """The number of hidden units in the discriminator."""

        discriminator_rate: PositiveFloat = 5.0
        """The discriminator's learning rate, as a multiple of the model's."""

        central: bool = False
        """Whether to train on all parties' rows in one place, to see what federation costs. Only a
        simulation can do this.
        """

    @property
    def needs(self) -> set[Capability]:  # type: ignore[override]
        return {"unlabelled rows", "pooled rows"} if self.settings.central else {"unlabelled rows"}

    @property
    def summable(self) -> bool:  # type: ignore[override]
        return self.settings.weighting != "groups" and not self.settings.opt_out

    @property
    def discloses(self) -> str:  # type: ignore[override]
        if self.settings.central:
            return "Every row: this baseline trains on the pooled data."
        said = "As FedAvg, and each party's update to the discriminator, which betrays its groups."
        groups = " Weighting by group also tells the server each party's groups."
        return said + groups * (self.settings.weighting == "groups")

    def check(self, experiment: Experiment, schema: Schema, parties: Sequence[str]) -> None:
        super().check(experiment, schema, parties)
        _representation_width(experiment, schema)
        for name in self.settings.opt_out:
            if name not in parties:
                raise ValueError(f"opt_out: there is no party '{name}'. {suggest(name, parties)}")
        if (pretraining := self.settings.pretraining_rounds) >= experiment.rounds:
            raise ValueError(
                f"its {pretraining} rounds of pretraining use up all {experiment.rounds}. "
                "Raise --rounds, or lower settings.NAME.pretraining_rounds."
            )

    def begin(self, model: Array) -> State:
        consortium, schema = self.consortium, self.consortium.schema
        width = _representation_width(consortium.experiment, schema)
        width *= 1 if self.settings.condition == "none" else schema.logits
        groups = max(2, len(schema.attributes[self.attribute].groups))
        discriminator = mlp.initial(width, self.settings.hidden, -1 - consortium.seed, groups)
        memory = {"velocity": np.zeros(len(model)), "round": np.array(0)}
        memory |= {"discriminator": discriminator, "its_velocity": np.zeros(len(discriminator))}
        return State(model, memory)

    def query(self, state: State, round_: int) -> Query | None:
        return Query("counts") if round_ == 0 and self.settings.weighting == "groups" else None

    def receive(self, state: State, answers: dict[str, Any]) -> State:
        rows = [each.tally.totals[self.attribute, SELECTION] for each in answers.values()]
        return State(state.model, state.memory | {"group_rows": np.array(rows)})

    def choose(self, state: State, queue: Sequence[str], count: int) -> list[str]:
        parties = self.consortium.parties
        if self._pretraining(state):
            return [name for name in queue if (own := parties[name]) and own.labelled][:count]
        if "group_rows" not in state.memory:
            return list(queue[:count])
        # The groups take turns, so that even two parties a round show the discriminator both.
        main_group, turns = state.memory["group_rows"].argmax(axis=1), {}
        for at, name in enumerate(queue):
            ahead = [main_group[self.consortium.index[other]] for other in queue[:at]]
            turns[name] = ahead.count(main_group[self.consortium.index[name]])
        return sorted(queue, key=turns.__getitem__)[:count]

    def objective(self, state: State, party: str) -> Objective:
        settings = self.settings
        cells = self._cell_weights(state, party)
        if self._pretraining(state) or party in settings.opt_out:
            return Objective(self.attribute, cells)
        start, rounds = settings.pretraining_rounds, self.consortium.experiment.rounds
        progress = (state.memory["round"] + 1 - start) / (rounds - start)
        strength = settings.strength * (2 / (1 + math.exp(-10 * progress)) - 1)
        adversary = {"discriminator": state.memory["discriminator"], "strength": strength}
        return Objective(self.attribute, cells, extra=adversary)

    def weights(self, state: State, updates: Sequence[Update]) -> Array:
        rows = super().weights(state, updates)
        if self.settings.weighting != "groups" or self.settings.central:
            return rows if self.settings.weighting == "rows" else np.ones(len(updates))
        # Each group weighs the same in every round, whichever of its parties take part.
        counts = state.memory["group_rows"][[self.consortium.index[u.party] for u in updates]]
        shares = np.nansum(ratio(counts, counts.sum(axis=0)), axis=1)
        return shares if shares.any() else rows

    def terms(self, state: State, update: Update) -> dict[str, Any]:
        before = state.memory["discriminator"]
        if "discriminator" not in update.statistics:
            return {"change": np.zeros_like(before), "opted_in": 0.0}
        return {"change": update.statistics["discriminator"].values - before, "opted_in": 1.0}

    def step(self, state: State, mean: dict[str, Array]) -> State:
        memory, beta = state.memory, self.settings.momentum
        change = mean["change"] / mean["opted_in"] if mean["opted_in"] > 1e-9 else 0
        velocity = beta * memory["velocity"] + (1 - beta) * (mean["model"] - state.model)
        its_velocity = beta * memory["its_velocity"] + (1 - beta) * change
        moved = {
            "velocity": velocity,
            "its_velocity": its_velocity,
            "discriminator": (memory["discriminator"] + its_velocity).astype(np.float32),
            "round": np.array(memory["round"] + 1),
        }
        return State(state.model + velocity, memory | moved)

    def _pretraining(self, state: State) -> bool:
        return bool(state.memory["round"] < self.settings.pretraining_rounds)

    def _cell_weights(self, state: State, party: str) -> Array | None:
        """Within a party of several groups, rows weigh inversely to their group's size."""
        if "group_rows" not in state.memory:
            return None
        everyone = state.memory["group_rows"].sum(axis=0)
        own = (
            everyone
            if self.settings.central
            else state.memory["group_rows"][self.consortium.index[party]]
        )
        if np.count_nonzero(own) < 2:
            return None
        inverse = np.nan_to_num(ratio(np.ones(len(everyone)), everyone))
        by_group = inverse * own.sum() / (own @ inverse)
        return np.repeat(by_group[:, None], self.consortium.schema.logits, axis=1)


def _representation_width(experiment: Experiment, schema: Schema) -> int:
    from fedfair.models.backends.pytorch import TorchBackend  # torch is slow to import

    if not (head := TorchBackend(experiment.model, schema).head):
        raise ValueError("the network needs an encoder, and then a linear layer as its head.")
    return head.in_features
