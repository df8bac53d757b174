"""What the page's explorer needs: numbers from the run's tables, and the charts that it fills."""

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
from fedfair.report.pages.pairs import party_pairs
from fedfair.report.pages.thresholds import audited_thresholds, is_repair
from fedfair.report.text.words import model_name
from fedfair.report.view import ReportView

MOST_MODELS = 12
MOST_CELLS = 400_000  # counts by score; beyond that, only the pool's threshold can be moved
COUNTS = ["unfavourable", "favourable", "unfavourable_rows", "favourable_rows"]
VERDICT = "standalone joined benefit low high joined_low joined_high noise_floor"
DECISIONS = ["selection_rate", "true_positive_rate", "ppv"]  # shown beside the net benefit
NET_BENEFITS = {"standalone": "net_benefit_alone", "joined": "net_benefit"}
THRESHOLD = "Threshold (%)"


def explorer(views: list[ReportView]) -> dict[str, Any]:
    """The data that the explorer's scripts read, given a view for each attribute.

    Tables are filed under keys such as "0 3 1": the places of a model, a party and an attribute in
    the explorer's menus. Party 0 is everyone, and training alone follows the last model.
    """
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
    # The chart of groups has no intervals, without which noisy figures would mislead.
    groups = compared_groups(first)[: 0 if first.noisy else None]
    return {
        "models": [
            {"id": printable(m), "name": model_name(m), "repaired": is_repair(first, m)}
            for m in models
        ],
        "attributes": [{"id": printable(v.attribute), "name": printable(v.name)} for v in views],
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
        "groups": _keyed(groups, keys, ["group", "rows", *dict.fromkeys([*figures, *DECISIONS])]),
        "decisions": _decisions(first, groups, keys),
        "thresholds": [
            {parties.index(party): own for party, own in audited_thresholds(first, m).items()}
            for m in (shown if first.paired else models)
        ],
        "blurred": not result.experiment.mode.offers("pooled rows"),
        "pairs": party_pairs(views),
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


def _decisions(
    view: ReportView, groups: pd.DataFrame, keys: dict[str, list[str]]
) -> dict[str, Any] | None:
    """What the table of decisions needs beyond `groups`: net benefits, and everyone's measures.

    It has them only where `groups` has rows, so a site that sent only sums gets no row of its own.
    """
    if view.schema.classes or groups.empty:
        return None
    place = ["model", "party", "attribute"]
    served = view.table("served", model=None, attribute=None, measure="net_benefit")
    served = served.reindex(columns=[*place, "group", *NET_BENEFITS]).rename(columns=NET_BENEFITS)
    served = served.astype(dict.fromkeys([*place, "group"], object))
    by_group = served.merge(groups[[*place, "group"]])
    everyone = view.table("performance", model=None, attribute=None)
    everyone = everyone.reindex(columns=[*place, "rows", *DECISIONS])
    everyone = everyone.astype(dict.fromkeys(place, object)).merge(groups[place].drop_duplicates())
    if view.has_unlabelled:  # whose pool has more people than the groups that are compared
        everyone = everyone[everyone["party"] != POOLED]
    whole = served[served["attribute"] == POOLED].drop(columns=["attribute", "group"])
    everyone = everyone.merge(whole, how="left")
    return {
        "groups": _keyed(by_group, keys, ["group", *NET_BENEFITS.values()]),
        "everyone": _keyed(everyone, keys, ["rows", *DECISIONS, *NET_BENEFITS.values()]),
    }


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
        number(THRESHOLD, "Threshold (a risk, in %)", domain=[0, 100]),
        number("Gap (points)", zero=True),
    )
    here = layer(
        {"type": "rule", "color": chart.GREY, "aria": False}, chart.among("_here", ["yes"]), x=x
    )
    audited = layer(
        {"type": "rect", "color": chart.GREEN, "stroke": chart.GREEN, "opacity": 0.3},
        x=x,
        x2={"field": "End"},
    )
    return {
        "audited": audited,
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
