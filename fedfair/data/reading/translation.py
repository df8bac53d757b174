"""A table's own headings, codes and units, turned into those that the settings use."""

import numpy as np
import pandas as pd

from fedfair.base.text import listed, suggest
from fedfair.config.data import Data
from fedfair.data.columns.cells import TEXT, distinct, folded, plain
from fedfair.data.columns.encoding import column_values
from fedfair.data.columns.notation import as_numbers
from fedfair.data.flaws.extremes import NINES, absurd
from fedfair.data.reading.header import column_name, respellings
from fedfair.errors import InputError


def renamed(frame: pd.DataFrame, data: Data, origin: str, notes: list[str]) -> pd.DataFrame:
    """Apply `data.rename`. A table that has the new heading, and not the old, is left as it is."""
    asked = {column_name(theirs): ours for theirs, ours in data.rename.items()}
    found = {own: asked[name] for own, name in respellings(frame.columns, [*asked]).items()}
    headings = [found.get(name, name) for name in frame.columns]
    for theirs, ours in asked.items():
        if not respellings(headings, [ours]):
            hint = suggest(theirs, frame.columns)
            raise InputError(f"data.rename: {origin} has no column '{theirs}'. {hint}")
        if headings.count(ours) > 1:
            raise InputError(
                f"data.rename: {origin} would have two columns called '{ours}'. Rename both."
            )
    if found:
        said = listed((f"{theirs} as {ours}" for theirs, ours in found.items()), 30)
        notes.append(f"Read under other names: {said} (data.rename).")
    return frame.set_axis(headings, axis=1)


def translated(frame: pd.DataFrame, data: Data, origin: str, notes: list[str]) -> pd.DataFrame:
    """Apply `data.recode` and `data.factor` to a table that has been `renamed`."""
    frame = frame.copy(deep=False)
    for name, codes in data.recode.items():
        name = heading_of(name, frame, data, f"data.recode: {origin}")
        frame[name] = _recoded(frame[name], codes, notes)
    for name, factor in data.factor.items():
        name = heading_of(name, frame, data, f"data.factor: {origin}")
        frame[name] = _converted(frame, name, factor, data, origin)
        notes += [f"'{name}' is multiplied by {factor:g} (data.factor)."] * (factor != 1)
    return frame


def heading_of(name: str, frame: pd.DataFrame, data: Data, where: str) -> str:
    """Find, in a `renamed` table, the column that a setting names by its new or its old heading."""
    for spelling in (name, data.renamed(name)):
        for heading in respellings(frame.columns, [spelling]):
            return heading
    raise InputError(f"{where} has no column '{name}'. {suggest(name, frame.columns)}")


def times(numbers: np.ndarray, factor: float) -> np.ndarray:
    """Multiply, and round to twelve digits, so that 780 months come to exactly 65 years."""
    places, distinct_numbers = pd.factorize(numbers)
    products = [float(f"{each * factor:.12g}") for each in distinct_numbers]
    return np.array([*products, np.nan])[places]


def _recoded(cells: pd.Series, codes: dict[str, str | None], notes: list[str]) -> pd.Series:
    """All codes change at once, and each cell by itself."""
    places, texts = distinct(cells)
    exact = {plain(code): new or None for code, new in codes.items()}
    in_any_case = {folded(code): new for code, new in exact.items()}
    new = [exact.get(text, in_any_case.get(folded(text), text)) for text in texts]
    found = [f"{old} as {to or 'missing'}" for old, to in zip(texts, new, strict=True) if old != to]
    notes.append(f"In '{cells.name}', recoded: {listed(sorted(found)) or 'no cell'} (data.recode).")
    return pd.Series(np.array([*new, None], object)[places], cells.index, TEXT)


def _converted(
    frame: pd.DataFrame, name: str, factor: float, data: Data, origin: str
) -> np.ndarray:
    fix = "data.factor needs numbers. Correct it, or list it under data.missing."
    numbers = column_values(frame, [as_numbers(frame, name, data, origin)], origin, fix)[:, 0]
    # A code such as -999 is known by its value, so it keeps that until it is found.
    is_code = np.isin(numbers, NINES) & absurd(numbers) & (name not in data.keep_extreme)
    return np.where(is_code, numbers, times(numbers, factor))
