"""Through which inputs and parameters?"""

import numpy as np
import pandas as pd

from fedfair.jobs import CENTRALIZED, STANDALONE
from fedfair.metrics import ATTRIBUTION_BINS
from fedfair.report.charts import style
from fedfair.report.charts.style import Chart
from fedfair.report.focus import Focus
from fedfair.report.words import SHORT, TIMES, model_name, paragraph

EARLY_ROUNDS = 30
MOST_COLUMNS = 12


def _titles(focus: Focus) -> dict[str, str]:
    return {p: f"{style.short(p)}: {end} gap alone" for p, end in focus.extremes.items()}


def _by_round(focus: Focus, party: str, value: str) -> pd.DataFrame:
    rows = focus.table("rounds", party=party)
    by_stage = rows.pivot(index="round", columns="stage", values=value)
    return by_stage.reindex(columns=["received", "local"]).astype(float)


def tug_of_war(focus: Focus) -> Chart | None:
    if focus.table("rounds").empty or not focus.extremes:
        return None
    spans = sorted({min(EARLY_ROUNDS, focus.rounds), focus.rounds})
    figure, flat = style.panels(len(focus.extremes), len(spans), 1 + 2 * len(spans), sharey=True)
    grid = flat.reshape(len(spans), -1)
    for column, (party, title) in zip(grid.T, _titles(focus).items(), strict=True):
        gaps = 100 * _by_round(focus, party, focus.metric)
        for axes, last in zip(column, spans, strict=True):
            received, local = gaps["received"].loc[:last], gaps["local"].loc[: last - 1]
            axes.plot(received, color=style.BLUE, label="after aggregation")
            axes.plot(
                local.index + 1, local, "--", color=style.VERMILION, label="after its own update"
            )
            axes.axhline(100 * focus.bias[party], color=style.GREY, linestyle=":", label="alone")
            style.round_axis(axes)
        column[0].set_title(title)
    for axes in grid[:, 0]:
        axes.set_ylabel(f"{SHORT[focus.metric]} (points)")
    style.legend(figure, flat[0])
    return Chart(
        "The gap before and after aggregation",
        paragraph(
            "The gap on a party's own test rows. Where the dashed line lies above the solid one, "
            "its own update widens the gap and aggregation narrows it again; below, the reverse.",
            f"The top row enlarges the first {EARLY_ROUNDS} rounds." * (len(spans) > 1),
        ),
        figure,
    )


def direct_effect(focus: Focus) -> Chart | None:
    party = next(iter(focus.extremes), None)
    spread = focus.table("attribution_spread", model=None, party=party)
    if party is None or spread.empty:
        return None
    models = [*focus.baselines, focus.model]
    figure, panels = style.panels(len(models), height=2.8, sharex=True, sharey=True)
    means = focus.table("attributions", model=None, party=party)
    means = means[means["column"].isin(focus.columns)].groupby(["model", "group"])["mean"].sum()
    half_bin = 1 / ATTRIBUTION_BINS
    edges = np.arange(
        spread["attribution"].min() - half_bin,
        spread["attribution"].max() + 2 * half_bin,
        2 * half_bin,
    )
    for axes, model in zip(panels, models, strict=True):
        for at, group in enumerate(focus.groups[: style.MOST_GROUPS]):
            if len(rows := spread[(spread["model"] == model) & (spread["group"] == group)]):
                heights = np.histogram(rows["attribution"], edges, weights=rows["rows"])[0]
                look = {"color": style.PALETTE[at], "linestyle": style.DASHES[at]}
                shares = 100 * heights / heights.sum()
                axes.stairs(shares, 100 * edges, label=style.short(group), linewidth=1.3, **look)
                mean = 100 * means.get((model, group), np.nan)
                axes.axvline(mean, linewidth=0.8, **look)
        axes.set(title=style.short(model_name(model)), xlabel="Attribution (points)")
    panels[0].set_ylabel("Share of the group (%)")
    style.legend(figure, *panels)
    return Chart(
        f"How much {focus.attribute} itself moves a prediction at {party}",
        "The part of each person's predicted probability that Integrated Gradients assigns to the "
        "attribute, at the party whose gap alone is widest. Groups on opposite sides of zero are "
        "treated differently for the attribute itself. Upright lines mark the means.",
        figure,
    )


def all_inputs(focus: Focus) -> Chart | None:
    table = focus.table("attributions", model=None)
    if table.empty or not focus.extremes:
        return None
    sizes = focus.table("attributions").groupby("column")["mean_absolute"].mean()
    columns = sizes.sort_values(kind="stable").index[-MOST_COLUMNS:]
    height = 1.4 + 0.24 * len(columns)
    figure, panels = style.panels(len(focus.extremes), height=height, sharex=True, sharey=True)
    for axes, (party, title) in zip(panels, _titles(focus).items(), strict=True):
        for at, group in enumerate(focus.groups[: style.MOST_GROUPS]):
            for model, shift in ((focus.model, 0.15), (STANDALONE, -0.15)):
                rows = focus.table("attributions", model=model, party=party, group=group)
                means = 100 * rows.set_index("column")["mean"].reindex(columns).astype(float)
                own = model == focus.model
                look = {"fillstyle": "full" if own else "none", "color": style.PALETTE[at]}
                label = style.short(group) if own and len(rows) else None
                axes.plot(
                    means, np.arange(len(columns)) + shift, style.MARKERS[at], label=label, **look
                )
        axes.axvline(0, color=style.GREY, linewidth=0.8, zorder=0)
        axes.set(title=title, xlabel="Mean attribution (points)")
        axes.set_ylim(-0.6, len(columns) - 0.4)
        axes.grid(axis="y", color="#E8EBEE")
    panels[0].set_yticks(range(len(columns)), [style.short(name) for name in columns])
    style.legend(figure, *panels)
    return Chart(
        "What each input contributes, by group",
        f"Filled marks are {focus.model} and hollow ones the party's own model. An input whose "
        "marks lie apart is one through which the groups' predictions differ.",
        figure,
    )


def proxies(focus: Focus) -> Chart | None:
    if (rows := focus.table("proxies")).empty:
        return None
    rows = rows.loc[rows["contribution"].abs().nlargest(MOST_COLUMNS).index].sort_values(
        "contribution"
    )
    figure, (axes,) = style.panels(height=1.0 + 0.22 * len(rows))
    direct = rows["column"].isin(focus.columns)
    names = [
        style.short(name) + " (itself)" * own
        for name, own in zip(rows["column"], direct, strict=True)
    ]
    axes.barh(
        range(len(rows)),
        100 * rows["contribution"],
        color=np.where(direct, style.VERMILION, style.BLUE),
    )
    axes.set_yticks(range(len(rows)), names)
    axes.axvline(0, color=style.INK, linewidth=0.7)
    higher, lower = rows.iloc[0][["higher", "lower"]]
    axes.set_xlabel(
        f"Mean attribution for {style.short(higher)} minus {style.short(lower)} (points)"
    )
    return Chart(
        "Which inputs carry the gap" if focus.columns else f"The proxies for {focus.attribute}",
        "A bar to the right is an input that raises the first group's predicted probability above "
        "the second's, within the average party; a bar to the left works against that.",
        figure,
    )


def reliance(focus: Focus) -> Chart | None:
    if focus.table("reliance").empty or not focus.extremes:
        return None
    lines = {
        "alone": (STANDALONE, "received", style.GREY, ":o"),
        "all rows pooled": (CENTRALIZED, "received", style.GREEN, "-.D"),
        "after aggregation": (focus.model, "received", style.BLUE, "-s"),
        "after its own update": (focus.model, "local", style.VERMILION, "--^"),
    }
    figure, panels = style.panels(len(focus.extremes), sharey=True)
    for axes, (party, title) in zip(panels, _titles(focus).items(), strict=True):
        for label, (model, stage, colour, marks) in lines.items():
            if len(rows := focus.table("reliance", model=model, party=party, stage=stage)):
                axes.plot(
                    rows["round"], 100 * rows["attribution"], marks, c=colour, ms=4, label=label
                )
        axes.set_title(title)
        style.round_axis(axes)
    panels[0].set(ylabel="Mean absolute\nattribution (points)", ylim=(0, None))
    style.legend(figure, panels[0])
    return Chart(
        f"Reliance on {focus.attribute} during training",
        "How far the attribute itself moves a typical prediction, at sampled rounds of the first "
        "seed. A party whose own update lies above the aggregate is pushing that reliance up.",
        figure,
    )


def weights(focus: Focus) -> Chart | None:
    rounds = focus.table("rounds").dropna(subset="weight_norm")
    if rounds.empty or not focus.extremes:
        return None
    figure, (left, right) = style.panels(2)
    looks = (
        {"color": style.VERMILION, "linestyle": "--"},
        {"color": style.GREEN, "linestyle": ":"},
    )
    for party, look in zip(focus.extremes, looks, strict=False):
        norms = _by_round(focus, party, "weight_norm")
        left.plot(norms.index + 1, norms["local"], label=f"updated by {style.short(party)}", **look)
    left.plot(norms["received"], color=style.BLUE, label="aggregate")
    style.round_axis(left)
    left.set(title="By round", ylabel="Share of the layer's norm")
    style.legend(figure, left)
    last = rounds[rounds["stage"] == "local"].groupby("party")["weight_norm"].last()
    style.scatter(right, 100 * focus.bias, last, list(focus.extremes))
    right.set(title="In each party's last update", xlabel="Gap alone (points)")
    return Chart(
        f"The weights that read {focus.attribute}",
        "The norm of the first-layer weights on the attribute, over that of the whole layer. If "
        "more biased parties raise it, these few weights are one way that their bias reaches "
        "the others.",
        figure,
    )


def scaling(focus: Focus) -> Chart | None:
    if (sweep := focus.table("scaling").dropna(subset=focus.metric)).empty:
        return None
    measures = list(dict.fromkeys(["accuracy", "dp_gap", "eo_gap", focus.metric]))
    figure, panels = style.panels(len(measures), height=2.9)
    lines = {
        "sensitive": (f"weights on {style.short(focus.attribute)}", style.VERMILION, "-o"),
        "other": ("all other first-layer weights", style.GREY, "--s"),
    }
    for axes, measure in zip(panels, measures, strict=True):
        for parameters, (label, colour, marks) in lines.items():
            means = sweep[sweep["parameters"] == parameters].groupby("factor")[measure].mean()
            axes.plot(100 * means.to_numpy(), marks, color=colour, markersize=4, label=label)
        axes.set_xticks(range(len(means)), [f"{factor:g}" for factor in means.index])
        axes.set(title=SHORT[measure], xlabel=f"Factor ({TIMES}1 is as trained)")
    panels[0].set_ylabel("Percent, or points")
    style.legend(figure, panels[0])
    return Chart(
        "Scaling a few weights of the final model",
        "The average party's figures with some first-layer weights multiplied. If the gap follows "
        "the weights on the attribute while accuracy holds, the bias lives in them. The other "
        "weights are the control. The factors are drawn evenly spaced, not to scale.",
        figure,
    )
