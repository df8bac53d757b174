"""The choice of a device, with CUDA's availability mocked."""

import os
from unittest.mock import Mock

import pytest
import torch

from fedfair import InputError
from fedfair.config.experiment import ModelSettings
from fedfair.data.schema import Column, Schema
from fedfair.engines.ray import Resources
from fedfair.models.backends import device
from fedfair.models.backends.device import choose_device

SCHEMA = Schema((Column("a"),), (), "label", "1")
TORCH = ModelSettings(backend="torch")


@pytest.fixture
def card(monkeypatch):
    """A GPU that is there, whose one use can be told to fail."""
    monkeypatch.setattr(torch.cuda, "is_available", Mock(return_value=True))
    monkeypatch.setattr(device, "_try", tried := Mock())
    return tried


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


def test_cuda_is_made_repeatable_and_exact(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(torch, "backends", backends := Mock())
    monkeypatch.setattr(torch, "use_deterministic_algorithms", deterministic := Mock())
    device.make_repeatable.__wrapped__("cuda:0")
    assert backends.cudnn.deterministic is True and deterministic.call_args.args == (True,)
    assert (
        backends.cudnn.benchmark
        is backends.cudnn.allow_tf32
        is backends.cuda.matmul.allow_tf32
        is False
    )
    assert os.environ == {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
