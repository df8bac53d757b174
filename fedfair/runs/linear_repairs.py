"""A post-processor as the sums and products that an ONNX graph can hold.

Each term is found by trying the post-processor on made-up rows. The export then checks the whole
against the model itself, and so refuses one that is not linear.
"""

from typing import Literal

import numpy as np
import torch

from fedfair.base.arrays import Array
from fedfair.data.sample import Sample
from fedfair.data.schema import Attribute
from fedfair.runs.predictor import Predictor

Hook = Literal["apply", "rescore"]
PROBES_AT_ONCE = 500


class LinearRescoring:
    """New log-odds from the shared model's, the features and the person's groups."""

    def __init__(self, model: Predictor) -> None:
        width = model.schema.width
        self._intercept, one = _probed(model, "rescore", np.array([0.0, 1.0])).tolist()
        self._slope = one - self._intercept
        pieces = np.array_split(np.arange(width), width // PROBES_AT_ONCE + 1)
        units = ((piece[:, None] == np.arange(width)).astype(np.float32) for piece in pieces)
        found = [_probed(model, "rescore", np.zeros(len(each)), each) for each in units]
        self._weights = torch.tensor(np.concatenate(found) - self._intercept, dtype=torch.float32)
        self._groups = [group_offsets(model, a, "rescore") - self._intercept for a in model.reads]

    def __call__(
        self, log_odds: torch.Tensor, features: torch.Tensor, members: list[torch.Tensor]
    ) -> torch.Tensor:
        """`members` has, for each attribute that the model reads, each row's group as one-hot."""
        by_group = sum(rows @ terms for rows, terms in zip(members, self._groups, strict=True))
        return self._intercept + self._slope * log_odds + features @ self._weights + by_group


def group_offsets(model: Predictor, attribute: Attribute, hook: Hook) -> torch.Tensor:
    """What the post-processor's `apply` or `rescore` turns 0 into, for each group."""
    count, attributes = len(attribute.groups), model.schema.attributes
    groups = np.full((count, len(attributes)), -1)
    groups[:, attributes.index(attribute)] = np.arange(count)
    return torch.tensor(_probed(model, hook, np.zeros(count), groups=groups), dtype=torch.float32)


def _probed(
    model: Predictor,
    hook: Hook,
    given: Array,
    features: Array | None = None,
    groups: Array | None = None,
) -> Array:
    """By default of rows whose features are all 0, and whose groups are unknown."""
    schema, count = model.schema, len(given)
    sample = Sample(
        np.zeros((count, schema.width), np.float32) if features is None else features,
        np.full(count, -1),
        np.full((count, len(schema.attributes)), -1) if groups is None else groups,
        schema,
        lambda: np.full((count, len(schema.columns)), np.nan),
    )
    return getattr(model.post, hook)(model.arrays, given, sample)
