"""Whole audits on a mock card, which refuses a misplaced tensor, against the same on the CPU."""

import numpy as np
import pandas as pd
import pytest
import torch
from cards.mock import CARD, MIXED, mock_card
from PIL import Image
from safetensors.numpy import load_file
from support import COLUMNS, audit, people
from torch import nn

import fedfair
from fedfair.base.registry import registered
from fedfair.errors import InputError, RunError
from fedfair.models import networks
from fedfair.models.backends.network import Network

TABLE = people((60, 70))
BRIEF = {"model.backend": "torch", "training.batch_size": 64, "standalone": "same"}
BRIEF |= {"explain.rows": 8}
QUICK = {"rounds": 1, "sensitive": "sex"}


def on_card(settings=None, table=TABLE, **options):
    with mock_card() as card:
        settings = BRIEF | (settings or {}) | {"model.device": CARD}
        return audit(table, settings, **QUICK | options), card.ran


def assert_as_on_the_cpu(settings=None, table=TABLE, **options):
    """Returns how often the card ran each operation."""
    found, ran = on_card(settings, table, **options)
    settings = BRIEF | (settings or {}) | {"model.device": "cpu"}
    expected = audit(table, settings, **QUICK | options)
    files = list(expected.path.glob("models/*.safetensors"))
    assert files and ran["addmm"] > 10  # more than the trial at the start
    for path in files:
        theirs = load_file(found.path / "models" / path.name)
        for name, values in load_file(path).items():
            np.testing.assert_allclose(theirs[name], values, atol=1e-4, err_msg=path.name)
    if options.get("explain"):
        assert expected.attributions["mean"].abs().sum() > 0
        pd.testing.assert_frame_equal(found.attributions, expected.attributions, atol=1e-4)
    return ran


def test_every_strategy_and_a_loss_of_ones_own():
    strategies = [*registered("strategy"), "cards.plugins:OwnLoss"]
    settings = {"settings.fade.condition": "labels"}
    ran = assert_as_on_the_cpu(settings, strategy=strategies, rounds=2, influence="exact")
    assert ran["bmm"] and ran["addcmul"] and ran["nll_loss_forward"]  # stacks, bounds, and FADE


@pytest.mark.parametrize(
    "factory", ["plugins:normalised", "plugins:recurrent", "cards.plugins:Attending"]
)
def test_a_network_with_its_attributions_and_influence(factory):
    ran = assert_as_on_the_cpu({"model.factory": factory}, explain=True, influence="exact")
    assert not any("scaled_dot_product" in name for name in ran)


@pytest.mark.parametrize(
    "settings",
    [
        {"influence": "gradient", "training.optimizer": "adam"},
        {"model.factory": "plugins:normalised", "silos": True, "privacy.aggregation": "plain"},
    ],
    ids=["gradient-influence", "one-party-at-a-time"],
)
def test_other_ways_to_train_and_measure(settings):
    assert_as_on_the_cpu(settings)


def test_more_than_two_classes():
    assert_as_on_the_cpu(label="ward", influence="exact")


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    table = TABLE[["site", "sex", "origin", "outcome"]].assign(
        file=TABLE.index.map("{}.png".format)
    )
    for name in table["file"]:
        Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(folder / name)
    options = {"data.options.folder": str(folder), "data.options.size": 8}
    return {"data.source": "images", **options}, table


@pytest.mark.parametrize("factory", [None, "cards.plugins:pooling"])
def test_images(pictures, factory):
    settings, table = pictures
    assert assert_as_on_the_cpu(settings | {"model.factory": factory}, table)["convolution"]


def test_frozen_features_are_computed_on_the_device(pictures, monkeypatch, tmp_path):
    layers = networks._Normalise((0.5,), (0.25,)), nn.Conv2d(3, 5, 8), nn.Flatten()
    monkeypatch.setattr(networks, "backbone", lambda _: (nn.Sequential(*layers), 5))
    settings, table = pictures
    settings = settings | {"data.options.backbone": "tiny", "model.backend": "torch"}
    features = {}
    for device in ("cpu", CARD):
        monkeypatch.setenv("FEDFAIR_CACHE", str(tmp_path / device))
        with mock_card() as card:
            checked = fedfair.check(table, set=settings | {"model.device": device}, **COLUMNS)
        assert bool(card.ran["convolution"]) == (device == CARD)
        features[device] = np.load(checked.schema.images.path)
    np.testing.assert_allclose(features[CARD], features["cpu"], atol=1e-6)


def test_a_misplaced_tensor_in_a_loss_is_caught():
    with pytest.raises(RunError, match=MIXED):
        on_card(strategy="cards.plugins:MisplacedLoss")


def test_a_tensor_that_the_backend_itself_misplaced_would_be_caught(monkeypatch):
    aims = Network.aims
    monkeypatch.setattr(Network, "aims", lambda *given: tuple(map(torch.Tensor.cpu, aims(*given))))
    with pytest.raises(RuntimeError, match=MIXED):
        on_card()


@pytest.mark.parametrize(
    ("factory", "reason"),
    [("misplacing", MIXED), ("unrepeatable", "no deterministic form of avg_pool3d_backward")],
)
def test_check_and_audit_refuse_a_network_before_any_training(factory, reason, tmp_path):
    settings = {"model.factory": f"cards.plugins:{factory}", "model.device": CARD}
    with mock_card(), pytest.raises(InputError, match=reason):
        fedfair.check(TABLE, set=settings, **COLUMNS)
    with pytest.raises(InputError, match=reason):
        on_card(settings, out=tmp_path / "run")
    assert not (tmp_path / "run").exists() and not torch.are_deterministic_algorithms_enabled()


def test_a_loss_that_cannot_be_repeated_is_refused_before_any_training(tmp_path):
    with pytest.raises(InputError, match="no deterministic form of avg_pool3d_backward"):
        on_card(strategy="fade,cards.plugins:UnrepeatableLoss", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_check_command_says_which_device_it_tried(invoke):
    with mock_card():
        status, said, _ = invoke("check", "demo", "--set", f"model.device={CARD}")
    assert status == 0 and f"PyTorch trains on {CARD}." in said
