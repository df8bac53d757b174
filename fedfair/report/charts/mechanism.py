"""Through which inputs and parameters?"""

import numpy as np
import pandas as pd

from fedfair.protocol.jobs import STANDALONE
from fedfair.report.charts import chart
from fedfair.report.charts.chart import PANEL, Chart, layer, number, panel
from fedfair.report.charts.rounds import extremes
from fedfair.report.text.words import model_name
from fedfair.report.view import ReportView

MOST_COLUMNS = 12
ATTRIBUTION = "Attribution (points)"


def _present(view: ReportView, rows: pd.DataFrame) -> dict[str, int]:
    """The largest groups that these rows have, each with its usual colour."""
    return {g: at for at, g in enumerate(view.groups[: chart.MOST_GROUPS]) if g in {*rows["group"]}}


def direct_effect(view: ReportView) -> Chart | None:
    """How far the attribute itself moves predictions, at the party with the widest gap alone."""
    party, share = next(iter(view.extremes), None), "Share of the group (%)"
    table = view.table("attribution_spread", model=None, party=party)
    table = table[table["model"].isin([*view.baselines, view.model])]
    if party is None or not (present := _present(view, table)):
        return None
    table = table[table["group"].isin(present)]
    shares = 100 * table["rows"] / table.groupby(["model", "group"])["rows"].transform("sum")
    rows = pd.DataFrame({PANEL: table["model"].map(model_name), "Group": table["group"]})
    rows = rows.assign(**{ATTRIBUTION: 100 * table["attribution"], share: shares})
    x = number(ATTRIBUTION, domain=chart.extent(rows[ATTRIBUTION]), padding=10)
    y, looks = (
        number(share, domain=[0, float(shares.max())]),
        chart.kinds("Group", present, "shape"),
    )
    stems = layer(
        {"type": "rule", "opacity": 0.5},
        x=x,
        y=y,
        y2={"datum": 0},
        stroke=looks["color"] | {"legend": None},
    )
    return Chart(
        f"How much {view.name} itself moves a prediction at {party}",
        "The part of each person's predicted probability that Integrated Gradients assigns to the "
        "attribute, at the party whose gap alone is widest. Groups on opposite sides of zero are "
        "treated differently for the attribute itself.",
        rows,
        [
            panel(stems, layer("point", x=x, y=y, **looks), of=each, height=180)
            for each in rows[PANEL].unique()
        ],
    )


def all_inputs(view: ReportView) -> Chart | None:
    """How far each input moves each group's predictions, at the two most different parties."""
    table, titles = view.table("attributions", model=None).dropna(subset="mean"), extremes(view)
    sizes = view.table("attributions").groupby("column")["mean_absolute"].mean().dropna()
    columns = list(sizes.astype(float).nlargest(MOST_COLUMNS).index)
    table = table[table["party"].isin(titles) & table["model"].isin([STANDALONE, view.model])]
    if view.summed or len(columns) < 2 or not (present := _present(view, table)):
        return None
    table = table[table["group"].isin(present) & table["column"].isin(columns)]
    table = table.iloc[np.argsort(table["column"].map(columns.index).to_numpy(), kind="stable")]
    whose = table["party"].map(chart.short) + np.where(
        table["model"] == STANDALONE, ", alone", ", joined"
    )
    rows = pd.DataFrame(
        {PANEL: whose, "Input": table["column"].map(view.word), "Group": table["group"]}
    )
    rows[ATTRIBUTION] = 100 * table["mean"]
    x = number(
        ATTRIBUTION,
        f"Mean {ATTRIBUTION.lower()}",
        domain=chart.extent(rows[ATTRIBUTION]),
        nice=True,
    )
    dots = layer("point", x=x, y=chart.names("Input"), **chart.kinds("Group", present, "shape"))
    return Chart(
        "What each input contributes, by group",
        "At the parties whose gaps alone are the widest and the narrowest. An input whose marks "
        "lie apart is one through which the groups' predictions differ.",
        rows,
        [
            panel(chart.rule_at(x=0), dots, of=each, height=20 * len(columns))
            for each in sorted({*whose})
        ],
    )


def proxies(view: ReportView) -> Chart | None:
    """The inputs that add most to the difference between two groups' predicted risks."""
    if len(table := view.table("proxies")) < 2:
        return None
    table = table.loc[table["contribution"].abs().nlargest(MOST_COLUMNS).index]
    table, value = table.sort_values("contribution", ascending=False), "Contribution (points)"
    kinds = np.where(table["column"].isin(view.columns), "the attribute itself", "another input")
    rows = pd.DataFrame(
        {
            "Input": table["column"].map(view.word),
            "Kind": kinds,
            value: 100 * table["contribution"],
        }
    )
    looks = (
        chart.kinds("Kind", ["another input", "the attribute itself"]) if len({*kinds}) > 1 else {}
    )
    higher, lower = table.iloc[0][["higher", "lower"]]
    return Chart(
        "Which inputs carry the gap" if view.columns else f"The proxies for {view.name}",
        f"A bar to the right is an input that raises the predicted probability for {higher} above "
        f"that for {lower}, within the average party.",
        rows,
        [
            panel(
                layer("bar", x=number(value, zero=True), y=chart.names("Input"), **looks),
                height=chart.tall(len(rows)),
            )
        ],
    )


def scaling(view: ReportView) -> Chart | None:
    """Accuracy and gaps as the weights that read the attribute are scaled, beside a control."""
    table = view.table("scaling").dropna(subset=view.metric)
    if table["factor"].nunique() < 3:
        return None
    measures = list(dict.fromkeys(["accuracy", "dp_gap", "eo_gap", view.metric]))
    means = (
        100 * table.groupby(["parameters", "factor"], sort=False)[measures].mean().stack().dropna()
    )
    rows = means.rename_axis(["Weights", "Factor", PANEL]).reset_index(name="Value")
    lines = {"sensitive": f"on {chart.short(view.name)}", "other": "all others"}
    rows = rows.assign(Weights=rows["Weights"].map(lines), **{PANEL: rows[PANEL].map(view.short)})
    x = {
        "field": "Factor",
        "type": "ordinal",
        "title": "Factor (1 is as trained)",
        "axis": {"labelAngle": 0},
    }
    marks = chart.lines(
        x, number("Value", "Percent, or points"), "Weights", [*lines.values()], size=20
    )
    return Chart(
        "Scaling a few weights of the final model",
        "The average party's figures, seed by seed and then averaged, with some first-layer "
        "weights multiplied. If the gap follows the weights on the attribute while accuracy "
        "holds, the bias lives in them. The other weights are the control.",
        rows[[PANEL, "Weights", "Factor", "Value"]],
        [panel(*marks, of=each, height=180) for each in rows[PANEL].unique()],
    )
