"""What the page's explorer needs: the tables' own figures, and the charts that it fills."""

from typing import Any

import numpy as np
import pandas as pd

from fedfair.analyses.quality.curves import SCORE_BINS
from fedfair.base.text import printable
from fedfair.data.rows import POOLED
from fedfair.protocol.jobs import STANDALONE
from fedfair.report.charts import benefit, chart
from fedfair.report.charts.chart import layer, number, panel
from fedfair.report.charts.same_people import compared_groups, compared_scores
from fedfair.report.text.words import model_name
from fedfair.report.view import ReportView

MOST_MODELS = 12
MOST_CELLS = 400_000  # counts by score; beyond that, only the pool's cut can be moved
COUNTS = ["unfavourable", "favourable", "unfavourable_rows", "favourable_rows"]
VERDICT = "standalone joined benefit low high joined_low joined_high noise_floor"


def explorer(views: list[ReportView]) -> dict[str, Any]:
    first, result = views[0], views[0].result
    barred = {STANDALONE, *first.passed_over}
    offered = [first.model, *result.strategies, *first.baselines]
    models = [m for m in dict.fromkeys(offered) if m not in barred][:MOST_MODELS]
    parties, shown = [POOLED, *first.parties], [*models, STANDALONE]
    keys = {"model": shown, "party": parties, "attribute": [each.attribute for each in views]}
    figures = {name: said[1] for gap in first.gaps for name, said in first.figures[gap].items()}
    verdicts = result.verdicts[result.verdicts["metric"].isin(first.gaps)]
    verdicts = verdicts.assign(finding=benefit.findings(verdicts))
    everyone = "All with a model of their own" if first.has_unlabelled else "Everyone"
    about = result.manifest["strategies"]
    # The chart of groups has no intervals, without which noisy figures would mislead.
    groups = compared_groups(first)[: 0 if first.noisy else None]
    return {
        "models": [
            {
                "name": model_name(m),
                "repaired": about.get(m, {}).get(
                    "repairs", about.get(m, {}).get("ends_with_own_models", False)
                ),
            }
            for m in models
        ],
        "parties": [everyone, *map(printable, first.parties)],
        "metrics": [
            {
                "id": gap,
                "name": first.titles[gap],
                "meaning": first.meanings[gap],
                "figures": [*first.figures[gap]],
            }
            for gap in first.gaps
        ],
        "metric": first.gaps.index(first.metric),
        "figures": figures,
        "floor": [result.experiment.groups.min_rows, result.experiment.groups.min_share],
        "paired": first.paired,
        "verdicts": _keyed(
            verdicts, keys, ["metric", "verdict", "finding", "reason", *VERDICT.split()]
        ),
        "groups": _keyed(groups, keys, ["group", "rows", *figures]),
        "scores": _scores(compared_scores(first, result.scores), keys),
        "bins": SCORE_BINS,
        "panels": _panels(first),
    }


def _places(table: pd.DataFrame, keys: dict[str, list[str]]) -> pd.Series:
    """Each row's model, party and attribute as "0 3 1", and NaN if it has others."""
    places = [
        table[k].map({name: str(at) for at, name in enumerate(names)}).astype(object)
        for k, names in keys.items()
    ]
    return places[0] + " " + places[1] + " " + places[2]


def _keyed(table: pd.DataFrame, keys: dict[str, list[str]], columns: list[str]) -> dict[str, Any]:
    places = _places(table, keys).dropna()
    found, rows = dict[str, list[Any]](), table.loc[places.index].reindex(columns=columns)
    for place, row in zip(places, chart.by_column(rows, digits=6)["rows"], strict=True):
        found.setdefault(place, []).append(row)
    return {"columns": columns, "rows": found}


def _scores(table: pd.DataFrame, keys: dict[str, list[str]]) -> dict[str, list[Any]]:
    """For each group: its name, and by bin its rows without the outcome and with it.

    If those are weighted, the people behind them follow.
    """
    table = table if 2 * len(table) < MOST_CELLS else table[table["party"] == POOLED]
    table = table.assign(place=_places(table, keys)).dropna(subset="place")
    codes, cells = pd.MultiIndex.from_frame(table[["place", "group"]]).factorize()
    names = table.columns.intersection(COUNTS, sort=False)
    counts = np.zeros((len(cells), SCORE_BINS, len(names)), float if len(names) > 2 else int)
    counts[codes, (table["score"].to_numpy(float) * SCORE_BINS).astype(int)] = table[names]
    found: dict[str, list[Any]] = {}
    for (place, group), own in zip(cells, counts, strict=True):
        found.setdefault(place, []).append([printable(group), *own.T.tolist()])
    return found


def _panels(view: ReportView) -> dict[str, chart.Spec]:
    models, count = ["Joined", "Alone"] if view.paired else ["Model"], len(view.parties)
    looks = chart.kinds("Model", models, "shape", legend=view.paired)
    x, y = (
        number("Cut", "Predicted positive above a risk of", domain=[0, 1]),
        number("Gap (points)", zero=True),
    )
    here = layer(
        {"type": "rule", "color": chart.GREY, "aria": False}, chart.among("_here", ["yes"]), x=x
    )
    return {
        "parties": benefit.benefit_panel(count, [*benefit.LOOKS])
        if view.paired
        else benefit.gap_panel(count),
        "rates": panel(
            layer(
                {"type": "point", "size": 90},
                x=number("Value (%)", zero=True),
                y=chart.names("Group"),
                **looks,
            )
        ),
        "cuts": panel(here, *chart.lines(x, y, "Model", models, view.paired), height=180),
    }
