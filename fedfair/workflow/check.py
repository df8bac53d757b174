"""What an audit would make of a table, without any training."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.config.experiment import Experiment
from fedfair.data.rows import POOLED, Rows
from fedfair.data.schema import Schema
from fedfair.metrics.comparison import OVERALL, overall_figures
from fedfair.metrics.gaps import SELECTION
from fedfair.metrics.tabulator import ModelOutputs
from fedfair.models.backends.device import Device, choose_device
from fedfair.party.data import PartyData
from fedfair.party.folds import Folds
from fedfair.party.study import Study
from fedfair.workflow.own_losses import try_own_losses
from fedfair.workflow.prepare import Reader, examine

UNKNOWN = "(unknown)"
LEAST_FIRST = ("decision", "rank", "risk")


@dataclass(frozen=True)
class Checked:
    """What `fedfair.check` found: how the table is read, and what its rows can support."""

    experiment: Experiment
    schema: Schema
    notes: list[str]  # each decision about the table
    groups: pd.DataFrame  # party, attribute, group, rows, events (rows with the outcome), and short
    verdicts: pd.DataFrame  # party, attribute, metric, and whether it is `supported`
    device: str = ""  # a sentence on where PyTorch would train, if there is a choice


def check_table(experiment: Experiment, read: Reader) -> Checked:
    """Read and check the table as an audit would, try the device, and count the groups."""
    federation, parts, _ = examine(experiment, read)
    study = parts.study
    device = Device() if experiment.score else choose_device(study.experiment.model, study.schema)
    try_own_losses(parts, device.name)
    parties = {name: PartyData(name, rows, study) for name, rows in federation.parties.items()}
    groups = pd.concat(group_counts(name, own.rows, study.schema) for name, own in parties.items())
    pooled = groups.groupby(["attribute", "group"], sort=False)[["rows", "events"]].sum(min_count=1)
    groups = pd.concat([groups, pooled.reset_index().assign(party=POOLED)], ignore_index=True)

    fewest = np.fmin(groups["events"], groups["rows"] - groups["events"]).fillna(groups["rows"])
    groups["short"] = (fewest < experiment.groups.min_rows) & (groups["group"] != UNKNOWN)
    verdicts = [
        (name, *row)
        for name, totals in _supports(parties, study).items()
        for row in _supported(totals, study)
    ]
    table = pd.DataFrame(verdicts, columns=["party", "attribute", "metric", "supported"])
    return Checked(study.experiment, study.schema, federation.notes, groups, table, device.said)


def group_counts(party: str, rows: Rows, schema: Schema) -> pd.DataFrame:
    """A party's `rows` and `events` in each group of each attribute."""
    found = []
    for attribute, codes in zip(schema.attributes, rows.groups.T, strict=True):
        for code, group in [*enumerate(attribute.groups), (-1, UNKNOWN)]:
            labels = rows.labels[codes == code]
            events = np.nan if schema.classes else (labels == 1).sum()
            if code >= 0 or len(labels):
                found.append((party, attribute.name, group, len(labels), events))
    return pd.DataFrame(found, columns=["party", "attribute", "group", "rows", "events"])


def _supports(parties: dict[str, PartyData], study: Study) -> dict[str, Array]:
    """The tested units behind each measure, under a model that flags those who have the outcome."""
    tallies, counts = {}, np.array(0)
    tells = min((each.tells or "risk" for each in study.schema.columns), key=LEAST_FIRST.index)
    for name, party in parties.items():
        rows = party.rows
        tested = Folds(party).rows[: None if rows.labelled else 0]
        tested = tested[np.unique(party.units(tested), return_index=True)[1]]
        tabulator, labels = (
            party.tabulator(tested, study.metrics, everyone=True),
            rows.labels[tested],
        )
        tallies[name] = tabulator.tally(said := ModelOutputs(labels, labels, tells))
        counts = counts + tabulator.histogram(said)
    tallies[POOLED] = study.metrics.rebinned(reduce(add, tallies.values()), counts)
    return {name: tally.rows for name, tally in tallies.items()}


def _supported(totals: Array, study: Study) -> Iterator[tuple[str, str, bool]]:
    metrics, cells = study.metrics, study.rules().estimable(totals, totals[-1, SELECTION, 0])
    overall = dict(zip(OVERALL, cells[-1, overall_figures(metrics), 0], strict=False))
    for attribute, gaps in zip(
        study.schema.attributes, metrics.gaps(np.where(cells[:-1], 0.0, np.nan)), strict=True
    ):
        known = overall | dict(zip(metrics.names, np.isfinite(gaps), strict=True))
        yield from ((attribute.name, name, bool(each)) for name, each in known.items())
