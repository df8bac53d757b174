"""Models that were fitted elsewhere, run on the user's own columns."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from fedfair.base.arrays import Array
from fedfair.base.extras import extra
from fedfair.config.scores import ONNX, PICKLES, Scale
from fedfair.errors import InputError

BATCH = 8192
# An estimator's methods, the most telling first.
SCALES: dict[str, Scale | None] = {
    "predict_proba": "probability",
    "decision_function": "points",
    "predict": None,
}


class External(NamedTuple):
    """`run` gives a score, or a column for each class."""

    run: Callable[[pd.DataFrame], Any]
    columns: Sequence[str] | None = None  # those that it names
    width: int | None = None  # or how many it takes; with neither, it picks for itself
    classes: Sequence[Any] | None = None  # of its output's columns
    scale: Scale | None = None  # if that is known


def from_file(path: Path) -> External:
    if path.suffix.lower() in PICKLES:
        raise InputError(
            f"{path} is a pickle, and opening one runs its code. Export the model to ONNX, or load "
            "it yourself and give it to fedfair.audit as `score`."
        )
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    is_onnx = path.suffix.lower() in ONNX
    try:
        return _onnx(path) if is_onnx else _booster(_load_booster(path))
    except InputError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0]
        kind = "an ONNX" if is_onnx else "an XGBoost"
        raise InputError(f"Cannot read {path} as {kind} model: {cause}") from error


def from_object(model: Any) -> External:
    if isinstance(model, str | Path):
        return from_file(Path(model).expanduser())
    if (torch := sys.modules.get("torch")) and isinstance(model, torch.nn.Module):
        return _module(model, torch)
    if (xgboost := sys.modules.get("xgboost")) and isinstance(model, xgboost.Booster):
        return _booster(model)
    if xgboost and isinstance(model, xgboost.XGBModel) and model.enable_categorical:
        return _booster(model.get_booster())  # which is given text as categories
    for method in SCALES:
        if hasattr(model, method):
            return _estimator(model, method)
    if not callable(model):
        raise InputError(
            f"A {type(model).__name__} is no fitted estimator, torch module or function. To audit "
            "scores that you have, add them to the table as a column."
        )
    return External(model)


def _estimator(model: Any, method: str) -> External:
    call, names = getattr(model, method), getattr(model, "feature_names_in_", None)
    width = getattr(model, "n_features_in_", None)
    by_name = names is not None or width is None
    return External(
        call if by_name else lambda rows: call(rows.to_numpy()),
        None if names is None else list(names),
        width,
        None if method == "predict" else getattr(model, "classes_", None),
        SCALES[method],
    )


def _module(module: Any, torch: Any) -> External:
    like = next(module.parameters(), torch.zeros(0))

    def run(rows: pd.DataFrame) -> Array:
        modes = {layer: layer.training for layer in module.modules()}
        try:
            with torch.no_grad():
                batches = torch.tensor(rows.to_numpy(float)).to(like).split(BATCH)
                return _chances(torch.cat(list(map(module.eval(), batches))).double().cpu().numpy())
        finally:
            for layer, training in modes.items():
                layer.training = training

    first = next((each for each in module.modules() if isinstance(each, torch.nn.Linear)), None)
    return External(run, width=first.in_features if first else -1, scale="probability")


def _chances(outputs: Array) -> Array:
    """A network may end with its logits, or with a sigmoid or a softmax."""
    known = outputs[np.isfinite(outputs).reshape(len(outputs), -1).all(axis=1)]
    shares = ((known >= 0) & (known <= 1)).all()
    if outputs.size == len(outputs):
        return outputs if shares else expit(outputs)
    return outputs if shares and np.allclose(known.sum(axis=1), 1, 1e-3) else softmax(outputs, 1)


def _load_booster(path: Path) -> Any:
    booster = extra("xgboost", "xgboost", "An XGBoost file").Booster()
    booster.load_model(bytearray(path.read_bytes()))
    return booster


def _booster(booster: Any) -> External:
    xgboost, best = sys.modules["xgboost"], booster.attr("best_iteration")
    trees = 0, 0 if best is None else int(best) + 1  # as its scikit-learn interface does
    kinds = booster.feature_types or ["q"] * booster.num_features()
    knows_names = not booster.get_categories().empty()

    def run(rows: pd.DataFrame) -> Array:
        coded = [name for name, kind in zip(rows.columns, kinds, strict=True) if kind == "c"]
        if knows_names:
            rows = rows.astype(dict.fromkeys(coded, "category"))
        for name in (name for name in coded if rows[name].dtype.name in ("object", "str")):
            raise ValueError(f"it knows '{name}' by its codes alone, and the table has text")
        matrix = xgboost.DMatrix(rows, feature_types=kinds, enable_categorical=True)
        return booster.predict(matrix, iteration_range=trees)

    return External(run, booster.feature_names, booster.num_features())


def _onnx(path: Path) -> External:
    runtime = extra("onnxruntime", "onnx", "An ONNX file")
    runtime.disable_telemetry_events()
    session = runtime.InferenceSession(path, providers=["CPUExecutionProvider"])
    inputs, outputs = session.get_inputs(), session.get_outputs()
    # A classifier gives its label first, and then the chances.
    output = next((o for o in outputs if "float" in o.type or "double" in o.type), outputs[0])
    width = inputs[0].shape[-1] if len(inputs[0].shape) == 2 else 1
    by_name = len(inputs) > 1 or len(inputs[0].shape) == 1
    fixed = inputs[0].shape[0] if isinstance(inputs[0].shape[0], int) else 0

    def fed(cells: pd.DataFrame, about: Any) -> Array:
        kind = about.type.removeprefix("tensor(").removesuffix(")")
        if kind == "string":
            values = cells.convert_dtypes().astype("string").fillna("").to_numpy(object)
        else:
            values = cells.to_numpy({"float": "float32"}.get(kind, kind))
        return values if len(about.shape) == 2 else values[:, 0]

    def batch(rows: pd.DataFrame) -> Any:
        filled = rows.iloc[np.resize(np.arange(len(rows)), fixed)] if fixed else rows
        feed = {each.name: fed(filled[[each.name]] if by_name else filled, each) for each in inputs}
        return session.run([output.name], feed)[0][: len(rows)]

    def run(rows: pd.DataFrame) -> Array | pd.DataFrame:
        size = fixed or BATCH
        found = [batch(rows.iloc[start : start + size]) for start in range(0, len(rows), size)]
        if isinstance(found[0], list):  # a mapping from class to chance for each row
            return pd.DataFrame([each for part in found for each in part])
        joined = np.concatenate(found)
        return _chances(joined.astype(float)) if joined.dtype.kind == "f" else joined

    if by_name:
        return External(run, [each.name for each in inputs])
    return External(run, width=width if isinstance(width, int) else -1)
