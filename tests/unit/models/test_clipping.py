"""Clipped gradients, against one backward pass for each row."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import expit

from fedfair.config.experiment import ModelSettings
from fedfair.data.schema import Column, Schema
from fedfair.models.backends.select import build_backend
from fedfair.models.base import TrainingPlan
from fedfair.models.clipping import clipped_sum
from fedfair.models.row_by_row import apart

SCHEMA = Schema(tuple(Column(f"x{at}") for at in range(5)), (), "y", "1")
MODELS = [{}, {"kind": "logistic"}, {"backend": "torch"}, {"factory": "normed:network"}]
NORMED = """
from torch import nn
def network(inputs, classes):
    return nn.Sequential(nn.Linear(inputs, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1))
"""


@pytest.mark.parametrize("settings", MODELS, ids=str)
def test_each_row_adds_its_own_gradient_with_its_direction_cut_to_the_length(settings, tmp_path):
    (tmp_path / "normed.py").write_text(NORMED)
    rng, backend = np.random.default_rng(0), build_backend(ModelSettings(**settings), SCHEMA)
    features, labels = rng.normal(size=(40, 5)).astype(np.float32), rng.integers(2, size=40)
    model, weights = backend.initial(0) + np.float32(0.1), rng.uniform(0, 3, 40).astype(np.float32)
    plan = TrainingPlan(features, labels.astype(np.float32), weights, *[0] * 3, 1.2, *[0] * 6)
    each = np.array(
        [
            w * backend.loss_gradient(model, features[[at]], labels[[at]])
            for at, w in enumerate(weights)
        ]
    )
    errors = np.abs(expit(backend.margins(model, features, labels)) - labels)
    directions = np.linalg.norm(each, axis=1) / weights / errors
    plan = plan._replace(clip_norm=(clip := float(np.median(directions))))
    lengths = np.maximum(directions, np.linalg.norm(each, axis=1))[:, None]
    expected = (each / np.maximum(lengths / clip, 1)).sum(axis=0)[backend.layout.trainable]
    np.testing.assert_allclose(found := clipped_sum(backend, model, plan), expected, atol=1e-4)
    for absurd in (1e30, np.inf, np.nan):
        features[0] = absurd
        assert np.linalg.norm(clipped_sum(backend, model, plan) - found) <= 2 * clip + 1e-4


@pytest.mark.parametrize("settings", MODELS[:3], ids=str)
@given(data=st.data())
def test_no_weights_and_no_row_add_more_than_the_length(settings, data):
    backend, numbers = (
        build_backend(ModelSettings(**settings, hidden=2), SCHEMA),
        st.floats(width=32),
    )
    model = data.draw(arrays(np.float32, backend.layout.size, elements=numbers))
    row, weight = (data.draw(arrays(np.float32, s, elements=numbers)) for s in ((1, 5), 1))
    plan = TrainingPlan(row, np.ones(1, np.float32), weight, *[0] * 3, 1.2, *[0] * 6)
    assert np.linalg.norm(clipped_sum(backend, model, plan)) <= 1.2 * (1 + 1e-6)


def test_clipping_leaves_the_true_model_where_it_is_though_the_outcome_is_rare():
    rng, backend = np.random.default_rng(0), build_backend(ModelSettings(kind="logistic"), SCHEMA)
    features = rng.normal(size=(200_000, 5)).astype(np.float32)
    labels = (rng.random(200_000) < expit(features[:, 0] - 3)).astype(np.float32)
    true = np.float32([0] * 5 + [1, 0, 0, 0, 0] + [0, -3])
    plan = TrainingPlan(features, labels, np.ones(200_000, np.float32), *[0] * 3, 1.0, *[0] * 6)
    assert np.abs(clipped_sum(backend, true, plan) / 200_000).max() < 5e-4


def test_a_row_on_which_the_network_fails_is_left_out_and_a_broken_network_is_not():
    def lookup(ids):
        return np.arange(5.0)[ids.astype(int)]

    found = dict(
        pair for each in apart(lookup, np.array([3, 99, 1, 4])) for pair in zip(*each, strict=True)
    )
    assert found == {0: 3, 2: 1, 3: 4}
    with pytest.raises(IndexError):
        list(apart(lambda ids: lookup(ids + 5), np.array([-1])))
