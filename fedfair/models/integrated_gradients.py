"""Integrated Gradients (Sundararajan et al. 2017) for the built-in models.

The method splits a row's predicted risk, less that of a reference row, among its inputs. The
literature calls the reference a baseline. It has nothing to do with a party's baseline model.
"""

import numpy as np
from scipy.special import expit

from fedfair.base.arrays import Array
from fedfair.data.schema import Scaler, Schema
from fedfair.models.layout import Layout

STEPS = 24  # of the integral, each at its middle
ALONG = ((np.arange(STEPS, dtype=np.float32) + 0.5) / STEPS)[:, None, None]


def baselines(features: Array, scaler: Scaler, schema: Schema, rows: int) -> Array:
    """Return a reference for each of the first `rows` rows of `features`.

    It is the mean of all the rows, except that each sensitive column of two values is set to the
    opposite of that row's own value.
    """
    sampled = features[:rows]
    found = np.tile(features.mean(axis=0), (len(sampled), 1))
    for column, span in schema.spans():
        if schema.is_opposed(column):
            mean, scale = scaler.mean[span], scaler.scale[span]
            one_hot = (sampled[:, span] * scale + mean).round()
            found[:, span] = (one_hot[:, ::-1] - mean) / scale
    return found


class BuiltIn:
    """Splits each row's predicted risk among the table's columns, for a built-in model.

    Those models' gradients are written out here, which spares a run the import of PyTorch.
    """

    def __init__(self, layout: Layout, schema: Schema) -> None:
        self._layout, self._starts = layout, [span.start for _, span in schema.spans()]

    def by_column(self, model: Array, features: Array, baselines: Array) -> Array:
        """Return each column's part of each row's risk, shaped (row, column).

        A row's parts add up to its risk less that of its reference in `baselines`.
        """
        tensors, change = self._layout.unflatten(model), features - baselines
        head, offset = (
            tensors[name][1] - tensors[name][0] for name in ("head.weight", "head.bias")
        )
        if (weights := tensors.get("encoder.weight")) is None:
            risks = expit(baselines @ head + ALONG[..., 0] * (change @ head) + offset)
            gradients = np.outer((risks * (1 - risks)).mean(axis=0), head)
        else:
            units = baselines @ weights.T + tensors["encoder.bias"] + ALONG * (change @ weights.T)
            risks, active = (
                expit(np.maximum(units, 0) @ head + offset),
                (units > 0).astype(np.float32),
            )
            gradients = (
                np.einsum("sr,srk->rk", risks * (1 - risks), active) * head @ weights / STEPS
            )
        return np.add.reduceat(gradients * change, self._starts, axis=1, dtype=float)
