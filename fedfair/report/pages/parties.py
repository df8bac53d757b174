"""A page for each party, which names no other and gives away no small count."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from fedfair.base.table_rows import Row
from fedfair.base.text import in_prose, paragraph
from fedfair.protocol.jobs import CENTRALIZED
from fedfair.report.answers.answer import Answer
from fedfair.report.answers.together import answers
from fedfair.report.disclosure.handout import handouts
from fedfair.report.sentences.gaps import quality_sentences
from fedfair.report.sentences.unpaired import level_quality
from fedfair.report.sentences.usefulness import accuracy_caveat
from fedfair.report.tables import gaps, groups, service
from fedfair.report.tables.display_table import DisplayTable
from fedfair.report.text.hidden import or_withheld
from fedfair.report.text.words import lowered, model_name, points, quoted_gap
from fedfair.report.view import ReportView


class Section(NamedTuple):
    """What a party's page says about one attribute."""

    answers: dict[str, Answer]  # by question
    served: DisplayTable
    verdicts: DisplayTable
    groups: DisplayTable
    intervals: DisplayTable
    strategies: DisplayTable
    missing: list[str]


class PartyPage(NamedTuple):
    """One party's page: its name, a paragraph on the model's quality there, and the sections."""

    name: str
    quality: str
    sections: list[Section]


def party_pages(whole: Sequence[ReportView]) -> list[PartyPage]:
    """A page for each party that has verdicts, from a view of each attribute.

    The views are given exact. Small counts are withheld here, before any sentence is written.
    """
    views = handouts(whole)
    first = views[0]
    return [
        PartyPage(
            party,
            paragraph(
                quality_sentences(first.rows("verdicts", party, metric=None))
                or level_quality(first, party) * bool(first.experiment.score),
                accuracy_caveat(first, party),
            ),
            [_section(view, party) for view in views],
        )
        for party in first.by_party("verdicts", metric=None)["party"].unique()
    ]


def _section(view: ReportView, party: str) -> Section:
    """The last two answers are there only if they say something of this party."""
    rows, found = view.rows("verdicts", party, metric=None), answers(view, party)
    unpaired = not view.is_paired(party) and bool(view.experiment.score or view.noisy)
    troubled = found["served"].code == "worse" or found["gap"].tone == "worse"
    shown = {"sources": found["sources"].code != "cannot tell"}
    shown["remedy"] = troubled or found["remedy"].code == "found"
    return Section(
        {question: each for question, each in found.items() if shown.get(question, True)},
        service.served(view, party),
        gaps.gap_levels(view, rows)
        if unpaired
        else gaps.verdicts(view, rows, f"Verdicts by {view.name}"),
        groups.group_rates(view, party),
        groups.group_intervals(view, party),
        _under_each_strategy(view, party),
        _why_missing(view, [row for row in rows if not unpaired or pd.isna(row.joined)]),
    )


def _under_each_strategy(view: ReportView, party: str) -> DisplayTable:
    models = [m for m in view.shortlist if m != CENTRALIZED or view.experiment.score]
    levels = {model: level for model in models if vars(level := view.level(party, model))}
    return DisplayTable(
        "party-strategies",
        f"What the other models would give this party, by {view.name}",
        "Accuracy in percent.",
        ["Model", "Accuracy", view.titles[view.metric]],
        [
            [
                model_name(model),
                points(own["accuracy"]),
                or_withheld(
                    quoted_gap(own[view.metric], view.verdict(party, model)["noise_floor"]),
                    own[view.metric],
                ),
            ]
            for model, own in levels.items()
            if len(view.result.strategies) > 1
        ],
    )


def _why_missing(view: ReportView, verdicts: list[Row]) -> list[str]:
    """One line for each reason, however many measures share it."""
    measures: dict[str, list[str]] = {}
    for row in (row for row in verdicts if row.verdict == "not estimable"):
        measures.setdefault(row.reason, []).append(lowered(view.titles[row.metric]))
    lines = (f"{in_prose(names, 12)}: {reason}." for reason, names in measures.items())
    return [line[0].upper() + line[1:] for line in lines]
