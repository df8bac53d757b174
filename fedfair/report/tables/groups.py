"""Each group's own measures, and their intervals."""

import pandas as pd

from fedfair.base.table_rows import Row
from fedfair.base.text import paragraph
from fedfair.data.rows import POOLED
from fedfair.report.tables.display_table import DisplayTable
from fedfair.report.text.hidden import or_withheld
from fedfair.report.text.words import (
    MISSING,
    between,
    change,
    points,
)
from fedfair.report.view import ReportView


def _figures(view: ReportView) -> dict[str, str]:
    """Headings, by column of the groups table. Specificity says what false positives would."""
    found = {name: said[1] for gap in view.gaps for name, said in view.figures[gap].items()}
    return {
        name: said
        for name, said in found.items()
        if name != "false_positive_rate" or "specificity" not in found
    }


NOISY_ROWS = (
    "In percent, with noise: the next table has their intervals. The share predicted positive is "
    "of all rows, and the other measures are of those that were tested."
)


def group_rates(view: ReportView, party: str = POOLED) -> DisplayTable:
    """Each group's measures at one party or over all, beside those of training alone."""
    figures, (before, after) = _figures(view), view.groups_beside_alone(party)
    alone, some = {row.group: row for row in before}, party == POOLED and view.has_unlabelled

    def cell(row: Row, name: str) -> str:
        if view.drowns(row[f"{name}_low"], row[f"{name}_high"]):
            return MISSING
        both = change(alone.get(row.group, Row())[name], row[name])
        return or_withheld(both if alone else points(row[name]), row[name])

    rows = [[row.group, f"{row.rows:,}", *(cell(row, name) for name in figures)] for row in after]
    return DisplayTable(
        "groups",
        f"Each group's measures by {view.name}" + ", alone and then joined" * bool(alone),
        paragraph(
            "In percent, at the parties that have a model of their own."
            if alone and some
            else NOISY_ROWS
            if view.noisy
            else "In percent, over all test rows.",
            "The rows leave out the people who were lost." * bool(view.experiment.data.time),
            "A gap can widen while every group gains." * bool(alone),
            "A measure is left out where it rests on too few rows.",
        ),
        ["Group", "Rows, about" if view.noisy else "Rows tested", *figures.values()],
        rows,
    )


def interval(row: Row, figure: str) -> str:
    """The cell for that figure's interval."""
    low, high = row[f"{figure}_low"], row[f"{figure}_high"]
    return or_withheld(between(low, high), low, high)


def group_intervals(view: ReportView, party: str = POOLED) -> DisplayTable:
    """The 95% interval of each group's measures under the audited model."""
    joined = view.rows("groups", party)
    figures = {"outcome_rate": "Recorded outcome"} | _figures(view)
    figures["calibration_slope"] = "Calibration slope"
    known = [name for name in figures if any(pd.notna(row[f"{name}_low"]) for row in joined)]
    return DisplayTable(
        "group-intervals",
        f"How sure each group's measures by {view.name} are" + ", after joining" * view.paired,
        "95% intervals in percent, for these trained models. Calibration is the mean predicted "
        "risk less the recorded rate. A slope under 100 means that the risks are too extreme.",
        ["Group", *(figures[name] for name in known)],
        [[row["group"], *(interval(row, name) for name in known)] for row in joined if known],
    )
