"""Integrated Gradients (Sundararajan et al. 2017) of the favourable probability, by Captum."""

from collections.abc import Sequence

import numpy as np
import torch
from captum.attr import IntegratedGradients

from fedfair.arrays import Array
from fedfair.data.schema import Scaler, Schema
from fedfair.metrics import ATTRIBUTION_BINS
from fedfair.models.pytorch import TorchBackend, one_thread
from fedfair.wire import Attributions

from .holdings import Sample

STEPS = 24  # of the integral
TRACE_THINNING = 4  # rounds before the last get this many times fewer rows


class Attributor:
    def __init__(self, backend: TorchBackend, schema: Schema, rows: int) -> None:
        self._backend, self._schema, self._rows = backend, schema, rows
        self._method = IntegratedGradients(self._summed_probability)
        self._starts = [span.start for _, span in schema.spans()]
        self._stated = np.array([schema.features_of(a)[self._starts] for a in schema.attributes])

    def baselines(self, features: Array, scaler: Scaler, rows: int) -> Array:
        """The mean test row, but with each binary sensitive attribute turned to its opposite."""
        sampled = features[:rows]
        if not len(sampled):
            return sampled
        baselines = np.tile(features.mean(axis=0), (len(sampled), 1))
        for column, span in self._schema.spans():
            if self._schema.is_opposed(column):
                mean, scale = scaler.mean[span], scaler.scale[span]
                one_hot = (sampled[:, span] * scale + mean).round()
                baselines[:, span] = (one_hot[:, ::-1] - mean) / scale
        return baselines

    def by_column(self, model: Array, features: Array, baselines: Array) -> Array:
        """Shaped (row, column). A row adds up to its probability less its baseline's."""
        if not len(features):  # a party of one row has none to test
            return np.zeros((0, len(self._starts)))
        self._backend.load(model)
        # Captum pays a fixed cost for each example. Rows do not interact, so all of them can
        # pass as one example whose output is their sum, which is many times quicker.
        inputs, references = (torch.from_numpy(array)[None] for array in (features, baselines))
        batch = max(1, self._backend.scoring_rows // len(features))
        with one_thread():
            by_feature = self._method.attribute(
                inputs,
                references,
                n_steps=STEPS,
                method="riemann_middle",
                internal_batch_size=batch,
            )
        return np.add.reduceat(by_feature[0].detach().numpy(), self._starts, axis=1, dtype=float)

    def reliance(self, models: Sequence[Array], test: Sample, scaler: Scaler) -> Array:
        """The mean absolute attribution to each attribute, shaped (model, attribute)."""
        if not len(test.labels):
            return np.full((len(models), len(self._stated)), np.nan)
        sample = self._sample(test, scaler, max(1, self._rows // TRACE_THINNING))
        own = [self.by_column(model, *sample) @ self._stated.T for model in models]
        return np.where(self._stated.any(axis=1), np.abs(own).mean(axis=1), np.nan)

    def summarise(self, model: Array, test: Sample, scaler: Scaler) -> Attributions:
        values = self.by_column(model, *self._sample(test, scaler, self._rows))
        members = test.groups[: len(values), :, None] == np.arange(self._schema.group_count)
        bins = ((values @ self._stated.T + 1) / 2 * ATTRIBUTION_BINS).astype(int)
        in_bin = bins.clip(0, ATTRIBUTION_BINS - 1)[..., None] == np.arange(ATTRIBUTION_BINS)
        by_group = members.transpose(1, 2, 0).astype(float)
        return Attributions(
            rows=members.sum(axis=0),
            sums=np.stack([by_group @ values, by_group @ np.abs(values)]),
            histogram=(by_group @ in_bin.swapaxes(0, 1)).astype(np.int32),
        )

    def _sample(self, test: Sample, scaler: Scaler, rows: int) -> tuple[Array, Array]:
        """Test rows are in random order, so the first few are a fair sample."""
        return test.features[:rows], self.baselines(test.features, scaler, rows)

    def _summed_probability(self, examples: torch.Tensor) -> torch.Tensor:
        logits = self._backend.module(examples.flatten(0, 1).to(self._backend.device))
        return logits.softmax(dim=1)[:, 1].reshape(len(examples), -1).sum(dim=1)
