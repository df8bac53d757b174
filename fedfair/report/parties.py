"""A page for each party, which names no other."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from fedfair.jobs import STANDALONE
from fedfair.report import sheets
from fedfair.report.answers import (
    ELSEWHERE,
    Answer,
    accuracy_sentence,
    gap_sentence,
    groups_sentence,
    other_gaps_sentence,
)
from fedfair.report.focus import Focus
from fedfair.report.sheets import Sheet
from fedfair.report.words import METRICS, listing, model_name, paragraph, points


class Section(NamedTuple):
    answer: Answer
    verdicts: Sheet
    groups: Sheet
    strategies: Sheet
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
    sources = focus.sources.set_index("party")
    metrics = focus.table("metrics", model=None)
    means = metrics.groupby(["party", "model"])[["accuracy", focus.metric]].mean()
    sections = {}
    for party, rows in focus.by_party("verdicts", metric=None).groupby("party"):
        headline = rows[rows["metric"] == focus.metric].iloc[0]
        question = f"Did joining make the model less fair by {focus.attribute} here?"
        alone, joined = (
            by_party.get((party, m), rates.iloc[:0]) for m in (STANDALONE, focus.model)
        )
        (lead, sentence), tone = gap_sentence(headline), headline.verdict
        if others := other_gaps_sentence(rows, focus.metric):
            lead, tone = ELSEWHERE, "worse"
        updates = _own_updates(sources.loc[party], focus) if party in sources.index else ""
        sections[party] = Section(
            Answer(
                question,
                lead,
                paragraph(sentence, groups_sentence(focus, joined), others, updates),
                tone,
            ),
            sheets.verdicts(rows, f"Verdicts by {focus.attribute}"),
            sheets.group_rates(focus, alone, joined),
            _under_each_strategy(focus, means.loc[party]),
            _why_missing(rows),
        )
    return sections


def _under_each_strategy(focus: Focus, means: pd.DataFrame) -> Sheet:
    models = [m for m in (STANDALONE, *focus.result.strategies) if m in means.index]
    return Sheet(
        "party-strategies",
        "What the other strategies would give this party",
        "Accuracy in percent, and the gap in points.",
        ["Model", "Accuracy", METRICS[focus.metric]],
        [
            [model_name(m), *map(points, means.loc[m])]
            for m in models
            if len(focus.result.strategies) > 1
        ],
    )


def _why_missing(verdicts: pd.DataFrame) -> list[str]:
    """One line for each reason, however many measures share it."""
    measures: dict[str, list[str]] = {}
    for row in verdicts[verdicts["verdict"] == "not estimable"].itertuples():
        measures.setdefault(row.reason, []).append(METRICS[row.metric].lower())
    return [f"{listing(names).capitalize()}: {reason}." for reason, names in measures.items()]


def _own_updates(source: pd.Series, focus: Focus) -> str:
    """An interval over seeds would single out identical parties, so only a flag is a finding."""
    if pd.isna(source.flagged):
        return ""
    if source.flagged:
        return (
            "This party's updates widened the shared model's gap by more than chance "
            f"explains{focus.approximate}. That is an effect, not a finding of fault."
        )
    return f"This party's updates do not stand out as widening the gap{focus.approximate}."
