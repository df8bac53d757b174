"""Give a fitted model a table's columns as it was trained on them."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.base.problems import Problems
from fedfair.base.text import counted, listed
from fedfair.config.data import Data
from fedfair.data.columns.cells import (
    UNKNOWN,
    as_text,
    distinct,
    folded,
    match,
    plain,
    recode,
    verbatim,
)
from fedfair.data.columns.encoding import read_cells, require_columns
from fedfair.data.columns.inference import without_markers
from fedfair.data.columns.notation import notations
from fedfair.data.columns.numbers import parse
from fedfair.data.flaws.stand_ins import stand_ins
from fedfair.data.reading.header import column_name, respellings
from fedfair.data.schema import Column, Schema
from fedfair.errors import InputError
from fedfair.models.fitted.model import FittedModel, Outputs

TRUTHS = {"true": 1.0, "false": 0.0}


class ModelInputs:
    """Picks and types the columns of a table that each fitted model is to read, and runs it.

    No model is shown the label. A model that takes a number of unnamed columns is by default not
    shown those that are `unused`.
    """

    def __init__(
        self, frame: pd.DataFrame, schema: Schema, data: Data, unused: Collection[str], origin: str
    ) -> None:
        self._frame, self._schema, self._data, self._origin = frame, schema, data, origin
        self._unused = {*unused, data.party, data.label, data.unit, *data.drop, *data.period}
        self.notes: dict[str, None] = {}  # each decision, once
        self.heeded_features = False  # whether any model was given data.features

    def run(self, title: str, model: FittedModel, rows: Array) -> Outputs:
        """Run the model, which messages call `title`, on the table's rows at those indices."""
        inputs = self._inputs(title, model, rows)
        outputs = _run(title, model, inputs)
        if model.forgets_missing:
            self._require_no_stand_ins(title, model, inputs, outputs)
        return outputs

    def _inputs(self, title: str, model: FittedModel, rows: Array) -> pd.DataFrame:
        if model.columns is None and model.width is None:
            return self._typed.iloc[rows]
        asked = list(model.columns or self._data.features or self._guessed(title, model))
        self.heeded_features |= asked == self._data.features
        if len(asked) != model.width and model.width not in (None, -1):
            raise InputError(
                f"'{title}' takes {model.width} columns, and data.features lists {len(asked)}."
            )
        columns = []
        for at, name in enumerate(self._headings(title, asked)):
            cells = self._typed[name].iloc[rows]
            if self._typed[name].isna().all():
                self.notes[f"'{name}', which '{title}' reads, is blank in every row."] = None
            if at in model.categories:
                cells = self._as_categories(title, name, rows, model.categories[at])
            elif at in model.bare_codes and name not in self._data.numeric:
                self._require_codes(title, name)
            columns.append(cells)
        return pd.concat(columns, axis=1).set_axis(asked, axis=1)

    def _headings(self, title: str, asked: list[str]) -> list[str]:
        """The table's own. LightGBM writes a space in one as an underscore."""
        tidied = [column_name(each) for each in asked]
        own = {name.replace(" ", "_"): name for name in self._frame.columns}
        own |= {name: name for name in self._frame.columns}
        spelled = {wanted: own[name] for name, wanted in respellings(own, tidied).items()}
        headings = [spelled.get(name, name) for name in tidied]
        if self._schema.label in headings:
            raise InputError(f"'{title}' reads the label '{self._schema.label}' itself.")
        require_columns(self._typed, headings, f"{self._origin}, which '{title}' is to read,")
        return headings

    def _guessed(self, title: str, model: FittedModel) -> list[str]:
        others = [each for each in self._frame.columns if each not in self._unused]
        grouping = {c.name for each in self._schema.attributes for c in each.columns}
        for names in (others, [each for each in others if each not in grouping]):
            if model.width in (len(names), -1):
                said = f"'{title}' names no columns, so it is given these, in order:"
                self.notes[f"{said} {listed(names, 100)} (data.features)."] = None
                return names
        raise InputError(
            f"'{title}' takes {model.width} columns and names none, and the table has "
            f"{len(others)} to choose from: {listed(others, 30)}. List them in order as "
            "data.features."
        )

    def _as_categories(self, title: str, name: str, rows: Array, known: Sequence[Any]) -> pd.Series:
        """Each cell as the model spells it. One that it does not know stays as it is."""
        written, typed = self._frame[name].iloc[rows], self._typed[name].iloc[rows]
        is_text = all(isinstance(each, str) for each in known)
        codes, texts = distinct(written, verbatim if written.dtype.kind == "O" else plain)
        found = recode(codes, _places(texts, known, self._data))
        others = np.array([*texts, None], object)[codes] if is_text else typed.to_numpy(object)
        others = np.where(typed.isna(), np.nan, others)
        cells = pd.Series(np.array([*known, None], object)[found], written.index, object)
        unknown = written[(found < 0) & typed.notna()] if known else written[:0]
        values = listed(map(plain, unknown.unique()), 6)
        exempt = name in (self._data.party, *self._data.own_codes)
        if len(unknown) > max(typed.count() / 2, 1) and not exempt:
            raise InputError(
                f"{self._origin}, column '{name}' has {values}, and '{title}' was trained on "
                f"{listed(known)}. Recode it. If these are truly new, list it under data.own_codes."
            )
        if len(unknown):
            said = f"'{title}' was not trained on these values of '{name}'"
            self.notes[f"{said}: {values} ({counted(len(unknown), 'row')})."] = None
        blanks = ((found < 0) & typed.isna()).sum()
        filler = next((each for each in known if folded(str(each)) in UNKNOWN - {"nan"}), None)
        if blanks and filler:
            said = (
                f"'{name}' is blank in {counted(blanks, 'row')}, and '{title}' gets those as blank."
            )
            self.notes[f"{said} If its own blanks were filled with '{filler}', fill these too."] = (
                None
            )
        cells = cells.where(found >= 0, others)
        return cells if is_text else cells.infer_objects()

    def _require_codes(self, title: str, name: str) -> None:
        """Codes are dealt in sorted order, so 0, 1, 2 and so on can only stand for themselves."""
        values = np.unique(parse(self._typed[name].dropna()))
        if not np.array_equal(values, np.arange(len(values))):
            raise InputError(
                f"'{title}' knows '{name}' by its codes alone, and cannot say which category each "
                "stood for. Train and save it with XGBoost 3.1 or later, from a DataFrame. If the "
                f"table holds those very codes, add --set data.numeric={name}."
            )

    def _require_no_stand_ins(
        self, title: str, model: FittedModel, inputs: pd.DataFrame, outputs: Outputs
    ) -> None:
        """Only where it would change a score does it matter whether -999 was a blank."""
        for at, (name, cells) in enumerate(inputs.items()):
            if at in model.categories or not (found := stand_ins(parse(cells), self._data)):
                continue
            blanked = inputs.assign(**{name: cells.mask(cells.isin(found))})
            if not np.allclose(_run(title, model, blanked).scores, outputs.scores):
                codes = ",".join(f"{each:g}" for each in found)
                raise InputError(
                    f"{self._origin}, column '{name}' has {codes}, and '{title}' does not say "
                    f"whether it was trained with missing={codes}. If it was, add --set "
                    f"data.missing={codes}. If not, add --set data.not_missing={codes}."
                )

    @cached_property
    def _typed(self) -> pd.DataFrame:
        """A DataFrame's columns are as the user has them, and a file's numbers are numbers."""
        frame, data = self._frame.drop(columns=self._schema.label), self._data
        if data.path is None:
            for name, cells in frame.items() if data.missing else ():
                marked = as_text(cells).isin(data.missing).to_numpy(bool)
                marked = marked | np.isin(parse(cells), _markers(data))
                frame[name] = cells.mask(marked) if marked.any() else cells
            return frame
        texts = [n for n, cells in frame.items() if cells.dtype.kind == "O" and n != data.party]
        written = notations(frame, set(texts) - {*data.categorical}, data, self._origin, Problems())
        for name in frame.columns.difference([data.party]):
            if frame[name].dtype.kind in "iuf":
                frame[name] = without_markers(frame[name], data)
            elif name in texts:
                notation = written[name]._asdict() if name in written else None
                frame[name] = _as_typed(without_markers(frame[name], data), notation, data)
        return frame


def _as_typed(cells: pd.Series, notation: dict[str, str] | None, data: Data) -> Array:
    """A column of text as numbers, if it is written as they are. A code such as 01 is not."""
    name, kept = str(cells.name), cells.astype(object).where(cells.notna(), np.nan).to_numpy()
    spellings = pd.Series(cells.dropna().unique(), dtype=cells.dtype)
    if name not in data.categorical and spellings.str.lower().isin(TRUTHS).all():
        return cells.str.lower().map(TRUTHS).to_numpy(bool if cells.notna().all() else float)
    if notation is None or (name not in data.numeric and spellings.str.fullmatch(r"0\d+").any()):
        return kept
    values, bad = read_cells(cells, Column(name, missing=tuple(data.missing), **notation))  # type: ignore[arg-type]
    if bad.size:
        return kept
    return values if np.isnan(values).any() or (values % 1).any() else values.astype(int)


def _places(texts: list[str], known: Sequence[Any], data: Data) -> list[int]:
    """Each text's place among a model's categories: by its spelling, or else as a number."""
    spelled = [each if isinstance(each, str) else plain(each) for each in known]
    numbers = (
        pd.Series(parse(pd.Series(spelled, dtype=object))).dropna().drop_duplicates(keep=False)
    )
    by_number = dict(zip(numbers, numbers.index, strict=True))
    pairs = zip(match(texts, spelled), parse(pd.Series(texts, dtype=object)), strict=True)
    places = [at if at >= 0 else by_number.get(number, -1) for at, number in pairs]
    return [-1 if text in data.missing else at for text, at in zip(texts, places, strict=True)]


def _markers(data: Data) -> Array:
    return parse(pd.Series(data.missing, dtype=object))


def _run(title: str, model: FittedModel, inputs: pd.DataFrame) -> Outputs:
    try:
        return model.run(inputs)
    except InputError as error:
        raise InputError(f"'{title}' {error}") from error
    except Exception as error:
        cause = str(error).partition("\nStack trace")[0]
        raise InputError(
            f"'{title}' failed on the columns {listed(inputs.columns, 30)}: "
            f"{type(error).__name__}: {cause}\nIt gets them as the table has them, so any "
            "encoding must be part of the model."
        ) from error
