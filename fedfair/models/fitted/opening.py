"""Tell which kind of model a file or an object is."""

import sys
from pathlib import Path
from typing import Any

from fedfair.config.scores import ONNX, PICKLES
from fedfair.errors import InputError
from fedfair.models.fitted import from_lightgbm, from_onnx, from_python, from_torch, from_xgboost
from fedfair.models.fitted.model import FittedModel


def from_file(path: Path) -> FittedModel:
    """Read an ONNX, XGBoost or LightGBM file. A pickle is refused, since it can run code."""
    if path.suffix.lower() in PICKLES:
        raise InputError(
            f"{path} is a pickle, and opening one runs its code. Export the model to ONNX, or load "
            "it yourself and give it to fedfair.audit as `score`."
        )
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    kind, read = "an XGBoost", from_xgboost.read_file
    try:
        if path.suffix.lower() in ONNX:
            kind, read = "an ONNX", from_onnx.read_file
        elif from_lightgbm.is_its_file(path):
            kind, read = "a LightGBM", from_lightgbm.read_file
        return read(path)
    except InputError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {path} as {kind} model: {cause}") from error


def from_object(model: Any) -> FittedModel:
    """Read a model that is given as a path, an estimator, a booster, a module or a function."""
    if isinstance(model, str | Path):
        return from_file(Path(model).expanduser())
    # A library that has not been imported cannot have made it.
    if (torch := sys.modules.get("torch")) and isinstance(model, torch.nn.Module):
        return from_torch.read_module(model, torch)
    xgboost, lightgbm = sys.modules.get("xgboost"), sys.modules.get("lightgbm")
    try:
        if xgboost and isinstance(model, xgboost.Booster):
            return from_xgboost.read_booster(model)
        if xgboost and isinstance(model, xgboost.XGBModel):
            return from_xgboost.read_booster(model.get_booster(), model.missing)
        if lightgbm and isinstance(model, lightgbm.Booster):
            return from_lightgbm.read_text(model.model_to_string())
        if lightgbm and isinstance(model, lightgbm.LGBMModel):
            classes = getattr(model, "classes_", None)
            return from_lightgbm.read_text(model.booster_.model_to_string(), classes)
    except ValueError as error:
        raise InputError(f"Cannot use the {type(model).__name__}: {error}") from error
    return from_python.read_object(model)
