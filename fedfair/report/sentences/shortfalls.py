"""Who has no verdict, and what it would take."""

import pandas as pd

from fedfair.base.table_rows import Row
from fedfair.base.text import in_prose
from fedfair.data.rows import POOLED
from fedfair.report.disclosure.handout import Handout
from fedfair.report.view import ReportView


def unjudged(view: ReportView) -> list[str]:
    """A line for each party without a verdict, but one for all that share another reason."""
    own = view.by_party("verdicts")
    own = own[own["benefit" if view.paired else "joined"].isna()]
    lines, others = [], dict[str, list[str]]()
    for row in own.itertuples():
        if needs := _needs(view, row.party):
            lines.append(f"{row.party} needs {needs}.")
        elif pd.isna(row.joined) or not view.result.experiment.score:
            others.setdefault(row.reason, []).append(row.party)
    where = " Its own page says more." * view.summed
    return lines + [
        f"{in_prose(parties, 12)}: {reason}.{where}" for reason, parties in others.items()
    ]


def more_rows(view: ReportView, party: str) -> str:
    """The next step, where there is no verdict."""
    if view.experiment.data.time:
        return "Follow people for longer, or audit a shorter horizon."
    if party != POOLED and (needs := _needs(view, party)):
        return f"A verdict needs {needs}."
    return "Gather more rows of the smallest groups, or merge those with their nearest."


def _needs(view: ReportView, party: str) -> str:
    if (rows := view.table("shortfalls", party=party)).empty:
        return ""
    return in_prose(_need(view, row) for row in rows.itertuples())


def _need(view: ReportView, row: Row) -> str:
    many, whose = (
        f"{'up to ' * bool(row.at_most)}about {row.more_rows:,} ",
        f"{view.name} = {row.group}",
    )
    if "outcome" not in row.lacks:
        return f"{many}more rows of {whose}"
    # The number is the shortfall over the group's rate of that outcome, which it would give away.
    many *= not isinstance(view, Handout)
    return f"{many}more rows of {whose}, for enough {row.lacks.removeprefix('rows ')}"
