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

from fedfair.arrays import Array, ratio
from fedfair.config import Experiment
from fedfair.data.schema import Schema
from fedfair.errors import suggest
from fedfair.metrics import SELECTION
from fedfair.models import mlp
from fedfair.settings import Names
from fedfair.strategy import Mitigation, State, Strategy
from fedfair.wire import Adversary, Condition, Objective, Sounding, Survey, Update


class Fade(Strategy):
    """Learn a representation from which a shared discriminator cannot tell the groups apart."""

    costs = "A discriminator travels with the model, and parties train in PyTorch."
    discloses = "As FedAvg, and each party's update to the discriminator, which betrays its groups."
    adversarial = True
    needs_two_classes = False

    class Settings(Mitigation):
        strength: NonNegativeFloat = 1.0  # lambda, on the reversed gradient alone
        condition: Condition = "none"
        loss: Literal["plain", "squared"] = "plain"
        weighting: Literal["rows", "parties", "groups"] = "rows"
        opt_out: Names = []
        pretraining_rounds: NonNegativeInt = 0
        momentum: float = Field(0.0, ge=0, lt=1)
        hidden: PositiveInt = 64  # the discriminator's units
        discriminator_rate: PositiveFloat = 5.0  # times the learning rate
        central: bool = False

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.central = self.settings.central
        if self.central:
            self.discloses = "Every row: this baseline trains on the pooled data."
        elif self.settings.weighting == "groups":
            self.discloses += " Weighting by group also tells the server each party's groups."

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
        groups = max(2, len(schema.attributes[self._attribute].groups))
        discriminator = mlp.initial(width, self.settings.hidden, -1 - consortium.seed, groups)
        memory = {"velocity": np.zeros(len(model)), "round": np.array(0)}
        memory |= {"discriminator": discriminator, "its_velocity": np.zeros(len(discriminator))}
        return State(model, memory)

    def survey(self, state: State, round_: int) -> Survey | None:
        return "tally" if round_ == 0 and self.settings.weighting == "groups" else None

    def surveyed(self, state: State, soundings: Sequence[Sounding]) -> State:
        rows = [each.tally.totals[self._attribute, SELECTION] for each in soundings if each.tally]
        return State(state.model, state.memory | {"group_rows": np.array(rows)})

    def choose(self, state: State, queue: Sequence[str], count: int) -> list[str]:
        parties = self.consortium.parties
        if self._pretraining(state):
            return [name for name in queue if parties[name].labelled][:count]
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
            return Objective(self._attribute, cells)
        start, rounds = settings.pretraining_rounds, self.consortium.experiment.rounds
        progress = (state.memory["round"] + 1 - start) / (rounds - start)
        adversary = Adversary(
            state.memory["discriminator"],
            settings.hidden,
            strength=settings.strength * (2 / (1 + math.exp(-10 * progress)) - 1),
            rate_factor=settings.discriminator_rate,
            condition=settings.condition,
            squared=settings.loss == "squared",
        )
        return Objective(self._attribute, cells, adversary=adversary)

    def weights(self, state: State, updates: Sequence[Update]) -> Array:
        rows = super().weights(state, updates)
        if self.settings.weighting != "groups" or self.central:
            return rows if self.settings.weighting == "rows" else np.ones(len(updates))
        # Each group weighs the same in every round, whichever of its parties take part.
        counts = state.memory["group_rows"][[self.consortium.index[u.party] for u in updates]]
        shares = np.nansum(ratio(counts, counts.sum(axis=0)), axis=1)
        return shares if shares.any() else rows

    def terms(self, state: State, update: Update) -> dict[str, Any]:
        before = state.memory["discriminator"]
        if update.discriminator is None:
            return {"change": np.zeros_like(before), "opted_in": 0.0}
        return {"change": update.discriminator - before, "opted_in": 1.0}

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

    @property
    def _attribute(self) -> int:
        return self.consortium.attribute(self.settings.attribute)

    def _pretraining(self, state: State) -> bool:
        return bool(state.memory["round"] < self.settings.pretraining_rounds)

    def _cell_weights(self, state: State, party: str) -> Array | None:
        """Within a party of several groups, rows weigh inversely to their group's size."""
        if "group_rows" not in state.memory:
            return None
        everyone = state.memory["group_rows"].sum(axis=0)
        own = everyone if self.central else state.memory["group_rows"][self.consortium.index[party]]
        if np.count_nonzero(own) < 2:
            return None
        inverse = np.nan_to_num(ratio(np.ones(len(everyone)), everyone))
        by_group = inverse * own.sum() / (own @ inverse)
        return np.repeat(by_group[:, None], self.consortium.schema.logits, axis=1)


def _representation_width(experiment: Experiment, schema: Schema) -> int:
    from fedfair.models.pytorch import TorchBackend  # torch is slow to import

    return TorchBackend(experiment.model, schema).head.in_features
