"""Each server rule, by hand and against Flower's own."""

from types import SimpleNamespace

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import strategy as flower
from hypothesis import given
from hypothesis import strategies as st

from fedfair import Experiment, RunError, Update
from fedfair.engines.grid import LocalGrid
from fedfair.metrics import Tally
from fedfair.models.layout import Layout, Tensor
from fedfair.plugins import find_strategy
from fedfair.reweighing import balancing_weights
from fedfair.strategy import Consortium
from fedfair.wire import Sounding

pytestmark = pytest.mark.newest

# Two weights and a buffer.
LAYOUT = Layout((Tensor("w", (2,), "encoder"), Tensor("b", (1,), "buffers")))
START = np.array([1, 1, 1], "f4")


def tally(selected, rows):
    return Tally(np.tile(selected, (1, 4, 1)).astype(float), np.tile(rows, (1, 4, 1)).astype(float))


def update(party, model, rows, steps, selected=(0, 0)):
    return Update(
        party, np.array(model, "f4"), rows, steps, 0.1, tally=tally(selected, [rows / 2] * 2)
    )


A, B = update("a", [0, 1, 5], 20, 1, (8, 2)), update("b", [1, -3, 1], 60, 4, (15, 15))


def strategy(name, updates=(A, B), **settings):
    made = find_strategy(name)(**settings)
    parties = {each.party: SimpleNamespace(train_rows=[each.rows]) for each in updates}
    made.consortium, made.layout = Consortium(Experiment(), None, LAYOUT, parties, 0), LAYOUT
    return made, made.begin(START)


@pytest.mark.parametrize(
    ("name", "settings", "weights"),
    [
        *((name, {}, [0.75, -2]) for name in ("fedavg", "fedprox", "ditto", "no-harm", "scaffold")),
        *(
            (name, {}, [0.75, -2])
            for name in ("reweigh-local", "reweigh-global", "scale-sensitive")
        ),
        # Per step a moves by (1, 0) and b by (0, 1), and the mean number of steps is 3.25.
        ("fednova", {}, [1 - 3.25 * 0.25, 1 - 3.25 * 0.75]),
        ("scaffold", {"server_learning_rate": 2}, [0.5, -5]),
        # The mean change is (-0.25, -3), so m is a tenth of it and sqrt(v) a tenth of its size.
        ("fedopt", {"learning_rate": 1}, [1 - 0.025 / 0.026, 1 - 0.3 / 0.301]),
    ],
)
def test_a_round_by_hand(name, settings, weights):
    made, state = strategy(name, **settings)
    assert list(made.aggregate(state, [A, B]).model) == pytest.approx([*weights, 2], abs=1e-6)


def test_scaffolds_controls_by_hand():
    made, state = strategy("scaffold")
    state = made.aggregate(state, [A, B])
    # c_a = (1, 0) / 0.1 and c_b = (0, 4) / 0.4, so c = (2.5, 7.5).
    assert list(made.objective(state, "a").correction) == pytest.approx([-7.5, 7.5, 0])
    # Alone in the next round and unmoved, a shows a gradient of minus its correction.
    state = made.aggregate(state, [Update("a", state.model, 20, 1, 0.1)])
    assert state.memory["controls"] == pytest.approx(np.array([[7.5, -7.5, 0], [0, 10, 0]]))


def test_mimes_momentum_by_hand():
    made, state = strategy("mime", beta=0.8)
    gradients = [Sounding(20, gradient=np.array([4.0, 0, 0])), Sounding(60, gradient=np.zeros(3))]
    state = made.aggregate(made.surveyed(state, gradients), [A, B])
    assert list(state.memory["m"]) == pytest.approx([0.2, 0, 0])
    objective = made.objective(made.surveyed(state, gradients), "a")
    assert objective.rate_factor == pytest.approx(0.2)
    assert list(objective.rate_factor * objective.correction) == pytest.approx([0.8 * 0.2, 0, 0])
    assert list(objective.control) == [1, 0, 0]


@pytest.mark.parametrize(("beta", "weights"), [(1, [0.1, 0.9]), (2, [0, 1.05])])
def test_fairfeds_weights_by_hand(beta, weights):
    # The pooled gap is 0.15. The parties' are 0.6 and 0, so D is 0.45 and 0.15, with mean 0.3.
    made, state = strategy("fairfed", beta=beta)
    state = made.aggregate(state, [A, B])
    assert list(state.memory["weights"]) == pytest.approx(weights)
    assert state.model == pytest.approx(np.average([A.model, B.model], axis=0, weights=weights))


def test_reweighing_by_hand():
    expected = np.array([[24 / 30, 16 / 10], [36 / 30, 24 / 30]])
    assert balancing_weights(np.array([[30, 10], [30, 30]]), 1) == pytest.approx(expected)
    made, state = strategy("reweigh-global")
    totals = [[[0, 0], [5, 15], [15, 15], [0, 0]]]
    state = made.surveyed(state, [Sounding(50, Tally(np.zeros((1, 4, 2)), np.array(totals)))] * 2)
    assert made.objective(state, "a").cell_weights == pytest.approx(expected)


@given(
    st.sampled_from(["fedavg", "fednova", "fedopt", "scaffold", "fairfed"]), st.integers(0, 9999)
)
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
    state = made.aggregate(state, updates[::2])
    before = repr(state)
    expected = [
        made.aggregate(state, [u for u in updates if u is not out]).model for out in updates
    ]
    np.testing.assert_allclose(made.leave_one_out(state, updates), expected, atol=1e-5)
    np.testing.assert_array_equal(made.leave_one_out(state, updates[:1]), [state.model])
    assert repr(state) == before


def run_in_flower(made):
    client = ClientApp()

    @client.train()
    @client.evaluate()
    def reply(message, context):
        node, weights = context.node_id, message.content["arrays"]["w"].numpy()
        arrays = ArrayRecord({"w": Array((0.5 * weights + np.sin([node, 2 * node])).astype("f4"))})
        metrics = MetricRecord({"num-examples": 10 * node, "loss": float(node)})
        return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)

    result = made.start(LocalGrid(client, 3), ArrayRecord({"w": Array(START[:2])}), num_rounds=5)
    return [*result.arrays["w"].numpy(), result.evaluate_metrics_clientapp[5]["loss"]]


class AdamWithoutBiasCorrection(flower.FedAdam):
    def aggregate_train(self, server_round, replies):
        return super().aggregate_train(10**9, replies)


ADAPTIVE = {"eta": 0.01, "tau": 1e-3}


@pytest.mark.parametrize(
    ("name", "settings", "theirs"),
    [
        ("fedavg", {}, flower.FedAvg()),
        ("fedopt", {"optimizer": "momentum"}, flower.FedAvgM(server_momentum=0.9)),
        ("fedopt", {"optimizer": "adagrad", "beta_1": 0}, flower.FedAdagrad(**ADAPTIVE)),
        ("fedopt", {"optimizer": "yogi"}, flower.FedYogi(**ADAPTIVE)),
        ("fedopt", {}, AdamWithoutBiasCorrection(**ADAPTIVE)),
    ],
)
def test_it_runs_as_a_flower_strategy_and_equals_flowers_own(name, settings, theirs):
    ours = find_strategy(name)(**settings)
    assert isinstance(ours, flower.Strategy)
    assert run_in_flower(ours) == pytest.approx(run_in_flower(theirs), abs=1e-5)


def test_a_strategy_that_ordinary_clients_would_ignore_refuses_them():
    with pytest.raises(RunError, match="needs fedfair's parties"):
        run_in_flower(find_strategy("fedprox")())
