"""A page for each party, which names no other."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from fedfair.jobs import STANDALONE
from fedfair.report import sheets
from fedfair.report.answers import Answer, accuracy_sentence, gap_sentence
from fedfair.report.focus import Focus
from fedfair.report.sheets import Sheet
from fedfair.report.words import METRICS


class Section(NamedTuple):
    answer: Answer
    updates: str
    verdicts: Sheet
    groups: Sheet
    missing: list[str]


class PartyPage(NamedTuple):
    name: str
    accuracy: str
    sections: list[Section]


def party_pages(focuses: Sequence[Focus]) -> list[PartyPage]:
    sections = [_sections(focus) for focus in focuses]
    accuracy = focuses[0].by_party("verdicts", metric="accuracy")
    return [
        PartyPage(row.party, accuracy_sentence(row), [each[row.party] for each in sections])
        for _, row in accuracy.iterrows()
    ]


def _sections(focus: Focus) -> dict[str, Section]:
    rates = focus.table("groups", model=None)
    by_party = dict(list(rates.groupby(["party", "model"])))
    sources = focus.table("sources").dropna(subset="influence").set_index("party")
    sections = {}
    for party, rows in focus.by_party("verdicts", metric=None).groupby("party"):
        headline = rows[rows["metric"] == focus.metric].iloc[0]
        question = f"Did joining make the model less fair here, by {focus.attribute}?"
        alone, joined = (
            by_party.get((party, m), rates.iloc[:0]) for m in (STANDALONE, focus.model)
        )
        missing = rows[rows["verdict"] == "not estimable"]
        sections[party] = Section(
            Answer(question, *gap_sentence(headline), headline.verdict),
            _own_updates(sources.loc[party]) if party in sources.index else "",
            sheets.verdicts(rows, f"Verdicts by {focus.attribute}"),
            sheets.group_rates(alone, joined),
            [f"{METRICS[row.metric]}: {row.reason}." for row in missing.itertuples()],
        )
    return sections


def _own_updates(source: pd.Series) -> str:
    if pd.notna(source.flagged) and source.flagged:
        return (
            "This party's updates widened the shared model's gap by more than chance explains. "
            "That is an effect of its records, and no finding of fault."
        )
    if source.high < 0 or source.low > 0:
        effect = "widened" if source.high < 0 else "narrowed"
        return f"Relative to the others', this party's updates {effect} the shared model's gap."
    return "This party's updates had no clear effect on the shared model's gap."
