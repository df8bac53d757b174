"""Compare runs, like with like, and write the table and the page of what changed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from fedfair.base.files import atomic
from fedfair.base.text import as_typed, in_prose
from fedfair.data.rows import POOLED
from fedfair.errors import InputError
from fedfair.report.changes.headline import Headline, figure, for_whom, headline
from fedfair.report.changes.table import FIGURES, MOVED, WORSE, changes, levels_at
from fedfair.report.pages.writing import TEMPLATES
from fedfair.report.tables.display_table import DisplayTable
from fedfair.report.text.words import MISSING, lowered
from fedfair.report.view import ReportView, report_views
from fedfair.runs.finished import FinishedRun
from fedfair.runs.folder import AS_AUDITED
from fedfair.runs.in_use import InUse, model_in_use
from fedfair.runs.seed_ensemble import digest
from fedfair.runs.tables import write_table

TABLE, PAGE = "changes.csv", "report.html"
HEADER = ["Verdict", "Before", "After", "Change", "95% interval"]


@dataclass(frozen=True)
class Compared:
    """What `compare` found. `changes` is the table, and `report` the page."""

    changes: pd.DataFrame
    notes: list[str]
    chapters: dict[str, tuple[Headline, list[DisplayTable]]]  # by heading, one for each later run
    report: Path


def compare(results: Sequence[FinishedRun], out: Path, titles: Sequence[str] = ()) -> Compared:
    """Each of the `results` against the first, written to the folder `out`.

    They are called by their `titles`, or else by their folders' names.
    """
    if len(results) < 2:
        raise InputError("Give two runs or more. The others are compared with the first.")
    held = {each.name for each in out.iterdir() if each.name[0] != "."} if out.is_dir() else set()
    if out.is_file() or (held and not {TABLE} <= held <= {TABLE, PAGE}):
        raise InputError(f"{out} holds other files, and was left as it is. Choose another --out.")
    (first, *others), (base, *names) = map(_leading, results), titles or _names(results)
    frames, notes, chapters = [], list[str](), {}
    for other, name in zip(others, names, strict=True):
        attributes = _comparable(first.result, other.result, name, notes)
        pairs = list(_pairs(first, other))
        before, after = _like_with_like(first.result, other.result, pairs[0], name, notes)
        found = changes(before, after, pairs, attributes)
        found["in_use"] = np.nan if after is other.result else levels_at(other.result, found)
        frames.append(found.assign(run=name)[["run", *found.columns]])
        view, (was, now) = report_views(before)[0], pairs[0]
        periods = f"from {_period(before, base)} to {_period(after, name)}"
        leading = found[(found["first_model"] == was) & (found["model"] == now)]
        chapters[f"From {base} ({was}) to {name} ({now})"] = (
            headline(found, view.titles | FIGURES, periods),
            _sheets(leading, view, attributes),
        )
    compared = Compared(pd.concat(frames, ignore_index=True), notes, chapters, out / PAGE)
    write_table(out / TABLE, compared.changes)
    with atomic(compared.report) as partial:
        page = TEMPLATES.get_template("changes.html").render(result=first.result, compared=compared)
        partial.write_text(page, encoding="utf-8")
    return compared


def _names(results: Sequence[FinishedRun]) -> list[str]:
    names = [as_typed(each.path.resolve().name) for each in results]
    return [
        f"{name} ({at + 1})" if names.count(name) > 1 else name for at, name in enumerate(names)
    ]


def _comparable(first: FinishedRun, other: FinishedRun, name: str, notes: list[str]) -> list[str]:
    """The attributes that have the same groups in both."""
    was, now = first.schema, other.schema
    defined = [
        (each.schema.label.casefold(), each.schema.favourable, data.above, data.horizon)
        for each, data in ((first, first.experiment.data), (other, other.experiment.data))
    ]
    if defined[0] != defined[1]:
        raise InputError(f"{name} predicts {now.outcome}, and the first run {was.outcome}.")
    if len(first.experiment.data.competing) != len(other.experiment.data.competing):
        raise InputError(f"{name} and the first run name other events under --competing.")
    if bool(first.experiment.data.weight) != bool(other.experiment.data.weight):
        notes.append(f"Of {name} and the first run, only one weighs its rows.")
    groups = {each.name: {*each.groups} for each in now.attributes}
    same = [each.name for each in was.attributes if groups.get(each.name) == {*each.groups}]
    if rest := [each.name for each in was.attributes if each.name not in same]:
        notes.append(
            f"{name} has other groups of {in_prose(rest)}, or none, so no gap by that is compared."
        )
    if first.experiment.threshold != other.experiment.threshold:
        notes.append(
            f"{name} has the threshold {other.experiment.threshold}, and the first run "
            f"{first.experiment.threshold}, which itself moves every rate."
        )
    if apart := {*first.manifest["parties"]} ^ {*other.manifest["parties"]}:
        notes.append(f"In only one of {name} and the first run: {in_prose(sorted(apart))}.")
    return same


def _leading(result: FinishedRun) -> InUse:
    """A run's model in use, or the first of the scores that it audited."""
    if result.experiment.score or "site" in result.manifest:
        return InUse(result, result.strategies[0])
    return model_in_use(result)


def _pairs(first: InUse, other: InUse) -> Iterator[tuple[str, str]]:
    """The leading models, and then all that have one name in both runs."""
    was, now = first.result.models, other.result.models
    leading = first.name, first.name if first.name in now else other.name
    if "evaluated" in other.result.manifest and other.name in was:  # as its --model asked
        leading = other.name, other.name
    yield leading
    yield from ((each, each) for each in was if each in now and (each, each) != leading)


def _like_with_like(
    first: FinishedRun, other: FinishedRun, models: tuple[str, str], name: str, notes: list[str]
) -> tuple[FinishedRun, FinishedRun]:
    """The runs, or in place of an evaluation its figures for the very models of the other run."""
    sides = [[run, *map(FinishedRun, run.path.glob(AS_AUDITED))] for run in (first, other)]
    for before, after in product(*sides):
        if (was := _digest(before, models[0])) and was == _digest(after, models[1]):
            if (before, after) != (first, other):
                notes.append(
                    f"{name} is compared by the models that the audit tested, one for each seed, "
                    "so that only the rows differ. Its own report is of the model in use."
                )
            return before, after
    if any(_digest(run, model) for run, model in zip((first, other), models, strict=True)):
        notes.append(
            f"{name} and the first run may not have the same models, so a change may come from "
            "the model, and not from the rows."
        )
    return first, other


def _digest(result: FinishedRun, model: str) -> str:
    """Of the model files that the run's figures are of. Empty, if it cannot say."""
    if not result.experiment.trains(model):
        return result.manifest.get("evaluated", {}).get(model, "")
    return digest(result, model, result.experiment.seed_values)


def _period(result: FinishedRun, name: str) -> str:
    """As the run's command gave it, or else the run's name."""
    return next((" ".join(each) for each in result.experiment.data.period.items()), name)


def _sheets(found: pd.DataFrame, view: ReportView, attributes: list[str]) -> list[DisplayTable]:
    titles, whole = view.titles | FIGURES, found[found["group"] == ""]
    everyone = whole[
        whole["party"] == (POOLED if POOLED in set(whole["party"]) else view.parties[0])
    ]
    everyone = everyone.sort_values("attribute", key=lambda names: names != "", kind="stable")
    names = [
        titles[r.metric] + f" by {r.attribute}" * bool(r.attribute) for r in everyone.itertuples()
    ]
    tables = [_sheet("Over everyone's rows", "Measure", names, everyone)]
    doubts = found[(found["direction"] == WORSE) & ~found["discovery"]]
    names = [f"{titles[r.metric]} {for_whom(r)}" for r in doubts.itertuples()]
    tables.append(_sheet("Possibly worse, and worth watching", "Measure", names, doubts))
    for attribute, metric in [*((each, view.metric) for each in attributes), ("", "auroc")]:
        own = whole[
            (whole["party"] != POOLED)
            & (whole["attribute"] == attribute)
            & (whole["metric"] == metric)
        ]
        title = f"Each party: {lowered(titles[metric])}" + f" by {attribute}" * bool(attribute)
        tables.append(_sheet(title, "Party", list(own["party"]), own))
    return tables


def _sheet(title: str, first: str, names: list[str], rows: pd.DataFrame) -> DisplayTable:
    return DisplayTable(
        "changes",
        title,
        "In percent, and gaps and changes in points, but for AUROC and the Brier score.",
        [first, *HEADER],
        [
            [
                name,
                "possibly " * (r.verdict in MOVED and not r.discovery) + r.verdict,
                figure(r.metric, r.before),
                figure(r.metric, r.after),
                figure(r.metric, r.change, True),
                " to ".join(figure(r.metric, end, True) for end in (r.low, r.high))
                if pd.notna(r.low)
                else MISSING,
            ]
            for name, r in zip(names, rows.itertuples(), strict=True)
        ],
        text_columns=2,
    )
