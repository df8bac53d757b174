"""A LightGBM model, from the text that it is saved as."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fedfair.base.extras import extra
from fedfair.config.scores import LIGHTGBM
from fedfair.models.fitted.model import ZERO_AND_ONE, FittedModel, Outputs, as_matrix

CHANCES = ("binary", "cross_entropy")  # the objectives whose one output is a probability


def is_its_file(path: Path) -> bool:
    """Whether a file is LightGBM's, by its suffix or its first line. XGBoost also uses `.model`."""
    with path.open("rb") as file:
        return path.suffix.lower() in LIGHTGBM or file.readline(8).strip() == b"tree"


def read_file(path: Path) -> FittedModel:
    """Read a file that LightGBM's `save_model` wrote."""
    return read_text(path.read_text("utf-8-sig"))


def read_text(text: str, classes: Sequence[Any] | None = None) -> FittedModel:
    """Read a model from its text. That does not name the `classes`, which an estimator does."""
    # LightGBM finds each tree by its size, and ends the whole process if a size is wrong.
    text = re.sub(r"(?m)^tree_sizes=.*\n", "", text)
    if not (text.startswith("tree\n") and re.search(r"(?m)^pandas_categorical:|^end of par", text)):
        raise ValueError("it is cut short, or is not what save_model writes.")
    booster = extra("lightgbm", "lightgbm", "A LightGBM file").Booster(model_str=text)
    objective, categories = _field(text, r"^objective=(\w+)"), _categories(booster, text)

    def run(rows: pd.DataFrame) -> Outputs:
        said = booster.predict(as_matrix(rows, categories))
        if said.ndim > 1:
            return Outputs.of_classes(said, classes, "points")
        if objective in CHANCES:
            return Outputs.of_chances(said, ZERO_AND_ONE if classes is None else classes)
        return Outputs(said[:, None], classes, "points")

    names = booster.feature_name()
    unnamed = names == [f"Column_{at}" for at in range(len(names))]
    return FittedModel(run, None if unnamed else names, len(names), categories)


def _categories(booster: Any, text: str) -> dict[int, list[Any]]:
    """Those that were pandas's. Any other categorical input is taken as the number that it is."""
    if not (values := booster.pandas_categorical):
        return {}
    places = _field(text, r"^\[categorical_feature: ([\d,]+)\]").split(",")
    if len(places) != len(values) or not all(places):
        raise ValueError(
            "it has categories, and does not say which columns they are of. Train it with every "
            "category unordered, or give fedfair.audit a function that calls it."
        )
    return dict(zip(sorted(map(int, places)), values, strict=True))


def _field(text: str, pattern: str) -> str:
    return found[1] if (found := re.search(pattern, text, re.MULTILINE)) else ""
