"""The report's tables, as text cells that HTML, LaTeX and the terminal each escape."""

from typing import NamedTuple

import pandas as pd

from fedfair.base.table_rows import Row
from fedfair.base.text import paragraph, printable
from fedfair.data.rows import POOLED
from fedfair.metrics.comparison import OVERALL
from fedfair.protocol.jobs import CENTRALIZED, STANDALONE
from fedfair.report.focus import Focus
from fedfair.report.hidden import or_withheld
from fedfair.report.sentences import verdict_counts
from fedfair.report.words import (
    MISSING,
    between,
    change,
    lowered,
    model_name,
    points,
    span,
)

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\N{MINUS SIGN}": "$-$",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{RIGHTWARDS ARROW}": r"$\to$",
    MISSING: "--",
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[*"},  # which `\\` would take as options
}


class Sheet(NamedTuple):
    name: str
    title: str
    reading: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # the rest are numbers
    bold: frozenset[tuple[int, int]] = frozenset()  # by row and column

    def latex(self) -> str:
        def line(cells: list[str], row: int = -1) -> str:
            texts = (printable(cell).translate(str.maketrans(_LATEX)) for cell in cells)
            return " & ".join(
                f"\\textbf{{{t}}}" if (row, at) in self.bold else t for at, t in enumerate(texts)
            )

        alignment = ("l" * self.text_columns).ljust(len(self.header), "r")
        body = "".join(f"{line(row, at)} \\\\\n" for at, row in enumerate(self.rows))
        return (
            f"% {line([self.title])}. Needs the booktabs package.\n% {line([self.reading])}\n"
            f"\\begin{{tabular}}{{{alignment}}}\n\\toprule\n{line(self.header)} \\\\\n"
            f"\\midrule\n{body}\\bottomrule\n\\end{{tabular}}\n"
        )


def summary(focus: Focus, spread: bool = True) -> Sheet:
    """The paper's Table 1: the mean over parties, and its deviation over seeds."""
    gaps = ["accuracy_gap"] if focus.schema.classes else ["dp_gap", "eo_gap"]
    overall = ["accuracy", "balanced_accuracy"] if focus.schema.classes else ["accuracy"]
    metrics = focus.table("metrics", model=None, attribute=None)
    metrics = metrics[(metrics["party"] == POOLED) == focus.only_pooled]
    means = metrics.groupby(["model", "attribute", "seed"])[overall + gaps].mean()
    attributes, trained = focus.result.experiment.data.sensitive, not focus.result.experiment.score
    spread = spread and trained and focus.result.experiment.seeds > 1
    shown = [*((attributes[0], m) for m in overall), *((a, g) for a in attributes for g in gaps)]

    compared = {(a, gap): focus.compared(a, gap) for a in attributes for gap in gaps}

    def cell(model: str, attribute: str, measure: str) -> str:
        values = means[measure].xs((model, attribute))
        if measure in gaps:
            level = compared[attribute, measure]["gap" if focus.only_pooled else "own_gap"][model]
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
            * (model == STANDALONE and focus.has_unlabelled),
            *(cell(model, a, m) for a, m in shown),
        ]
        for model in focus.shortlist
    ]
    if focus.has_unlabelled and not (trained or focus.only_pooled):  # so that like meets like
        there = [
            focus.levels(attribute=a).loc[sorted(focus.with_baseline), m]
            for a, m in shown
            if m != "balanced_accuracy"
        ]
        cells = [points(each.mean()) for each in there]
        cells[1:1] = [MISSING] * (len(shown) - len(cells))
        rows.insert(1, [f"{focus.model} (at those parties)", *cells])
    if trained and focus.paired and not focus.experiment.mode.offers("pooled rows"):
        rows.insert(1, [model_name(CENTRALIZED), "unavailable", *[MISSING] * (len(shown) - 1)])
    # An average over the few parties that can measure a gap must not pass for everyone's.
    measured = [
        focus.levels(attribute=a).get(m, focus.levels()["accuracy"]).drop(POOLED).count()
        for a, m in shown
    ]
    if min(measured) < len(focus.parties) and not focus.only_pooled:
        rows.append(["Parties averaged", *map(str, measured)])
    return Sheet(
        "summary",
        "Over everyone's test rows"
        if focus.only_pooled or len(focus.parties) == 1
        else "The average party",
        "Accuracy in percent and gaps in points"
        + (
            ". "
            if focus.only_pooled or len(focus.parties) == 1
            else ", each measured on the party's own test rows. The verdicts pool "
            "everyone's rows instead, and so can differ. "
        )
        + (
            "Balanced accuracy gives each class the same weight."
            if focus.schema.classes
            else "DP is demographic parity; EO, equalized odds."
        )
        + " After \N{PLUS-MINUS SIGN} comes the standard deviation over seeds." * spread,
        [
            "Model",
            *(
                focus.short[m] if m in overall else f"{focus.word(a)} {focus.short[m]}"
                for a, m in shown
            ),
        ],
        rows,
    )


VERDICT_HEADER = ["Alone", "Joined", "Noise floor", "Benefit", "95% interval", "Detectable"]
VERDICT_READING = (
    "In points; accuracy and AUROC in percent. A positive benefit is good: more of those, or "
    "less gap. Of a gap, “worse” means only wider. The noise floor is the gap that a "
    "perfectly fair model would still show on these rows. Detectable is the smallest change that "
    "this audit would usually have seen."
)


def verdict_cells(row: Row) -> list[str]:
    levels = (points(value) for value in (row.standalone, row.joined, row.noise_floor))
    ends = or_withheld(span(row.low, row.high), row.low)
    benefit = points(row.benefit, True), ends, points(row.detectable)
    return [row.verdict, *levels, *benefit]


def verdicts(focus: Focus, rows: list[Row], title: str) -> Sheet:
    """One party's, or the federation's, verdict on each measure."""
    by_metric = {row.metric: row for row in rows}
    return Sheet(
        "verdicts",
        title,
        VERDICT_READING,
        ["Measure", "Verdict", *VERDICT_HEADER],
        [
            [name, *verdict_cells(by_metric[metric])]
            for metric, name in focus.titles.items()
            if metric in by_metric
        ],
        text_columns=2,
    )


def gap_levels(focus: Focus, rows: list[Row], by: str = "metric") -> Sheet:
    """In place of verdicts, where there is no baseline: a row for each gap, or for each party."""
    by_party = by == "party"
    return Sheet(
        "parties" if by_party else "verdicts",
        f"Every party: {lowered(focus.titles[focus.metric])}"
        if by_party
        else f"Gaps by {focus.name}",
        "In points. The noise floor is the gap that a perfectly fair model would still show on "
        "these rows.",
        ["Party" if by_party else "Measure", "Gap", "95% interval", "Noise floor"],
        [
            [
                r.party if by_party else focus.titles[r.metric],
                MISSING if focus.drowns(r["joined_low"], r["joined_high"]) else points(r.joined),
                interval(r, "joined"),
                points(r.noise_floor),
            ]
            for r in rows
            if r.metric in focus.gaps
        ],
    )


def tallies(focus: Focus) -> Sheet:
    rows = [
        [name, model_name(model), *map(str, verdict_counts(found).values())]
        for metric, name in focus.titles.items()
        for model in (focus.model, *focus.baselines[1:])
        if focus.paired
        and metric in (*OVERALL, *focus.gaps)
        and len(found := focus.by_party("verdicts", model=model, metric=metric))
    ]
    return Sheet(
        "party-counts",
        "Parties by verdict",
        "Against training alone. Among many parties some look changed by chance, so “clearly” "
        "allows for that (Benjamini-Hochberg, 5%). A party's own page does not, and may call a "
        "change that is counted as unclear here.",
        ["Measure", "Model", "Clearly worse", "Clearly better", "Unclear", "Not estimable"],
        rows,
        text_columns=2,
    )


def _figures(focus: Focus) -> dict[str, str]:
    """Headings, by column of the groups table. Specificity says what false positives would."""
    found = {name: said[1] for gap in focus.gaps for name, said in focus.figures[gap].items()}
    return {
        name: said
        for name, said in found.items()
        if name != "false_positive_rate" or "specificity" not in found
    }


NOISY_ROWS = (
    "In percent, with noise: the next table has their intervals. The share predicted positive is "
    "of all rows, and the other figures are of those that were tested."
)


def group_rates(focus: Focus, party: str = POOLED) -> Sheet:
    figures, (before, after) = _figures(focus), focus.groups_beside_alone(party)
    alone, some = {row.group: row for row in before}, party == POOLED and focus.has_unlabelled

    def cell(row: Row, name: str) -> str:
        if focus.drowns(row[f"{name}_low"], row[f"{name}_high"]):
            return MISSING
        both = change(alone.get(row.group, Row())[name], row[name])
        return or_withheld(both if alone else points(row[name]), row[name])

    rows = [[row.group, f"{row.rows:,}", *(cell(row, name) for name in figures)] for row in after]
    return Sheet(
        "groups",
        "Each group's own figures" + ", alone and then joined" * bool(alone),
        paragraph(
            "In percent, at the parties that have a model of their own."
            if alone and some
            else NOISY_ROWS
            if focus.noisy
            else "In percent, over all test rows.",
            "The rows leave out the people who were lost." * bool(focus.experiment.data.time),
            "A gap can widen while every group gains." * bool(alone),
            "A figure is left out where it rests on too few rows.",
        ),
        ["Group", "Rows, about" if focus.noisy else "Rows tested", *figures.values()],
        rows,
    )


def interval(row: Row, figure: str) -> str:
    """The cell for that figure's interval."""
    low, high = row[f"{figure}_low"], row[f"{figure}_high"]
    return or_withheld(between(low, high), low, high)


def group_intervals(focus: Focus, party: str = POOLED) -> Sheet:
    joined = focus.rows("groups", party)
    figures = {"outcome_rate": "Recorded outcome"} | _figures(focus)
    figures["calibration_slope"] = "Calibration slope"
    known = [name for name in figures if any(pd.notna(row[f"{name}_low"]) for row in joined)]
    return Sheet(
        "group-intervals",
        "How sure each group's figures are" + ", after joining" * focus.paired,
        "95% intervals in percent, for these trained models. Calibration is the mean predicted "
        "risk less the recorded rate. A slope under 100 means that the risks are too extreme.",
        ["Group", *(figures[name] for name in known)],
        [[row["group"], *(interval(row, name) for name in known)] for row in joined if known],
    )


def cuts(focus: Focus) -> Sheet:
    return Sheet(
        "cuts",
        "The federation's verdict at other cuts",
        "In points. At each party, both models predict positive for the same share of people.",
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
            for r in focus.table("cuts", party=POOLED).itertuples()
        ],
        text_columns=2,
    )


def party_verdicts(focus: Focus) -> Sheet:
    column = "benefit" if focus.paired else "joined"
    ordered = focus.by_party("verdicts").sort_values(column, ascending=focus.paired, kind="stable")
    rows = [row for party in ordered["party"] for row in focus.rows("verdicts", party)]
    if not focus.paired:
        return gap_levels(focus, rows, "party")
    return Sheet(
        "parties",
        f"Every party: {lowered(focus.titles[focus.metric])}",
        "The most widened first. Each party's verdict uses its own 95% interval.",
        ["Party", "Verdict", *VERDICT_HEADER],
        [[row.party, *verdict_cells(row)] for row in rows],
        text_columns=2,
    )


def what_if(focus: Focus) -> Sheet:
    found = focus.table("what_if", party=POOLED, metric=None)
    return Sheet(
        "what-if",
        "Retrained without some parties",
        "The real change over everyone's test rows, those of the absent parties too, in points. "
        "Positive is good: more accuracy, or less gap.",
        ["Without", "Measure", "Verdict", "Benefit", "95% interval"],
        [
            [
                r.without,
                focus.titles[r.metric],
                r.verdict,
                points(r.benefit, True),
                span(r.low, r.high),
            ]
            for r in found.itertuples()
        ],
        text_columns=3,
    )
