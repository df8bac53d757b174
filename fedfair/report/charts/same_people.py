"""Tables in which training alone and joining are pooled over the same parties."""

import pandas as pd

from fedfair.data.rows import POOLED
from fedfair.protocol.jobs import STANDALONE
from fedfair.report.view import ReportView


def compared_groups(view: ReportView) -> pd.DataFrame:
    """The `groups` table, with a pool of only the parties that have a baseline.

    A run that lacks those figures keeps everyone's, and loses the pool's for training alone.
    """
    groups = view.result.groups
    if not view.has_unlabelled:
        return groups
    compared = view.table("compared_groups", model=None, attribute=None)
    replaced = groups["model"].isin([STANDALONE, *compared.get("model", ())])
    kept = groups[~replaced | (groups["party"] != POOLED)]
    return pd.concat([kept, compared], ignore_index=True) if len(compared) else kept


def compared_scores(view: ReportView, scores: pd.DataFrame) -> pd.DataFrame:
    """Rows of the `scores` table, with a pool of only the parties that have a baseline."""
    if not view.has_unlabelled:
        return scores
    parties = scores[scores["party"] != POOLED]
    pool = (
        parties[parties["party"].isin(view.with_baseline)]
        .groupby(["model", "attribute", "group", "score"], sort=False, as_index=False)[
            [name for name in scores if "favourable" in name]
        ]
        .sum()
    )
    return pd.concat([parties, pool.assign(party=POOLED)], ignore_index=True)
