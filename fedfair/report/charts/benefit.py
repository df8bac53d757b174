"""Did joining make the model less fair?"""

import numpy as np

from fedfair.jobs import MIN_PARTIES_TO_CORRELATE, STANDALONE
from fedfair.report.charts import style
from fedfair.report.charts.style import Chart
from fedfair.report.focus import Focus, clear_verdicts
from fedfair.report.words import METRICS, SHORT, count, model_name, paragraph

WORSE = {"color": style.VERMILION, "marker": "v"}
BETTER = {"color": style.BLUE, "marker": "^"}
LOOKS: dict[str, dict[str, str]] = {
    "clearly worse": WORSE,
    "possibly worse": WORSE | {"markerfacecolor": "white"},
    "unclear": {"color": style.GREY, "marker": "o"},
    "possibly better": BETTER | {"markerfacecolor": "white"},
    "clearly better": BETTER,
}


def by_party(focus: Focus) -> Chart | None:
    rows = focus.by_party("verdicts").dropna(subset="benefit")
    if rows.empty:
        return None
    rows = rows.sort_values("benefit", kind="stable").reset_index(drop=True)
    own = rows["verdict"]
    kinds = ("clearly " + own).where(own == clear_verdicts(rows), "possibly " + own)
    kinds = kinds.mask(own == "unclear", own)
    figure, (axes,) = style.panels(height=2.8)
    size = 1.15 * style.dot_size(len(rows))
    for kind, look in LOOKS.items():
        chosen = rows[kinds == kind]
        label = f"{kind} ({len(chosen)})"
        style.intervals(axes, chosen, "benefit", 100, label=label, markersize=size, **look)
    style.zero_line(axes)
    style.name_ticks(axes, rows["party"], f"{len(rows)} parties, from least benefit to most")
    axes.set_ylabel("Benefit (points)\n← less fair · fairer →")
    style.legend(figure, axes, ncols=len(LOOKS), markerscale=7 / size, handletextpad=0)
    unjudged = len(focus.parties) - len(rows)
    return Chart(
        f"What joining did to each party's {METRICS[focus.metric].lower()} by {focus.attribute}",
        paragraph(
            "Below the line, the gap is wider than when the party trains alone. Whiskers are 95% "
            "intervals.",
            "A hollow mark is a change by the party's own interval, but with several parties "
            "tested it could be chance." * kinds.str.startswith("possibly").any().item(),
            f"Not shown: {count(unjudged, 'party', 'parties')} that cannot be judged."
            * (unjudged > 0),
        ),
        figure,
    )


def spread(focus: Focus) -> Chart | None:
    if focus.bias.empty:
        return None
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
        "The spread of benefit over parties",
        paragraph(
            "A dot is a party and the bar is their mean. Right of zero is better than training "
            "alone.",
            "A clear difference between the two rows comes from how the model was trained, since "
            "both learn from the same data." * (len(models) > 1),
        ),
        figure,
    )


def against_bias(focus: Focus) -> Chart | None:
    if focus.bias.empty:
        return None
    pairs = focus.table("disjoint")
    r_apart = focus.correlation("benefit_disjoint")
    figure, (published, *middle, plain) = style.panels(2 if np.isnan(r_apart) else 3)
    bias, named = 100 * focus.bias, list(focus.extremes)
    joined = 100 * focus.by_party("metrics").groupby("party")[focus.metric].mean()
    style.scatter(published, bias, bias - joined, named)
    published.set(
        title=style.with_r("Same rows", focus.correlation("benefit")),
        xlabel="Gap alone (points)",
        ylabel="Benefit (points)",
    )
    for apart in middle:
        style.scatter(apart, 100 * pairs["bias"], 100 * pairs["benefit"])
        apart.set(
            title=style.with_r("Separate rows", r_apart),
            xlabel="Gap alone, on other rows",
            ylabel="Benefit (points)",
        )
    style.scatter(plain, bias, joined, named)
    plain.axline((bias.mean(), bias.mean()), slope=1, color=style.INK, linewidth=0.7)
    plain.set(
        title=style.with_r("Both gaps", focus.correlation("joined_gap")),
        xlabel="Gap alone (points)",
        ylabel="Gap joined (points)",
    )
    for axes in (published, *middle):
        style.zero_line(axes)
    return Chart(
        "Do the less biased parties lose most?",
        paragraph(
            "A rising trend says yes. But the left panel, the published form, has the gap alone "
            "in both axes, so noise by itself makes it rise.",
            "Trust the middle, where the axes share no training or test row (a dot is a party "
            "and seed; each r is a mean over seeds)."
            if middle
            else f"The form free of that needs {MIN_PARTIES_TO_CORRELATE} parties that can "
            "measure the gap on validation rows too.",
            "On the right, parties above the diagonal lost.",
        ),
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
            xlabel=f"Gap alone by {style.short(focus.attribute)}",
            ylabel=f"Gap alone by {style.short(other, 16)}",
        )
    for axes in panels[len(others) :]:
        axes.set_axis_off()
    return Chart(
        "Do parties face the same problem?",
        "A dot is a party. Where the dots do not line up, parties differ in which attribute "
        "matters to them, and a remedy for one attribute may not serve all.",
        figure,
    )
