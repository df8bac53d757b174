"""A real site's rows under a privacy budget: each is read, chosen and split by its own cells.

Nothing here refuses for what a cell holds, since the coordinator would learn that. The site's
operator is told instead, and `check`, `join` and `approve` stop until the table is mended.
"""

import numpy as np
import pandas as pd
from msgspec import UNSET

from fedfair.base.arrays import Array
from fedfair.config.experiment import Experiment
from fedfair.config.scores import Scale
from fedfair.config.threshold import Threshold
from fedfair.data.columns.by_cell import CellReader
from fedfair.data.columns.cells import NO, YES, distinct, folded, match, plain, recode
from fedfair.data.columns.declared import (
    declared_columns,
    declared_labels,
    declared_schema,
    declared_values,
)
from fedfair.data.columns.encoding import column_values, group_indices, means_missing
from fedfair.data.columns.labels import Outcome
from fedfair.data.columns.numbers import parse
from fedfair.data.columns.scores import (
    as_log_odds,
    beyond_its_scale,
    score_column,
    with_ties_settled,
)
from fedfair.data.federation import Federation, Table
from fedfair.data.holdout import TEST, given_parts
from fedfair.data.keys import unit_keys
from fedfair.data.periods import selected_by_cell
from fedfair.data.rows import Rows
from fedfair.data.schema import Column, Schema
from fedfair.datasets.images import INDEX, options_of
from fedfair.datasets.scored import BASELINE, agreed_scales
from fedfair.datasets.sources import agreed_columns
from fedfair.errors import Refusal

DATES = "clearly in or out of '{}'. Write dates as 2024-03-31"


class RowReader:
    """Reads the table `frame` of the site called `name`, judging each row by its own cells.

    It refuses only for a missing column. Cells that cannot be read are listed in `cells.unread`.
    """

    def __init__(self, name: str, experiment: Experiment, frame: pd.DataFrame) -> None:
        self._name, self._experiment, self._data = name, experiment, agreed_columns(experiment)
        data, self._frame, self.cells = self._data, frame, CellReader(self._data)
        columns = [each for each in data.columns if data.source != "images" or each != INDEX]
        others = *data.period, data.unit, experiment.split.by, *experiment.scores.values()
        needed = dict.fromkeys([*columns, *filter(None, others)])
        if absent := [f"it has no column '{each}'" for each in needed if each not in frame]:
            raise Refusal("; ".join(absent))

    def encoded(self, frame: pd.DataFrame) -> Federation:
        """Encode those rows of the table. One that the study does not use gets the label -1."""
        data, split, origin = self._data, self._experiment.split, str(self._data.path)
        whole = self._frame.loc[frame.index]  # with the columns that a table of images leaves out
        used = self._chosen(whole)
        columns, schema = declared_columns(data), declared_schema(data)
        tidy = pd.DataFrame({c.name: self.cells.tidied(frame[c.name][used], c) for c in columns})
        tidy, chosen = tidy.reindex(frame.index), whole[used]
        if data.source == "images":
            tidy[INDEX] = frame[INDEX]
        rows = Rows(
            column_values(tidy, schema.columns, origin),
            declared_labels(tidy, data, origin).codes,
            group_indices(tidy, schema.attributes, origin),
            labelled=True,
        )
        if self._experiment.score:
            rows.values = np.full((len(frame), len(self._experiment.scores)), np.nan)
            rows.values[used], scored = self._scores(chosen, rows.labels[used], schema)
            rows.labels[used] = np.where(scored, rows.labels[used], -1)
        if split.by:
            parts, cells = np.full(len(frame), -1, np.int8), chosen[split.by]
            parts[used] = given_parts(cells, self._selected(cells, split.test_on))
            rows.labels[parts != TEST if self._experiment.score else parts < 0] = -1
            rows.parts = UNSET if self._experiment.score else parts
        rows.lots = self._lots(rows, whole)
        rows.units = pd.factorize(rows.lots)[0] if data.unit else None
        read_from = Table(whole, origin, {self._name: np.arange(len(whole))})
        return Federation(schema, {self._name: rows}, table=read_from)

    def _chosen(self, frame: pd.DataFrame) -> Array:
        """The site's own rows of the study's period."""
        chosen = np.ones(len(frame), bool)
        if self._data.party in frame.columns:
            codes, names = distinct(frame[self._data.party])
            own = [folded(each) == folded(plain(self._name)) for each in names]
            chosen = recode(codes, own) == 1
        for column, selection in self._data.period.items():
            chosen[chosen] = self._selected(frame[column][chosen], selection)
        return chosen

    def _lots(self, rows: Rows, frame: pd.DataFrame) -> Array:
        """By a row's unit, or else by what it holds and how many rows before it hold the same.

        Its place in the file would change with every row that is added before it.
        """
        held = pd.DataFrame(np.column_stack([rows.labels, rows.groups]))
        if self._data.source == "images":
            held["image"] = _hashed(frame[options_of(self._data).column])
        else:
            held = pd.concat([held, pd.DataFrame(rows.values)], axis=1, ignore_index=True)
        unit = frame[self._data.unit] if self._data.unit else pd.Series(np.nan, frame.index)
        held["unit"] = units = _hashed(unit)
        alike = pd.util.hash_pandas_object(held, index=False)
        earlier = alike.groupby(alike).cumcount().to_numpy(np.uint64)
        own = pd.util.hash_array(alike.to_numpy() + earlier)
        return np.where(unit_keys(unit).isna(), own, units)

    def _selected(self, cells: pd.Series, selection: str) -> Array:
        chosen = selected_by_cell(cells, selection)
        self.cells.report(cells, np.flatnonzero(np.isnan(chosen)), DATES.format(selection))
        return chosen == 1

    def _scores(self, frame: pd.DataFrame, labels: Array, schema: Schema) -> tuple[Array, Array]:
        """By (row, score), and whether each row has all but the baseline.

        That is for the site's own page, so a row that lacks one still counts.
        """
        scales, scored = agreed_scales(self._experiment), labels >= 0
        rule, found = Threshold.read(self._experiment.threshold), {}
        for name, column in self._experiment.scores.items():
            log_odds = self._score(frame[column], scales[name], labels, schema)
            found[name] = with_ties_settled(log_odds, score_column(name, scales[name]), rule)
        for name in found.keys() - {BASELINE}:
            scored &= ~np.isnan(found[name])
        if BASELINE in found and np.isnan(found[BASELINE][scored]).any():
            found[BASELINE] = np.full(len(frame), np.nan)
        return np.stack(list(found.values()), axis=1), scored

    def _score(self, cells: pd.Series, scale: Scale, labels: Array, schema: Schema) -> Array:
        """As log-odds, or as the margin of a decision."""
        (label,) = (each for each in declared_columns(self._data) if each.name == schema.label)
        if schema.classes:
            said = self.cells.tidied(cells, label)
            right = said.to_numpy() == np.array(schema.classes, object)[labels]
            return np.where(said.isna(), np.nan, np.where(right, 1.0, -1.0))
        outcome = Outcome(schema, declared_values(self._data))
        rises_with = outcome.stated_for(str(cells.name), self._data)
        if scale == "decision":
            codes, texts = distinct(cells)
            decided = recode(codes, [_decision(text, outcome, rises_with) for text in texts])
            unread = (decided < 0) & ~means_missing(cells, label)
            self.cells.report(cells, np.flatnonzero(unread), "a decision")
            return np.where(decided < 0, np.nan, 2.0 * decided - 1)
        numbers = self.cells.tidied(cells, Column("", missing=label.missing)).to_numpy()
        beyond = beyond_its_scale(numbers, scale)
        self.cells.report(cells, np.flatnonzero(beyond), "within the score's range (data.scales)")
        log_odds = as_log_odds(np.where(beyond, np.nan, numbers), scale)
        return log_odds if rises_with in (None, schema.favourable) else -log_odds


def _decision(text: str, outcome: Outcome, rises_with: str | None) -> int:
    """1 or 0, in the label's own values or as yes and no; or else -1."""
    predicted, (answer,) = outcome.schema.favourable, match([text], ["no", "yes"])
    value, are_answers = outcome.value(text), {*map(folded, outcome.values)} <= YES | NO
    if rises_with and answer >= 0 and (value is None or are_answers):
        return int(answer == (rises_with == predicted))
    return answer if value is None else int(value == predicted)


def _hashed(keys: pd.Series) -> Array:
    """A number as a float, since one blank cell makes floats of a whole column of integers."""
    numbers, texts = parse(keys), unit_keys(keys).fillna("").to_numpy(object)
    by_text = pd.util.hash_array(texts, categorize=False)
    return np.where(np.isfinite(numbers), pd.util.hash_array(numbers), by_text)
