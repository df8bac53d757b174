"""The base of every strategy: a server update that is a pure function of a weighted mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from fedfair import config
from fedfair.arrays import Array
from fedfair.data.schema import Schema
from fedfair.errors import suggest
from fedfair.flower_interface import FlowerInterface, State
from fedfair.models.layout import Layout
from fedfair.wire import Introduction, Objective, Repair, Sounding, Survey, Update


@dataclass(frozen=True)
class Consortium:
    """What the server knows before the first round."""

    experiment: config.Experiment
    schema: Schema
    layout: Layout
    parties: dict[str, Introduction]  # those that train
    seed: int

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.parties)}

    def attribute(self, name: str | None) -> int:
        """The index of a sensitive attribute. By default a mitigation acts on the first."""
        return self.experiment.data.sensitive.index(name) if name else 0


class Mitigation(config.Settings):
    """The settings of a strategy that acts on one sensitive attribute."""

    attribute: str | None = None


class Strategy(FlowerInterface):
    """Subclasses define `step`, and override the methods before it as they need.

    None of those may change the strategy or the state that it is given: leaving a party
    out calls `step` again with that party's term taken out of the mean.
    """

    Settings: ClassVar[type[config.Settings]] = config.Settings
    # For the report: what the strategy takes, and what it shows the server, beyond FedAvg.
    costs = "Not stated by the strategy."
    discloses = "Not stated by the strategy."

    personal = False  # parties keep models of their own, through Objective.personal
    repairs = False  # `repair` is defined; it needs the standalone models, so the job waits
    uses_offsets = False  # predictions look up each person's group
    adversarial = False  # parties without labels train too, and representations are probed
    central = False  # it trains on the simulation's pooled rows, as a baseline
    needs_two_classes = True  # if its settings are a Mitigation
    resumable = True  # all that changes between rounds is in the State

    consortium: Consortium  # set by the audit before the first round

    def __init__(self, **settings: Any) -> None:
        self.settings = self.Settings(**settings)

    @property
    def instructs_parties(self) -> bool:
        hooks = "objective", "survey", "finish"
        return any(getattr(type(self), hook) is not getattr(Strategy, hook) for hook in hooks)

    @property
    def ends_with_own_models(self) -> bool:
        return self.personal or self.repairs

    @property
    def alters_final_model(self) -> bool:
        """Whether parties use another model than the shared one, on which influence is measured."""
        return self.ends_with_own_models or type(self).finish is not Strategy.finish

    def check(self, experiment: config.Experiment, schema: Schema, parties: Sequence[str]) -> None:
        """Raise ValueError, before any training, if the settings do not fit this federation."""
        if isinstance(self.settings, Mitigation):
            require_attribute(self.settings.attribute, experiment)
            if schema.classes and self.needs_two_classes:
                raise ValueError("it needs a favourable label. Name one with data.favourable.")

    def begin(self, model: Array) -> State:
        return State(model)

    def survey(self, state: State, round_: int) -> Survey | None:
        """What to ask the parties once this many rounds are done. It costs an exchange."""
        return None

    def surveyed(self, state: State, soundings: Sequence[Sounding]) -> State:
        return state

    def choose(self, state: State, queue: Sequence[str], count: int) -> list[str]:
        """Who trains in the coming round: at most `count` from a seeded shuffle of the parties."""
        return list(queue[:count])

    def objective(self, state: State, party: str) -> Objective:
        """What this party should minimise in the coming round."""
        return Objective()

    def weights(self, state: State, updates: Sequence[Update]) -> Array:
        """Each update's weight in the mean; they need not sum to 1."""
        return np.array([update.rows for update in updates], float)

    def terms(self, state: State, update: Update) -> dict[str, Any]:
        """Arrays or numbers to average beside the model."""
        return {}

    def step(self, state: State, mean: dict[str, Array]) -> State:
        """The next state, from the weighted mean of "model" and of each of the terms."""
        raise NotImplementedError(f"{type(self).__name__} must define step(state, mean).")

    def finish(self, state: State) -> Array:
        """The final shared model."""
        return state.model

    def repair(self, state: State, party: str) -> Repair | None:
        """What this party should do to its copy of the final model."""
        return None

    def aggregate(self, state: State, updates: Sequence[Update]) -> State:
        weights, terms = self._weighted_terms(state, updates)
        return self._advance(state, {k: v.sum(axis=0) / weights.sum() for k, v in terms.items()})

    def leave_one_out(self, state: State, updates: Sequence[Update]) -> Array:
        """The model that `aggregate` would give without each update, shaped (update, model)."""
        weights, terms = self._weighted_terms(state, updates)
        totals = {name: values.sum(axis=0) for name, values in terms.items()}
        models = np.empty((len(updates), len(state.model)), np.float32)
        for out, rest in enumerate(weights.sum() - weights):
            if rest > 0:
                mean = {name: (totals[name] - terms[name][out]) / rest for name in terms}
                models[out] = self._advance(state, mean).model
            else:  # nobody else took part, so the round would not have happened
                models[out] = state.model
        return models

    def _weighted_terms(
        self, state: State, updates: Sequence[Update]
    ) -> tuple[Array, dict[str, Array]]:
        weights = np.asarray(self.weights(state, updates), float)
        each = [{"model": update.model, **self.terms(state, update)} for update in updates]
        stacks = {name: np.array([terms[name] for terms in each], float) for name in each[0]}
        return weights, {name: (stack.T * weights).T for name, stack in stacks.items()}

    def _advance(self, state: State, mean: dict[str, Array]) -> State:
        stepped = self.step(state, mean)
        model = stepped.model.astype(np.float32)
        buffers = slice(self.layout.trainable.stop, None)
        model[buffers] = mean["model"][buffers]  # statistics are averaged, never optimised
        return State(model, stepped.memory)


def require_attribute(name: str | None, experiment: config.Experiment) -> None:
    known = experiment.data.sensitive
    if name is not None and name not in known:
        raise ValueError(f"'{name}' is not a sensitive attribute. {suggest(name, known)}")
