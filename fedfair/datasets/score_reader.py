"""One score of an audit, from a column or from models, as the log-odds of the predicted outcome."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.base.text import in_prose, listed, suggest
from fedfair.config.data import Data
from fedfair.config.experiment import Experiment
from fedfair.config.scores import Scale, is_file, score_name
from fedfair.data.columns.cells import CODES, plain
from fedfair.data.columns.encoding import require_columns
from fedfair.data.columns.labels import Outcome
from fedfair.data.columns.scores import (
    as_log_odds,
    class_margins,
    inferred_scale,
    read_classes,
    read_decisions,
    read_numbers,
    require_on_scale,
    turned_round,
)
from fedfair.data.federation import Federation
from fedfair.data.flaws.extremes import absurd
from fedfair.data.flaws.misread_scores import (
    ScoredRows,
    better_order,
    in_mixed_units,
    no_percentages,
    ranks_backwards,
)
from fedfair.data.flaws.stand_ins import stand_ins
from fedfair.data.reading.folder import FILE_COLUMN
from fedfair.datasets.model_inputs import ModelInputs
from fedfair.datasets.model_scores import RawScore, score_of
from fedfair.errors import InputError
from fedfair.models.fitted.model import FittedModel
from fedfair.models.fitted.opening import from_file, from_object

ONE_PARTY = "(party)"  # the column that a table which names no party is given
EACH = "{party}"  # in the name of a model file


class Models(NamedTuple):
    """Where to find the scores that are no columns."""

    objects: Mapping[str, Any] = {}  # by name; a baseline may be a mapping from party to model
    folder: Path = Path()  # that files are relative to


class ScoreColumn(NamedTuple):
    """One score for every row of the table, as log-odds of the outcome, or NaN if it has none."""

    log_odds: Array
    scale: Scale  # of points that fall with the outcome, the most comes first
    rises_with: str  # the label's value that a higher number stood for, as it was given


class ScoreReader:
    """Reads the experiment's scores for the rows that were `found`."""

    def __init__(self, found: Federation, experiment: Experiment, models: Models) -> None:
        assert found.table
        self._frame, self._origin, self._positions = found.table
        self._data, self._schema, self._models = experiment.data, found.schema, models
        codes = self._frame.attrs.get(CODES, {})
        self._outcome = Outcome(found.schema, found.label_values, codes)
        parties, labels = np.empty(len(self._frame), object), np.full(len(self._frame), -1)
        for name, rows in self._positions.items():
            parties[rows], labels[rows] = name, found.parties[name].labels
        self._rows = ScoredRows(parties, labels)
        unused = *experiment.scores.values(), str(experiment.split.by), ONE_PARTY, FILE_COLUMN
        self.inputs = ModelInputs(self._frame, self._schema, self._data, unused, self._origin)

    def read(self, name: str, reference: str, agreed: Scale | None) -> ScoreColumn:
        """Read one score from its column, or compute it with its model, and check it.

        Args:
            name: What the run's tables call it.
            reference: Its column or its model file, as the settings give it.
            agreed: The scale that real sites have agreed on, or None to infer it.

        Raises:
            InputError: If it cannot be read, or seems to be backwards or in mixed units.
        """
        title = score_name(reference)
        declared = self._data.scales.get(title)
        stated = self._outcome.stated_for(title, self._data)
        if isinstance(given := self._models.objects.get(name), str) and not is_file(given):
            reference, given = given, None  # a column under another name
        if is_column := given is None and not is_file(reference):
            require_columns(self._frame, [reference], self._origin)
            rows = np.concatenate(list(self._positions.values()))
            raw = RawScore(self._frame[reference].iloc[rows], declared, stated)
        else:
            rows, raw = self._run_models(name, reference, declared, stated)
        if raw.cells.index.nlevels == 1:
            raw = raw._replace(cells=raw.cells.rename_axis("row"))
        own = ScoredRows(self._rows.parties[rows], self._rows.labels[rows])
        values = np.full(len(self._frame), np.nan)
        if self._schema.classes:
            predicted = read_classes(raw.cells, self._schema, self._origin)
            if not (is_column or raw.is_sure or self._data.columns):
                self._require_classes_in_order(title, predicted, own.labels)
            values[rows] = class_margins(predicted, own.labels)
            return ScoreColumn(values, "decision", "")
        values[rows], scale = self._log_odds(title, raw, own, agreed, is_column)
        if agreed == "probability" and scale != agreed:
            said = "decisions" if scale == "decision" else "points"
            raise InputError(f"'{title}' holds {said}. Say so in the study's data.scales.{title}.")
        if stated is None:
            self._require_forwards(title, values[rows], own, raw, scale)
        return ScoreColumn(values, scale, raw.rises_with or self._schema.favourable)

    def _log_odds(
        self, title: str, raw: RawScore, rows: ScoredRows, agreed: Scale | None, is_column: bool
    ) -> tuple[Array, Scale]:
        (cells, scale, rises_with, *_), data = raw, self._data
        where = f"{self._origin}, column '{cells.name}'" if is_column else f"'{title}'"
        if (scale or agreed) == "decision" or not scale:
            if (decided := read_decisions(cells, self._outcome, rises_with, data)) is not None:
                return 2 * decided - 1, "decision"
            if "decision" in (scale, agreed):
                values = listed(self._outcome.values, last=" and ")
                raise InputError(f"{where} is to hold decisions: 0 and 1, or {values}.")
        numbers, unit = read_numbers(cells, data, self._origin)
        if np.isnan(numbers).all():
            return numbers, agreed or (scale if scale and scale != "points" else "probability")
        scale = scale or agreed or ("percent" if unit == "%" else None)
        if is_column and not isinstance(scale, tuple):
            _require_no_stand_ins(numbers, data, where)
            if unit != "%":
                _require_one_unit(numbers, rows, scale, where)
        if (scale := scale or inferred_scale(numbers)) == "points":
            ordinary = numbers[~absurd(numbers)] if is_column else numbers
            scale = float(np.nanmin(ordinary)), float(np.nanmax(ordinary))
        require_on_scale(cells, numbers, scale, self._origin)
        if rises_with in (None, self._schema.favourable):
            return as_log_odds(numbers, scale), scale
        return -as_log_odds(numbers, scale), turned_round(scale)

    def _require_forwards(
        self, title: str, log_odds: Array, rows: ScoredRows, raw: RawScore, scale: Scale
    ) -> None:
        if not (found := ranks_backwards(log_odds, rows)):
            return
        schema, setting = self._schema, f"--set data.rises_with.{title}"
        zero, one = map(self._outcome.value, "01")
        is_coded = zero and one and (raw.is_numbered or scale == "decision")
        taken_for = one if is_coded else schema.favourable
        other = next(each for each in self._outcome.values if each != taken_for)
        turning = f" If it rises with {schema.label} = {other}, add {setting}={other}."
        if not (self._data.predicted or is_coded):
            turning += f" If that is the outcome to audit, add --set data.positive={other} instead."
        if found.parties:
            turning = " If it is written the other way round there, correct it."
        raise InputError(
            f"'{title}' ranks backwards{f' at {in_prose(found.parties)}' * bool(found.parties)}: "
            f"its AUROC for {schema.outcome} is {found.auroc:.2f}."
            f"{turning * (not raw.is_sure)} To audit it as it is, add "
            f"{setting}={taken_for}."
        )

    def _require_classes_in_order(self, title: str, predicted: Array, labels: Array) -> None:
        if order := better_order(predicted, labels, len(self._schema.classes)):
            label, classes = self._schema.label, self._schema.classes
            raise InputError(
                f"'{title}' does not name its classes. They were taken to be {listed(classes)}, "
                f"and the rows fit {listed(classes[at] for at in order)} far better. Code "
                f"'{label}' as the model does, or list its values in the model's order under "
                "data.columns."
            )

    def _run_models(
        self, name: str, reference: str, declared: Scale | None, stated: str | None
    ) -> tuple[Array, RawScore]:
        """The rows that have a model, and what their models say."""
        title, places, scores = score_name(reference), [], []
        for model, rows in self._owners(name, reference):
            outputs = self.inputs.run(title, model, rows)
            scores.append(score_of(title, outputs, self._outcome, declared, stated))
            places.append(rows)
        if len({(each.scale, each.rises_with or self._schema.favourable) for each in scores}) > 1:
            raise InputError(
                f"The parties' models of '{title}' give different kinds of score. Make them alike, "
                f"or say what all give, as in --set data.scales.{title}=points."
            )
        rows, cells = np.concatenate(places), pd.concat([each.cells for each in scores])
        return rows, scores[0]._replace(cells=cells.set_axis(self._frame.index[rows]))

    def _owners(self, name: str, reference: str) -> Iterator[tuple[FittedModel, Array]]:
        """Each model, with the rows that it is to score."""
        everyone, given = self._positions, self._models.objects.get(name)
        path = self._models.folder / Path(reference).expanduser()
        if given is None and EACH in reference:
            paths = {party: Path(str(path).replace(EACH, party)) for party in everyone}
            if not (given := {party: each for party, each in paths.items() if each.is_file()}):
                raise InputError(f"There is no model file at {path}, for any party.")
        if not isinstance(given, Mapping):
            rows = np.sort(np.concatenate(list(everyone.values())))
            yield from_file(path) if given is None else from_object(given), rows
            return
        if not {*map(plain, given)} & {*everyone}:
            raise InputError(
                f"'{reference}' has a model for none of the parties: {listed(everyone)}."
            )
        for party, model in ((plain(party), model) for party, model in given.items()):
            if party in everyone:
                yield from_object(model), everyone[party]
            elif not (self._data.parties or self._data.period):
                hint = suggest(party, everyone)
                raise InputError(
                    f"'{reference}' has a model for '{party}', which has no rows. {hint}"
                )


def _require_no_stand_ins(numbers: Array, data: Data, where: str) -> None:
    if found := stand_ins(numbers, data):
        codes = ",".join(f"{each:g}" for each in found)
        raise InputError(
            f"{where}: {np.isin(numbers, found).sum():,} of its rows have {codes}, which often "
            f"means 'not scored'. If so, add --set data.missing={codes}. If it is a score, add "
            f"--set data.not_missing={codes}."
        )


def _require_one_unit(numbers: Array, rows: ScoredRows, scale: Scale | None, where: str) -> None:
    if scale == "percent" and (shares := no_percentages(numbers, rows)):
        raise InputError(
            f"{where} is to be in per cent, but at {in_prose(shares)} no score is above 1, and far "
            "more than 1% have the outcome. Write every party's scores alike (data.scales)."
        )
    percent, shares = in_mixed_units(numbers, rows) if scale in (None, "probability") else ([], [])
    if percent:
        raise InputError(
            f"{where} seems to be in per cent at {in_prose(percent)}, and from 0 to 1 at "
            f"{in_prose(shares)}. Write every party's scores alike. If they are points, say so in "
            "data.scales."
        )
