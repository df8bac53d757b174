"""A scikit-learn estimator, anything with its methods, or a function of a DataFrame."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fedfair.config.scores import Scale
from fedfair.errors import InputError
from fedfair.models.fitted.model import FittedModel, Outputs

# An estimator's methods, the most telling first.
SCALES: dict[str, Scale | None] = {
    "predict_proba": "probability",
    "decision_function": "points",
    "predict": None,
}


def read_object(model: Any) -> FittedModel:
    """Wrap an estimator, by the first of the `SCALES` methods that it has, or else a function."""
    for method in SCALES:
        if hasattr(model, method):
            return _estimator(model, method)
    if not callable(model):
        raise InputError(
            f"A {type(model).__name__} is no fitted estimator, torch module or function. To audit "
            "scores that you have, add them to the table as a column."
        )
    return FittedModel(_running(model, None, None))


def _estimator(model: Any, method: str) -> FittedModel:
    from sklearn.base import is_regressor

    call, names = getattr(model, method), getattr(model, "feature_names_in_", None)
    width, scale = getattr(model, "n_features_in_", None), SCALES[method]
    classes = getattr(model, "classes_", None) if scale else None
    if hasattr(model, "__sklearn_tags__") and is_regressor(model):
        scale = "points"
    by_name = names is not None or width is None
    columns = None if names is None else list(names)
    return FittedModel(
        _running(call if by_name else lambda rows: call(rows.to_numpy()), classes, scale),
        columns,
        width,
        dict(_categories(model, columns or list(range(width or 0)), set())),
    )


def _running(
    call: Callable[[pd.DataFrame], Any], classes: Sequence[Any] | None, scale: Scale | None
) -> Callable[[pd.DataFrame], Outputs]:
    def run(rows: pd.DataFrame) -> Outputs:
        said = call(rows)
        if isinstance(said, pd.Series | pd.DataFrame) and _is_reordered(said.index, rows.index):
            said = said.loc[rows.index]
        scores = np.asarray(said)
        if scores.ndim not in (1, 2) or len(scores) != len(rows):
            raise InputError(
                f"must give a score for each of {len(rows):,} rows, and gave an array shaped "
                f"{scores.shape}."
            )
        if (scores := scores.reshape(len(rows), -1)).shape[1] == 1:
            return Outputs(scores, classes, scale)
        named = list(said.columns) if isinstance(said, pd.DataFrame) else classes
        if scale == "probability":
            return Outputs(scores, list(range(scores.shape[1])) if named is None else named, scale)
        return Outputs.of_classes(scores.astype(float), named, scale)

    return run


def _is_reordered(said: pd.Index, given: pd.Index) -> bool:
    """A RangeIndex is what pandas makes up for values that came with none."""
    same_rows = said.is_unique and len(said) == len(given) and given.isin(said).all()
    return bool(same_rows and given.is_unique and not isinstance(said, pd.RangeIndex))


def _categories(
    part: Any, inputs: list[Any], seen: set[int], places: Sequence[int] | None = None
) -> Iterator[tuple[int, list[Any]]]:
    """By an input's place, the values that the first encoder which meets it was fitted on.

    `places` are those of the inputs that reach this `part` of the estimator. Unless a step only
    fills in blanks, what comes out of it is no longer the table's cells.
    """
    places = range(len(inputs)) if places is None else places
    if id(part) in seen or not hasattr(part, "get_params"):
        return
    if getattr(part, "n_features_in_", None) != len(places):
        return
    seen.add(id(part))
    if hasattr(part, "transformers_"):
        for _, transformer, chosen in part.transformers_:
            own = pd.Series(places, [inputs[at] for at in places])
            chosen = [chosen] if np.isscalar(chosen) else chosen
            by_name = not isinstance(chosen, slice) and all(isinstance(c, str) for c in chosen)
            by_name |= isinstance(chosen, slice) and isinstance(chosen.start or chosen.stop, str)
            picked = own.loc[chosen] if by_name else own.iloc[chosen]
            yield from _categories(transformer, inputs, seen, list(picked))
    elif hasattr(part, "categories_"):
        for at, values in zip(places, part.categories_, strict=True):
            yield at, [each for each in values.tolist() if not pd.isna(each)]
    elif hasattr(part, "steps"):
        steps = (step for _, step in part.steps if not hasattr(step, "statistics_"))
        yield from _categories(next(steps, None), inputs, seen, places)
    else:  # a search, a calibration or a vote, whose members each get all of its inputs
        members = [getattr(each, "estimator", None) for each in _fitted_parts(part)]
        for member in (*_fitted_parts(part), *members):
            yield from _categories(member, inputs, seen, places)


def _fitted_parts(estimator: Any) -> list[Any]:
    """Of several members, the first stands for all."""
    names = "best_estimator_", "estimator_", "estimator", "_preprocessor"
    groups = (getattr(estimator, name, []) for name in ("calibrated_classifiers_", "estimators_"))
    firsts = (member for group in groups for member in group[:1])
    return [*(getattr(estimator, name, None) for name in names), *firsts]
