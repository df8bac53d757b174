"""Reads a column of scores or decisions that an existing model gave, and converts it to log-odds.

A score's scale says what its numbers are: a probability, a percentage, log-odds, or points between
two ends.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from fedfair.base.arrays import Array
from fedfair.config.data import Data
from fedfair.config.scores import ROUNDING, Scale
from fedfair.config.threshold import Threshold
from fedfair.data.columns.cells import NO, YES, distinct, folded, place, plain, recode
from fedfair.data.columns.encoding import column_values, means_missing, read_cells
from fedfair.data.columns.inference import without_markers
from fedfair.data.columns.labels import Outcome
from fedfair.data.columns.notation import Notation, notations
from fedfair.data.flaws.extremes import absurd
from fedfair.data.schema import Column, Schema
from fedfair.errors import InputError

SUREST = 1e-15  # how near a probability comes to 0 or 1
MARGIN = 1e-3  # the same for points, as a share of their range
STRAY_SHARE = 0.05  # with fewer cells outside 0 to 1, they are slips among probabilities
MOST_CODES = 3  # so are this few whole numbers, however many cells hold them
TIED = 1e-6  # in log-odds: a score this near a threshold is at it, but for rounding


def score_column(name: str, scale: Scale) -> Column:
    """Make the `Column` for a score, which records whether it gives risks, ranks or decisions."""
    if isinstance(scale, tuple):
        return Column(name, tells="rank", span=scale)
    return Column(name, tells="decision" if scale == "decision" else "risk")


def read_numbers(cells: pd.Series, data: Data, origin: str) -> tuple[Array, str]:
    """Return the scores as numbers, with NaN for missing, and any sign that they carry, as %."""
    frame, name = without_markers(cells, data).to_frame(), str(cells.name)
    written = notations(frame, [name], data.model_copy(update={"numeric": [name]}), origin)
    decimal, symbol = written.get(name, Notation())
    column = Column(name, decimal=decimal, symbol=symbol, missing=tuple(map(plain, data.missing)))
    fix = "Correct it, or list it under data.missing. Give grades, such as Low and High, as points."
    return column_values(frame, [column], origin, fix)[:, 0], symbol


def inferred_scale(numbers: Array) -> Scale:
    """Guess the scale of scores for which none is set: "probability", or else "points"."""
    known = numbers[~np.isnan(numbers) & ~absurd(numbers)]
    outside = known[beyond_its_scale(known, "probability")]
    if not (known % 1).any():
        return "points" if len(outside) else "probability"
    are_codes = len(np.unique(outside)) <= MOST_CODES and not (outside % 1).any()
    is_coarse = len(np.unique(known)) <= 3 * MOST_CODES  # such as half points from 0 to 2
    are_slips = len(outside) <= STRAY_SHARE * len(known) or (are_codes and not is_coarse)
    return "probability" if are_slips else "points"


def beyond_its_scale(numbers: Array, scale: Scale) -> Array:
    """Mark the numbers that are impossible on that scale, such as a probability of 1.5."""
    return (np.abs(_shares(numbers, scale) - 0.5) > 0.5 + ROUNDING) & (scale != "log-odds")


def require_on_scale(cells: pd.Series, numbers: Array, scale: Scale, origin: str) -> None:
    """Raise an `InputError` at the first of the `cells` that is impossible on that scale."""
    if (outside := beyond_its_scale(numbers, scale)).any():
        row, (low, high) = int(outside.argmax()), _ends(scale)
        raise InputError(
            f"{place(cells, row, origin)}: {numbers[row]:g} is not between {low:g} and {high:g}. "
            "Correct it, list it under data.missing, or say what the column holds, as in --set "
            f"data.scales.{cells.name}=log-odds."
        )


def as_log_odds(numbers: Array, scale: Scale) -> Array:
    """Convert scores on that scale to finite log-odds. Points keep only their order.

    A short decimal that was stored in single precision is restored first, so that 0.2 is not read
    as slightly above a threshold of 0.2.
    """
    short = numbers.clip(-1e6, 1e6).round(3)
    numbers = np.where(short.astype(np.float32) == numbers, short, numbers)
    if scale == "log-odds":
        return numbers
    if isinstance(scale, tuple):
        return logit(MARGIN + (1 - 2 * MARGIN) * _shares(numbers, scale))
    return logit(_shares(numbers, scale).clip(SUREST, 1 - SUREST))


def _ends(scale: Scale) -> tuple[float, float]:
    """The numbers that stand for no chance and for certainty, or for the least and the most."""
    return scale if isinstance(scale, tuple) else (0, 100 if scale == "percent" else 1)


def turned_round(scale: Scale) -> Scale:
    """Return the scale for reading the same numbers as a score of the opposite outcome.

    The ends of a scale of points are swapped. Any other scale is returned as it is.
    """
    return (scale[1], scale[0]) if isinstance(scale, tuple) else scale


def _shares(numbers: Array, scale: Scale) -> Array:
    low, high = _ends(scale)
    return (numbers - low) / ((high - low) or 1)


def fixed_cut(column: Column, rule: Threshold) -> float | None:
    """Return the threshold in log-odds, if the rule gives it as a value on this score's scale.

    It is None for a rule that depends on the rows, such as flagging the top tenth.
    """
    if rule.kind == "points" and column.span:
        return float(as_log_odds(np.array(rule.value), (column.span[0], column.span[1])))
    return (
        float(logit(rule.value)) if (rule.kind, column.tells) == ("probability", "risk") else None
    )


def with_ties_settled(log_odds: Array, column: Column, rule: Threshold) -> Array:
    """Settle the scores that are at the threshold but for rounding.

    A risk at the threshold is not flagged, and points at the threshold are.
    """
    if (cut := fixed_cut(column, rule)) is None:
        return log_odds
    return np.where(np.abs(log_odds - cut) < TIED, cut + TIED * bool(column.span), log_odds)


def as_scored(column: Column | None, log_odds: Array) -> Array:
    """Convert log-odds back to a probability, or to points if the column is a score in points."""
    if not (column and column.span):
        return expit(log_odds)
    low, high = column.span
    return low + (high - low) * (expit(log_odds) - MARGIN) / (1 - 2 * MARGIN)


def read_classes(cells: pd.Series, schema: Schema, origin: str) -> Array:
    """Return each predicted class's index: -1 if it is none of the label's, and NaN if missing."""
    column, fix = Column(cells.name, schema.classes), "With more than two, a score is the class."
    predicted, others = read_cells(cells, column)
    if len(others) > STRAY_SHARE * len(cells):
        column_values(cells.to_frame(), [column], origin, fix)
    predicted[others] = -1
    return predicted


def class_margins(predicted: Array, labels: Array) -> Array:
    """Return 1 where the predicted class is right, -1 where it is wrong, and NaN if missing."""
    return np.where(np.isnan(predicted), np.nan, np.where(predicted == labels, 1.0, -1.0))


def read_decisions(
    cells: pd.Series, outcome: Outcome, rises_with: str | None, data: Data
) -> Array | None:
    """Read a column of decisions: 1 where the outcome is predicted, 0 where not, NaN if missing.

    The cells may be the label's own values, and then mean what they do in the label. Or they may be
    yes and no, where yes stands for the value `rises_with`, or by default for the outcome. The
    result is None if the cells are neither.
    """
    values, predicted = outcome.values, outcome.schema.favourable
    if (cells := without_markers(cells, data)).head(1000).nunique() > len(values) + 20:
        return None
    codes, texts = distinct(cells)
    blanks = Column(cells.name, missing=tuple(map(plain, data.missing)))
    stated = ~means_missing(pd.Series(texts, dtype=object), blanks)
    meant = np.array([*map(outcome.value, texts)], object)
    in_values = None not in list(meant[stated])
    are_answers = all(folded(text) in YES | NO for text in np.compress(stated, texts))
    if are_answers and (rises_with or not in_values):
        positive = [(folded(text) in YES) == (rises_with in (None, predicted)) for text in texts]
    elif in_values:
        positive = [each == predicted for each in meant]
    else:
        return None
    decided = recode(codes, np.where(stated, positive, -1))
    return np.where(decided < 0, np.nan, decided) if (decided >= 0).any() else None
