"""Integrated Gradients, and their baselines."""

import numpy as np
import pytest
import torch
from support import people

from fedfair.config.data import Data
from fedfair.config.experiment import ModelSettings
from fedfair.datasets.sources import load_federation
from fedfair.models import integrated_gradients, mlp
from fedfair.models.backends.pytorch import TorchBackend
from fedfair.models.captum_gradients import Attributor

SEX = slice(5, 7)  # among the encoded features of `people`


@pytest.mark.parametrize("kind", ["network", "logistic"])
def test_attributions_are_complete_use_the_papers_baselines_and_equal_captums(kind):
    data = Data(party="site", label="outcome", sensitive=["sex", "origin"])
    federation = load_federation(data, people())
    schema, values = federation.schema, federation.parties["site-00"].values
    scaler = schema.sums(values).scaler()
    features, backend = (
        schema.encode(values, scaler),
        TorchBackend(ModelSettings(kind=kind), schema),
    )
    baselines = integrated_gradients.baselines(features, scaler, schema, 50)

    opposite = values[:50].copy()
    opposite[:, 3] = 1 - opposite[:, 3]
    np.testing.assert_allclose(
        baselines[:, SEX], schema.encode(opposite, scaler)[:, SEX], atol=1e-6
    )
    np.testing.assert_allclose(np.delete(baselines, SEX, axis=1), 0, atol=1e-5)

    model = 3 * mlp.initial(schema.width, 32, seed=0)[: backend.layout.size]
    given = model, features[:50], baselines
    found = integrated_gradients.BuiltIn(backend.layout, schema).by_column(*given)
    np.testing.assert_allclose(found, Attributor(backend, schema).by_column(*given), atol=1e-5)
    module = backend.load(model)
    ends = [
        module(torch.from_numpy(x)).softmax(1)[:, 1].detach() for x in (features[:50], baselines)
    ]
    assert (ends[0] - ends[1]).abs().mean() > 0.1
    np.testing.assert_allclose(found.sum(axis=1), ends[0] - ends[1], atol=0.03)
