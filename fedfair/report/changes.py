"""Runs side by side: what changed from the first to each of the others, and how surely."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fedfair.base.files import atomic
from fedfair.base.text import as_typed, in_prose
from fedfair.data.rows import POOLED
from fedfair.errors import InputError
from fedfair.metrics.two_sample import change, discovered
from fedfair.report.focus import Focus, focuses
from fedfair.report.page import TEMPLATES
from fedfair.report.sheets import Sheet
from fedfair.report.words import lowered, points, span
from fedfair.runs.result import Result
from fedfair.runs.tables import write_table

FIGURES = {
    "outcome_rate": "Recorded outcome",
    "selection_rate": "Predicted positive",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "auroc": "AUROC",
    "brier": "Brier score",
    "calibration": "Calibration",
}
KEYS = ["party", "attribute", "group", "metric"]
MOVED = ("rose", "fell")
ENDS = ["value", "low", "high"]
TABLE, PAGE = "changes.csv", "report.html"
HEADER = ["Verdict", "Before", "After", "Change", "95% interval"]


@dataclass(frozen=True)
class Compared:
    changes: pd.DataFrame
    notes: list[str]
    chapters: dict[str, tuple[str, list[Sheet]]]  # by heading: a sentence, and its tables
    report: Path


def compare(results: Sequence[Result], out: Path) -> Compared:
    if len(results) < 2:
        raise InputError("Give two runs or more. The others are compared with the first.")
    held = {each.name for each in out.iterdir() if each.name[0] != "."} if out.is_dir() else set()
    if out.is_file() or (held and not {TABLE} <= held <= {TABLE, PAGE}):
        raise InputError(f"{out} holds other files, and was left as it is. Choose another --out.")
    (first, *others), (base, *names) = results, _names(results)
    frames, notes, chapters = [], list[str](), {}
    for result, name in zip(others, names, strict=True):
        attributes = _comparable(first, result, name, notes)
        for at, (was, now) in enumerate(_pairs(first, result)):
            found = _changes(_levels(first, was), _levels(result, now))
            found = found[found["attribute"].isin(["", *attributes])]
            frames.append(found.assign(run=name, model=now, first_model=was))
            if not at:
                heading = f"From {base} ({was}) to {name} ({now})"
                chapters[heading] = _chapter(found, focuses(first)[0], attributes)
    order = list(dict.fromkeys(["run", "model", "first_model", *frames[0].columns]))
    compared = Compared(pd.concat(frames, ignore_index=True)[order], notes, chapters, out / PAGE)
    write_table(out / TABLE, compared.changes)
    with atomic(compared.report) as partial:
        page = TEMPLATES.get_template("changes.html").render(result=first, compared=compared)
        partial.write_text(page, encoding="utf-8")
    return compared


def _names(results: Sequence[Result]) -> list[str]:
    names = [as_typed(each.path.resolve().name) for each in results]
    return [
        f"{name} ({at + 1})" if names.count(name) > 1 else name for at, name in enumerate(names)
    ]


def _comparable(first: Result, other: Result, name: str, notes: list[str]) -> list[str]:
    """The attributes that have the same groups in both."""
    was, now = first.schema, other.schema
    if (was.label.casefold(), was.favourable) != (now.label.casefold(), now.favourable):
        raise InputError(f"{name} predicts {now.outcome}, and the first run {was.outcome}.")
    groups = {each.name: {*each.groups} for each in now.attributes}
    same = [each.name for each in was.attributes if groups.get(each.name) == {*each.groups}]
    if rest := [each.name for each in was.attributes if each.name not in same]:
        notes.append(
            f"{name} has other groups of {in_prose(rest)}, or none, so no gap by that is compared."
        )
    if first.experiment.threshold != other.experiment.threshold:
        cuts = f"{other.experiment.threshold}, and the first run by {first.experiment.threshold}"
        notes.append(f"{name} is cut by {cuts}, which itself moves every rate.")
    if apart := {*first.manifest["parties"]} ^ {*other.manifest["parties"]}:
        notes.append(f"In only one of {name} and the first run: {in_prose(sorted(apart))}.")
    return same


def _pairs(first: Result, other: Result) -> Iterator[tuple[str, str]]:
    """Each run's leading model, and then all that have one name in both."""
    lead = first.strategies[0]
    yield (leading := (lead, lead if lead in other.models else other.strategies[0]))
    yield from ((m, m) for m in first.models if m in other.models and (m, m) != leading)


def _levels(result: Result, model: str) -> pd.DataFrame:
    """Each figure and gap with its interval. A run of format 1 has no intervals."""
    frames, gaps = [], list(result.manifest["metrics"])
    for at, focus in enumerate(focuses(result)):
        levels = focus.levels(model).reset_index().assign(group="")
        frames.append(_long(levels.assign(attribute=focus.attribute), gaps))
        frames += [_long(levels.assign(attribute=""), list(FIGURES))] * (not at)
        frames.append(_long(focus.table("groups", model=model), list(FIGURES)))
    return pd.concat(frames, ignore_index=True).dropna(subset="value")


def _long(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    return pd.concat(
        table.reindex(columns=[*KEYS[:-1], name, f"{name}_low", f"{name}_high"])
        .set_axis([*KEYS[:-1], *ENDS], axis=1)
        .assign(metric=name)
        for name in names
    )


def _changes(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    both = before.merge(after, on=KEYS, suffixes=("_was", ""))
    was, now = (both[[f"{each}{end}" for each in ENDS]].to_numpy(float).T for end in ("_was", ""))
    low, high, p_values = change(was, now)
    verdict = np.select([low > 0, high < 0, low <= 0], ["rose", "fell", "unclear"], "not estimable")
    found = both[KEYS].assign(before=was[0], after=now[0], change=now[0] - was[0])
    # Everyone's figures are read together, and so are the parties' or groups' on one measure.
    is_whole = both["party"].isin([POOLED] if (both["party"] == POOLED).any() else both["party"])
    family = (both["attribute"] + "/" + both["metric"]).mask(is_whole & (both["group"] == ""), "")
    clear = pd.Series(p_values).groupby(family).transform(discovered)
    return found.assign(low=low, high=high, verdict=verdict, discovery=clear)


def _chapter(found: pd.DataFrame, focus: Focus, attributes: list[str]) -> tuple[str, list[Sheet]]:
    titles, whole = focus.titles | FIGURES, found[found["group"] == ""]
    everyone = whole[
        whole["party"] == (POOLED if POOLED in set(whole["party"]) else focus.parties[0])
    ]
    everyone = everyone.sort_values("attribute", key=lambda names: names != "", kind="stable")
    names = [
        titles[r.metric] + f" by {r.attribute}" * bool(r.attribute) for r in everyone.itertuples()
    ]
    sheets = [_sheet("Over everyone's rows", "Measure", names, everyone)]
    for attribute, metric in [*((each, focus.metric) for each in attributes), ("", "auroc")]:
        own = whole[
            (whole["party"] != POOLED)
            & (whole["attribute"] == attribute)
            & (whole["metric"] == metric)
        ]
        title = f"Each party: {lowered(titles[metric])}" + f" by {attribute}" * bool(attribute)
        sheets.append(_sheet(title, "Party", list(own["party"]), own))
    moved = [
        f"{lowered(name)} {r.verdict} from {points(r.before)} to {points(r.after)}"
        for name, r in zip(names, everyone.itertuples(), strict=True)
        if r.discovery
    ]
    if everyone["low"].isna().all():
        return "One run has no intervals. Repeat its command to add them.", sheets
    said = f"Beyond noise, {in_prose(moved, 12)}." if moved else "Nothing changed beyond noise."
    if (everyone["verdict"].isin(MOVED) & ~everyone["discovery"]).any():
        said += ' What is marked "possibly" could be chance, among so many figures.'
    return said, sheets


def _sheet(title: str, first: str, names: list[str], rows: pd.DataFrame) -> Sheet:
    return Sheet(
        "changes",
        title,
        "In percent, and gaps and changes in points.",
        [first, *HEADER],
        [
            [
                name,
                "possibly " * (r.verdict in MOVED and not r.discovery) + r.verdict,
                points(r.before),
                points(r.after),
                points(r.change, True),
                span(r.low, r.high),
            ]
            for name, r in zip(names, rows.itertuples(), strict=True)
        ],
        text_columns=2,
    )
