"""A sweep's chosen models as a paper's table, and the paired intervals between them."""

import pandas as pd

from fedfair.base.text import paragraph
from fedfair.metrics.comparison import OVERALL
from fedfair.protocol.jobs import CENTRALIZED, STANDALONE
from fedfair.report.sentences.sweeps import chosen_names, outside_budget
from fedfair.report.tables.display_table import DisplayTable
from fedfair.report.text.words import MISSING, between, lowered, points, span
from fedfair.report.view import ReportView

SHOWN = (*OVERALL, "dp_gap", "eo_gap", "accuracy_gap")


def leaderboard(view: ReportView, condition: str = "") -> DisplayTable:
    """A row for each method, at the settings that were chosen for it on validation rows.

    `condition` picks one of a grid's conditions, such as a way to split rows among parties.
    """
    table, pairs = (
        view.table(name, model=None, metric=None, condition=condition)
        for name in ("leaderboard", "contrasts")
    )
    if table.empty:
        return DisplayTable("leaderboard", "", "", [], [])
    measures = [each for each in dict.fromkeys([*SHOWN, view.metric]) if each in {*table["metric"]}]
    cells, strategies = table.set_index(["strategy", "metric"]), list(table["strategy"].unique())
    leading = table[table["metric"] == view.metric].set_index("strategy").reindex(strategies)
    names, outside = _names(view, condition), outside_budget(view, condition)
    eligible = table[~table["strategy"].isin(outside)]

    def line(strategy: str) -> list[str]:
        own = cells.loc[strategy].reindex(measures)
        worst, worse = leading.loc[strategy, ["worst_gap", "worse"]]
        return [
            names[strategy],
            *(
                MISSING if pd.isna(r.level) else f"{points(r.level)} ({between(r.low, r.high)})"
                for r in own.itertuples()
            ),
            points(worst),
            MISSING if pd.isna(worse) else f"{worse:.3g}",
        ]

    return DisplayTable(
        "leaderboard",
        f"The methods by {view.name}, over everyone's rows" + f", at {condition}" * bool(condition),
        paragraph(
            "In percent and points, with 95% intervals. Each method is shown by its one model, or "
            "by the one that validation rows chose. In bold are the best federated method, and "
            "those that it does not clearly beat on the same rows. “Worse than alone” counts the "
            "parties whose own gap is wider, without allowing for testing many of them.",
            "A method that is outside the accuracy budget is shown by its most accurate model, and "
            "is never in bold." * bool(outside),
        ),
        [
            "Model",
            *(view.short.get(m, view.titles[m]) for m in measures),
            f"Worst party's {view.short[view.metric]}",
            "Worse than alone",
        ],
        [line(each) for each in strategies],
        bold=frozenset(
            (strategies.index(each), 1 + at)
            for at, metric in enumerate(measures)
            for each in _unbeaten(eligible, pairs, metric)
        ),
    )


def _names(view: ReportView, condition: str) -> dict[str, str]:
    """By strategy, its chosen model's name, with a warning if that is not accurate enough."""
    outside = outside_budget(view, condition)
    return {
        strategy: name + ", outside the budget" * (strategy in outside)
        for strategy, name in chosen_names(view, condition).items()
    }


def _unbeaten(table: pd.DataFrame, pairs: pd.DataFrame, metric: str) -> set[str]:
    rows = table[(table["metric"] == metric) & ~table["model"].isin([STANDALONE, CENTRALIZED])]
    if len(rows) < 2:
        return set()
    levels = rows.set_index("strategy")["level"]
    best, own = (
        levels.idxmax() if metric in OVERALL else levels.idxmin(),
        pairs[pairs["metric"] == metric],
    )
    beaten = {*own.loc[(own["first"] == best) & (own["verdict"] == "worse"), "second"]}
    return (
        {*levels.index}
        - beaten
        - {*own.loc[(own["second"] == best) & (own["verdict"] == "better"), "first"]}
    )


def contrasts(view: ReportView, condition: str = "") -> DisplayTable:
    """For each pair of methods, how much the second narrows the gap and raises accuracy."""
    gaps, accuracies = (
        view.table("contrasts", metric=m, condition=condition) for m in (view.metric, "accuracy")
    )
    rows, names = [], _names(view, condition)
    for gap, accuracy in zip(gaps.itertuples(), accuracies.itertuples(), strict=True):
        if CENTRALIZED not in (gap.first, gap.second) and pd.notna(gap.benefit):
            first, second = names[gap.first], names[gap.second]
            narrower = {"better": second, "worse": first}.get(gap.verdict, "neither, clearly")
            figures = (
                f"{points(each.benefit, True)} ({span(each.low, each.high)})"
                for each in (gap, accuracy)
            )
            rows.append([first, second, narrower, *figures])
    return DisplayTable(
        "contrasts",
        f"Each pair of methods: {lowered(view.titles[view.metric])} by {view.name}",
        "In points, with 95% intervals that are paired on the same test rows. Above zero, the "
        "second is the better. They do not allow for comparing many pairs.",
        ["First", "Second", "Fairer", "Gap narrowed by", "Accuracy gained"],
        rows,
        text_columns=3,
        name_columns=2,
    )
