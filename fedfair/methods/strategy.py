"""`Strategy`, the base class for the part of a federated method that runs at the server."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, SupportsFloat

import numpy as np

from fedfair.base.arrays import Array
from fedfair.config.experiment import Experiment
from fedfair.data.schema import Schema
from fedfair.methods import recording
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
    """What a strategy knows of the run before the first round, as `self.consortium`."""

    experiment: Experiment
    schema: Schema
    parties: dict[str, Introduction | None]  # those that train; None if only their sum is known
    seed: int

    @cached_property
    def index(self) -> dict[str, int]:
        """Each party's position in `parties`, by name."""
        return {name: at for at, name in enumerate(self.parties)}

    @cached_property
    def train_rows(self) -> list[float]:
        """Each party's number of training rows, or their total weight, in the order of `parties`.

        It is known only to a strategy that needs "single updates" and "exact counts".
        """
        known = [each for each in self.parties.values() if each]
        if len(known) < len(self.parties):
            raise ValueError('`train_rows` needs "single updates" and "exact counts"')
        return [(each.weighed or each).train_rows[self.seed] for each in known]


class Strategy(Part, FlowerInterface):
    """The server's side of a federated method: how the parties' updates become the next model.

    A subclass defines `step`, and overrides other methods as it needs. For each seed the server
    calls `begin`. In each round it then calls `query` (and `receive`, if there was a query),
    `choose` and `objective`. The parties train, and `aggregate` combines their updates through
    `weights`, `terms` and `step`. At the end it calls `finish`.

    A model is one flat `float32` array. Keep all that changes between rounds in the `State`, and
    change nothing in place. The audit can then save a checkpoint, and replay a round without each
    party to measure its influence.

    Args:
        **settings: Values for the fields of the class's `Settings`.

    Attributes:
        Settings: A nested subclass of `fedfair.Settings` that declares the strategy's settings.
        settings: Their values in this run, which the local rule and post-processor share.
        local: The `LocalRule` class that parties train by, or its name.
        post: A `PostProcessor` class to apply to the final model, or its name.
        needs: What the strategy needs of a run, as a set. It may hold `"two classes"`, `"pooled
            rows"`, `"unlabelled rows"`, `"own models"`, `"plain SGD"` and `"losses"`.
        summable: True if no update's weight or terms depend on another update, so that secure
            aggregation can sum them. A class that overrides `choose`, `weights`, `terms` or
            `aggregate` must set this again itself to run under secure aggregation.
        costs: A sentence for the report, on what the method costs beyond FedAvg.
        discloses: A sentence for the report, on what it shows the server beyond FedAvg.
        consortium: The run's `experiment`, `schema`, `parties` and `seed`. The audit sets it before
            the first round.
        layout: The model's tensors. `layout.unflatten(model)` gives them by name.

    Example:
        This strategy moves only half way to the parties' mean model.

        >>> import numpy as np
        >>> import fedfair
        >>> class Halfway(fedfair.Strategy):
        ...     def step(self, state, mean):
        ...         return fedfair.State((state.model + mean["model"]) / 2)
        >>> state = fedfair.State(np.array([0.0, 2.0]))
        >>> Halfway().step(state, {"model": np.array([1.0, 4.0])}).model.tolist()
        [0.5, 3.0]
    """

    local: type[LocalRule] | str = LocalRule
    post: type[PostProcessor] | str | None = None

    summable = True
    consortium: Consortium

    @property
    def instructs_parties(self) -> bool:
        """Whether it asks more of a party than the training that an ordinary Flower client does."""
        hooks = overrides(self, Strategy, "objective", "query", "finish", "local", "post")
        return bool(hooks or self.needs - {"plain SGD"})

    @property
    def reads_single_updates(self) -> bool:
        """Whether it needs each party's own update, and so cannot run under secure aggregation."""
        owner = next(kind for kind in type(self).__mro__ if "summable" in vars(kind))
        return not self.summable or bool(overrides(self, owner, *SUMMING))

    @property
    def attribute(self) -> int:
        """The index of the attribute to act on, if the settings subclass `Mitigation`.

        If the setting names several attributes, this is the index of their intersection.
        """
        return self.consortium.experiment.attribute(self.settings.attribute)

    @property
    def attributes(self) -> tuple[int, ...]:
        """The index of each attribute that the setting names, for a method that acts on several."""
        return self.consortium.experiment.attributes(self.settings.attribute)

    def record(self, name: str, value: SupportsFloat) -> None:
        """Record a number for this round, for the table `recorded` and for `on_round`.

        Call it from any method that runs at the server, such as `step` or `receive`. Several values
        of one name in a round are averaged. The replays that measure influence record nothing.
        `begin` records as round 0, and `finish` as the round after the last.

        Args:
            name: Any text, such as `"multiplier"`.
            value: One number, which may be in an array or a tensor.

        Raises:
            TypeError: The name is not text, or the value is not one number.
        """
        recording.record(name, value)

    def begin(self, model: Array) -> State:
        """Make the first state. It is called at the server, before the first round.

        If a site leaves a study part-way, a strategy that reads single updates begins again from
        the model so far.

        Args:
            model: The initial weights, as a flat array.

        Returns:
            The state to start from. By default it has no memory.
        """
        return State(model)

    def query(self, state: State, round_: int) -> Query | None:
        """Ask the parties about the shared model. It is called at the server, before each round.

        It is also called once after the last round. A query costs one more exchange of messages.
        Each party answers in `LocalRule.answer`, and the answers come to `receive`.

        Args:
            state: The current state.
            round_: How many rounds are done, from 0.

        Returns:
            The question, or None to ask nothing, which is the default.
        """
        return None

    def receive(self, state: State, answers: dict[str, Any]) -> State:
        """Take in the answers to `query`. It is called at the server, before the round's training.

        Args:
            state: The current state.
            answers: Each party's statistic, by its name. Under secure aggregation there is only
                their total, under `"(all)"`.

        Returns:
            The state to go on with, usually with something added to its memory.
        """
        return state

    def choose(self, state: State, queue: Sequence[str], count: int) -> list[str]:
        """Pick the parties that train in the coming round. It is called at the server.

        Args:
            state: The current state.
            queue: The parties that can train. If `training.parties_per_round` is set, they come in
                a seeded random order.
            count: The most parties to pick.

        Returns:
            Their names. By default, the first `count` of the queue.
        """
        return list(queue[:count])

    def objective(self, state: State, party: str) -> Objective:
        """Say what a party should minimise in the coming round. It is called at the server.

        Under secure aggregation every party must get the same objective.

        Args:
            state: The current state.
            party: The name of one of the parties that were chosen.

        Returns:
            The objective to send to it. By default, plain cross-entropy.
        """
        return Objective()

    def weights(self, state: State, updates: Sequence[Update]) -> Array:
        """Say how much each update counts in the round's mean.

        It is called at the server. Under secure aggregation each party calls it instead, with its
        own update alone.

        Args:
            state: The state that the round began with.
            updates: What the parties sent.

        Returns:
            One weight for each update. They need not sum to 1. By default, each update's `rows`.
        """
        return np.array([update.rows for update in updates], float)

    def terms(self, state: State, update: Update) -> dict[str, Any]:
        """Give further values to average beside the model, with the same weights.

        It is called for each update, in the same place as `weights`.

        Args:
            state: The state that the round began with.
            update: What one party sent.

        Returns:
            Arrays or numbers by name, each with the same shape for every party. `step` gets their
            means under those names. By default there are none.
        """
        return {}

    def step(self, state: State, mean: dict[str, Array]) -> State:
        """Make the next state from the round's means. A subclass must define this or `aggregate`.

        It is called at the server after each round, and again for each party that is left out to
        measure influence. So it must depend on its arguments and settings alone.

        Args:
            state: The state that the round began with.
            mean: The weighted mean of the parties' trained models under `"model"`, and that of each
                of `terms` under its own name.

        Returns:
            The next state. FedAvg's is `State(mean["model"])`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define step(state, mean).")

    def finish(self, state: State) -> Array:
        """Give the final shared model. It is called at the server, when training ends.

        Args:
            state: The last state, or that of the best round if the run keeps that.

        Returns:
            The weights to audit and save, as a flat array. By default, `state.model`.
        """
        return state.model

    def aggregate(self, state: State, updates: Sequence[Update]) -> State:
        """Combine a round's updates into the next state. It is called at the server.

        By default it takes the weighted mean and calls `step`. Override it only for a rule that is
        not a function of a mean, such as a median.

        Args:
            state: The state that the round began with.
            updates: What the parties sent.

        Returns:
            The next state.
        """
        weights, terms = self._weighted_terms(state, updates)
        return self._advance(state, {k: v.sum(axis=0) / weights.sum() for k, v in terms.items()})

    def leave_one_out(self, state: State, updates: Sequence[Update]) -> Array:
        """Work out the model that the round would have given without each party.

        This is a shortcut for measuring influence: it subtracts each update from the sums, and
        calls `step`. That is right only if no update's weight or terms depend on another's. So for
        a class that overrides `weights`, `terms` or `aggregate`, the audit aggregates again without
        each party instead. If the shortcut does hold for such a class, write `leave_one_out =
        fedfair.Strategy.leave_one_out` in it.

        Args:
            state: The state that the round began with.
            updates: What the parties sent.

        Returns:
            One flat model for each update that is left out, shaped (update, weight).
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
        """Turn an update into its part of a secure sum. It is called at the party.

        Args:
            state: The state that the round began with.
            update: The party's own update.
            precision: The type of float to send.

        Returns:
            The update's weight, and that weight times each term and times the change to the model.
        """
        (weight,) = self.weights(state, [update])
        terms = {"model": update.model - state.model, **self.terms(state, update)}
        return Share(float(weight), {k: np.array(weight * v, precision) for k, v in terms.items()})

    def aggregate_shares(self, state: State, total: Share) -> State:
        """Make the next state from a secure sum. The server calls it in place of `aggregate`.

        Args:
            state: The state that the round began with.
            total: The sum of what `share` gave at every party.

        Returns:
            The state that `step` makes of the means.
        """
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
        if not isinstance(stepped, State):
            given = f"{type(self).__name__}.step returned {type(stepped).__name__}"
            raise TypeError(f"{given}. It must return a fedfair.State(model, memory)")
        model = stepped.model.astype(np.float32)
        buffers = slice(self.layout.trainable.stop, None)
        model[buffers] = mean["model"][buffers]  # statistics are averaged, never optimised
        return State(model, stepped.memory)
