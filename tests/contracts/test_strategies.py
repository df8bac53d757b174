"""What every strategy must do."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import audit, people, table_bytes

from fedfair.base.registry import registered
from fedfair_strategies.server import job as job_run
from fedfair_strategies.server import loop

ALL = sorted(set(registered("strategy")) - {"fade"})  # which has its own network, and tests
AT_ZERO = {
    "fedprox": {"mu": 0},
    "scaffold": {"strength": 0},
    "fedopt": {"optimizer": "momentum", "beta_1": 0},
    "mime": {"beta": 0, "variance_reduction": 0},
    "reweigh-local": {"strength": 0},
    "reweigh-global": {"strength": 0},
    "scale-sensitive": {"factor": 1},
    "fairfed": {"beta": 0, "reweigh": 0},
    "no-harm": {"budget": 1},
    "fednova": {},  # with equal sizes
    "ditto": {"pull": 0},
    "fedfb": {"alpha": 0},
    "fairgrad": {"rate": 0},
    "fedminmax": {"rate": 0, "average": False},
    "qffl": {"q": 0},
    "thresholds": {"budget": 1},
    "logofair": {"local_bound": 1, "global_bound": 1},
}


def awkward():
    """Sizes differ tenfold, and one party lacks a group."""
    table = people((1200, 120, 500, 400))
    return table[(table.site != "site-03") | (table.sex == "m")]


def stored(result, model):
    return load_file(result.path / "models" / f"{model}-seed0.safetensors")


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    return audit(awkward(), strategy=ALL, rounds=12, out=tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def on_pytorch(tmp_path_factory):
    settings = {"model.backend": "torch"}
    return audit(awkward(), settings, strategy=ALL, rounds=12, out=tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def at_zero(tmp_path_factory):
    settings = {"settings": AT_ZERO, "data.scaling": "per-party", "standalone": "same"}
    return audit(people([400] * 3), settings, strategy=ALL, out=tmp_path_factory.mktemp("run"))


@pytest.mark.parametrize("name", ALL)
def test_it_learns_with_unequal_parties_and_a_group_missing(everything, name):
    assert everything.metrics.query("model == @name and party == '(all)'").accuracy.min() > 0.7
    explained = name if everything.experiment.explains(name) else "fedavg"
    influence = everything.read("influence", model=explained, attribute="origin")
    assert influence.query("metric == 'dp_gap' and target == 'site-00'").influence.abs().sum() > 0


@pytest.mark.parametrize("name", ALL)
def test_the_kernel_equals_pytorch(everything, on_pytorch, name):
    kernel, pytorch = stored(everything, name), stored(on_pytorch, name)
    assert kernel.keys() == pytorch.keys()
    for key in kernel:
        np.testing.assert_allclose(kernel[key], pytorch[key], atol=1e-4)


@pytest.mark.parametrize("name", sorted(set(ALL) - {"fedavg", "local-update"}))
def test_zero_strength_equals_the_base(everything, at_zero, name):
    base = stored(at_zero, "fedavg") | (stored(at_zero, "standalone") if name == "ditto" else {})
    for key, tensor in stored(at_zero, name).items():
        if name == "logofair" and "post/" in key:  # it still calibrates each group
            continue
        np.testing.assert_allclose(tensor, base.get(key, 0), atol=1e-6)
    full, plain = stored(everything, name), stored(everything, "fedavg")
    assert any(np.abs(full[key] - plain.get(key, 0)).max() > 1e-4 for key in full)


def test_all_resume_however_often_they_are_stopped(monkeypatch):
    options = {"strategy": [*ALL, "flwr.serverapp.strategy:FedYogi"], "rounds": 3}
    settings = {"training.parties_per_round": 3}
    expected = table_bytes(audit(awkward(), settings, **options).path)
    saves, save, stops = iter(range(1, 10**6)), job_run.JobRun.save, 0

    def failing(self):
        if next(saves) % 43 == 0:
            raise KeyboardInterrupt
        save(self)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(job_run.JobRun, "save", failing)
    while True:
        try:
            resumed = audit(awkward(), settings, **options, out="run")
            break
        except KeyboardInterrupt:
            stops += 1
    assert stops >= 2
    assert table_bytes(resumed.path) == expected


def test_all_train_a_module_with_buffers():
    result = audit(set={"model.factory": "plugins:normalised"}, strategy=ALL, rounds=1)
    plain = stored(result, "fedavg")
    # In a first round these differ from FedAvg only in the server's step.
    for name in ("fedopt", "fednova", "scaffold"):
        np.testing.assert_array_equal(stored(result, name)["1.running_var"], plain["1.running_var"])
    assert not np.allclose(stored(result, "fedopt")["0.weight"], plain["0.weight"])
    # Mime's second gradient, at the anchor, must not count as a batch seen.
    assert stored(result, "mime")["1.num_batches_tracked"] == plain["1.num_batches_tracked"]
