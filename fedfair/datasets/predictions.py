"""What a model that was fitted elsewhere says of a table's rows."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.base.problems import Problems
from fedfair.base.text import listed
from fedfair.config.data import Data
from fedfair.data.columns.cells import match, plain
from fedfair.data.columns.encoding import read_cells, require_columns
from fedfair.data.columns.inference import without_markers
from fedfair.data.columns.notation import notations
from fedfair.data.reading.header import column_name, respellings
from fedfair.data.schema import Column, Schema
from fedfair.errors import InputError
from fedfair.models.external import External


class Predictions:
    def __init__(
        self, frame: pd.DataFrame, schema: Schema, data: Data, unused: Collection[str], origin: str
    ) -> None:
        """No model is shown the label. One that names no columns is not shown the `unused`."""
        self._frame, self._schema, self._data, self._origin = frame, schema, data, origin
        self._unused = {*unused, data.party, data.label, data.unit, *data.drop, *data.period}
        self.notes: dict[str, None] = {}

    def of(self, name: str, model: External, rows: Array, labels: list[str]) -> pd.Series:
        """The chance of the positive label, a decision, or with more classes the likeliest."""
        inputs = self._inputs(name, model).iloc[rows]
        try:
            said = model.run(inputs)
        except Exception as error:
            raise InputError(
                f"'{name}' failed on the columns {listed(inputs.columns, 30)}: "
                f"{type(error).__name__}: {error}\nIt gets them as the table has them, so any "
                "encoding must be part of the model."
            ) from error
        if isinstance(said, pd.Series | pd.DataFrame) and _is_reordered(said.index, inputs.index):
            said = said.loc[inputs.index]
        classes = said.columns if isinstance(said, pd.DataFrame) else model.classes
        outputs = np.asarray(said)
        if outputs.ndim not in (1, 2) or len(outputs) != len(rows):
            raise InputError(
                f"'{name}' must give a score for each of {len(rows):,} rows, and gave an array "
                f"shaped {outputs.shape}."
            )
        return pd.Series(
            self._chosen(name, outputs.reshape(len(rows), -1), classes, labels),
            inputs.index,
            name=name,
        )

    def _chosen(
        self, name: str, outputs: Array, classes: Collection[object] | None, labels: list[str]
    ) -> Array:
        schema, count = self._schema, outputs.shape[1]
        named = [plain(each) for each in (range(max(count, 2)) if classes is None else classes)]
        if count == 1 and (classes is None or schema.classes):
            return outputs[:, 0]
        if min(known := match(named, labels)) < 0 and sorted(named) != ["0", "1"]:
            if len(named) != len(labels) or named != [str(at) for at in range(len(named))]:
                raise InputError(
                    f"'{name}' predicts {listed(named)}, and '{schema.label}' has {listed(labels)}."
                )
            known = list(range(len(named)))
            self.notes[f"The outputs of '{name}' are taken to be {listed(labels)}, in order."] = (
                None
            )
        if schema.classes:
            return np.array(labels, object)[known][outputs.argmax(axis=1)]
        if min(known) < 0:  # it was fitted on 0 and 1, and the table has words
            positive = named.index("1")
        elif (at := labels.index(schema.favourable)) in known:
            positive = known.index(at)
        else:
            raise InputError(f"'{name}' never predicts {schema.outcome}.")
        return outputs[:, positive] if count > 1 else outputs[:, 0] * (1 if positive else -1)

    def _inputs(self, name: str, model: External) -> pd.DataFrame:
        table, label = self._typed, self._schema.label
        if model.columns is None and model.width is None:
            return table
        asked = list(model.columns or self._data.features or self._guessed(name, model))
        if label in asked:
            raise InputError(f"'{name}' reads the label '{label}' itself.")
        tidied = [column_name(each) for each in asked]
        table = table.rename(columns=respellings(table.columns, tidied))
        require_columns(table, tidied, f"{self._origin}, which '{name}' is to read,")
        return table[tidied].set_axis(asked, axis=1)

    def _guessed(self, name: str, model: External) -> list[str]:
        others = [each for each in self._frame.columns if each not in self._unused]
        grouping = {c.name for each in self._schema.attributes for c in each.columns}
        for names in (others, [each for each in others if each not in grouping]):
            if model.width in (len(names), -1):
                said = f"'{name}' names no columns, so it is given these, in order:"
                self.notes[f"{said} {listed(names, 100)} (data.features)."] = None
                return names
        raise InputError(
            f"'{name}' takes {model.width} columns and names none, and the table has {len(others)} "
            f"to choose from: {listed(others, 30)}. List them in order as data.features."
        )

    @cached_property
    def _typed(self) -> pd.DataFrame:
        """A DataFrame's columns are as the user has them, and a file's numbers are numbers."""
        frame, data = self._frame.drop(columns=self._schema.label), self._data
        if data.path is None:
            return frame
        texts = [n for n, cells in frame.items() if cells.dtype.kind == "O" and n != data.party]
        written = notations(frame, set(texts) - {*data.categorical}, data, self._origin, Problems())
        for name in texts:
            cells = without_markers(frame[name], data)
            frame[name] = cells.astype(object).where(cells.notna(), np.nan)
            if name in written:
                column = Column(name, missing=tuple(data.missing), **written[name]._asdict())
                values, bad = read_cells(cells, column)
                if not bad.size:
                    frame[name] = (
                        values
                        if np.isnan(values).any() or (values % 1).any()
                        else values.astype(int)
                    )
        return frame


def _is_reordered(said: pd.Index, given: pd.Index) -> bool:
    """A RangeIndex is what pandas makes up for values that came with none."""
    same_rows = said.is_unique and len(said) == len(given) and given.isin(said).all()
    return bool(same_rows and given.is_unique and not isinstance(said, pd.RangeIndex))
