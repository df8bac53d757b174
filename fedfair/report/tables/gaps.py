"""Tables of the verdicts on gaps: for the federation, for each party and at other thresholds."""

from fedfair.base.table_rows import Row
from fedfair.data.rows import POOLED
from fedfair.metrics.comparison import OVERALL
from fedfair.report.sentences.gaps import verdict_counts
from fedfair.report.tables.display_table import DisplayTable
from fedfair.report.tables.groups import interval
from fedfair.report.text.hidden import or_withheld
from fedfair.report.text.words import (
    MISSING,
    lowered,
    model_name,
    points,
    span,
)
from fedfair.report.view import ReportView

VERDICT_HEADER = ["Alone", "Joined", "Noise floor", "Benefit", "95% interval", "Detectable"]
VERDICT_READING = (
    "In points; accuracy and AUROC in percent. A positive benefit is good: more of those, or "
    "less gap. Of a gap, “worse” means only wider. The noise floor is the gap that a "
    "perfectly fair model would still show on these rows. Detectable is the smallest change that "
    "this audit would usually have seen."
)


def verdict_cells(row: Row) -> list[str]:
    """A row of `verdicts.csv` as cells: the verdict, and then those under VERDICT_HEADER."""
    levels = (points(value) for value in (row.standalone, row.joined, row.noise_floor))
    ends = or_withheld(span(row.low, row.high), row.low)
    benefit = points(row.benefit, True), ends, points(row.detectable)
    return [row.verdict, *levels, *benefit]


def verdicts(view: ReportView, rows: list[Row], title: str) -> DisplayTable:
    """One party's, or the federation's, verdict on each measure."""
    by_metric = {row.metric: row for row in rows}
    return DisplayTable(
        "verdicts",
        title,
        VERDICT_READING,
        ["Measure", "Verdict", *VERDICT_HEADER],
        [
            [name, *verdict_cells(by_metric[metric])]
            for metric, name in view.titles.items()
            if metric in by_metric
        ],
        text_columns=2,
    )


def gap_levels(view: ReportView, rows: list[Row], by: str = "metric") -> DisplayTable:
    """In place of verdicts, where there is no baseline: a row for each gap, or for each party."""
    by_party = by == "party"
    return DisplayTable(
        "parties" if by_party else "verdicts",
        _every_party(view) if by_party else f"Gaps by {view.name}",
        "In points. The noise floor is the gap that a perfectly fair model would still show on "
        "these rows.",
        ["Party" if by_party else "Measure", "Gap", "95% interval", "Noise floor"],
        [
            [
                r.party if by_party else view.titles[r.metric],
                MISSING if view.drowns(r["joined_low"], r["joined_high"]) else points(r.joined),
                interval(r, "joined"),
                points(r.noise_floor),
            ]
            for r in rows
            if r.metric in view.gaps
        ],
    )


def _every_party(view: ReportView) -> str:
    return f"Every party: {lowered(view.titles[view.metric])} by {view.name}"


def federation_gaps(view: ReportView, rows: list[Row]) -> DisplayTable:
    """The federation's `rows` of verdicts, as both the report and the card show them."""
    title = f"The federation's verdicts by {view.name}, over everyone's rows"
    return verdicts(view, rows, title) if view.paired else gap_levels(view, rows)


def tallies(view: ReportView) -> DisplayTable:
    """For each measure, how many parties are clearly worse, clearly better or unclear."""
    rows = [
        [name, model_name(model), *map(str, verdict_counts(found).values())]
        for metric, name in view.titles.items()
        for model in (view.model, *view.baselines[1:])
        if view.paired
        and metric in (*OVERALL, *view.gaps)
        and len(found := view.by_party("verdicts", model=model, metric=metric))
    ]
    return DisplayTable(
        "party-counts",
        f"How many parties have each verdict, by {view.name}",
        "Against training alone. Among many parties some look changed by chance, so “clearly” "
        "allows for that (Benjamini-Hochberg, 5%). A party's own page does not, and may call a "
        "change that is counted as unclear here.",
        ["Measure", "Model", "Clearly worse", "Clearly better", "Unclear", "Not estimable"],
        rows,
        text_columns=2,
        name_columns=2,
    )


def cuts(view: ReportView) -> DisplayTable:
    """The federation's verdict on the gap again, with other shares of people flagged."""
    return DisplayTable(
        "cuts",
        f"The {lowered(view.titles[view.metric])} by {view.name} at other thresholds",
        "The federation's verdict, in points. At each party, both models predict positive for the "
        "same share of people.",
        ["Predicted positive", "Verdict", "Alone", "Joined", "Benefit", "95% interval"],
        [
            [
                f"Top {r.share:.0%}",
                r.verdict,
                points(r.standalone),
                points(r.joined),
                points(r.benefit, True),
                span(r.low, r.high),
            ]
            for r in view.table("cuts", party=POOLED).itertuples()
        ],
        text_columns=2,
    )


def party_verdicts(view: ReportView) -> DisplayTable:
    """Each party's verdict on the gap, the most widened first; with no baseline, its gap."""
    column = "benefit" if view.paired else "joined"
    ordered = view.by_party("verdicts").sort_values(column, ascending=view.paired, kind="stable")
    rows = [row for party in ordered["party"] for row in view.rows("verdicts", party)]
    if not view.paired:
        return gap_levels(view, rows, "party")
    return DisplayTable(
        "parties",
        _every_party(view),
        "The most widened first. Each party's verdict uses its own 95% interval.",
        ["Party", "Verdict", *VERDICT_HEADER],
        [[row.party, *verdict_cells(row)] for row in rows],
        text_columns=2,
    )


def what_if(view: ReportView) -> DisplayTable:
    """What changed when the model was trained again without some parties."""
    found = view.table("what_if", party=POOLED, metric=None)
    return DisplayTable(
        "what-if",
        f"Retrained without some parties, by {view.name}",
        "The real change over everyone's test rows, those of the absent parties too, in points. "
        "Positive is good: more accuracy, or less gap.",
        ["Without", "Measure", "Verdict", "Benefit", "95% interval"],
        [
            [
                r.without,
                view.titles[r.metric],
                r.verdict,
                points(r.benefit, True),
                span(r.low, r.high),
            ]
            for r in found.itertuples()
        ],
        text_columns=3,
        name_columns=2,
    )
