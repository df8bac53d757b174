"""Integrated Gradients for any PyTorch network, computed by Captum."""

import numpy as np
import torch
from captum.attr import IntegratedGradients

from fedfair.base.arrays import Array
from fedfair.data.schema import Schema
from fedfair.models.backends.pytorch import TorchBackend
from fedfair.models.integrated_gradients import STEPS

# Gradients may miss this much probability, and this share of an effect, by rounding alone.
SLACK, SLACK_SHARE = 0.002, 0.2


class Attributor:
    """Splits each row's predicted risk among the table's columns, for a user's own network."""

    def __init__(self, backend: TorchBackend, schema: Schema) -> None:
        self._backend, self._schema = backend, schema
        self._method = IntegratedGradients(self._summed_probability)
        self._starts = [span.start for _, span in schema.spans()]

    def by_column(self, model: Array, features: Array, baselines: Array) -> Array:
        """Return each column's part of each row's risk, shaped (row, column).

        `baselines` are the reference rows, shaped like `features`. A row's parts add up to its risk
        less its reference's. A column that the network reads by a look-up or a step, which
        gradients miss, is NaN.
        """
        self._backend.load(model)
        found = self._integrate(features, baselines)
        silent = np.count_nonzero(found, axis=0) == 0
        adds_up = np.abs(found.sum(axis=1) - self._effect(features, baselines)).mean() < SLACK
        for at, (_, span) in enumerate(self._schema.spans()):
            if silent[at] or not adds_up:  # then try the column by itself
                without = features.copy()
                without[:, span] = baselines[:, span]
                effect = self._effect(features, without)
                if silent[at]:
                    missed = np.abs(effect).max() > 1e-6
                else:
                    error = np.abs(self._integrate(features, without)[:, at] - effect).mean()
                    missed = error > SLACK + SLACK_SHARE * np.abs(effect).mean()
                found[:, at] = np.nan if missed else found[:, at]
        return found

    def _effect(self, features: Array, baselines: Array) -> Array:
        with torch.no_grad(), self._backend.computing():
            now, before = (self._probability(torch.tensor(x)) for x in (features, baselines))
        return (now - before).cpu().numpy()

    def _integrate(self, features: Array, baselines: Array) -> Array:
        # Captum pays a fixed cost for each example. Rows do not interact, so all of them can
        # pass as one example whose output is their sum, which is many times quicker.
        inputs, references = (torch.tensor(array)[None] for array in (features, baselines))
        batch = max(1, self._backend.scoring_rows // len(features))
        with self._backend.computing():
            by_feature = self._method.attribute(
                inputs,
                references,
                n_steps=STEPS,
                method="riemann_middle",
                internal_batch_size=batch,
            )
        return np.add.reduceat(by_feature[0].detach().numpy(), self._starts, axis=1, dtype=float)

    def _summed_probability(self, examples: torch.Tensor) -> torch.Tensor:
        chances = self._probability(examples.flatten(0, 1)).reshape(len(examples), -1)
        # The last term keeps the inputs in the graph, even if the network only looks them up.
        return chances.sum(dim=1) + 0 * examples.sum(dim=(1, 2)).to(chances.device)

    def _probability(self, rows: torch.Tensor) -> torch.Tensor:
        return self._backend.module(rows.to(self._backend.device)).softmax(dim=1)[:, 1]
