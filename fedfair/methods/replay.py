"""Replays a round without each party in turn, which is how exact influence is measured."""

import copy
from collections.abc import Sequence

import numpy as np

from fedfair.base.arrays import Array
from fedfair.methods.part import overrides, seeded_for
from fedfair.methods.recording import collecting
from fedfair.methods.strategy import Strategy
from fedfair.protocol.rounds import State, Update

GIVEN = ("settings", "layout", "consortium")  # a strategy's attributes that never change


@collecting()  # and dropping, since a replayed round did not happen
def leave_one_out(strategy: Strategy, state: State, updates: Sequence[Update], draws: str) -> Array:
    """The model that the round would have given without each update, shaped (update, weight).

    The strategy's own `leave_one_out` is used if it agrees with a full replay for one party.
    Otherwise the round is aggregated again for each party. Each replay has its own copy of the
    strategy, and the same random `draws` as the real round.
    """

    def again(out: Update) -> Array:
        if not (others := [update for update in updates if update is not out]):
            return state.model
        with seeded_for(strategy, draws):
            return _copy(strategy).aggregate(State(state.model, dict(state.memory)), others).model

    last = again(updates[-1])
    if _shortcut_is_for(strategy) and not holds_state(strategy):
        with seeded_for(strategy, draws):
            models = (tried := _copy(strategy)).leave_one_out(state, updates)
        # To within a hundredth of what leaving out changes, or the rounding of float32.
        slack = np.nan_to_num(np.abs(models[-1] - models.mean(axis=0)).max()) / 100
        if not holds_state(tried) and np.allclose(models[-1], last, 1e-5, slack + 1e-7):
            return models
    models = np.array([again(update) for update in updates], np.float32)
    if not np.array_equal(models[-1], last.astype(np.float32), equal_nan=True):
        raise ValueError(
            "the same round gave two results, so influence would measure noise. Draw from "
            "np.random's or random's own functions, which are seeded, or use --influence off"
        )
    return models


def holds_state(strategy: Strategy) -> bool:
    """Whether it keeps anything outside its State, which no checkpoint could hold."""
    return bool(vars(strategy).keys() - GIVEN)


def _shortcut_is_for(strategy: Strategy) -> bool:
    """Whether `leave_one_out` was written, or named anew, for the rule that the strategy has."""
    owner = next(kind for kind in type(strategy).__mro__ if "leave_one_out" in vars(kind))
    calls_step = not overrides(strategy, Strategy, "leave_one_out")
    hooks = "weights", "terms", "aggregate", *["step"] * (not calls_step)
    return issubclass(owner, Strategy) and not overrides(strategy, owner, *hooks)


def _copy(strategy: Strategy) -> Strategy:
    shared = (vars(strategy).get(name) for name in GIVEN)
    return copy.deepcopy(strategy, {id(each): each for each in shared})
