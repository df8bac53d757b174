"""The strategies of a run, side by side."""

import pandas as pd

from fedfair.base.table_rows import marked
from fedfair.base.text import in_prose
from fedfair.data.rows import POOLED
from fedfair.report.sentences.sweeps import outside_budget
from fedfair.report.tables.display_table import DisplayTable
from fedfair.report.text.words import MISSING, model_name, points
from fedfair.report.view import ReportView


def strategies(view: ReportView) -> DisplayTable:
    """Each model's accuracy and gap, and the parties that it leaves with a wider gap than alone."""
    rows, chosen = view.compared(), set(marked(view.result.sweep, "chosen")["model"])
    others = [name for name in view.result.experiment.data.sensitive if name != view.attribute]
    elsewhere = [view.compared(name)["gap"] for name in others]
    variants, outside = view.experiment.variants, outside_budget(view)

    def line(model: str, row: pd.Series) -> list[str]:
        known = pd.notna(row.worst_gap)
        is_outside = model in variants and variants[model].family in outside
        mark = " (outside the budget)" if is_outside else " (chosen)"
        return [
            model_name(model) + mark * (model in chosen),
            points(row.accuracy),
            points(row.gap),
            f"{points(row.worst_gap)} ({row.worst_party})" if known else MISSING,
            f"{row.worse:.0f} ({row.clearly_worse:.0f})"
            if known and pd.notna(row.worse)
            else MISSING,
            *(points(gaps[model]) for gaps in elsewhere),
        ]

    return DisplayTable(
        "strategies",
        f"The {'scores' if view.result.experiment.score else 'strategies'} side by side, "
        f"by {view.name}",
        "The average party's accuracy and gap, in percent and points; both are pooled if no "
        "party has its own gap. Wider than alone counts parties by their own verdict on the "
        "gap, and in brackets those that are clearly so."
        + " A sweep's setting is chosen on validation rows."
        * bool(chosen),
        ["Model", "Accuracy", view.short[view.metric], "Widest party", "Wider than alone"]
        + [f"Gap by {view.word(name)}" for name in others],
        [line(model, row) for model, row in rows.iterrows() if model in view.shortlist]
        if _several(view)
        else [],
    )


def costs(view: ReportView) -> DisplayTable:
    """What each strategy does, needs, costs and shows the server. No attribute changes it."""
    variants = view.result.experiment.variants
    rows: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for model, about in view.result.manifest["strategies"].items():
        if view.result.experiment.score and model not in variants:
            continue
        needs = "Yes: a term by group" if about["uses_offsets"] else "No more than its inputs"
        aimed = in_prose(map(view.word, view.aimed(model))) or "No gap" * ("aimed" in about)
        cells = about.get("does", ""), aimed, needs, about["costs"], about["discloses"]
        rows.setdefault((variants[model].family if model in variants else model, cells), []).append(
            model
        )
    return DisplayTable(
        "costs",
        "What each strategy does, costs and discloses",
        "Some rules forbid treating people by their group when a prediction is made. A strategy "
        "that works in training alone adds no such step.",
        [
            "Strategy",
            "What it does",
            "Aimed at",
            "Needs the attribute to predict",
            "Costs",
            "The server sees",
        ],
        [[m[0] if len(m) == 1 else name, *cells] for (name, cells), m in rows.items()]
        if _several(view)
        else [],
        text_columns=6,
    )


def repairs(view: ReportView) -> DisplayTable:
    """For each party that asked for a repair, the bound on its gap and whether that was met."""
    return DisplayTable(
        "repairs",
        f"The parties that asked to narrow a gap by {view.name}",
        "In points. The bound is the party's budget, or else its gap when alone. It is enforced on "
        "the rows that the repair was fitted on; test rows differ from those by chance.",
        ["Model", "Party", "Gap", "Form", "Met in every seed", "Bound", "Fitted", "Tested"],
        [
            [
                *(row.model, row.party, view.short[row.metric], row.form),
                MISSING if pd.isna(row.met) else "yes" if row.met else "no",
                *map(points, (row.bound, row.fitted_gap, row.test_gap)),
            ]
            for row in view.table("repairs", model=None, metric=None).itertuples()
            if row.model in view.shortlist
        ],
        text_columns=5,
        name_columns=2,
    )


def _several(view: ReportView) -> bool:
    strategies = view.result.strategies
    return len(strategies) > 1 if view.result.experiment.score else strategies != ["fedavg"]


def group_cuts(view: ReportView) -> DisplayTable:
    """The threshold for each group at each party, with which a repair can be applied by hand."""
    return DisplayTable(
        "group-cuts",
        f"Each party's threshold for each group by {view.name}",
        "To use the repair, predict positive above these. Each is the mean over the folds' fits.",
        ["Model", "Party", "Group", "Threshold"],
        [
            [r.model, r.party, r.group, f"{r.threshold:.4g}"]
            for r in view.table("group_cuts", model=None).itertuples()
        ],
        text_columns=3,
        name_columns=2,
    )


def probes(view: ReportView) -> DisplayTable:
    """How well a new network can guess a person's group from each model's representation."""
    means = (
        view.table("probes", model=None)
        .groupby("model", sort=False)[["probe_auc", "collapse"]]
        .mean()
    )
    return DisplayTable(
        "probes",
        f"What the representation still reveals of the groups by {view.name}",
        "A new network is trained to guess the group from the representation, and tested on other "
        "rows: an AUC of 0.5 is chance. FADE's own discriminator is no evidence, as the model was "
        "trained to fool it. Collapse is the share of the parties' real differences in class that "
        "the predictions have lost; it is blank if they hardly differ.",
        ["Model", "Probe AUC", "Collapse"],
        [
            [model_name(model), *(MISSING if pd.isna(value) else f"{value:z.2f}" for value in row)]
            for model, row in means.iterrows()
        ],
    )


def by_group(view: ReportView) -> DisplayTable:
    """Where parties have no gaps of their own, as between domains, this is the comparison."""
    rates = view.table("groups", model=None, party=POOLED).pivot(
        index="model", columns="group", values="accuracy"
    )
    rates = rates.reindex(index=view.shortlist, columns=view.groups)
    return DisplayTable(
        "accuracy-by-group",
        f"Each model's accuracy by {view.name}",
        "In percent, over everyone's test rows.",
        ["Model", *rates.columns],
        [[model_name(m), *map(points, row)] for m, row in rates.iterrows()]
        if _several(view)
        else [],
    )
