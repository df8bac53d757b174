"""The first-layer weights that read a sensitive attribute (Chang and Shokri 2023, section 3.4)."""

import numpy as np

from fedfair.base.arrays import Array, ratio
from fedfair.data.schema import Schema
from fedfair.models.layout import Layout


class FirstLayer:
    """Finds, in a flat model, the first layer's weights on each sensitive attribute."""

    def __init__(self, layout: Layout, schema: Schema) -> None:
        matrices = (item for item in layout.spans() if len(item[0].shape) == 2)
        tensor, span = next(matrices, (None, slice(0, 0)))
        self._span: slice = span
        self._inputs = schema.width
        found = tensor is not None and tensor.shape[1] == schema.width and not schema.images
        # (attribute, feature). Empty if the attribute is no input, or the layer is not linear.
        self.reads = np.stack([schema.features_of(a) & found for a in schema.attributes])

    def norms(self, models: Array) -> Array:
        """Return the norm of each attribute's weights, as a share of the whole layer's norm.

        `models` is shaped (model, weight), and the result (model, attribute). It is NaN for an
        attribute that the layer does not read.
        """
        if not self.reads.any():
            return np.full((len(models), len(self.reads)), np.nan)
        weights = models[:, self._span].reshape(len(models), -1, self._inputs)
        squares = np.einsum("mki,mki->mi", weights, weights).astype(float)
        shares = ratio(squares @ self.reads.T, squares.sum(axis=1, keepdims=True))
        return np.where(self.reads.any(axis=1), np.sqrt(shares), np.nan)

    def scaled(self, model: Array, features: Array, factor: float) -> Array:
        """Copy the model, multiplying its weights on the marked `features` by `factor`."""
        scaled = model.copy()
        scaled[self._span].reshape(-1, self._inputs)[:, features] *= factor
        return scaled
