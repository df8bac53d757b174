"""Clipped gradients, against one backward pass for each row."""

import numpy as np
import pytest

from fedfair.config.experiment import Model
from fedfair.data.schema import Column, Schema
from fedfair.models.backends.select import build_backend
from fedfair.models.base import TrainingPlan
from fedfair.models.clipping import clipped_sum

SCHEMA = Schema(tuple(Column(f"x{at}") for at in range(5)), (), "y", "1")
MODELS = [{}, {"kind": "logistic"}, {"backend": "torch"}, {"factory": "normed:network"}]
NORMED = """
from torch import nn
def network(inputs, classes):
    return nn.Sequential(nn.Linear(inputs, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1))
"""


@pytest.mark.parametrize("settings", MODELS, ids=str)
def test_each_row_adds_its_own_gradient_cut_to_the_length(settings, tmp_path):
    (tmp_path / "normed.py").write_text(NORMED)
    rng, backend = np.random.default_rng(0), build_backend(Model(**settings), SCHEMA)
    features, labels = rng.normal(size=(40, 5)).astype(np.float32), rng.integers(2, size=40)
    model, weights = backend.initial(0) + np.float32(0.1), rng.uniform(0, 3, 40).astype(np.float32)
    plan = TrainingPlan(features, labels.astype(np.float32), weights, *[0] * 3, 1.2, *[0] * 6)
    each = np.array(
        [
            w * backend.loss_gradient(model, features[[at]], labels[[at]])
            for at, w in enumerate(weights)
        ]
    )
    lengths = np.linalg.norm(each, axis=1, keepdims=True)
    assert 0.1 < (lengths > 1.2).mean() < 0.9
    expected = (each / np.maximum(lengths / 1.2, 1)).sum(axis=0)[backend.layout.trainable]
    np.testing.assert_allclose(found := clipped_sum(backend, model, plan), expected, atol=1e-4)
    for absurd in (1e30, np.inf):
        features[0] = absurd
        assert np.linalg.norm(clipped_sum(backend, model, plan) - found) <= 2 * 1.2 + 1e-4
