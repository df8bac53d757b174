"""Each server rule, by hand and against Flower's own."""

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import strategy as flower
from updates import START, strategy, update

from fedfair import RunError, Update
from fedfair.base.registry import find
from fedfair.engines.grid import LocalGrid
from fedfair.metrics.tally import Tally
from fedfair.party.reweighing import balancing_weights
from fedfair.protocol.statistics import Counts, Vector

pytestmark = pytest.mark.newest


A, B = update("a", [0, 1, 5], 20, 1, (8, 2)), update("b", [1, -3, 1], 60, 4, (15, 15))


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
    made, state = strategy(name, [A, B], **settings)
    assert list(made.aggregate(state, [A, B]).model) == pytest.approx([*weights, 2], abs=1e-6)


def test_scaffolds_controls_by_hand():
    made, state = strategy("scaffold", [A, B])
    state = made.aggregate(state, [A, B])
    # c_a = (1, 0) / 0.1 and c_b = (0, 4) / 0.4, so c = (2.5, 7.5).
    assert list(made.objective(state, "a").correction) == pytest.approx([-7.5, 7.5, 0])
    # Alone in the next round and unmoved, a shows a gradient of minus its correction.
    state = made.aggregate(state, [Update("a", state.model, 20, 1, 0.1)])
    assert state.memory["controls"] == pytest.approx(np.array([[7.5, -7.5, 0], [0, 10, 0]]))


def test_mimes_momentum_by_hand():
    made, state = strategy("mime", [A, B], beta=0.8)
    gradients = {"a": Vector(np.array([4.0, 0, 0]), 20), "b": Vector(np.zeros(3), 60)}
    state = made.aggregate(made.receive(state, gradients), [A, B])
    assert list(state.memory["m"]) == pytest.approx([0.2, 0, 0])
    objective = made.objective(made.receive(state, gradients), "a")
    assert objective.rate_factor == pytest.approx(0.2)
    assert list(objective.rate_factor * objective.correction) == pytest.approx([0.8 * 0.2, 0, 0])
    assert list(objective.control) == [1, 0, 0]


@pytest.mark.parametrize(("beta", "weights"), [(1, [0.1, 0.9]), (2, [0, 1.05])])
def test_fairfeds_weights_by_hand(beta, weights):
    # The pooled gap is 0.15. The parties' are 0.6 and 0, so D is 0.45 and 0.15, with mean 0.3.
    made, state = strategy("fairfed", [A, B], beta=beta)
    state = made.aggregate(state, [A, B])
    assert list(state.memory["weights"]) == pytest.approx(weights)
    assert state.model == pytest.approx(np.average([A.model, B.model], axis=0, weights=weights))


def test_reweighing_by_hand():
    expected = np.array([[24 / 30, 16 / 10], [36 / 30, 24 / 30]])
    assert balancing_weights(np.array([[30, 10], [30, 30]]), 1) == pytest.approx(expected)
    made, state = strategy("reweigh-global", [A, B])
    totals = [[[0, 0], [5, 15], [15, 15], [0, 0]]]
    counts = Counts(Tally(np.zeros((1, 4, 2)), np.array(totals)), "train")
    state = made.receive(state, {"a": counts, "b": counts})
    assert made.objective(state, "a").cell_weights[0] == pytest.approx(expected)


def run_in_flower(made):
    client = ClientApp()

    @client.train()
    @client.evaluate()
    def reply(message, context):
        node, weights = (
            context.node_config["partition-id"] + 2,
            message.content["arrays"]["w"].numpy(),
        )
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
    ours = find("strategy", name)(**settings)
    assert isinstance(ours, flower.Strategy)
    assert run_in_flower(ours) == pytest.approx(run_in_flower(theirs), abs=1e-5)


def test_a_strategy_that_ordinary_clients_would_ignore_refuses_them():
    with pytest.raises(RunError, match="needs fedfair's parties"):
        run_in_flower(find("strategy", "fedprox")())
