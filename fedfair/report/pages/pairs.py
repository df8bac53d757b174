"""What the page needs to show one party's influence on another, for any two that a reader picks."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from fedfair.base.text import printable
from fedfair.report.charts.chart import by_column
from fedfair.report.view import ReportView

MOST_PARTIES = 100  # since the page grows with their square


def party_pairs(views: Sequence[ReportView]) -> dict[str, Any] | None:
    """The influence between parties, or None if the run measured none by pair.

    Returns:
        `parties`, their names. `first`, the places among those of the pair to show at first, which
        is the strongest. `influence`, for each attribute, a row for each pair, ordered by source
        and then by target: the mean, least and most over seeds, in points a round.
    """
    measured = [view for view in views if not (view.sources.empty or view.only_pooled)]
    if not measured or len(parties := _offered(measured[0])) < 2:
        return None
    every = pd.MultiIndex.from_product([parties, parties])
    tables = {view.attribute: view.pairs_over_seeds.reindex(every) for view in measured}
    means = tables[measured[0].attribute]["mean"].drop([(each, each) for each in parties]).dropna()
    if means.empty:
        return None
    return {
        "parties": [*map(printable, parties)],
        "first": [parties.index(each) for each in means.index[means.abs().argmax()]],
        "influence": [
            by_column(tables[view.attribute])["rows"] if view.attribute in tables else []
            for view in views
        ],
    }


def _offered(view: ReportView) -> list[str]:
    """Every party, or of too many those whose updates widen and narrow the gap most."""
    if len(view.parties) <= MOST_PARTIES:
        return view.parties
    ranked = list(view.sources["party"])
    ends = {*ranked[: MOST_PARTIES // 2], *ranked[-MOST_PARTIES // 2 :]}
    return [party for party in view.parties if party in ends]
