"""FADE against a central adversarial step written in plain PyTorch, and what it achieves."""

import copy
import math

import numpy as np
import pytest
import torch
from reference import Reference
from safetensors.numpy import load_file
from support import audit, people, table_bytes
from torch import nn

import fedfair
from fedfair.models import mlp
from fedfair_strategies.server import job as job_run
from fedfair_strategies.server import loop

ROUNDS, RATE, HIDDEN = 3, 0.5, 4
WHOLE_BATCH = {
    "training": {"local_steps": 1, "batch_size": 10**6, "clip_norm": None, "learning_rate": RATE}
}


def one_group_each(sizes=(300, 200, 400)):
    table = people(sizes)
    return table.assign(sex=np.where(table["site"] == "site-00", "f", "m"))


def weights(result, model="fade"):
    tensors = load_file(result.path / "models" / f"{model}-seed0.safetensors")
    names = "encoder.weight", "encoder.bias", "head.weight", "head.bias"
    return np.concatenate([tensors[name].ravel() for name in names])


def central_steps(table, strength, condition="none", balanced=False, rate_factor=5):
    """Descent on the task less lambda times the adversary's loss, and the adversary's own."""
    ref = Reference(table)
    model, rows = copy.deepcopy(ref.start), table.loc[ref.pool]
    x, y = ref.features(ref.pool), torch.tensor(rows["outcome"].to_numpy())
    male = torch.tensor((rows["sex"] == "m").to_numpy()).long()
    shares = 0.5 / male.bincount()[male] if balanced else torch.full((len(y),), 1 / len(y))
    width = 8 if condition == "none" else 16
    adversary = nn.Sequential(nn.Linear(width, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 2))
    first = torch.from_numpy(mlp.initial(width, HIDDEN, -1))
    nn.utils.vector_to_parameters(first, adversary.parameters())
    for round_ in range(1, ROUNDS + 1):
        seen, logits = model[:2](x), model(x)
        if condition != "none":
            classes = logits.detach().softmax(1) if condition == "predictions" else torch.eye(2)[y]
            seen = torch.cat([seen * classes[:, :1], seen * classes[:, 1:]], dim=1)
        task = nn.functional.cross_entropy(logits, y, reduction="none") @ shares
        guessing = nn.functional.cross_entropy(adversary(seen), male, reduction="none") @ shares
        warm = strength * (2 / (1 + math.exp(-10 * round_ / ROUNDS)) - 1)
        ours = torch.autograd.grad(task - warm * guessing, model.parameters(), retain_graph=True)
        theirs = torch.autograd.grad(rate_factor * guessing, adversary.parameters())
        everything = [*model.parameters(), *adversary.parameters()]
        for parameter, gradient in zip(everything, ours + theirs, strict=True):
            parameter.data -= RATE * gradient
    return nn.utils.parameters_to_vector(model.parameters()).detach().numpy()


@pytest.mark.parametrize(
    ("table", "settings"),
    [
        (one_group_each(), {}),
        (one_group_each(), {"central": True}),
        (one_group_each(), {"condition": "predictions"}),
        (one_group_each(), {"condition": "labels"}),
        (one_group_each(), {"weighting": "groups"}),
        (people(), {}),
        (people(), {"weighting": "groups"}),
    ],
)
def test_with_one_step_and_all_users_a_round_is_a_central_adversarial_step(table, settings):
    own = {"strength": 3, "hidden": HIDDEN, **settings}
    result = audit(table, WHOLE_BATCH | {"settings.fade": own}, strategy="fade", rounds=ROUNDS)
    how = settings.get("condition", "none"), "weighting" in settings
    expected = central_steps(table, 3, *how)
    np.testing.assert_allclose(weights(result), expected, atol=1e-5)
    assert np.abs(expected - central_steps(table, 0, *how)).max() > 1e-3


@pytest.mark.parametrize(
    "settings", [{"strength": 0}, {"strength": 3, "opt_out": "site-00,site-01,site-02"}]
)
def test_with_no_strength_or_everyone_opting_out_it_is_fedavg(settings):
    result = audit(one_group_each(), {"settings.fade": settings}, strategy="fedavg,fade")
    np.testing.assert_allclose(weights(result), weights(result, "fedavg"), atol=1e-5)


def test_the_squared_loss_scales_the_adversarys_gradient_by_its_loss():
    def pull(**settings):
        own = {"settings.fade": {"central": True, **settings}}
        return weights(audit(one_group_each(), WHOLE_BATCH | own, strategy="fade", rounds=1))

    none = pull(strength=0)
    plain, squared = pull(strength=50) - none, pull(strength=50, loss="squared") - none
    loss = squared @ plain / (plain @ plain)
    assert loss == pytest.approx(math.log(2), abs=0.1)  # of a discriminator that knows nothing yet
    np.testing.assert_allclose(squared, loss * plain, atol=1e-5)


def test_an_unlabelled_targets_labels_only_score():
    def run(table):
        settings = {"data.unlabelled": "site-00", "training.parties_per_round": 2}
        settings["settings.fade"] = {"weighting": "groups", "pretraining_rounds": 1}
        return audit(table, settings, strategy="fedavg,fade")

    table = one_group_each()
    flipped = table.assign(outcome=table["outcome"] ^ (table["site"] == "site-00"))
    true, false = run(table), run(flipped)
    np.testing.assert_array_equal(weights(true), weights(false))
    assert np.abs(weights(true) - weights(true, "fedavg")).max() > 1e-3
    accuracies = [r.metrics.query("model == 'fade' and party == 'site-00'") for r in (true, false)]
    assert sum(each["accuracy"].iloc[0] for each in accuracies) == pytest.approx(1)
    pooled = [r.verdicts.query("party == '(all)' and metric == 'accuracy'") for r in (true, false)]
    assert list(pooled[0]["joined"]) == list(pooled[1]["joined"])


def test_it_narrows_the_gap_and_the_report_shows_a_fresh_probe():
    table = people((1500, 1500))
    table["outcome"] = (table["score"] + 12 * (table["sex"] == "m") > 56).astype(int)
    table["site"] = table["sex"]
    settings = {
        "model.factory": "fedfair.models.networks:bottleneck",
        "training": {
            "local_steps": 1,
            "batch_size": 128,
            "learning_rate": 0.3,
            "schedule": "cosine",
        },
        "measure_every": 100,
        "settings.fade": {"strength": 3, "momentum": 0.5},
    }
    result = audit(
        table,
        settings,
        strategy="fedavg,fade",
        sensitive="sex",
        rounds=300,
        report=True,
        threshold=0.5,
    )
    gaps = result.metrics.query("party == '(all)'").set_index("model")["dp_gap"]
    assert gaps["fade"] < gaps["fedavg"] / 2
    probes = result.probes.set_index("model")["probe_auc"]
    assert probes["fade"] < probes["fedavg"]
    assert result.influence["influence"].abs().sum() > 0
    assert "The representation, by group" in result.report.read_text()


def test_three_groups_and_a_resumed_run(monkeypatch):
    options = {
        "set": {"settings.fade": {"attribute": "origin", "momentum": 0.5}},
        "strategy": "fade",
    }
    expected, saves, save = (
        table_bytes(audit(**options).path),
        iter(range(99)),
        job_run.JobRun.save,
    )
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(job_run.JobRun, "save", lambda run: 1 / (next(saves) - 7) and save(run))
    with pytest.raises(ZeroDivisionError):
        audit(**options, out="run")
    assert table_bytes(audit(**options, out="run").path) == expected


def test_the_head_is_the_layer_that_runs_last():
    result = audit(set={"model.factory": "plugins:HeadFirst"}, strategy="fade", rounds=1)
    assert result.model("fade").backend.head.in_features == 5
    with pytest.raises(fedfair.InputError, match="Remove its softmax"):
        audit(set={"model.factory": "plugins:probabilities"})


@pytest.mark.parametrize(("name", "folder"), [("fade-adult", "adult"), ("fade-digits", "digits")])
def test_the_built_in_experiments_run_and_say_what_to_fetch(name, folder, real_data):
    with pytest.raises(fedfair.InputError, match="https://"):
        fedfair.audit(name)
    quick = {"rounds": 2, "seeds": 1, "workers": 1, "report": False, "progress": False}
    model = "fade" if name == "fade-adult" else "fade-cdan"
    settings = {f"settings.{model}.pretraining_rounds": 0, "explain.enabled": False, "sweep": {}}
    result = fedfair.audit(name, data=real_data / folder, strategy=model, set=settings, **quick)
    assert result.manifest["parties"][-1] == ("male-9" if name == "fade-adult" else "target-3")
    assert result.probes["probe_auc"].min() > 0.5
