"""How did joining change each party's gap?"""

import numpy as np
import pandas as pd

from fedfair.base.text import counted, paragraph
from fedfair.protocol.jobs import MIN_PARTIES_TO_CORRELATE, STANDALONE
from fedfair.report.charts import chart
from fedfair.report.charts.chart import PANEL, Chart, Spec, layer, number, panel
from fedfair.report.text.words import lowered, model_name
from fedfair.report.view import ReportView, clear_verdicts

BENEFIT = "Benefit (points)"
LOOKS = {
    "clearly wider": (chart.VERMILION, "triangle-left"),
    "possibly wider": (chart.ORANGE, "diamond"),
    "unclear": (chart.GREY, "circle"),
    "possibly narrower": (chart.SKY, "square"),
    "clearly narrower": (chart.BLUE, "triangle-right"),
}


def findings(verdicts: pd.DataFrame) -> pd.Series:
    """Each party's verdict as one of LOOKS."""
    own = verdicts["verdict"]
    said = own.map({"worse": "wider", "better": "narrower"}).astype(object)
    sure = pd.Series(
        np.where(own == clear_verdicts(verdicts), "clearly ", "possibly "), own.index, object
    )
    return (sure + said).fillna(own)


def benefit_panel(parties: int, present: list[str]) -> Spec:
    """A dot and an interval for each of so many parties. `present` lists the legend's LOOKS."""
    looks = chart.kinds("Finding", present, "shape")
    for channel, own in zip(
        looks.values(), zip(*map(LOOKS.get, present), strict=True), strict=True
    ):
        channel["scale"]["range"] = list(own)
    value = number(BENEFIT, [BENEFIT, "← wider · narrower →"], zero=True)
    marks = chart.whiskers(chart.names("Party", parties), value, **looks)
    return panel(chart.rule_at(x=0), *marks, height=chart.tall(parties))


def by_party(view: ReportView) -> Chart | None:
    """How much joining narrowed or widened each party's gap, the most widened first."""
    rows = view.by_party("verdicts").dropna(subset="benefit").sort_values("benefit", kind="stable")
    if rows.empty:
        return None
    table = pd.DataFrame({"Party": rows["party"], "Finding": findings(rows)})
    table[[BENEFIT, "Low", "High"]] = 100 * rows[["benefit", "low", "high"]]
    unjudged, present = (
        len(view.parties) - len(rows),
        [k for k in LOOKS if k in {*table["Finding"]}],
    )
    return Chart(
        f"What joining did to each party's {lowered(view.titles[view.metric])} by {view.name}",
        paragraph(
            "Left of the line, the gap is wider than when the party trains alone. Whiskers are 95% "
            "intervals.",
            "“Possibly” is a change by the party's own interval that, with several parties "
            "tested, could be chance." * any(each.startswith("possibly") for each in present),
            f"Not shown: {counted(unjudged, 'party', 'parties')} that cannot be judged."
            * (unjudged > 0),
        ),
        table,
        [benefit_panel(len(rows), present)],
    )


def gap_panel(parties: int) -> Spec:
    """A dot and an interval for the gap at each of so many parties."""
    marks = chart.whiskers(chart.names("Party", parties), number("Gap (points)", zero=True))
    return panel(*marks, height=chart.tall(parties))


def gap_by_party(view: ReportView) -> Chart | None:
    """Where there is no baseline, and so no benefit."""
    rows = view.by_party("verdicts").dropna(subset="joined")
    if view.paired or len(rows) < 2:
        return None
    rows = rows.sort_values("joined", ascending=False, kind="stable")
    table = pd.DataFrame({"Party": rows["party"]})
    table[["Gap (points)", "Low", "High"]] = 100 * rows[["joined", "joined_low", "joined_high"]]
    return Chart(
        f"Each party's {lowered(view.titles[view.metric])} by {view.name}",
        "Whiskers are 95% intervals. One that reaches zero could be noise.",
        table,
        [gap_panel(len(rows))],
    )


def spread(view: ReportView) -> Chart | None:
    """Each party's benefit as a dot, in a panel for accuracy and one for each main gap."""
    models, measures = (
        [view.model, *view.baselines[1:]],
        ["accuracy", "dp_gap", "eo_gap", view.metric],
    )
    rows = view.by_party("verdicts", model=None, metric=None).dropna(subset="benefit")
    rows = rows[rows["model"].isin(models) & rows["metric"].isin(measures)]
    rows = rows[rows.groupby("metric")["party"].transform("nunique") >= MIN_PARTIES_TO_CORRELATE]
    if rows.empty:
        return None
    table = pd.DataFrame(
        {PANEL: rows["metric"].map(view.short), "Model": rows["model"].map(model_name)}
    )
    table = table.assign(Party=rows["party"], **{BENEFIT: 100 * rows["benefit"]})
    table["_jitter"] = np.random.default_rng(0).random(len(table))
    x, y = number(BENEFIT, zero=True), chart.names("Model")
    dots = layer(
        {"type": "point", "size": 30, "opacity": 0.6},
        x=x,
        y=y,
        yOffset=number("_jitter", domain=[-0.3, 1.3]),
    )
    mean = layer(
        {"type": "tick", "thickness": 3, "color": chart.VERMILION, "aria": False},
        x=x | {"aggregate": "mean"},
        y=y,
    )
    return Chart(
        "The spread of benefit over parties",
        paragraph(
            (
                "A dot is a party and the bar is their mean. Right of zero is better than "
                "training alone."
            ),
            "A clear difference between the two rows comes from how the model was trained, since "
            "both learn from the same data." * (table["Model"].nunique() > 1),
        ),
        table,
        [
            panel(chart.rule_at(x=0), dots, mean, of=each, height=110)
            for each in table[PANEL].unique()
        ],
    )


def against_bias(view: ReportView) -> Chart | None:
    """Each party's benefit against its gap alone, to show whether fairer parties lose most."""
    if len(view.bias) < MIN_PARTIES_TO_CORRELATE or view.summed or view.result.experiment.score:
        return None
    bias, joined = 100 * view.bias, 100 * view.levels()[view.metric].reindex(view.bias.index)
    alone, apart, r_apart = (
        "Gap alone (points)",
        view.table("disjoint"),
        view.correlation("benefit_disjoint"),
    )
    frames = {
        chart.with_r("Same rows", view.correlation("benefit")): {
            alone: bias,
            BENEFIT: bias - joined,
        },
        chart.with_r("Both gaps", view.correlation("joined_gap")): {
            alone: bias,
            "Gap joined (points)": joined,
        },
    }
    same, both = frames
    dots = layer("point", x=number(alone), y=number(BENEFIT))
    diagonal = layer(
        {"type": "line", "color": chart.GREY, "strokeWidth": 1},
        x=number(alone),
        y=number(alone, "Gap joined (points)"),
    )
    panels = [panel(chart.rule_at(y=0), dots, of=same)]
    if separate := pd.notna(r_apart):
        apart = 100 * apart.set_index("party")[["bias", "benefit"]].dropna()
        frames[title := chart.with_r("Separate rows", r_apart)] = {
            alone: apart["bias"],
            BENEFIT: apart["benefit"],
        }
        panels.append(panel(chart.rule_at(y=0), dots, of=title))
    panels.append(
        panel(diagonal, layer("point", x=number(alone), y=number("Gap joined (points)")), of=both)
    )
    table = pd.concat(
        {name: pd.DataFrame(each) for name, each in frames.items()}, names=[PANEL, "Party"]
    )
    return Chart(
        "Do the less biased parties lose most?",
        paragraph(
            "A rising trend says yes. But the first panel, the published form, has the gap alone "
            "in both axes, so noise by itself makes it rise.",
            "Trust the second, where the axes share no training or test row (a dot is a party "
            "and seed; each r is a mean over seeds)." * separate,
            "In the last, parties above the diagonal lost.",
        ),
        table.reset_index(),
        panels,
    )


def across_attributes(view: ReportView) -> Chart | None:
    """Each party's gap alone by the first attribute, against its gap by up to three others."""
    first, *others = view.result.experiment.data.sensitive
    both = {
        view.word(name): pd.DataFrame(
            {"This gap": view.bias, "That gap": view.levels(STANDALONE, name)[view.metric]}
        ).dropna()
        for name in others[:3]
        if view.attribute == first and len(view.bias)
    }
    if not (
        both := {
            name: 100 * each for name, each in both.items() if len(each) >= MIN_PARTIES_TO_CORRELATE
        }
    ):
        return None
    x = number("This gap", f"Gap alone by {chart.short(view.name)} (points)")
    return Chart(
        "Do parties face the same problem?",
        "A dot is a party. Where the dots do not line up, parties differ in which attribute "
        "matters to them, and a remedy for one attribute may not serve all.",
        pd.concat(both, names=[PANEL, "Party"]).reset_index(),
        [
            panel(
                layer("point", x=x, y=number("That gap", f"Gap alone by {chart.short(name)}")),
                of=name,
            )
            for name in both
        ],
    )
