"""Leaving a party out equals aggregating the others, for every registered strategy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import audit
from updates import strategy, tally, update

from fedfair import Strategy
from fedfair.base.registry import find, registered
from fedfair.methods.replay import leave_one_out
from fedfair.protocol.statistics import Counts, GroupSums, Vector
from fedfair_strategies.fedfb import CellLosses, FedFB
from fedfair_strategies.server import job as job_run

pytestmark = pytest.mark.newest


ALL = sorted(registered("strategy"))


def informed(made, state, rng):
    """The state once the strategy's query, if it has one, is answered."""
    answers = {
        "gradient": Vector(rng.normal(size=3), 20),
        "counts": Counts(tally(rng.integers(10, size=2), [10, 30]), "train"),
    }
    sums, rows = 10 * rng.random((1, 2, 2)), rng.integers(10, 50, (1, 2, 2))
    by_group = GroupSums(sums.sum(-1), rows.sum(-1), "train")
    answers["losses"] = CellLosses(sums, rows) if isinstance(made, FedFB) else by_group
    query = made.query(state, 0)
    return made.receive(state, {"0": answers[query.about]}) if query else state


def of_the_others(made, state, updates):
    return [made.aggregate(state, [u for u in updates if u is not out]).model for out in updates]


@pytest.mark.parametrize("name", sorted(set(ALL) - {"fade"}))  # which needs a real network
@given(st.integers(0, 9999))
def test_leaving_one_out_equals_aggregating_the_others_and_changes_nothing(name, seed):
    rng = np.random.default_rng(seed)
    updates = [
        update(
            str(at),
            rng.normal(size=3),
            rng.integers(20, 900),
            rng.integers(1, 9),
            rng.integers(10, size=2),
        )
        for at in range(rng.integers(2, 7))
    ]
    made, state = strategy(name, updates)
    state = informed(made, made.aggregate(informed(made, state, rng), updates[::2]), rng)
    before = repr(state)
    expected = of_the_others(made, state, updates)
    np.testing.assert_allclose(made.leave_one_out(state, updates), expected, atol=1e-5)
    np.testing.assert_allclose(leave_one_out(made, state, updates, ""), expected, atol=1e-5)
    np.testing.assert_array_equal(made.leave_one_out(state, updates[:1]), [state.model])
    assert repr(state) == before


def test_so_it_does_in_an_audit(monkeypatch):
    checked = set()

    def checking(made, state, updates, draws):
        found = leave_one_out(made, state, updates, draws)
        np.testing.assert_allclose(found, of_the_others(made, state, updates), atol=1e-5)
        checked.add(type(made))
        return found

    monkeypatch.setattr(job_run, "leave_one_out", checking)
    audit(strategy=ALL, rounds=2)
    kinds = (find("strategy", name) for name in ALL)
    assert checked >= {kind for kind in kinds if issubclass(kind, Strategy)}
