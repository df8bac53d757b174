"""Did joining make the model less fair?"""

import numpy as np

from fedfair.jobs import STANDALONE
from fedfair.report.charts import style
from fedfair.report.charts.style import Chart
from fedfair.report.focus import Focus
from fedfair.report.words import METRICS, SHORT, model_name

LOOKS = {
    "worse": {"color": style.VERMILION, "marker": "v"},
    "unclear": {"color": style.GREY, "marker": "o"},
    "better": {"color": style.BLUE, "marker": "^"},
}


def by_party(focus: Focus) -> Chart | None:
    rows = focus.by_party("verdicts").dropna(subset="benefit")
    if rows.empty:
        return None
    rows = rows.sort_values("benefit", kind="stable").reset_index(drop=True)
    figure, (axes,) = style.panels(height=2.9)
    for verdict, look in LOOKS.items():
        chosen = rows[rows["verdict"] == verdict]
        size = style.dot_size(len(rows))
        style.intervals(axes, chosen, "benefit", 100, label=verdict, markersize=size, **look)
    style.zero_line(axes)
    style.name_ticks(axes, rows["party"], f"{len(rows)} parties, most harmed first")
    axes.set_ylabel("Benefit (points)\n← less fair    fairer →")
    axes.legend(loc="lower right", ncols=3, columnspacing=0.8, handletextpad=0)
    return Chart(
        f"What joining did to each party's {METRICS[focus.metric].lower()} by {focus.attribute}",
        "Below the line, the gap is wider than when the party trains alone. A whisker is the "
        "party's own 95% interval; the count above is stricter, as it allows for many tests.",
        figure,
    )


def spread(focus: Focus) -> Chart | None:
    measures = list(dict.fromkeys(["accuracy", "dp_gap", "eo_gap", focus.metric]))
    models = [focus.model, *focus.baselines[1:]]
    figure, panels = style.panels(len(measures), height=1.9, sharey=True)
    for axes, measure in zip(panels, measures, strict=True):
        for at, model in enumerate(models):
            gains = (
                focus.by_party("benefits", model=model).groupby("party")[measure].mean().dropna()
            )
            jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(gains))
            look = {"color": style.PALETTE[2 * at], "markersize": style.dot_size(len(gains))}
            axes.plot(100 * gains, at + jitter, "o", alpha=0.6, mew=0, **look)
            axes.vlines(100 * gains.mean(), at - 0.4, at + 0.4, color=style.INK, linewidth=2)
        axes.axvline(0, color=style.GREY, linewidth=0.8, zorder=0)
        axes.set(title=SHORT[measure], xlabel="Benefit (points)", ylim=(len(models) - 0.5, -0.5))
    panels[0].set_yticks(range(len(models)), [style.short(model_name(m)) for m in models])
    return Chart(
        "The benefit of federating, and of pooling",
        "A dot is a party and the bar is their mean. Right of zero is better than training "
        "alone. What pooling does not also do is down to the federated algorithm.",
        figure,
    )


def against_bias(focus: Focus) -> Chart | None:
    if focus.bias.empty:
        return None
    figure, (published, apart, plain) = style.panels(3)
    bias, named = 100 * focus.bias, list(focus.extremes)
    joined = 100 * focus.by_party("metrics").groupby("party")[focus.metric].mean()
    style.scatter(published, bias, bias - joined, named)
    published.set(
        title=style.with_r("Same rows", focus.correlation("benefit")),
        xlabel="Gap alone (points)",
        ylabel="Benefit (points)",
    )
    pairs = focus.table("disjoint")
    style.scatter(apart, 100 * pairs["bias"], 100 * pairs["benefit"])
    apart.set(
        title=style.with_r("Separate rows", focus.correlation("benefit_disjoint")),
        xlabel="Gap alone, on other rows",
        ylabel="Benefit (points)",
    )
    if pairs.empty:
        apart.text(
            0.5,
            0.6,
            "Needs five parties\nand validation rows",
            ha="center",
            transform=apart.transAxes,
        )
    style.scatter(plain, bias, joined, named)
    plain.axline((bias.mean(), bias.mean()), slope=1, color=style.INK, linewidth=0.7)
    plain.set(
        title=style.with_r("Both gaps", focus.correlation("joined_gap")),
        xlabel="Gap alone (points)",
        ylabel="Gap joined (points)",
    )
    for axes in (published, apart):
        style.zero_line(axes)
    return Chart(
        "Do the less biased parties lose most?",
        "Left is the published form: the gap alone is on both axes, so noise alone makes it "
        "slope. Trust the middle, where the axes share no training or test row (a dot is a party "
        "and seed). On the right, parties above the diagonal lost. Each r is a mean over seeds.",
        figure,
    )


def across_attributes(focus: Focus) -> Chart | None:
    others = [name for name in focus.result.experiment.data.sensitive if name != focus.attribute]
    if (
        not others
        or focus.bias.empty
        or focus.attribute != focus.result.experiment.data.sensitive[0]
    ):
        return None
    figure, panels = style.panels(max(2, min(len(others), 3)), height=2.7)
    for axes, other in zip(panels, others, strict=False):
        alone = focus.by_party("metrics", model=STANDALONE, attribute=other)
        style.scatter(axes, 100 * focus.bias, 100 * alone.groupby("party")[focus.metric].mean())
        axes.set(
            xlabel=f"Gap alone by {focus.attribute}", ylabel=f"Gap alone by {style.short(other)}"
        )
    for axes in panels[len(others) :]:
        axes.set_axis_off()
    return Chart(
        "Do parties face the same problem?",
        "A dot is a party. Where the dots do not line up, parties differ in which attribute "
        "matters to them, and a remedy for one attribute will not serve all.",
        figure,
    )
