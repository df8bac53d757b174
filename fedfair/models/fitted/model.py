"""The form to which every kind of fitted model is converted: its inputs, and its outputs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.config.scores import ROUNDING, Scale

ZERO_AND_ONE = (0, 1)  # the classes of a model that does not keep their names


class Outputs(NamedTuple):
    """A model's `scores`, by (row, column), with NaN for a row that it cannot score.

    There is a column for each of the `classes`, or a single one that rises with the last.
    """

    scores: Array
    classes: Sequence[Any] | None = None
    scale: Scale | None = None  # None if the model does not say
    predicted: Array | None = None  # each row's index into the classes, if the model gives that

    @classmethod
    def of_classes(cls, scores: Array, classes: Sequence[Any] | None, raw: Scale | None) -> Self:
        """Build from scores shaped (row, class).

        They are probabilities if they lie between 0 and 1 and add up to 1, and are otherwise on the
        scale `raw`. Two such raw columns are reduced to their difference.
        """
        classes = list(range(scores.shape[1])) if classes is None else classes
        known = scores[np.isfinite(scores).all(axis=1)]
        if are_shares(known) and np.allclose(known.sum(axis=1), 1, atol=1e-3):
            return cls(scores, classes, "probability")
        return cls(scores[:, 1:] - scores[:, :1] if len(classes) == 2 else scores, classes, raw)

    @classmethod
    def of_chances(cls, chances: Array, classes: Sequence[Any] = ZERO_AND_ONE) -> Self:
        """Build from each row's probability of the second of two classes."""
        chances = chances.astype(float)
        return cls(np.column_stack([1 - chances, chances]), classes, "probability")


class FittedModel(NamedTuple):
    """A model that was fitted elsewhere, with what is known of the inputs that it needs.

    `run` takes a DataFrame of those inputs, in the model's order.
    """

    run: Callable[[pd.DataFrame], Outputs]
    columns: Sequence[str] | None = None  # those that it names
    width: int | None = None  # or how many it takes, -1 for any; with neither, it picks for itself
    # By an input's place: the values that it was trained on, or none if it takes any text.
    categories: Mapping[int, Sequence[Any]] = {}
    bare_codes: Collection[int] = ()  # the places of categories that it knows by number alone
    forgets_missing: bool = False  # it may have been trained with -999, say, for a blank


def are_shares(numbers: Array) -> bool:
    """Whether all that are known lie between 0 and 1, but for rounding."""
    return not (np.abs(numbers - 0.5) > 0.5 + ROUNDING).any()


def as_matrix(rows: pd.DataFrame, categories: Mapping[int, Sequence[Any]] = {}) -> Array:
    """The rows as floats, with each category as its place among the model's, and a blank as NaN."""
    matrix = np.empty(rows.shape)
    for at, (name, cells) in enumerate(rows.items()):
        if at in categories:
            codes = pd.Index(categories[at], dtype=object).get_indexer(cells.astype(object))
            matrix[:, at] = np.where(codes < 0, np.nan, codes)
            continue
        try:
            numbers = cells if pd.api.types.is_numeric_dtype(cells) else cells.astype(object)
            matrix[:, at] = numbers.to_numpy(float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise ValueError(f"it takes '{name}' as a number ({error})") from error
    return matrix
