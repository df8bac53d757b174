"""The models that a sweep tried, their validation results, and why each was chosen or not."""

import pandas as pd

from fedfair.analyses.quality.accuracy_budget import FIGURES, OUTSIDE
from fedfair.base.text import paragraph
from fedfair.config.sweeps import label
from fedfair.report.sentences.sweeps import budget_rows, full_name, rule_of_choice
from fedfair.report.tables.display_table import DisplayTable
from fedfair.report.text.words import points
from fedfair.report.view import ReportView

CHOSEN, NEAREST = "Chosen", "Most accurate, but outside the budget"
ONLY = "Its only model"
DIGITS = range(2, 6)  # after the point, of which a table uses the fewest that show the winner
COLUMNS = ["strategy", "model", "tuned", "attribute"]


def choices(view: ReportView, condition: str = "") -> DisplayTable:
    """A row for each model that validation rows judged. It has none if there was no choice.

    The table is the same whichever attribute and gap `view` is about.
    """
    tried = view.table("sweep", model=None, attribute=None, condition=condition)
    tried = tried.reindex(columns=[*COLUMNS, *FIGURES, "budget", "chosen"])
    has_choice = tried["strategy"].duplicated().any()
    if len(judged := budget_rows(view, condition)):
        unswept = judged[~judged["strategy"].isin(tried["strategy"])].assign(chosen=True)
        tried = pd.concat([unswept.reindex(columns=tried.columns), tried], ignore_index=True)
    tried[COLUMNS] = tried[COLUMNS].astype(object).fillna("")
    rows = []
    for _, rivals in tried.groupby("strategy", sort=False):
        if len(rivals) > 1 or (has_choice and len(judged)):
            rows += _rows(view, rivals)
    return DisplayTable(
        "choices",
        "How each strategy's model was chosen" + f", at {condition}" * bool(condition),
        paragraph(
            rule_of_choice(view, condition),
            "Accuracy is in percent and the gap in points. Both are the average party's, and the "
            "mean over seeds. If no party has a gap of its own, the gap is over everyone's rows.",
            _plain_names(view),
        ),
        ["Model", "Outcome", "Gap by", "Validation accuracy", "Validation gap"],
        rows,
        text_columns=3,
        bold=frozenset((at, c) for at, row in enumerate(rows) if row[1] == CHOSEN for c in (3, 4)),
    )


def _plain_names(view: ReportView) -> str:
    """A model whose swept values are the ones that were set anyway has none of them in its name."""
    meanings = [
        f"{name} has {label(variant.point)}"
        for name, variant in view.experiment.variants.items()
        if name == variant.family and variant.point
    ]
    said = (
        f"A name without brackets means the usual settings, chosen or not: {'; '.join(meanings)}."
    )
    return said * bool(meanings)


def _rows(view: ReportView, rivals: pd.DataFrame) -> list[list[str]]:
    """Those of one strategy's models."""
    if not view.has("accuracy_budget"):  # each strategy was held to its own best accuracy
        least = rivals["validation_accuracy"].max() - view.experiment.accuracy_tolerance
        rivals = rivals.assign(budget=(rivals["validation_accuracy"] < least).map({True: OUTSIDE}))
    best = rivals.loc[rivals["chosen"].eq(True), "validation_gap"].min()
    wider = rivals.loc[rivals["validation_gap"] > best, "validation_gap"].min()
    digits = next((n for n in DIGITS if points(best, digits=n) != points(wider, digits=n)), 2)

    def outcome(row: pd.Series) -> str:
        if len(rivals) == 1:
            return ONLY + ", outside the budget" * (row["budget"] == OUTSIDE)
        if row["chosen"]:
            return NEAREST if row["budget"] == OUTSIDE else CHOSEN
        if row[FIGURES].isna().any():
            return "Too few rows to judge"
        if row["budget"] == OUTSIDE:
            return "Not accurate enough"
        return "Wider gap" if row["validation_gap"] > best else "Tied, but listed later"

    return [
        [
            full_name(row["model"], row["tuned"]),
            outcome(row),
            ", ".join(map(view.word, row["attribute"].split(","))),
            points(row["validation_accuracy"], digits=2),
            points(row["validation_gap"], digits=digits),
        ]
        for _, row in rivals.iterrows()
    ]
