"""Dropout, pooling and private gradients on a mock card, against PyTorch's own on the CPU."""

from functools import partial

import numpy as np
import pytest
import torch
from cards.mock import CARD, MIXED, mock_card
from cards.plugins import Applying
from torch import nn
from torch.nn import functional

from fedfair.base.registry import lend
from fedfair.config.experiment import ModelSettings
from fedfair.data.schema import Column, Images, Schema
from fedfair.models.backends.determinism import deterministic
from fedfair.models.backends.pytorch import TorchBackend
from fedfair.models.base import TrainingPlan
from fedfair.models.clipping import clipped_sum
from fedfair.party.planning import batch_bounds

SCHEMA = Schema(tuple(map(Column, "abcd")), (), "label", "1")


@pytest.fixture(autouse=True)
def card():
    with mock_card() as card:
        yield card


def backend_on(device, *layers):
    """The layers take four inputs, and give four outputs."""

    def factory(_, classes):
        return nn.Sequential(*(make() for make in layers), nn.Linear(4, classes))

    return TorchBackend(ModelSettings(factory=lend("network", factory, "")), SCHEMA, device)


def work(backend, rows):
    rng, model = np.random.default_rng(rows), backend.initial(0)
    features, weights = rng.random((rows, 4), np.float32), np.ones(rows, np.float32)
    given = features, features[:, 0].round(), weights, np.arange(rows), batch_bounds(rows, 16, 1)
    return model, TrainingPlan(*given, 0.5, 1.0, 0.0, model, 0 * model, 0.0, 0 * model, rows)


def test_the_mock_card_refuses_what_cuda_refuses_and_draws_otherwise():
    there = torch.ones(4, device=CARD)
    assert (there * torch.tensor(2.0))[torch.arange(2)].cpu().tolist() == [2, 2]
    for mixing in (torch.add, torch.matmul, lambda *both: torch.cat(both)):
        with pytest.raises(RuntimeError, match=MIXED):
            mixing(there, torch.ones(4))
    with pytest.raises(TypeError, match="numpy"):
        there.numpy()
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        assert not torch.rand(4, device=CARD).cpu().equal(torch.rand(4))


@pytest.mark.parametrize(
    ("dropout", "stacks"),
    [
        (nn.Dropout, True),
        (partial(nn.Dropout, 0.2, inplace=True), True),
        (partial(Applying, lambda rows: functional.dropout(rows.T).T), False),
        (partial(Applying, lambda x: [functional.dropout(x, inplace=True), x][1]), False),
    ],
    ids=["layer", "in-place", "transposed", "result-unused"],
)
def test_dropout_is_the_cpus_whether_stacked_or_not(dropout, stacks):
    cpu, gpu = (backend_on(each, partial(nn.Linear, 4, 4), dropout) for each in ("cpu", CARD))
    parties = [work(cpu, rows) for rows in (30, 41)]
    expected = [cpu.train(*each).model for each in parties]
    np.testing.assert_allclose([gpu.train(*each).model for each in parties], expected, atol=1e-6)
    for backend in (cpu, gpu):
        together = backend.stack.train(parties)
        if stacks:
            np.testing.assert_allclose([each.model for each in together], expected, atol=1e-5)
        else:
            assert together == [None, None]


@pytest.mark.parametrize("layer", [nn.AlphaDropout, nn.Dropout1d])
def test_a_dropout_that_draws_on_the_card_is_never_stacked(layer):
    gpu = backend_on(CARD, partial(nn.Unflatten, 1, (2, 2)), layer, nn.Flatten)
    assert gpu.stack.train([work(gpu, 30), work(gpu, 41)]) == [None, None]


@pytest.mark.parametrize("kind", ["Avg", "Max"])
@pytest.mark.parametrize(
    ("shape", "size"),
    [((7,), 3), ((7, 5), 1), ((7, 5), (3, None)), ((3, 4), (5, 3)), ((4, 5, 6), (3, 2, 4))],
)
def test_adaptive_pooling_has_pytorchs_values_and_gradients(kind, shape, size, card):
    pool, rng = getattr(nn, f"Adaptive{kind}Pool{len(shape)}d")(size), np.random.default_rng(0)
    inputs, found = np.float32(rng.integers(3, size=(2, 3, *shape))), []  # with many ties
    for device in ("cpu", CARD):
        given = torch.from_numpy(inputs).to(device).requires_grad_()
        with deterministic(given.device):
            outputs = pool(given)
            (gradient,) = torch.autograd.grad(outputs.square().sum(), given)
        found.append((outputs.detach().cpu(), gradient.cpu()))
    torch.testing.assert_close(*found)
    assert not any("pool" in name for name in card.ran)


def test_attention_has_only_its_plain_kernel_and_the_settings_come_back():
    def settings():
        cuda = torch.backends.cuda
        fused = cuda.flash_sdp_enabled, cuda.mem_efficient_sdp_enabled, cuda.cudnn_sdp_enabled
        return any(each() for each in fused), torch.get_deterministic_debug_mode()

    with deterministic(torch.device(CARD)):
        assert settings() == (False, 2)  # which is an error, and not a warning
    assert settings() == (True, 0)


def test_private_gradients_leave_out_a_bad_id_before_the_card_sees_it(card):
    layers = partial(nn.Embedding, 3, 1), nn.Flatten
    cpu, gpu = backend_on("cpu", *layers), backend_on(CARD, *layers)
    model, plan = work(cpu, 4)
    plan.features[0, 0], looked_up = 9, []
    gpu.module[0].register_forward_pre_hook(lambda *_: looked_up.append("began"))
    gpu.module[0].register_forward_hook(lambda *_: looked_up.append("ended"))
    expected = clipped_sum(cpu, model, plan)
    np.testing.assert_allclose(clipped_sum(gpu, model, plan), expected, atol=1e-6)
    assert expected.any() and looked_up.count("began") == looked_up.count("ended") > 0


@pytest.mark.parametrize("name", ["bottleneck", "projection", "convnet", "digits"])
def test_each_named_network_gives_the_cpus_logits_and_has_gradients(name):
    images = Images("", (3, 8, 8), None, 8) if name in ("convnet", "digits") else None
    schema = Schema(SCHEMA.columns, (), "label", "1", images=images)
    settings = ModelSettings(factory=f"fedfair.models.networks:{name}")
    cpu, gpu = (TorchBackend(settings, schema, device) for device in ("cpu", CARD))
    inputs = np.random.default_rng(0).random((2, *(images.shape if images else [4])), np.float32)
    gpu.rehearse()
    model = cpu.initial(0)
    np.testing.assert_allclose(gpu.logits(model, inputs), cpu.logits(model, inputs), atol=1e-5)
