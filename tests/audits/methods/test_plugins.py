"""A plug-in is honoured, or refused by name. It is never silently wrong."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch
import unruly
from reference import Reference
from support import audit, people, table_bytes
from torch import nn

import fedfair
from fedfair.base.arrays import seeded
from fedfair.methods.replay import leave_one_out
from fedfair.models import mlp
from fedfair_strategies.server import job, loop

FLOWER = "flwr.serverapp.strategy"


def weights(result):
    return result.model(result.strategies[0]).weights


@pytest.mark.parametrize(
    "name",
    ["NearTheMean", "Median", "StashedMedian", "ClaimsTheShortcut", "HalvedFairFed", "Noisy"],
)
def test_leaving_one_out_equals_aggregating_the_others(name, monkeypatch):
    compared = []

    def checked(strategy, state, updates, draws):
        found = leave_one_out(strategy, state, updates, draws)
        for model, out in zip(found, updates, strict=True):
            with seeded(draws):
                expected = copy.copy(strategy).aggregate(
                    state, [u for u in updates if u is not out]
                )
            compared.append(np.abs(model - expected.model).max())
        return found

    monkeypatch.setattr(job, "leave_one_out", checked)
    audit(people([300] * 5), strategy=f"unruly:{name}")
    assert len(compared) == 20
    assert max(compared) < 1e-6


def test_a_median_has_the_influence_of_flowers_own():
    result = audit(people([400] * 5), strategy=["unruly:Median", f"{FLOWER}:FedMedian"])
    first, second = (rows.influence.to_numpy() for _, rows in result.influence.groupby("model"))
    assert np.nanmax(np.abs(first)) > 0
    np.testing.assert_allclose(first, second, atol=1e-8)


@pytest.mark.parametrize("name", ["MomentumOnItself", "MomentumInTheDict"])
def test_state_kept_in_the_wrong_place_survives_influence_and_a_stop(name, monkeypatch):
    momentum = {"settings.fedopt": {"optimizer": "momentum", "beta_1": 0.5}}
    expected, saves, save = audit(set=momentum, strategy="fedopt"), iter(range(7)), job.JobRun.save
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        patch.setattr(job.JobRun, "save", lambda run: (next(saves), save(run)))
        audit(strategy=f"unruly:{name}", out="run")
    found = audit(strategy=f"unruly:{name}", out="run")
    np.testing.assert_allclose(weights(found), weights(expected), atol=1e-6)
    np.testing.assert_allclose(found.influence.influence, expected.influence.influence, atol=1e-8)


@pytest.mark.parametrize("name", ["Clipped", "AdaptivelyClipped"])
def test_flowers_client_side_clipping_clips(name):
    moved = weights(audit(strategy=f"unruly:{name}", rounds=1)) - mlp.initial(10, 8, 0)
    assert 0.005 < np.linalg.norm(moved) <= 0.01 + 1e-6


def test_a_learning_rate_in_the_config_is_the_one_used():
    configured = audit(
        set={"settings": {"unruly:Configures": {"lr": 0.02}}}, strategy="unruly:Configures"
    )
    expected = audit(set={"training.learning_rate": 0.02})
    np.testing.assert_allclose(weights(configured), weights(expected), atol=1e-6)


def test_qfedavg_gets_each_partys_loss():
    ref, name = Reference(people()), f"{FLOWER}:QFedAvg"
    start, steps, bends, losses = nn.utils.parameters_to_vector(ref.start.parameters()), 0, 0, []
    for party, rows in ref.train.items():
        labels = torch.tensor(ref.table.outcome[rows].to_numpy())
        losses.append(
            loss := nn.functional.cross_entropy(ref.start(ref.features(rows)), labels).item()
        )
        trained = ref.epoch(ref.start, party, rows, 0)
        gradient = (start - nn.utils.parameters_to_vector(trained.parameters())) / 0.1
        steps, bends = (
            steps + loss**2 * gradient,
            bends + 2 * loss * gradient @ gradient + loss**2 / 0.1,
        )
    settings = {"settings": {name: {"client_learning_rate": 0.1, "q": 2}}}
    found = weights(audit(set=settings, strategy=name, rounds=1))
    np.testing.assert_allclose(found, (start - steps / bends).detach(), atol=1e-5)
    unruly.ByLoss.seen.clear()
    audit(strategy="unruly:ByLoss", rounds=1, influence="off")
    assert unruly.ByLoss.seen == [pytest.approx(losses, abs=1e-6)]


@pytest.mark.parametrize(("name", "settings"), [("DropsOne", {}), ("Clipped", {"noise": 30})])
def test_a_stock_strategys_draws_are_seeded_and_leave_the_callers_alone(name, settings):
    options = {"set": {"settings": {f"unruly:{name}": settings}}, "strategy": f"unruly:{name}"}
    np.random.seed(1)
    first, drawn = audit(**options), np.random.random()
    assert table_bytes(first.path) == table_bytes(audit(**options).path)
    np.testing.assert_array_equal(weights(first), weights(audit(**options, influence="off")))
    assert drawn == np.random.RandomState(1).random()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategies": "unruly:OverridesFlowers"}, "overrides aggregate_train"),
        ({"strategies": "unruly:SubclassedObjective"}, "and no Richer"),
        ({"strategies": "unruly:UnreadExtra"}, "no LocalRule reads"),
        ({"strategies": "unruly:Unseeded"}, "the same round gave two results"),
        ({"strategies": "unruly:InPlace"}, "Change no state or update in place"),
        ({"strategies": "unruly:Leaks"}, "only a fedfair.Statistic may leave"),
        (
            {"strategies": "unruly:Configures", "settings": {"unruly:Configures": {"decay": 1}}},
            r"cannot honour config\['decay'\]",
        ),
        ({"metrics": "unruly:Counting"}, "count_gap must lie between -1 and 1"),
        ({"metrics": "unruly:SumsTooMuch"}, "one number for each group"),
        ({"metrics": "unruly:NoShare"}, "hits must be some of the rows of its support"),
        ({"metric": "eo-gap"}, "Did you mean 'eo_gap'"),
        ({"analyses": "unruly:Leaks"}, "is no fedfair.Analysis"),
        ({"scorers": "unruly:probabilities"}, "A scorer gives log-odds"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(settings, message):
    with pytest.raises((fedfair.InputError, fedfair.RunError), match=message):
        audit(set=settings)


@pytest.mark.parametrize("place", ["top", "function"])
def test_editing_a_module_that_a_plug_in_imports_never_returns_the_old_results(place):
    package = Path(f"at_{place}")
    package.mkdir()
    line = "from .rates import RATE"
    (package / "rule.py").write_text(
        f"import fedfair\n{line * (place == 'top')}\nclass Rule(fedfair.Strategy):\n"
        f" def step(self, state, mean):\n  {line * (place == 'function')}\n"
        "  return fedfair.State(state.model + RATE * (mean['model'] - state.model))"
    )
    name = f"{package}.rule:Rule"
    (package / "rates.py").write_text("RATE = 0.5")
    before = audit(strategy=name, out=None)
    (package / "rates.py").write_text("RATE = 1.0")
    with pytest.raises(fedfair.InputError, match="other code of yours"):
        audit(strategy=name, out=before.path)
    after = audit(strategy=name, out=None)
    assert after.path != before.path
    np.testing.assert_allclose(weights(after), weights(audit()), atol=1e-6)
