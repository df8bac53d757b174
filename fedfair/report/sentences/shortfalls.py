"""Who has no verdict, and what it would take."""

import pandas as pd

from fedfair.base.table_rows import Row
from fedfair.base.text import in_prose
from fedfair.data.rows import POOLED
from fedfair.report.disclosure.handout import Handout
from fedfair.report.view import Focus


def unjudged(focus: Focus) -> list[str]:
    """A line for each party without a verdict, but one for all that share another reason."""
    own = focus.by_party("verdicts")
    own = own[own["benefit" if focus.paired else "joined"].isna()]
    lines, others = [], dict[str, list[str]]()
    for row in own.itertuples():
        if needs := _needs(focus, row.party):
            lines.append(f"{row.party} needs {needs}.")
        elif pd.isna(row.joined) or not focus.result.experiment.score:
            others.setdefault(row.reason, []).append(row.party)
    where = " Its own page says more." * focus.summed
    return lines + [
        f"{in_prose(parties, 12)}: {reason}.{where}" for reason, parties in others.items()
    ]


def more_rows(focus: Focus, party: str) -> str:
    """The next step, where there is no verdict."""
    if focus.experiment.data.time:
        return "Follow people for longer, or audit a shorter horizon."
    if party != POOLED and (needs := _needs(focus, party)):
        return f"A verdict needs {needs}."
    return "Gather more rows of the smallest groups, or merge those with their nearest."


def _needs(focus: Focus, party: str) -> str:
    if (rows := focus.table("shortfalls", party=party)).empty:
        return ""
    return in_prose(_need(focus, row) for row in rows.itertuples())


def _need(focus: Focus, row: Row) -> str:
    many, whose = (
        f"{'up to ' * bool(row.at_most)}about {row.more_rows:,} ",
        f"{focus.name} = {row.group}",
    )
    if "outcome" not in row.lacks:
        return f"{many}more rows of {whose}"
    # The number is the shortfall over the group's rate of that outcome, which it would give away.
    many *= not isinstance(focus, Handout)
    return f"{many}more rows of {whose}, for enough {row.lacks.removeprefix('rows ')}"
