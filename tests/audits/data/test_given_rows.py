"""Rows, strategies and networks that are given as Python objects."""

import numpy as np
import pytest
import torch
from flwr.serverapp.strategy import FedProx
from support import audit, people
from torch.utils.data import TensorDataset

import fedfair
from fedfair_strategies.fedfb import FedFB

QUICK = {
    "rounds": 3,
    "seeds": 1,
    "workers": 1,
    "report": False,
    "progress": False,
    "influence": "off",
}
TABLE = people()


def tokens(party, rows=400):
    """The label is whether the first id is even, which no scaled number can say."""
    rng = np.random.default_rng(party)
    ids = rng.integers(0, 20, (rows, 3))
    return ids, ids[:, 0] % 2, rng.integers(0, 2, rows)


def embedding(inputs, classes):
    return torch.nn.Sequential(
        torch.nn.Embedding(20, 4), torch.nn.Flatten(), torch.nn.Linear(4 * inputs, classes)
    )


def run(**options):
    return fedfair.audit(**QUICK | {"set": {"explain.enabled": False}} | options)


def accuracy(result):
    return result.read("performance", model="fedavg", party="(all)").accuracy.iloc[0]


def test_token_ids_reach_an_embedding_unscaled_from_a_dataset_or_a_table():
    adam = {"explain.enabled": False, "training.optimizer": "adam", "training.learning_rate": 0.05}
    result = run(
        data=lambda at: TensorDataset(*map(torch.tensor, tokens(at))),
        parties=2,
        model=embedding,
        set=adam,
    )
    assert accuracy(result) > 0.97 and result.experiment.data.sensitive == ["group"]

    ids, labels, _ = tokens(0, len(TABLE))
    table = TABLE[["site", "sex"]].assign(first=ids[:, 0], second=ids[:, 1], outcome=labels)
    result = audit(
        table,
        adam | {"data.drop": "sex", "data.numeric": "first"},
        sensitive="sex",
        model=embedding,
        influence="off",
    )
    assert accuracy(result) > 0.97
    assert "Left unscaled, as ids that the network may look up: first, second" in " ".join(
        result.manifest["notes"]
    )
    assert (result.predictions("fedavg").eval("decision == label")).mean() > 0.97


def test_each_partys_rows_give_the_run_of_one_table_and_predictions_name_its_rows():
    parts = {name: rows.drop(columns="site") for name, rows in TABLE.groupby("site")}
    whole = audit(TABLE, influence="off")
    apart = audit(lambda name: parts[name], parties=list(parts), party=None, influence="off")
    assert whole.metrics.equals(apart.metrics)

    found = fedfair.load(whole.path, data=TABLE).predictions("fedavg")
    rows = TABLE.loc[found.row]
    assert (
        rows[["site", "sex", "outcome"]].to_numpy() == found[["party", "sex", "label"]].to_numpy()
    ).all()
    np.testing.assert_allclose(found.score, whole.model("fedavg").predict_proba(rows), atol=1e-6)
    assert (found.decision == found.label).mean() == pytest.approx(accuracy(whole))
    with pytest.raises(fedfair.InputError, match="holds no rows"):
        fedfair.load(whole.path).predictions()
    with pytest.raises(fedfair.InputError, match="other rows than these"):
        fedfair.load(whole.path, data=TABLE[1:]).predictions()


@pytest.mark.parametrize("form", ["by party", "one for all", "in each party's dict"])
def test_every_seed_tests_the_fixed_rows(form):
    train, test = (
        {name: tokens(at + start, rows) for at, name in enumerate("ab")}
        for start, rows in ((0, 200), (5, 60))
    )
    given = {
        "by party": {"data": train, "test": test},
        "one for all": {
            "data": train,
            "test": tuple(map(np.concatenate, zip(*test.values(), strict=True))),
        },
        "in each party's dict": {
            "data": {name: {"train": train[name], "test": test[name]} for name in train}
        },
    }
    found = run(**given[form], seeds=2).predictions("fedavg")
    first, second = (sorted(rows.row) for _, rows in found.groupby("seed"))
    assert first == second and len(first) == 120
    assert found.query("seed == 0").label.sum() == sum(each[1].sum() for each in test.values())


def test_images_in_a_dataset_train_the_built_in_network():
    def clinic(at):
        rng = np.random.default_rng(at)
        labels = rng.integers(0, 2, 200)
        pixels = rng.random((200, 1, 8, 8), np.float32) + labels[:, None, None, None]
        return [
            {"image": x, "sick": y, "sex": "fm"[n % 2]}
            for n, (x, y) in enumerate(zip(pixels, labels, strict=True))
        ]

    result = run(data={"a": clinic(0), "b": clinic(1)}, label="sick", sensitive="sex")
    assert accuracy(result) > 0.95 and len(result.predictions("fedavg")) == 80


@pytest.mark.newest
def test_a_flower_partitioner_gives_the_parties():
    datasets, partitioners = map(pytest.importorskip, ("datasets", "flwr_datasets.partitioner"))
    partitioner = partitioners.NaturalIdPartitioner("site")
    partitioner.dataset = datasets.Dataset.from_pandas(TABLE)
    result = run(data=partitioner, label="outcome", sensitive="sex", set={"data.drop": "site"})
    assert sorted(result.make_up.groupby("party").rows.sum()) == [240, 300, 420]


def test_a_class_or_an_instance_is_a_strategy_and_a_new_body_is_another_run():
    def damped(share):
        class Damped(fedfair.Strategy):
            def step(self, state, mean):
                return fedfair.State(state.model + share * (mean["model"] - state.model))

        return Damped

    given = ["fedavg", damped(1.0), FedFB(alpha=0), FedProx(proximal_mu=0.0)]
    result = audit(strategy=given, out="run", workers=2, influence="off")
    assert result.strategies == ["fedavg", "damped", "fedfb", "fedprox"]
    for name in result.strategies:
        np.testing.assert_allclose(
            result.model(name).weights, result.model("fedavg").weights, atol=1e-5
        )
    audit(strategy=damped(1.0), out="run", influence="off")
    with pytest.raises(fedfair.InputError, match="other code of yours"):
        audit(strategy=damped(0.5), out="run", influence="off")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"data": tokens}, "Give the function's `parties`"),
        ({"data": {"a": 3, "b": 4}}, "Cannot read a int as rows"),
        ({"data": [tokens(0)[:2], tokens(1)[:2]]}, "as rows"),
        ({"data": [tokens(0), (np.ones((9, 2)), *tokens(1, 9)[1:])]}, "numbers of one shape"),
        ({"data": [tokens(0), (np.full((9, 3), np.nan), *tokens(1, 9)[1:])]}, "not all finite"),
        ({"data": "people.csv", "test": TABLE}, "go with rows in Python"),
    ],
)
def test_what_is_no_rows_is_refused(options, said):
    with pytest.raises(fedfair.InputError, match=said):
        run(**options)
