"""Local objectives against plain PyTorch; sweeps; and strategies from elsewhere."""

import copy
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from reference import Reference, quick_gaps
from safetensors.numpy import load_file
from support import ROOT, audit, people
from torch import nn

import fedfair
from fedfair.config.data import Split
from fedfair.config.loading import parse_assignments
from fedfair.data.rows import split_rows
from fedfair.report.charts import fronts
from fedfair.report.view import report_views

FLOWER = "flwr.serverapp.strategy"


def flat(model):
    return nn.utils.parameters_to_vector(model.parameters()).detach()


def gradient(ref, at, x, y, weights=1):
    model = copy.deepcopy(ref.start)
    nn.utils.vector_to_parameters(at.clone(), model.parameters())
    loss = (nn.functional.cross_entropy(model(x), y, reduction="none") * weights).mean()
    return nn.utils.parameters_to_vector(torch.autograd.grad(loss, model.parameters()))


def federate(ref, step, rounds=2, before_round=lambda shared: None):
    shared = flat(ref.start)
    for round_ in range(rounds):
        before_round(shared)
        models = []
        for party, rows in ref.train.items():
            local = shared
            for x, y in ref.batches(party, rows, round_):
                local = local - 0.1 * step(party, local, shared, x, y)
            models.append(local * len(rows) / len(ref.pool))
        shared = sum(models)
    return shared


def trained(table, name, prefix="", **settings):
    result = audit(
        table, {"training.clip_norm": None, f"settings.{name}": settings}, strategy=name, rounds=2
    )
    tensors = load_file(result.path / "models" / f"{name}-seed0.safetensors")
    names = "encoder.weight", "encoder.bias", "head.weight", "head.bias"
    return np.concatenate([tensors[prefix + each].ravel() for each in names])


def test_fedprox_equals_its_formula():
    ref = Reference(people())
    expected = federate(ref, lambda _, w, shared, x, y: gradient(ref, w, x, y) + 2 * (w - shared))
    np.testing.assert_allclose(trained(ref.table, "fedprox", mu=2), expected, atol=1e-5)


def test_mime_equals_its_formula():
    ref, kept = Reference(people()), {"m": 0, "c": 0}

    def before_round(shared):
        kept["m"] = 0.4 * kept["c"] + 0.6 * kept["m"]
        labels = torch.tensor(ref.table.outcome[ref.pool].to_numpy())
        kept["c"] = gradient(ref, shared, ref.features(ref.pool), labels)

    def step(_, w, shared, x, y):
        reduced = gradient(ref, w, x, y) - gradient(ref, shared, x, y) + kept["c"]
        return 0.4 * reduced + 0.6 * kept["m"]

    expected = federate(ref, step, before_round=before_round)
    np.testing.assert_allclose(trained(ref.table, "mime", beta=0.6), expected, atol=1e-5)


@pytest.mark.parametrize("scope", ["local", "global"])
def test_reweighing_equals_its_formula(scope):
    ref = Reference(people())

    def step(party, w, _, x, y):
        rows = ref.table.loc[ref.train[party] if scope == "local" else ref.pool]
        joint = pd.crosstab(rows.sex, rows.outcome, normalize=True).to_numpy()
        cells = torch.tensor(np.outer(joint.sum(1), joint.sum(0)) / joint, dtype=torch.float32)
        return gradient(ref, w, x, y, cells[x[:, 6].long(), y])

    np.testing.assert_allclose(
        trained(ref.table, f"reweigh-{scope}"), federate(ref, step), atol=1e-5
    )


def test_dittos_personal_model_equals_its_formula():
    ref = Reference(people())
    own = flat(ref.start)
    for round_ in range(2):
        shared = federate(ref, lambda _, w, shared, x, y: gradient(ref, w, x, y), round_)
        for x, y in ref.batches("site-01", ref.train["site-01"], round_):
            own = own - 0.1 * (gradient(ref, own, x, y) + (own - shared))
    np.testing.assert_allclose(trained(ref.table, "ditto", "parties/site-01/"), own, atol=1e-5)


def test_scale_sensitive_scales_only_the_attributes_weights():
    plain, scaled = (trained(people(), name) for name in ("fedavg", "scale-sensitive"))
    plain[:80].reshape(8, 10)[:, 5:7] *= 0.1
    np.testing.assert_allclose(scaled, plain)
    with pytest.raises(fedfair.InputError, match="no weights to scale"):
        audit(set={"data.drop": "sex"}, strategy="scale-sensitive")


def tilted():
    """Strongly biased by sex and origin, and one party the other way round."""
    table, rng = people([5000] * 4), np.random.default_rng(1)
    male, first = table.sex == "m", table.origin == "a"
    margin = (table.score - 50) / 5 + 1.5 * (male - 0.5) + 1.5 * (first - 0.5)
    table["outcome"] = (rng.logistic(size=len(table)) < margin).astype(int)
    table.loc[(table.site == "site-03") & male, "score"] -= 14
    return table


@pytest.mark.parametrize(
    "settings", [{"data.scaling": "per-party"}, {"model.factory": "plugins:normalised"}]
)
def test_stored_models_predict_raw_rows_as_the_audit_did(settings):
    table = people((600, 600))
    result = audit(table, settings, strategy="fedavg,ditto,no-harm")
    own = table[table.site == "site-01"]
    test = own.iloc[split_rows(len(own), Split(), "site-01", 0)["test"]]
    for row in result.metrics.query("party == 'site-01' and attribute == 'sex'").itertuples():
        predictions = result.model(row.model, party="site-01").predict(
            test.astype(str).iloc[:, ::-1]
        )
        assert (predictions == test.outcome).mean() == pytest.approx(row.accuracy)
        assert quick_gaps(test.outcome, predictions, test.sex)["dp_gap"] == pytest.approx(
            row.dp_gap
        )
    with pytest.raises(fedfair.InputError, match="name one"):
        result.model("ditto")
    with pytest.raises(fedfair.InputError, match="'south' is not one of east, north, west"):
        result.model("fedavg", party="site-00").predict(test.assign(ward="south"))


def test_a_sweep_chooses_without_looking_at_test_rows():
    table = tilted().query("site != 'site-03'").reset_index(drop=True)
    settings = {"sweep.reweigh-local.strength": "0,0.5,1", "accuracy_tolerance": 0.1}
    options = {"strategy": "fedavg,reweigh-local", "sensitive": "sex"}
    result = audit(table, settings, **options, report=True)
    assert list(result.sweep.chosen) == [False, False, True]
    assert "With reweigh-local(strength=1), the demographic parity" in result.report.read_text()
    assert fronts.by_gap(report_views(result)[0])
    for party, rows in table.groupby("site").groups.items():
        table.loc[rows[split_rows(len(rows), Split(), party, 0)["test"]], "outcome"] = 0
    pd.testing.assert_frame_equal(audit(table, settings, **options).sweep, result.sweep)
    strict = audit(table, settings | {"accuracy_tolerance": 0}, **options).sweep
    assert strict.chosen.idxmax() == strict.validation_accuracy.idxmax() != 2


@pytest.mark.parametrize(
    ("ours", "settings", "theirs", "arguments"),
    [
        ("fedprox", {"mu": 1}, "FedProx", {"proximal_mu": "1"}),
        ("fedopt", {"optimizer": "yogi"}, "FedYogi", {}),
        ("fedopt", {"optimizer": "momentum"}, "FedAvgM", {"server_momentum": "0.9"}),
    ],
)
@pytest.mark.newest
def test_a_stock_flower_strategy_gives_the_influence_of_ours(ours, settings, theirs, arguments):
    stock = f"{FLOWER}:{theirs}"
    both = {f"settings.{ours}": settings, "settings": {stock: arguments}}
    result = audit(set=dict(reversed(both.items())), strategy=[ours, stock])
    first, second = (rows.influence.to_numpy() for _, rows in result.influence.groupby("model"))
    assert np.nanmax(np.abs(first)) > 0
    np.testing.assert_allclose(first, second, atol=1e-8)


def test_the_strategy_in_the_docs_runs():
    manual = (ROOT / "docs/how-to/write-a-strategy.md").read_text()
    source, command = re.search(
        r"```python\n(import numpy.*?)```\s+```sh\n(.*?)```", manual, re.S
    ).groups()
    assert len(source.splitlines()) < 40
    Path("square_root.py").write_text(source)
    *_, strategies, _, assignment = shlex.split(command)
    result = audit(set=parse_assignments([assignment]), strategy=f"{strategies},{FLOWER}:FedMedian")
    assert result.influence.groupby("model").influence.std().nunique() == 3


@pytest.mark.parametrize(
    ("strategy", "settings", "message"),
    [
        ("reweigh-local", {"attribute": "Sex"}, "Did you mean 'sex'"),
        ("no-harm", {"parties": {"site-1": {}}}, "no party 'site-1'"),
        ("no-harm", {"metric": "accuracy_gap"}, "settings.no-harm: metric"),
        (f"{FLOWER}:FedMedian", {"colour": 1}, "Cannot make FedMedian"),
        ("plugins:normalised", {}, "neither a fedfair.Strategy nor"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_training(strategy, settings, message):
    with pytest.raises(fedfair.InputError, match=message):
        audit(set={"settings": {strategy: settings}}, strategy=strategy, out="run")
    assert not Path("run").exists()
