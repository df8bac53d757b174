"""Says in how many rounds the parties trained, where some can sit a round out."""

import pandas as pd

from fedfair.report.view import ReportView


def rounds_trained(view: ReportView) -> pd.Series:
    """By party, its mean number of rounds over the seeds. It is empty if no party is sampled."""
    table = view.table("sources").reindex(columns=["party", "rounds_trained"])
    return table.set_index("party")["rounds_trained"].dropna()


def in_rounds(number: float) -> str:
    """A number of rounds, which as a mean over seeds may not be whole, such as "2.4 rounds"."""
    shown = f"{round(number, 1):g}"
    return f"{shown} round{'s' * (shown != '1')}"


def how_often(turns: pd.Series) -> str:
    """A sentence to go beside a ranking by influence, given what `rounds_trained` returns."""
    if turns.empty:
        return ""
    if turns.nunique() == 1:
        return f"Each party trained in {in_rounds(turns.max())}."
    return (
        f"The parties trained in {round(turns.min(), 1):g} to {in_rounds(turns.max())} each. A "
        "party has no influence in a round that it sits out, so one that trained less often has "
        "less in all."
    )
