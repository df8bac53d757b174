"""A method's half at the server: an update that is a pure function of a weighted mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fedfair.base.arrays import Array
from fedfair.config.experiment import Experiment
from fedfair.data.schema import Schema
from fedfair.methods.local_rule import LocalRule
from fedfair.methods.native import FlowerInterface
from fedfair.methods.part import Part, overrides
from fedfair.methods.postprocessor import PostProcessor
from fedfair.protocol.introduction import Introduction
from fedfair.protocol.messages import Objective, Query
from fedfair.protocol.rounds import State, Update
from fedfair.protocol.statistics import Share

SUMMING = "choose", "weights", "terms", "aggregate"


@dataclass(frozen=True)
class Consortium:
    """What the server knows before the first round."""

    experiment: Experiment
    schema: Schema
    parties: dict[str, Introduction | None]  # those that train; None if only their sum is known
    seed: int

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.parties)}

    @cached_property
    def train_rows(self) -> list[float]:
        """Each party's, or their weight, for a strategy that needs single updates."""
        known = filter(None, self.parties.values())
        return [(each.weighed or each).train_rows[self.seed] for each in known]


class Strategy(Part, FlowerInterface):
    """Subclasses define `step`, and override the methods before it as they need.

    What changes from round to round belongs in the State, and nothing changes in place.
    """

    # Each is a class, or its name. They get this strategy's settings.
    local: type[LocalRule] | str = LocalRule
    post: type[PostProcessor] | str | None = None

    # Each update's weight and terms are its own, so that a secure sum of them is all that it needs.
    # A class that overrides one of SUMMING says so anew.
    summable = True
    consortium: Consortium  # set by the audit before the first round

    @property
    def instructs_parties(self) -> bool:
        hooks = overrides(self, Strategy, "objective", "query", "finish", "local", "post")
        return bool(hooks or self.needs - {"plain SGD"})

    @property
    def reads_single_updates(self) -> bool:
        owner = next(kind for kind in type(self).__mro__ if "summable" in vars(kind))
        return not self.summable or bool(overrides(self, owner, *SUMMING))

    @property
    def attribute(self) -> int:
        """The index of the sensitive attribute that a mitigation acts on.

        If it was given several, this is their intersection.
        """
        return self.consortium.experiment.attribute(self.settings.attribute)

    @property
    def attributes(self) -> tuple[int, ...]:
        """For a mitigation that can act on each of several."""
        return self.consortium.experiment.attributes(self.settings.attribute)

    def begin(self, model: Array) -> State:
        return State(model)

    def query(self, state: State, round_: int) -> Query | None:
        """What to ask the parties once this many rounds are done. It costs an exchange."""
        return None

    def receive(self, state: State, answers: dict[str, Any]) -> State:
        """Take in each party's answer to the query."""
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

    def aggregate(self, state: State, updates: Sequence[Update]) -> State:
        weights, terms = self._weighted_terms(state, updates)
        return self._advance(state, {k: v.sum(axis=0) / weights.sum() for k, v in terms.items()})

    def leave_one_out(self, state: State, updates: Sequence[Update]) -> Array:
        """The model that `aggregate` would give without each update, shaped (update, model).

        This subtracts the update's term from the sums. That is right only while no update's weight
        or terms depend on another's, so a class that changes them gets it only by naming it anew.
        """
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

    def share(self, state: State, update: Update, precision: type = np.float32) -> Share:
        """At a party, under secure aggregation."""
        (weight,) = self.weights(state, [update])
        terms = {"model": update.model - state.model, **self.terms(state, update)}
        return Share(float(weight), {k: np.array(weight * v, precision) for k, v in terms.items()})

    def aggregate_shares(self, state: State, total: Share) -> State:
        mean = {name: each.astype(float) / total.weight for name, each in total.terms.items()}
        return self._advance(state, mean | {"model": state.model + mean["model"]})

    def _weighted_terms(
        self, state: State, updates: Sequence[Update]
    ) -> tuple[Array, dict[str, Array]]:
        weights = np.asarray(self.weights(state, updates), float)
        each = [{"model": update.model, **self.terms(state, update)} for update in updates]
        stacks = {name: np.array([terms[name] for terms in each], float) for name in each[0]}
        for stack in stacks.values():
            stack *= weights.reshape(-1, *[1] * (stack.ndim - 1))
        return weights, stacks

    def _advance(self, state: State, mean: dict[str, Array]) -> State:
        stepped = self.step(State(state.model, dict(state.memory)), mean)
        model = stepped.model.astype(np.float32)
        buffers = slice(self.layout.trainable.stop, None)
        model[buffers] = mean["model"][buffers]  # statistics are averaged, never optimised
        return State(model, stepped.memory)
