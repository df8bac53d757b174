"""What fixes it, and at what cost in accuracy?"""

from itertools import cycle

from fedfair.report.charts import style
from fedfair.report.charts.style import Chart
from fedfair.report.focus import Focus
from fedfair.report.words import SHORT, model_name


def trade_off(focus: Focus) -> Chart | None:
    points = 100 * focus.compared()[["gap", "accuracy"]].dropna()
    if len(focus.result.strategies) < 2 or points.empty:
        return None
    sweep = focus.result.sweep.set_index("model")
    lines: dict[str, list[str]] = {}
    for model in points.index:
        swept = model in sweep.index
        label = (
            "{strategy}, by {setting}".format(**sweep.loc[model]) if swept else model_name(model)
        )
        lines.setdefault(label, []).append(model)

    figure, (axes,) = style.panels(height=max(3.8, 0.24 * len(lines)))
    looks = zip(cycle(style.PALETTE[:-1]), cycle(style.MARKERS), strict=False)
    for label, models in lines.items():
        baseline = models[0] in focus.baselines
        colour, marker = (
            (style.GREY, "os"[focus.baselines.index(models[0])]) if baseline else next(looks)
        )
        look = {"color": colour, "marker": marker, "fillstyle": "none" if baseline else "full"}
        line = "-" if len(models) > 1 else ""
        axes.plot(
            *points.loc[models].T.to_numpy(), ls=line, ms=7, label=style.short(label, 34), **look
        )
        for model in sweep.index.intersection(models):
            place = tuple(points.loc[model])
            axes.annotate(
                sweep["value"][model], place, xytext=(6, 6), textcoords="offset points", size=8
            )
            if sweep["chosen"][model]:
                axes.plot(*place, "o", ms=15, fillstyle="none", color=style.INK)
    axes.set(xlabel=f"{SHORT[focus.metric]} (points)", ylabel="Accuracy (%)", xlim=(0, None))
    figure.legend(loc="outside right upper")
    return Chart(
        "Accuracy against the gap",
        "Up and to the left is better. A line joins the settings of one strategy, and a ring "
        "marks the setting that validation rows chose. The positions are from test rows.",
        figure,
    )
