"""No-harm: FedAvg, after which each party narrows the gap that it cares about.

The server sums the parties' margin histograms. From them each party finds offsets that would
equalise its chosen groups across the federation, and departs from those as far as its own
rows give it reason to, and as far as its bound needs (see the party's `repair` module).
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from fedfair.config import Experiment
from fedfair.data.schema import Schema
from fedfair.errors import suggest
from fedfair.strategy import Mitigation, State, require_attribute
from fedfair.wire import Repair, Sounding, Survey

from .fedavg import FedAvg


class Wish(Mitigation):
    metric: Literal["dp_gap", "eo_gap", "opportunity_gap"] = "dp_gap"
    budget: float | None = Field(None, ge=0, le=1)
    form: Literal["offsets", "training"] = "offsets"


class NoHarm(FedAvg):
    """Let each party keep its chosen gap within its standalone model's, or a budget."""

    costs = "One more exchange, at the end, and a version of the model for each party."
    discloses = "As FedAvg, and each party's histogram of scores by group and label, once."
    repairs = True

    class Settings(Wish):
        epochs: PositiveInt = 20  # of the training form
        parties: dict[str, Wish] = Field(default_factory=dict)  # where a party's wish differs

    def __init__(self, **settings: object) -> None:
        super().__init__(**settings)
        wishes = [self.settings, *map(self._wish, self.settings.parties)]
        self.uses_offsets = any(wish.form == "offsets" for wish in wishes)

    def check(self, experiment: Experiment, schema: Schema, parties: Sequence[str]) -> None:
        super().check(experiment, schema, parties)
        for name, wish in self.settings.parties.items():
            if name not in parties:
                raise ValueError(f"there is no party '{name}'. {suggest(name, parties)}")
            require_attribute(wish.attribute, experiment)

    def survey(self, state: State, round_: int) -> Survey | None:
        return "margins" if round_ == self.consortium.experiment.rounds else None

    def surveyed(self, state: State, soundings: Sequence[Sounding]) -> State:
        return State(state.model, {"margins": np.array([s.margins for s in soundings]).sum(axis=0)})

    def repair(self, state: State, party: str) -> Repair:
        wish = self._wish(party)
        attribute = self.consortium.attribute(wish.attribute)
        epochs = self.settings.epochs if wish.form == "training" else 0
        return Repair(
            attribute, wish.metric, wish.budget, state.memory["margins"][attribute], epochs
        )

    def _wish(self, party: str) -> Wish:
        own = self.settings.parties.get(party)
        return self.settings.model_copy(update=own.model_dump(exclude_unset=True) if own else {})
