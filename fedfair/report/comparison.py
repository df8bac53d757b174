"""The strategies of a run, side by side."""

import pandas as pd

from fedfair.report.focus import Focus
from fedfair.report.sheets import Sheet
from fedfair.report.words import MISSING, SHORT, model_name, points


def strategies(focus: Focus) -> Sheet:
    rows, chosen = focus.compared(), set(focus.result.sweep.query("chosen")["model"])
    others = [name for name in focus.result.experiment.data.sensitive if name != focus.attribute]
    elsewhere = [focus.compared(name)["gap"] for name in others]

    def line(model: str, row: pd.Series) -> list[str]:
        known = pd.notna(row.worst_gap)
        return [
            model_name(model) + " (chosen)" * (model in chosen),
            points(row.accuracy),
            points(row.gap),
            f"{points(row.worst_gap)} ({row.worst_party})" if known else MISSING,
            f"{row.worse:.0f} ({row.clearly_worse:.0f})"
            if known and pd.notna(row.worse)
            else MISSING,
            *(points(gaps[model]) for gaps in elsewhere),
        ]

    return Sheet(
        "strategies",
        "The strategies side by side",
        "The average party's accuracy and gap, in percent and points; the gap is pooled if no "
        "party has one of its own. Worse than alone counts parties by their own verdict, and in "
        "brackets those that are clearly so."
        + " A sweep's setting is chosen on validation rows."
        * bool(chosen),
        ["Model", "Accuracy", SHORT[focus.metric], "Worst party", "Worse than alone"]
        + [f"Gap by {name}" for name in others],
        [line(model, row) for model, row in rows.iterrows()] if _several(focus) else [],
    )


def costs(focus: Focus) -> Sheet:
    variants = focus.result.experiment.variants
    rows: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for model, about in focus.result.manifest["strategies"].items():
        needs = "Yes: an offset by group" if about["uses_offsets"] else "No more than its inputs"
        cells = needs, about["costs"], about["discloses"]
        rows.setdefault((variants[model].strategy, cells), []).append(model)
    return Sheet(
        "costs",
        "What each strategy costs and discloses",
        "Some rules forbid treating people by their group when a prediction is made. A strategy "
        "that works in training alone adds no such step.",
        ["Strategy", "Needs the attribute to predict", "Costs", "The server sees"],
        [[m[0] if len(m) == 1 else name, *cells] for (name, cells), m in rows.items()]
        if _several(focus)
        else [],
        text_columns=4,
    )


def _several(focus: Focus) -> bool:
    return focus.result.strategies != ["fedavg"]
