"""A real site's rows under a privacy budget: each is read, chosen and split by its own cells.

Nothing here refuses for what a cell holds, since the coordinator would learn that. The site's
operator is told instead, and `check`, `join` and `approve` stop until the table is mended.
"""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from fedfair.base.arrays import Array
from fedfair.config.experiment import Experiment
from fedfair.config.scores import Scale
from fedfair.data.columns.by_cell import CellReader
from fedfair.data.columns.cells import distinct, folded, match, plain, recode
from fedfair.data.columns.declared import declared_columns, declared_labels, declared_schema
from fedfair.data.columns.encoding import column_values, group_indices, means_missing
from fedfair.data.columns.scores import as_log_odds, beyond_its_scale
from fedfair.data.federation import Federation, Table
from fedfair.data.holdout import TEST, given_parts
from fedfair.data.periods import selected_by_cell
from fedfair.data.rows import Rows
from fedfair.data.schema import Column, Schema
from fedfair.data.units import read_units, unit_keys
from fedfair.datasets.scored import BASELINE, agreed_scales
from fedfair.datasets.sources import agreed_columns
from fedfair.errors import Refusal

DATES = "clearly in or out of '{}'. Write dates as 2024-03-31"


class RowReader:
    """Reads the table of the site with that `name`, for an experiment on its own terms."""

    def __init__(self, name: str, experiment: Experiment) -> None:
        self._name, self._experiment, self._data = name, experiment, agreed_columns(experiment)
        self.cells = CellReader(self._data)

    def chosen(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows that the study is about. Each keeps its place in the file as its index."""
        data, split = self._data, self._experiment.split
        needed = dict.fromkeys([*data.columns, *data.period, *filter(None, [data.unit, split.by])])
        _require_columns(frame, list(needed))
        frame = frame.rename_axis("row")
        if data.party in frame.columns:
            codes, names = distinct(frame[data.party])
            own = [folded(each) == folded(plain(self._name)) for each in names]
            frame = frame[recode(codes, own) == 1]
        for column, selection in data.period.items():
            frame = frame[self._selected(frame[column], selection)]
        return frame

    def encoded(self, frame: pd.DataFrame, scores: bool) -> Federation:
        """Those of them that have a label. With `scores`, columns of those are their values."""
        data, split, origin = self._data, self._experiment.split, str(self._data.path)
        columns, schema = declared_columns(data), declared_schema(data)
        tidy = pd.DataFrame({c.name: self.cells.tidied(frame[c.name], c) for c in columns})
        rows = Rows(
            column_values(tidy, schema.columns, origin),
            declared_labels(tidy, data, origin).codes,
            group_indices(tidy, schema.attributes, origin),
            labelled=True,
            units=read_units(frame[data.unit]) if data.unit else None,
            lots=_lots(frame, data.unit),
        )
        kept = rows.labels >= 0
        if split.by:
            parts = given_parts(frame[split.by], self._selected(frame[split.by], split.test_on))
            kept &= parts == TEST if self._experiment.score else parts >= 0
            rows = rows if self._experiment.score else replace(rows, parts=parts)
        if scores:
            rows.values, kept = self._scores(frame, rows.labels, schema, kept)
        places = {self._name: np.flatnonzero(kept)}
        return Federation(schema, {self._name: rows.take(kept)}, [], Table(frame, origin, places))

    def _selected(self, cells: pd.Series, selection: str) -> Array:
        chosen = selected_by_cell(cells, selection)
        self.cells.report(cells, np.flatnonzero(np.isnan(chosen)), DATES.format(selection))
        return chosen == 1

    def _scores(
        self, frame: pd.DataFrame, labels: Array, schema: Schema, kept: Array
    ) -> tuple[Array, Array]:
        """A baseline is for the site's own page, so a row that lacks one still counts."""
        experiment, scales = self._experiment, agreed_scales(self._experiment)
        _require_columns(frame, list(experiment.scores.values()))
        found = {
            name: self._score(frame[column], scales[name], labels, schema)
            for name, column in experiment.scores.items()
        }
        for name in found.keys() - {BASELINE}:
            kept = kept & ~np.isnan(found[name])
        if BASELINE in found and np.isnan(found[BASELINE][kept]).any():
            found[BASELINE][:] = np.nan
        return np.stack(list(found.values()), axis=1), kept

    def _score(self, cells: pd.Series, scale: Scale, labels: Array, schema: Schema) -> Array:
        """As log-odds, or as the margin of a decision."""
        (label,) = (each for each in declared_columns(self._data) if each.name == schema.label)
        if schema.classes:
            said = self.cells.tidied(cells, label)
            right = said.to_numpy() == np.array(schema.classes, object)[labels]
            return np.where(said.isna(), np.nan, np.where(right, 1.0, -1.0))
        if scale == "decision":
            codes, texts = distinct(cells)
            decided = recode(codes, [_decision(text, label, schema) for text in texts])
            unread = (decided < 0) & ~means_missing(cells, label)
            self.cells.report(cells, np.flatnonzero(unread), "a decision")
            return np.where(decided < 0, np.nan, 2.0 * decided - 1)
        numbers = self.cells.tidied(cells, Column("", missing=label.missing)).to_numpy()
        beyond = beyond_its_scale(numbers, scale)
        self.cells.report(cells, np.flatnonzero(beyond), "within the score's range (data.scales)")
        return as_log_odds(np.where(beyond, np.nan, numbers), scale)


def _decision(text: str, label: Column, schema: Schema) -> int:
    """1 or 0, in the label's own values or as yes and no; or else -1."""
    if (at := match([text], label.categories)[0]) >= 0:
        return int(label.categories[at] == schema.favourable)
    return match([text], ["no", "yes"])[0]


def _require_columns(frame: pd.DataFrame, names: list[str]) -> None:
    if absent := [f"it has no column '{name}'" for name in names if name not in frame.columns]:
        raise Refusal("; ".join(absent))


def _lots(frame: pd.DataFrame, unit: str | None) -> Array:
    """By a row's unit, or else by its place in the file."""
    keys = "\n" + frame.index.to_series().astype(str)
    if unit:
        keys = unit_keys(frame[unit]).astype(object).fillna(keys)
    return pd.util.hash_array(keys.to_numpy(object), categorize=False)
