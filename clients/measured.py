"""A party in a user's own Flower app, which knows its rows only from the `measure` function."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from flwr.app import ConfigRecord

from fedfair.aggregation.gate import Draft, released
from fedfair.analyses.causes.influence import Influence
from fedfair.base.arrays import Array
from fedfair.base.limits import MAX_GROUPS
from fedfair.config.experiment import Experiment
from fedfair.config.scores import Scale
from fedfair.data.columns.cells import categorise
from fedfair.data.columns.declared import declared_columns, declared_labels
from fedfair.data.columns.encoding import group_indices, read_cells
from fedfair.data.columns.inference import no_groups, without_markers
from fedfair.data.columns.labels import Outcome
from fedfair.data.columns.personal import FEW
from fedfair.data.columns.scores import (
    as_log_odds,
    class_margins,
    read_classes,
    read_decisions,
    read_numbers,
    require_on_scale,
)
from fedfair.data.reading.header import column_name
from fedfair.data.rows import Rows
from fedfair.datasets.scored import agreed_scales
from fedfair.datasets.sources import agreed_schema
from fedfair.errors import Refusal
from fedfair.metrics.gaps import Metrics
from fedfair.metrics.tabulator import ModelOutputs, Rules, Tabulator
from fedfair.metrics.tally import Tally
from fedfair.party.data import PartyData
from fedfair.party.study import Study
from fedfair.protocol.apps import LABEL, SCORE, Greeting, Vocabulary
from fedfair.protocol.jobs import STANDALONE, Job, main_jobs
from fedfair.protocol.messages import (
    Answer,
    Body,
    Close,
    Final,
    Hello,
    Inquiry,
    Pooled,
    RoundRequest,
    Task,
)
from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import Gaps, Statistic
from fedfair.workflow.parts import Parts

from .party import Party
from .state import StateStore

ORIGIN = "What `measure` gave"


def checked_frame(frame: Any) -> pd.DataFrame:
    """The table that `measure` returned, with tidied column names.

    Raises:
        Refusal: Unless it has rows, a label, a score and at least one sensitive column.
    """
    wanted = f"`measure` must give a DataFrame with {LABEL}, {SCORE} and a sensitive column or more"
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise Refusal(f"{wanted}, and a row or more")
    frame = frame.rename(columns=column_name).reset_index(drop=True)
    if not {LABEL, SCORE} < {*frame.columns} or frame.columns.has_duplicates:
        raise Refusal(wanted)
    return frame


def greeting(site: bool, experiment: Experiment) -> Answer:
    """A party's first reply, which says whether it is a real site."""
    return _said("greeting", Greeting(site), experiment)


def vocabulary(frame: pd.DataFrame, experiment: Experiment) -> Answer:
    """The reply that names the party's labels and groups, so that all can agree on one list.

    A real site names only those that reach the floor.

    Raises:
        Refusal: If a column has too many values to be groups, and has no bands.
    """
    data, rows = experiment.data, {}
    for name in frame.columns.drop(SCORE):
        cells = without_markers(frame[name], data)
        codes, values = categorise(cells, [], absent=no_groups(cells, data))
        most = FEW if pd.api.types.is_numeric_dtype(cells) and name != LABEL else MAX_GROUPS
        if len(values) > most and name not in data.bands:
            raise Refusal(
                f"'{name}' has over {most} values. Give `measure` groups, or set data.bands"
            )
        counts = np.bincount(codes[codes >= 0], minlength=len(values)).tolist()
        rows[name] = {} if name in data.bands else dict(zip(values, counts, strict=True))
    found = Vocabulary(rows, bool(frame[SCORE].isin([0, 1]).all()))
    return _said("vocabulary", found, experiment)


def _said(name: str, statistic: Statistic, experiment: Experiment) -> Answer:
    """Before the groups are agreed, there is no rule but the floor."""
    floor = 1 if experiment.mode.offers("pooled rows") else experiment.groups.min_rows
    policy = Policy(Rules(Metrics(), 0, floor), floor, {})
    return [released({"hello": {name: statistic}}, {"": lambda each: each.release(policy)})]


class Measured:
    """Answers an audit's questions for one party, from the tables that `measure` returns.

    It treats each table as an audit of scores would, so that replies pass through the same gate.
    """

    def __init__(self, name: str, experiment: Experiment, pooled: Pooled) -> None:
        self._name, self._experiment, self._pooled = name, experiment, pooled
        self._parts = Parts(Study(experiment, agreed_schema(experiment)))
        self._job = Job(0, experiment.score[0])
        self._store = StateStore(name, ConfigRecord(), Path())  # which is never written

    def introduce(self, frame: pd.DataFrame) -> Answer:
        """The party's counts of rows, by group and by label."""
        return self._answer(self._party(frame), Hello())

    def watch(self, frame: pd.DataFrame, others: Iterable[pd.DataFrame], pooled: bool) -> Answer:
        """One round's gaps, and any influence of other parties on them.

        Args:
            frame: The party's rows, scored by the round's shared model.
            others: The same rows, scored by that model without each party's update in turn.
            pooled: Whether influence on the gap over all parties is wanted too.
        """
        party = self._party(frame)
        tabulator, said = self._said(party)
        draft: Draft = {"watch": {"dynamics": Gaps.of(tabulator, [said])}}
        if tallies := [
            own.tally(theirs) for own, theirs in map(self._said, map(self._party, others))
        ]:
            tally, influence = (
                Tally.stacked([*tallies, tabulator.tally(said)]),
                Influence("influence", party.data.study),
            )
            draft["watch"]["influence"] = influence.reply(tally, tabulator, pooled)
        return party.gate.release(Hello(), [draft])

    def inquire(self, frame: pd.DataFrame) -> Answer:
        """Its part in the source test."""
        inquiry = Inquiry("sources", self._job, [None], b"", {}, self._pooled)
        return self._answer(self._party(frame), inquiry)

    def conclude(self, frame: pd.DataFrame, alone: pd.DataFrame | None, named: bool) -> Answer:
        """The final replies: the party's counts, each model's measures, and their comparison.

        Args:
            frame: The party's rows, scored by the final shared model.
            alone: The same rows, scored by the model that it trained alone, if it has one.
            named: Whether the source test named this party.
        """
        if alone is not None and not alone.drop(columns=SCORE).equals(frame.drop(columns=SCORE)):
            raise Refusal("`measure` must give the same rows, in the same order, for every model")
        party, jobs = self._party(frame, alone), main_jobs(self._experiment, 1)
        final = Final(None, named=[self._name] * named)
        tasks = [Task(job, self._experiment.rounds + 1, None, 0, final=final) for job in jobs]
        bodies: list[Body] = [
            Hello(),
            RoundRequest(tasks, self._pooled, save=False),
            Close([(job, None) for job in jobs], self._pooled),
        ]
        return [reply for body in bodies for reply in self._answer(party, body)]

    def _answer(self, party: Party, body: Body) -> Answer:
        return party.gate.release(body, party.draft(body, self._store))

    def _said(self, party: Party) -> tuple[Tabulator, ModelOutputs]:
        context = party.context(self._job, 0, self._pooled, self._store)
        model = context.given(self._job.model)
        assert model
        return context.tabulator("test", context.study.metrics.watched), model.say(
            context.sample("test")
        )

    def _party(self, frame: pd.DataFrame, alone: pd.DataFrame | None = None) -> Party:
        data, schema, known = self._experiment.data, self._parts.study.schema, frame.copy()
        for column in declared_columns(data):  # a value that no party could name is unknown
            cells = without_markers(frame[column.name], data)
            known[column.name] = cells.mask(cells.index.isin(read_cells(cells, column)[1]))
        labels, values = declared_labels(known, data, ORIGIN).codes, []
        for name, scale in agreed_scales(self._experiment).items():
            if (own := alone if name == STANDALONE else frame) is None:
                values.append(np.full(len(frame), np.nan))
                continue
            values.append(self._scores(own[SCORE], scale, labels))
            if np.isnan(values[-1]).any():
                raise Refusal("`measure` gave a row no score")
        rows = Rows(
            np.stack(values, axis=1), labels, group_indices(known, schema.attributes, ORIGIN), True
        )
        study = self._parts.study
        return Party(
            PartyData(self._name, rows.take(labels >= 0), study),
            self._parts,
            cache(self._parts.method),
        )

    def _scores(self, cells: pd.Series, scale: Scale, labels: Array) -> Array:
        """As log-odds, or as the margins of decisions."""
        data, schema = self._experiment.data, self._parts.study.schema
        if schema.classes:
            return class_margins(read_classes(cells, schema, ORIGIN), labels)
        if scale == "decision":
            decided = read_decisions(cells, Outcome(schema, data.columns[LABEL]), None, data)
            if decided is None:
                raise Refusal("`measure` gave scores where it had given decisions")
            return 2 * decided - 1
        numbers = read_numbers(cells, data, ORIGIN)[0]
        require_on_scale(cells, numbers, scale, ORIGIN)
        return as_log_odds(numbers, scale)
