"""The first table of a report: each model's accuracy and gaps."""

import pandas as pd

from fedfair.data.rows import POOLED
from fedfair.protocol.jobs import CENTRALIZED, STANDALONE
from fedfair.report.tables import noisy
from fedfair.report.tables.display_table import DisplayTable
from fedfair.report.text.words import (
    MISSING,
    model_name,
    points,
)
from fedfair.report.view import ReportView


def summary(view: ReportView, spread: bool = True) -> DisplayTable:
    """Each model's accuracy and gaps. With `spread`, how they vary between parties too."""
    return noisy.summary(view) if view.noisy else _exact_summary(view, spread)


def _exact_summary(view: ReportView, spread: bool) -> DisplayTable:
    """The paper's Table 1: the mean over parties, and its deviation over seeds."""
    gaps = ["accuracy_gap"] if view.schema.classes else ["dp_gap", "eo_gap"]
    overall = ["accuracy", "balanced_accuracy"] if view.schema.classes else ["accuracy"]
    metrics = view.table("metrics", model=None, attribute=None)
    metrics = metrics[(metrics["party"] == POOLED) == view.only_pooled]
    means = metrics.groupby(["model", "attribute", "seed"])[overall + gaps].mean()
    attributes, trained = view.result.experiment.data.sensitive, not view.result.experiment.score
    spread = spread and trained and view.result.experiment.seeds > 1
    shown = [*((attributes[0], m) for m in overall), *((a, g) for a in attributes for g in gaps)]

    compared = {(a, gap): view.compared(a, gap) for a in attributes for gap in gaps}

    def cell(model: str, attribute: str, measure: str) -> str:
        values = means[measure].xs((model, attribute))
        if measure in gaps:
            level = compared[attribute, measure]["gap" if view.only_pooled else "own_gap"][model]
        else:
            level = (
                compared[attribute, gaps[0]]["accuracy"][model]
                if measure == "accuracy"
                else values.mean()
            )
        deviation = f" \N{PLUS-MINUS SIGN}{points(values.std())}"
        return points(level) + deviation * bool(spread and values.count() > 1 and pd.notna(level))

    rows = [
        [
            model_name(model)
            + f" ({'where trained' if trained else 'where given'})"
            * (model == STANDALONE and view.has_unlabelled),
            *(cell(model, a, m) for a, m in shown),
        ]
        for model in view.shortlist
    ]
    if view.has_unlabelled and not (trained or view.only_pooled):  # so that like meets like
        there = [
            view.levels(attribute=a).loc[sorted(view.with_baseline), m]
            for a, m in shown
            if m != "balanced_accuracy"
        ]
        cells = [points(each.mean()) for each in there]
        cells[1:1] = [MISSING] * (len(shown) - len(cells))
        rows.insert(1, [f"{view.model} (at those parties)", *cells])
    if trained and view.paired and not view.experiment.mode.offers("pooled rows"):
        rows.insert(1, [model_name(CENTRALIZED), "unavailable", *[MISSING] * (len(shown) - 1)])
    # An average over the few parties that can measure a gap must not pass for everyone's.
    measured = [
        view.levels(attribute=a).get(m, view.levels()["accuracy"]).drop(POOLED).count()
        for a, m in shown
    ]
    if min(measured) < len(view.parties) and not view.only_pooled:
        rows.append(["Parties averaged", *map(str, measured)])
    return DisplayTable(
        "summary",
        "Over everyone's test rows"
        if view.only_pooled or len(view.parties) == 1
        else "The average party",
        "Accuracy in percent and gaps in points"
        + (
            ". "
            if view.only_pooled or len(view.parties) == 1
            else ", each measured on the party's own test rows. The verdicts pool "
            "everyone's rows instead, and so can differ. "
        )
        + (
            "Balanced accuracy gives each class the same weight."
            if view.schema.classes
            else "DP is demographic parity; EO, equalized odds."
        )
        + " After \N{PLUS-MINUS SIGN} comes the standard deviation over seeds." * spread,
        [
            "Model",
            *(
                view.short[m] if m in overall else f"{view.word(a)} {view.short[m]}"
                for a, m in shown
            ),
        ],
        rows,
    )
