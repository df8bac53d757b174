"""CUDA against the CPU. `make test-gpu` runs these, and prints their times."""

import time

import numpy as np
import pytest
import torch
from PIL import Image
from support import COLUMNS, audit, people, table_bytes

import fedfair
from fedfair.base.registry import registered
from fedfair.models.backends.device import cards_of
from fedfair.models.frozen import Frozen, features_on

pytestmark = pytest.mark.gpu

MODELS = {
    "built-in": {"model.backend": "torch", "model.hidden": 256},
    "batch-norm-and-dropout": {"model.factory": "plugins:normalised"},
    "recurrent": {"model.factory": "plugins:recurrent"},
    "attention": {"model.factory": "cards.plugins:Attending"},
}


def compared(name, table, settings, **options):
    """Check that CUDA repeats itself and scores as the CPU does. Returns the two runs."""
    runs = []
    for device in ("cpu", "cuda", "cuda"):
        start = time.monotonic()
        runs.append(audit(table, settings | {"model.device": device}, **options))
        print(f"\n{name} on {device}: {time.monotonic() - start:.1f} s", end="")
    cpu, cuda, again = runs
    assert table_bytes(cuda.path) == table_bytes(again.path)
    np.testing.assert_allclose(cuda.predictions().score, cpu.predictions().score, atol=0.01)
    return cpu, cuda


@pytest.mark.parametrize("name", MODELS)
def test_cuda_gives_the_cpus_models_and_repeats_itself(name):
    cpu, cuda = compared(name, people([300] * 4), MODELS[name], explain=True, seeds=2)
    np.testing.assert_allclose(cuda.attributions["mean"], cpu.attributions["mean"], atol=0.01)


def test_every_strategy_and_a_loss_of_ones_own():
    strategies = [*registered("strategy"), "cards.plugins:OwnLoss"]
    cpu, cuda = compared("strategies", people(), {"model.backend": "torch"}, strategy=strategies)
    np.testing.assert_allclose(cuda.metrics["accuracy"], cpu.metrics["accuracy"], atol=0.03)


@pytest.mark.parametrize("factory", [None, "cards.plugins:pooling"])
def test_images(factory, tmp_path):
    table, rng = people()[["site", "sex", "origin", "outcome"]], np.random.default_rng(0)
    table = table.assign(file=table.index.map("{}.png".format))
    for name, outcome in zip(table["file"], table["outcome"], strict=True):
        pixels = rng.integers(128 + 100 * outcome, size=(16, 16, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(tmp_path / name)
    options = {"folder": str(tmp_path), "size": 16}
    settings = {"data.source": "images", "data.options": options, "model.factory": factory}
    compared(factory or "cnn", table, settings)


def test_frozen_features_are_the_cpus():
    pytest.importorskip("timm")
    pixels = np.random.default_rng(0).integers(256, size=(8, 3, 56, 56), dtype=np.uint8)
    with features_on("cuda"):
        found = Frozen("dinov2-small").features(pixels)
    np.testing.assert_allclose(found, Frozen("dinov2-small").features(pixels), atol=1e-3)


def test_dropout_is_the_same_stacked_and_serial():
    settings = {"model.factory": "plugins:normalised", "model.device": "cuda"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fedfair.models.backends.batched.Stack._can_follow", lambda *_: False)
        serial = audit(None, settings).predictions().score
    np.testing.assert_allclose(audit(None, settings).predictions().score, serial, atol=1e-3)


@pytest.mark.parametrize(
    ("factory", "reason"),
    [("misplacing", "same device"), ("unrepeatable", "no deterministic form of avg_pool3d")],
)
def test_check_refuses_a_network_that_cuda_cannot_run_or_repeat(factory, reason):
    settings = {"model.factory": f"cards.plugins:{factory}", "model.device": "cuda"}
    with pytest.raises(fedfair.InputError, match=reason):
        fedfair.check(people(), set=settings, **COLUMNS)


@pytest.mark.parametrize("engine", ["local", "ray"])
def test_workers_give_what_one_process_gives(engine):
    settings = {"model.factory": "plugins:normalised", "model.device": "cuda"}
    one = audit(None, settings, seeds=2)
    several = audit(None, settings, seeds=2, engine=engine, workers=2 * len(cards_of("cuda")))
    np.testing.assert_allclose(several.predictions().score, one.predictions().score, atol=1e-3)


def test_a_numbered_card_is_the_one_that_is_used():
    if torch.cuda.device_count() < 2:
        pytest.skip("there is no second card")
    before = torch.cuda.memory_stats(0).get("allocation.all.allocated", 0)
    audit(None, {"model.factory": "plugins:normalised", "model.device": "cuda:1"}, explain=True)
    assert torch.cuda.max_memory_allocated(1) > 0
    assert torch.cuda.memory_stats(0).get("allocation.all.allocated", 0) == before
