"""An XGBoost booster, whose objective says what its output is."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from fedfair.base.extras import extra
from fedfair.models.fitted.model import ZERO_AND_ONE, FittedModel, Outputs, as_matrix


def read_file(path: Path) -> FittedModel:
    """Read a file that XGBoost's `save_model` wrote, as JSON or UBJSON."""
    booster = extra("xgboost", "xgboost", "An XGBoost file").Booster()
    booster.load_model(bytearray(path.read_bytes()))
    return read_booster(booster)


def read_booster(booster: Any, missing: float | None = None) -> FittedModel:
    """Wrap a booster.

    `missing` is the number that stood for a blank in training. A booster does not record it, and an
    estimator does.
    """
    learner, best = json.loads(booster.save_config())["learner"], booster.attr("best_iteration")
    objective = learner["objective"]["name"]
    has_trees = learner["gradient_booster"]["name"] != "gblinear"
    trees = 0, int(best) + 1 if best is not None and has_trees else 0  # as its estimators do
    kinds = booster.feature_types or ["q"] * booster.num_features()
    coded = [at for at, kind in enumerate(kinds) if kind == "c"]
    categories = _categories(booster) if coded else {}

    def run(rows: pd.DataFrame) -> Outputs:
        values = as_matrix(rows, categories)
        values[values == missing] = np.nan
        matrix = sys.modules["xgboost"].DMatrix(
            values, feature_names=booster.feature_names, feature_types=kinds
        )
        multi = objective.startswith("multi:")
        said = booster.predict(matrix, output_margin=multi, iteration_range=trees).astype(float)
        if multi:
            return Outputs.of_classes(softmax(said, axis=1), None, None)
        if said.ndim > 1:
            raise ValueError(f"it predicts {said.shape[1]} targets, and an audit is of one")
        if objective in ("binary:logistic", "reg:logistic"):
            return Outputs.of_chances(said)
        if objective == "binary:logitraw":
            return Outputs(said[:, None], ZERO_AND_ONE, "log-odds")
        if objective == "binary:hinge":
            return Outputs(said[:, None], ZERO_AND_ONE, "decision")
        return Outputs(said[:, None], None, "points")

    bare = [at for at in coded if at not in categories]
    width = booster.num_features()
    return FittedModel(run, booster.feature_names, width, categories, bare, missing is None)


def _categories(booster: Any) -> dict[int, list[Any]]:
    """XGBoost keeps them from release 3.1 on, if it was given a DataFrame."""
    if (kept := booster.get_categories(export_to_arrow=True)).empty():
        return {}
    return {at: each.to_pylist() for at, (_, each) in enumerate(kept.to_arrow()) if each}
