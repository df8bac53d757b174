"""Tables of figures that carry a privacy budget's noise, each with its interval."""

from fedfair.base.table_rows import Row
from fedfair.data.rows import POOLED
from fedfair.report.sentences.noisy import net_benefits, quoted
from fedfair.report.tables.display_table import DisplayTable
from fedfair.report.text.words import measured, model_name
from fedfair.report.view import ReportView


def summary(view: ReportView) -> DisplayTable:
    """Each model's accuracy and usual gaps."""
    gaps = ["accuracy_gap"] if view.schema.classes else ["dp_gap", "eo_gap"]
    shown = [(a, gap) for a in view.experiment.data.sensitive for gap in gaps]

    def cell(model: str, attribute: str, name: str) -> str:
        rows = view.rows("performance", model=model, attribute=attribute)
        return quoted(rows[0] if rows else Row(), name)

    return DisplayTable(
        "summary",
        "Over all parties, with 95% intervals",
        "Accuracy in percent and gaps in points. Go by the intervals, which include the noise.",
        ["Model", "Accuracy", *(f"{view.word(a)} {view.short[gap]}" for a, gap in shown)],
        [
            [model_name(model), *(cell(model, *e) for e in [(view.attribute, "accuracy"), *shown])]
            for model in view.shortlist
        ],
    )


def served(view: ReportView) -> DisplayTable:
    """Each group's net benefit, calibration and sensitivity."""
    levels = {POOLED: view.level()} | {row.group: row for row in view.rows("groups")}

    def benefit(row: Row) -> str:
        value, low, high = (
            measured(row.measure, row[name], unit=False)
            for name in ("joined", "joined_low", "joined_high")
        )
        return f"{value} ({low} to {high})"

    return DisplayTable(
        "served",
        f"How each group by {view.name} is served",
        "With 95% intervals, which include the noise. Net benefit is in cases per 1,000 people: "
        "below 0, flagging nobody would do better. Calibration is the mean predicted risk less the "
        "recorded rate, in points. Sensitivity is in percent.",
        ["Group", "Net benefit", "Calibration", "Sensitivity"],
        [
            [
                "Everyone" if group == POOLED else group,
                benefit(row),
                *(quoted(levels[group], name) for name in ("calibration", "sensitivity")),
            ]
            for group, row in net_benefits(view).items()
        ],
    )
