"""A column of scores or decisions as log-odds."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from fedfair.base.arrays import Array
from fedfair.base.text import listed
from fedfair.config.data import Data
from fedfair.config.scores import Scale
from fedfair.data.columns.cells import NO, YES, distinct, folded, match, place, recode
from fedfair.data.columns.encoding import column_values, means_missing, read_cells
from fedfair.data.columns.inference import without_markers
from fedfair.data.columns.notation import notations
from fedfair.data.flaws.extremes import absurd
from fedfair.data.schema import Column, Schema
from fedfair.errors import InputError

SUREST = 1e-15  # how near a probability comes to 0 or 1
MARGIN = 1e-3  # the same for points, as a share of their range
ROUNDING = 1e-6  # by which a probability may overstep
STRAY_SHARE = 0.05  # with fewer cells outside 0 to 1, they are slips among probabilities


def score_column(name: str, scale: Scale) -> Column:
    if isinstance(scale, tuple):
        return Column(name, tells="rank", span=scale)
    return Column(name, tells="decision" if scale == "decision" else "risk")


def read_scores(
    cells: pd.Series,
    scale: Scale | None,
    labels: list[str],
    schema: Schema,
    data: Data,
    origin: str,
) -> tuple[Array, Scale]:
    """Log-odds, with NaN where there is no score, and their scale, which is found if not given.

    `labels` are the label's values, in which decisions may be written.
    """
    cells = without_markers(cells, data)
    if scale in (None, "decision") and (decided := _decisions(cells, labels, schema)) is not None:
        return 2 * decided - 1, "decision"
    frame, where = cells.to_frame(), f"{origin}, column '{cells.name}'"
    if scale == "decision":
        raise InputError(
            f"{where} is to hold decisions: 0 and 1, or {listed(labels, last=' and ')}."
        )
    reading = data.model_copy(update={"numeric": [cells.name]})
    written = notations(frame, [cells.name], reading, origin).get(cells.name)
    column = Column(cells.name, **written._asdict()) if written else Column(cells.name)
    numbers = column_values(frame, [column], origin, "Correct it, or leave it empty.")[:, 0]
    if np.isnan(numbers).all():
        return numbers, scale if scale and scale != "points" else "probability"
    scale = scale or ("percent" if column.symbol == "%" else _inferred(numbers))
    if scale == "points":
        ordinary = numbers[~absurd(numbers)]
        scale = float(np.nanmin(ordinary)), float(np.nanmax(ordinary))
    if (outside := beyond_its_scale(numbers, scale)).any():
        row, (low, high) = int(outside.argmax()), _span(scale)
        raise InputError(
            f"{place(cells, row, origin)}: {numbers[row]:g} is not between {low:g} and {high:g}. "
            f"Correct it, list it under data.missing, or say what the column holds, as in --set "
            f"data.scales.{cells.name}=log-odds."
        )
    return as_log_odds(numbers, scale), scale


def beyond_its_scale(numbers: Array, scale: Scale) -> Array:
    """Which of the numbers no score on that scale can be."""
    return (np.abs(_shares(numbers, scale) - 0.5) > 0.5 + ROUNDING) & (scale != "log-odds")


def as_log_odds(numbers: Array, scale: Scale) -> Array:
    """Of scores that are on that scale."""
    if scale == "log-odds":
        return numbers
    if isinstance(scale, tuple):
        return logit(MARGIN + (1 - 2 * MARGIN) * _shares(numbers, scale))
    return logit(_shares(numbers, scale).clip(SUREST, 1 - SUREST))


def _span(scale: Scale) -> tuple[float, float]:
    return scale if isinstance(scale, tuple) else (0, 100 if scale == "percent" else 1)


def _shares(numbers: Array, scale: Scale) -> Array:
    low, high = _span(scale)
    return (numbers - low) / ((high - low) or 1)


def as_scored(column: Column | None, log_odds: Array) -> Array:
    """As a probability, or in the score's own points."""
    if not (column and column.span):
        return expit(log_odds)
    low, high = column.span
    return low + (high - low) * (expit(log_odds) - MARGIN) / (1 - 2 * MARGIN)


def read_classes(cells: pd.Series, labels: Array, schema: Schema, origin: str) -> Array:
    """Margins of predicted classes: above 0 is right."""
    column, fix = Column(cells.name, schema.classes), "With more than two, a score is the class."
    predicted, others = read_cells(cells, column)
    if len(others) > STRAY_SHARE * len(cells):  # a few may be of a class that no row has
        column_values(cells.to_frame(), [column], origin, fix)
    predicted[others] = -1
    return np.where(np.isnan(predicted), np.nan, np.where(predicted == labels, 1.0, -1.0))


def _decisions(cells: pd.Series, labels: list[str], schema: Schema) -> Array | None:
    """In the label's own values, so that 1 means there what it means here; or as yes and no."""
    if cells.head(1000).nunique() > len(labels) + 20:
        return None
    codes, texts = distinct(cells)
    known = match(texts, labels)
    stated = ~means_missing(pd.Series(texts, dtype=object), Column(cells.name))
    if all(at >= 0 for at in np.compress(stated, known)):
        positive = [labels[at] == schema.favourable for at in known]
    elif all(folded(text) in YES | NO for text in np.compress(stated, texts)):
        positive = [folded(text) in YES for text in texts]
    else:
        return None
    decided = recode(codes, np.where(stated, positive, -1))
    return np.where(decided < 0, np.nan, decided) if (decided >= 0).any() else None


def _inferred(numbers: Array) -> Scale:
    known = numbers[~np.isnan(numbers) & ~absurd(numbers)]
    outside = np.abs(known - 0.5) > 0.5 + ROUNDING
    whole = not (known % 1).any()
    return "points" if outside.mean() > STRAY_SHARE or (whole and outside.any()) else "probability"
