"""The report's tables, as text cells that HTML, LaTeX and the terminal each escape."""

from typing import NamedTuple

import pandas as pd

from fedfair.data.rows import POOLED
from fedfair.jobs import CENTRALIZED, STANDALONE
from fedfair.metrics import ACCURACY, RATES
from fedfair.report.answers import verdict_counts
from fedfair.report.focus import Focus
from fedfair.report.words import (
    METRICS,
    MISSING,
    SHORT,
    change,
    model_name,
    points,
    printable,
    span,
)
from fedfair.stats.sources import MIN_PARTIES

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

    def latex(self) -> str:
        def line(cells: list[str]) -> str:
            return " & ".join(printable(cell).translate(str.maketrans(_LATEX)) for cell in cells)

        alignment = ("l" * self.text_columns).ljust(len(self.header), "r")
        body = "".join(f"{line(row)} \\\\\n" for row in self.rows)
        return (
            f"% {line([self.title])}. Needs the booktabs package.\n"
            f"\\begin{{tabular}}{{{alignment}}}\n\\toprule\n{line(self.header)} \\\\\n"
            f"\\midrule\n{body}\\bottomrule\n\\end{{tabular}}\n"
        )


def summary(focus: Focus, spread: bool = True) -> Sheet:
    """The paper's Table 1: the mean over parties, then its mean and deviation over seeds."""
    gaps = ["accuracy_gap"] if focus.schema.classes else ["dp_gap", "eo_gap"]
    overall = ["accuracy", "balanced_accuracy"] if focus.schema.classes else ["accuracy"]
    metrics = focus.table("metrics", model=None, attribute=None)
    metrics = metrics[(metrics["party"] == POOLED) == focus.only_pooled]
    means = metrics.groupby(["model", "attribute", "seed"])[overall + gaps].mean()
    attributes = focus.result.experiment.data.sensitive
    shown = [*((attributes[0], m) for m in overall), *((a, g) for a in attributes for g in gaps)]

    def cell(values: pd.Series) -> str:
        deviation = f" \N{PLUS-MINUS SIGN}{points(values.std())}"
        return points(values.mean()) + (deviation if spread and values.count() > 1 else "")

    rows = [
        [
            model_name(model) + " (labelled only)" * (model == STANDALONE and focus.has_unlabelled),
            *(cell(means[m].xs((model, a))) for a, m in shown),
        ]
        for model in focus.result.models
    ]
    if focus.result.experiment.silos:
        rows.insert(1, [model_name(CENTRALIZED), "unavailable", *[MISSING] * (len(shown) - 1)])
    # An average over the few parties that can measure a gap must not pass for everyone's.
    measured = [
        focus.by_party("metrics", attribute=a).dropna(subset=m)["party"].nunique() for a, m in shown
    ]
    if min(measured) < len(focus.parties) and not focus.only_pooled:
        rows.append(["Parties averaged", *map(str, measured)])
    return Sheet(
        "summary",
        "Over everyone's test rows" if focus.only_pooled else "The average party",
        "Accuracy in percent and gaps in points"
        + (
            ". "
            if focus.only_pooled
            else ", each measured on the party's own test rows. The verdicts pool "
            "everyone's rows instead, and so can differ. "
        )
        + (
            "Balanced accuracy gives each class the same weight."
            if focus.schema.classes
            else "DP is demographic parity; EO, equalized odds."
        )
        + " After \N{PLUS-MINUS SIGN} comes the standard deviation over seeds."
        * (focus.result.experiment.seeds > 1),
        ["Model", *(SHORT[m] if m in overall else f"{a} {SHORT[m]}" for a, m in shown)],
        rows,
    )


RATE_HEADER = ["Favoured", "Rightly favoured", "Wrongly favoured", "Accuracy"]
VERDICT_HEADER = ["Alone", "Joined", "Noise floor", "Benefit", "95% interval", "Detectable"]
VERDICT_READING = (
    "In points; accuracy in percent. A positive benefit is good: more accuracy, or less gap. "
    "The noise floor is the gap that a perfectly fair model would still show on these rows. "
    "Detectable is the smallest change that this audit would usually have seen."
)


def verdict_cells(row: pd.Series) -> list[str]:
    levels = (points(value) for value in (row.standalone, row.joined, row.noise_floor))
    interval = points(row.benefit, True), span(row.low, row.high), points(row.detectable)
    return [row.verdict, *levels, *interval]


def verdicts(rows: pd.DataFrame, title: str) -> Sheet:
    """One party's, or the federation's, verdict on each measure."""
    by_metric = rows.set_index("metric")
    return Sheet(
        "verdicts",
        title,
        VERDICT_READING,
        ["Measure", "Verdict", *VERDICT_HEADER],
        [
            [name, *verdict_cells(by_metric.loc[metric])]
            for metric, name in METRICS.items()
            if metric in by_metric.index
        ],
        text_columns=2,
    )


def tallies(focus: Focus) -> Sheet:
    rows = [
        [name, model_name(model), *map(str, verdict_counts(found).values())]
        for metric, name in METRICS.items()
        for model in (focus.model, *focus.baselines[1:])
        if metric in ("accuracy", *focus.gaps)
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


def group_rates(focus: Focus, alone: pd.DataFrame, joined: pd.DataFrame) -> Sheet:
    rates = RATES[ACCURACY:] if focus.schema.classes else RATES
    before = alone.set_index("group").reindex(joined["group"])
    rows = [
        [
            row["group"],
            f"{row['rows']:,}",
            *(change(was[rate], row[rate]) for rate in rates),
        ]
        for was, row in zip(before.to_dict("records"), joined.to_dict("records"), strict=True)
    ]
    return Sheet(
        "groups",
        "Each group's own rates, alone and then joined",
        "In percent, over the test rows of all seeds. "
        + (
            "“Favoured” is the share given the favourable prediction; “rightly” counts among those "
            "whose recorded outcome is favourable, and “wrongly” among the rest. "
        )
        * (not focus.schema.classes)
        + "A gap can widen while every group gains. Rows are left out where a party has too few "
        "of their kind to report.",
        ["Group", "Rows tested", *RATE_HEADER[-len(rates) :]],
        rows,
    )


def party_verdicts(focus: Focus) -> Sheet:
    rows = focus.by_party("verdicts").sort_values("benefit", kind="stable")
    return Sheet(
        "parties",
        f"Every party: {METRICS[focus.metric].lower()}",
        "Most harmed first. Each party's verdict uses its own 95% interval.",
        ["Party", "Verdict", *VERDICT_HEADER],
        [[row.party, *verdict_cells(row)] for _, row in rows.iterrows()],
        text_columns=2,
    )


def sources(focus: Focus, most: int = 10) -> Sheet:
    ranked = focus.sources[focus.sources["influence"] < 0]
    rows = [
        [
            row.party,
            MISSING if pd.isna(row.flagged) else "yes" if row.flagged else "no",
            points(row.influence / focus.rounds, True, 3),
            span(row.low / focus.rounds, row.high / focus.rounds, 3),
        ]
        for row in ranked[(ranked.index < most) | ranked["flagged"].fillna(False)].itertuples()
    ]
    return Sheet(
        "sources",
        f"The updates that widened the gap most{focus.approximate}",
        "In points per round, averaged over all parties. The interval covers the luck of training "
        "only, so it can miss zero by chance. “Stands out” is the test: it compares parties, "
        f"allows for their size, and needs {MIN_PARTIES} of them.",
        ["Updates from", "Stands out", f"Influence{focus.approximate}", "95% interval"],
        rows,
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
            [r.without, METRICS[r.metric], r.verdict, points(r.benefit, True), span(r.low, r.high)]
            for r in found.itertuples()
        ],
        text_columns=3,
    )
