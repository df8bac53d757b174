"""The choice of a device, with CUDA's availability mocked."""

import os
from unittest.mock import Mock

import pytest
import torch

from fedfair import InputError
from fedfair.config.experiment import ModelSettings
from fedfair.data.schema import Column, Schema
from fedfair.engines.helpers import HelperReply, deal_cards, helpers
from fedfair.engines.ray import Resources
from fedfair.models.backends import determinism, device
from fedfair.models.backends.device import choose_device

SCHEMA = Schema((Column("a"),), (), "label", "1")
TORCH = ModelSettings(backend="torch")


@pytest.fixture
def card(monkeypatch):
    """A GPU that is there, whose one use can be told to fail."""
    monkeypatch.setattr(torch.cuda, "is_available", Mock(return_value=True))
    monkeypatch.setattr(device, "_try", tried := Mock())
    monkeypatch.setattr(device, "_rehearse", Mock())
    return tried


@pytest.fixture
def cards(monkeypatch):
    """Four GPUs beside 16 cores. The third is of another model."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_name", ["A", "A", "B", "A"].__getitem__)
    monkeypatch.setattr(device, "usable_cores", lambda: 16)


def test_auto_tries_the_card_once_and_says_what_it_chose(card):
    assert choose_device(TORCH, SCHEMA) == ("cuda", "PyTorch trains on cuda.")
    card.assert_called_once_with("cuda")
    card.side_effect = RuntimeError("CUDA error: no kernel image is available\nmore")
    name, said = choose_device(TORCH, SCHEMA)
    assert name == "cpu" and said.endswith(
        "cannot use the GPU: CUDA error: no kernel image is available"
    )
    with pytest.raises(InputError, match="cannot use 'cuda': CUDA error"):
        choose_device(ModelSettings(device="cuda"), SCHEMA)


def test_a_model_on_the_kernel_never_asks(card):
    assert (
        choose_device(ModelSettings(), SCHEMA)
        == Resources(gpus=0.5).device(ModelSettings(), SCHEMA)
        == ("cpu", "")
    )
    assert not (card.called or torch.cuda.is_available.called)


def test_on_ray_auto_uses_this_machines_card_and_says_why_it_uses_no_clusters(card):
    assert Resources().device(TORCH, SCHEMA).name == "cuda"
    assert Resources("head:6379").device(TORCH, SCHEMA).said.endswith("no --client-gpus are given.")
    with pytest.raises(InputError, match="so give --client-gpus"):
        Resources("head:6379").device(ModelSettings(device="cuda"), SCHEMA)


@pytest.mark.parametrize("resources", [Resources(), Resources("head:6379", gpus=1)])
def test_ray_refuses_a_numbered_card_and_says_how_to_choose_one(card, resources):
    with pytest.raises(InputError, match=r"calls it cuda:0.*CUDA_VISIBLE_DEVICES=1 "):
        resources.device(ModelSettings(device="cuda:1"), SCHEMA)


def test_rays_clients_try_their_own_cards_and_this_machine_must_have_one_to_share(card):
    assert Resources("head:6379", gpus=1).device(ModelSettings(device="cuda"), SCHEMA)[0] == "auto"
    torch.cuda.is_available.return_value = False
    with pytest.raises(InputError, match=r"--client-gpus needs a GPU.*finds no GPU"):
        Resources(gpus=0.5).device(TORCH, SCHEMA)


def test_there_are_two_workers_for_each_card_of_the_same_model(cards):
    assert device.cards_of("cuda") == ["cuda:0", "cuda:1", "cuda:3"]
    assert [device.Device(name).workers for name in ("cuda", "cuda:2", "cpu")] == [6, 2, 16]


def test_workers_are_dealt_to_the_cards_in_turn(cards):
    others = [Mock(**{"end.return_value": HelperReply()}) for _ in range(5)]
    deal_cards(others, device.cards_of("cuda"))
    dealt = [each.begin.call_args.args[0].card for each in others]
    assert dealt == ["cuda:1", "cuda:3", "cuda:0", "cuda:1", "cuda:3"]


def test_a_worker_that_cannot_use_its_card_says_so():
    with helpers(1) as others, pytest.raises(InputError, match="a worker cannot use 'cuda:99'"):
        deal_cards(others, ["cuda:0", "cuda:99"])


def test_cuda_is_made_repeatable_and_exact(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(torch, "backends", backends := Mock())
    determinism.make_repeatable.__wrapped__("cuda:0")
    assert backends.cudnn.deterministic is True
    assert (
        backends.cudnn.benchmark
        is backends.cudnn.allow_tf32
        is backends.cuda.matmul.allow_tf32
        is False
    )
    assert os.environ == {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
