"""How a score is named, and what its numbers mean."""

from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

ONNX, XGBOOST = (".onnx",), (".json", ".ubj", ".xgb", ".bst", ".model")
LIGHTGBM = (".txt", ".lgb")
PICKLES = (".pkl", ".pickle", ".joblib", ".dill", ".sav", ".pt", ".pth")
WORDS = ("probability", "percent", "log-odds", "decision", "points")
ROUNDING = 1e-5  # by which a probability may overstep, as a sum in single precision does


def is_file(reference: str) -> bool:
    """Whether a score names a model file. If not, it is a column, or a model given in Python."""
    return PurePath(reference).suffix.lower() in (*ONNX, *XGBOOST, *LIGHTGBM, *PICKLES)


def score_name(reference: str) -> str:
    """What the tables call a score: a column's name, or a file's without its folder and suffix."""
    return PurePath(reference).stem if is_file(reference) else reference


def _word_or_range(value: Any) -> Any:
    if value in WORDS:
        return value
    ends = value.split(",") if isinstance(value, str) else value
    if not (isinstance(ends, list | tuple) and len(ends) == 2 and float(ends[0]) < float(ends[1])):
        raise ValueError(f"write {', '.join(WORDS)}, or the least and most points, such as 0,20.")
    return ends


Scale = Annotated[
    Literal["probability", "percent", "log-odds", "decision", "points"] | tuple[float, float],
    BeforeValidator(_word_or_range),
]
