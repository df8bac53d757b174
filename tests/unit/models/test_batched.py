"""The batched path against the serial one, and both optimisers against PyTorch's own."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from fedfair.base.registry import lend
from fedfair.config.experiment import ModelSettings
from fedfair.data.schema import Column, Schema
from fedfair.models.backends import batched
from fedfair.models.backends.pytorch import TorchBackend
from fedfair.models.backends.select import build_backend
from fedfair.models.base import TrainingPlan
from fedfair.party.planning import batch_bounds

SCHEMA = Schema(tuple(map(Column, "abcde")), (), "label", "1")
OPTIMISERS = [{}, {"momentum": 0.9, "weight_decay": 0.01}, {"adam": True, "weight_decay": 0.01}]


class Lambda(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, rows):
        return self.function(rows)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.LSTM(1, 6, batch_first=True)

    def forward(self, rows):
        self.layer.flatten_parameters()
        return self.layer(rows[..., None])[0][:, -1]


def network(*middle):
    def factory(inputs, classes):
        return nn.Sequential(
            nn.Linear(inputs, 6), *(make() for make in middle), nn.Linear(6, classes)
        )

    return TorchBackend(ModelSettings(factory=lend("network", factory, "")), SCHEMA)


def work(backend, rows, size, **options):
    rng, model = np.random.default_rng(rows), backend.initial(rows)
    features = rng.normal(size=(rows, 5)).astype(np.float32)
    targets, weights = np.float32(features[:, 0] > 0), rng.random(rows, np.float32)
    given = features, targets, weights, rng.permutation(rows), batch_bounds(rows, size, 1)
    plan = TrainingPlan(*given, 0.05, 1.0, 0.0, model, 0 * model, 0.0, 0 * model, rows)
    return model, plan._replace(**options)


@pytest.mark.parametrize("options", [*OPTIMISERS, {"proximal": 0.5}])
@pytest.mark.parametrize(
    "middle",
    [
        [nn.ReLU],
        [nn.Tanh, partial(nn.BatchNorm1d, 6)],
        [nn.Dropout, nn.Tanh, partial(nn.Dropout, 0.2)],
    ],
    ids=["plain", "batch-norm", "dropout"],
)
def test_unequal_parties_train_together_as_they_do_alone(middle, options):
    backend = network(*middle)
    parties = [
        work(backend, *sizes, **options) for sizes in ((70, 16), (200, 12), (21, 16), (48, 16))
    ]
    for together, alone in zip(backend.stack.train(parties), parties, strict=True):
        np.testing.assert_allclose(
            together.model, backend.train(*alone).model, atol=batched.TOLERANCE
        )


def test_chunks_bound_the_parties_that_train_at_once(monkeypatch):
    backend = network(nn.ReLU)
    parties = [work(backend, rows, 16) for rows in range(40, 46)]
    whole, sizes, train = backend.stack.train(parties), [], backend.stack._train
    monkeypatch.setattr(batched, "MOST_WEIGHTS", 2 * backend.layout.size)
    monkeypatch.setattr(
        backend.stack, "_train", lambda chunk: sizes.append(len(chunk)) or train(chunk)
    )
    for chunked, together in zip(backend.stack.train(parties), whole, strict=True):
        np.testing.assert_allclose(chunked.model, together.model, atol=1e-6)
    assert sizes == [2, 2, 2]


@pytest.mark.parametrize(
    ("middle", "cause"),
    [
        (partial(Lambda, lambda rows: rows - rows.mean(dim=0)), "gives other results"),
        (partial(Lambda, lambda rows: rows * 2 if rows.sum() > 0 else rows), "control flow"),
        (partial(Lambda, lambda rows: rows + torch.randn_like(rows)), "random operation"),
        (Recurrent, "Stacking it failed with"),
    ],
    ids=["mixes-rows", "branches", "draws", "recurrent"],
)
def test_a_module_that_cannot_be_batched_is_left_to_the_serial_path(middle, cause, caplog):
    backend = network(middle)
    for _ in range(2):
        assert backend.stack.train([work(backend, 40, 16), work(backend, 50, 16)]) == [None, None]
    (logged,) = caplog.records
    assert logged.levelname == "WARNING" and cause in logged.message


def test_an_error_in_the_module_itself_is_raised_and_no_fall_back():
    def needs_few_rows(rows):
        if len(rows) > 3:
            raise KeyError("its own")
        return rows

    backend = network(partial(Lambda, needs_few_rows))
    with pytest.raises(KeyError, match="its own"):
        backend.stack.train([work(backend, 40, 16), work(backend, 50, 16)])


def test_a_plan_that_cannot_be_stacked_is_logged_once(caplog):
    backend = network(nn.ReLU)
    with caplog.at_level("INFO", "fedfair"):
        backend.stack.train([work(backend, rows, 16, control_weight=0.5) for rows in (40, 50)])
    assert ["second gradient" in each.message for each in caplog.records] == [True]


@pytest.mark.parametrize("middle", [partial(nn.BatchNorm1d, 6), Recurrent])
def test_models_are_scored_together_as_alone(middle):
    backend = network(middle)
    (_, plan), models = (
        work(backend, 90, 16),
        np.array([backend.initial(seed) for seed in range(4)]),
    )
    expected = [backend.margins(each, plan.features, plan.targets) for each in models]
    found = backend.comparer(models[0], models).others(plan.features, plan.targets, np.arange(90))
    np.testing.assert_allclose(found, expected, atol=1e-5)
    none = backend.comparer(models[0], models).others(plan.features, plan.targets, np.arange(0))
    assert none.shape == (4, 0)


def test_a_recurrent_layer_avoids_cudnn_and_stays_in_the_flat_vector():
    backend, seen = network(Recurrent), []
    layer = backend.module[1].layer
    check, layer.check_input = (
        layer.check_input,
        lambda *given: seen.append(torch.backends.cudnn.enabled) or check(*given),
    )
    model, plan = work(backend, 40, 16)
    assert (
        backend.loss_gradient(model, plan.features, plan.targets).all() and seen and not any(seen)
    )
    backend.load(0 * model)
    assert torch.backends.cudnn.enabled and not any(each.any() for each in layer._flat_weights)


@pytest.mark.parametrize("options", OPTIMISERS[1:])
@pytest.mark.parametrize(
    "settings",
    [ModelSettings(hidden=8), ModelSettings(kind="logistic"), ModelSettings(backend="torch")],
)
def test_every_backend_steps_as_torch_optim_does(settings, options):
    backend, twin = build_backend(settings, SCHEMA), TorchBackend(settings, SCHEMA)
    model, plan = work(backend, 100, 16, **options)
    module, given = twin.load(model), {k: v for k, v in options.items() if k != "adam"}
    optimiser = (torch.optim.Adam if plan.adam else torch.optim.SGD)(
        module.parameters(), 0.05, **given
    )
    for rows in np.split(plan.order, plan.bounds[1:-1]):
        logits, labels = (
            module(torch.from_numpy(plan.features[rows])),
            torch.from_numpy(plan.targets[rows]).long(),
        )
        losses = nn.functional.cross_entropy(logits, labels, reduction="none")
        optimiser.zero_grad()
        (losses * torch.from_numpy(plan.row_weights[rows])).mean().backward()
        nn.utils.clip_grad_norm_(module.parameters(), 1.0)
        optimiser.step()
    expected = twin.weights()
    np.testing.assert_allclose(backend.train(model, plan).model, expected, atol=2e-4)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.merge = nn.Linear(6, 6), nn.Linear(12, 6, bias=False)

    def forward(self, rows):
        rows = rows.view(rows.size(0), -1)
        return self.merge(torch.cat([rows + torch.tanh(self.inner(rows)), rows], dim=1))


def compared(backend, seed=0):
    """The slack that a comparer claims, and how far seven other models really are."""
    rng, (model, plan) = np.random.default_rng(seed), work(backend, 200, 16)
    model = backend.train(model, plan).model
    others = np.float32(model + 0.01 * rng.normal(size=(7, len(model))))
    margins, slack = backend.comparer(model, others).reach(plan.features, plan.targets)
    own, *theirs = (backend.margins(m, plan.features, plan.targets) for m in (model, *others))
    np.testing.assert_array_equal(margins, own)
    return slack, np.abs(theirs - own).max(axis=0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "middle",
    [
        [],
        [partial(nn.ReLU, inplace=True), nn.Dropout, partial(nn.Linear, 6, 6), nn.GELU],
        [partial(nn.BatchNorm1d, 6), partial(nn.LeakyReLU, 3.0), nn.Flatten],
        [nn.SiLU, Residual, nn.ELU, nn.Sigmoid],
    ],
    ids=["linear", "deep", "batch-norm", "residual"],
)
def test_no_other_model_moves_a_margin_past_its_bound(middle, seed):
    slack, moved = compared(network(*middle), seed)
    assert (moved <= slack).all() and np.median(slack / moved) < 100


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "middle",
    [
        Recurrent,
        partial(nn.LayerNorm, 6),
        partial(Lambda, lambda rows: rows * 2 if rows.sum() > 0 else rows),
        lambda: torch.jit.trace(nn.Tanh(), torch.zeros(3, 6)),
    ],
    ids=["recurrent", "layer-norm", "branches", "scripted"],
)
def test_an_operation_without_a_rule_leaves_no_bound(middle):
    assert np.isinf(compared(network(middle))[0]).all()


def test_a_module_that_mixes_its_input_rows_has_no_bound():
    def factory(inputs, classes):
        return nn.Sequential(Lambda(lambda x: x - x.mean(dim=0)), nn.Linear(inputs, classes))

    backend = TorchBackend(ModelSettings(factory=lend("network", factory, "")), SCHEMA)
    assert np.isinf(compared(backend)[0]).all()
