"""Which of a fitted model's outputs is the score, and which of the label's values it is of."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax

from fedfair.base.text import listed
from fedfair.config.scores import Scale
from fedfair.data.columns.cells import plain
from fedfair.data.columns.labels import Outcome
from fedfair.errors import InputError
from fedfair.models.fitted.model import Outputs

NUMBERED = ["0", "1"]  # the classes of a model that does not name them


class RawScore(NamedTuple):
    """A score as its column or its model has it. With more than two classes, it is the class."""

    cells: pd.Series
    scale: Scale | None  # None if only its numbers can tell
    rises_with: str | None  # a value of the label; None if nothing says, and so the predicted one
    is_sure: bool = False  # the model's classes leave no doubt of what it is a score of
    is_numbered: bool = False  # they are 0 and 1


def score_of(
    title: str, outputs: Outputs, outcome: Outcome, declared: Scale | None, stated: str | None
) -> RawScore:
    """Pick from a model's outputs the score of the predicted outcome.

    Args:
        title: What messages call the model.
        outputs: What the model gave.
        outcome: The label's values, and which is predicted.
        declared: The user's `data.scales` for this model, if any.
        stated: The user's `data.rises_with` for this model, if any.
    """
    scores, scale, schema = outputs.scores, declared or outputs.scale, outcome.schema
    values, rises_with, is_sure, classes = scores[:, 0], stated, False, []
    if outputs.classes is not None:
        classes = [plain(int(c) if isinstance(c, bool | np.bool_) else c) for c in outputs.classes]
        meant = _meanings(title, classes, outcome, stated)
        is_sure = classes != NUMBERED and meant == [*map(outcome.value, classes)]
        if schema.classes:
            return RawScore(_likeliest(outputs, meant).rename(title), None, None, is_sure)
        if classes != NUMBERED and stated not in (None, schema.favourable):
            raise InputError(f"data.rises_with.{title}: the model says what its classes are.")
        if scores.shape[1] == 1:
            rises_with = meant[-1]
        elif schema.favourable not in meant:
            raise InputError(f"'{title}' never predicts {schema.outcome}.")
        else:
            scores = logit(softmax(scores, axis=1)) if scale == "log-odds" else scores
            values, rises_with = scores[:, meant.index(schema.favourable)], schema.favourable
    if scale == "log-odds" and not declared:  # so that it goes with other parties' probabilities
        values, scale = expit(values), "probability"
    return RawScore(pd.Series(values, name=title), scale, rises_with, is_sure, classes == NUMBERED)


def _meanings(title: str, classes: list[str], outcome: Outcome, stated: str | None) -> list[str]:
    """For each of the model's classes, the label's value that it stands for.

    Classes that are only numbered are matched up here, and the rows must then bear that out.
    """
    values, schema = outcome.values, outcome.schema
    found, are_codes = [*map(outcome.value, classes)], all(map(str.isdecimal, values))
    coded = f"'{title}' predicts {listed(classes)}, and '{schema.label}' has {listed(values)}."
    if classes == NUMBERED and (stated or None in found) and not schema.classes:
        if are_codes and not stated:
            raise InputError(
                f"{coded} Recode the label, or say which value the model's 1 stands for, as in "
                f"--set data.rises_with.{title}={values[-1]}."
            )
        one = stated or schema.favourable
        return [next(each for each in (schema.favourable, *values) if each != one), one]
    if {*values} <= {*found} or None not in found:  # the table or the model may lack a rare class
        return [value or each for value, each in zip(found, classes, strict=True)]
    if classes == [str(at) for at in range(len(values))]:
        return sorted(values, key=int) if are_codes else list(values)
    raise InputError(f"{coded} Recode the label.")


def _likeliest(outputs: Outputs, meant: list[str]) -> pd.Series:
    scores, predicted = outputs.scores, outputs.predicted
    if predicted is None:
        scores = scores if scores.shape[1] > 1 else scores * [-1, 1]
        predicted = scores.argmax(axis=1)
    return pd.Series(np.array(meant, object)[predicted]).mask(np.isnan(scores).any(axis=1))
