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
from fedfair.report.tables.display_table import Sheet
from fedfair.report.text.hidden import or_withheld
from fedfair.report.text.words import lowered, model_name, points, quoted_gap
from fedfair.report.view import Focus


class Section(NamedTuple):
    """What a party's page says about one attribute."""

    answers: dict[str, Answer]  # by question
    served: Sheet
    verdicts: Sheet
    groups: Sheet
    intervals: Sheet
    strategies: Sheet
    missing: list[str]


class PartyPage(NamedTuple):
    name: str
    quality: str
    sections: list[Section]


def party_pages(focuses: Sequence[Focus]) -> list[PartyPage]:
    questions = handouts(focuses)
    first = questions[0]
    return [
        PartyPage(
            party,
            paragraph(
                quality_sentences(first.rows("verdicts", party, metric=None))
                or level_quality(first, party) * bool(first.experiment.score),
                accuracy_caveat(first, party),
            ),
            [_section(focus, party) for focus in questions],
        )
        for party in first.by_party("verdicts", metric=None)["party"].unique()
    ]


def _section(focus: Focus, party: str) -> Section:
    """The last two answers are there only if they say something of this party."""
    rows, found = focus.rows("verdicts", party, metric=None), answers(focus, party)
    unpaired = not focus.is_paired(party) and bool(focus.experiment.score or focus.noisy)
    troubled = found["served"].code == "worse" or found["gap"].tone == "worse"
    shown = {"sources": found["sources"].code != "cannot tell"}
    shown["remedy"] = troubled or found["remedy"].code == "found"
    return Section(
        {question: each for question, each in found.items() if shown.get(question, True)},
        service.served(focus, party),
        gaps.gap_levels(focus, rows)
        if unpaired
        else gaps.verdicts(focus, rows, f"Verdicts by {focus.name}"),
        groups.group_rates(focus, party),
        groups.group_intervals(focus, party),
        _under_each_strategy(focus, party),
        _why_missing(focus, [row for row in rows if not unpaired or pd.isna(row.joined)]),
    )


def _under_each_strategy(focus: Focus, party: str) -> Sheet:
    models = [m for m in focus.shortlist if m != CENTRALIZED or focus.experiment.score]
    levels = {model: level for model in models if vars(level := focus.level(party, model))}
    return Sheet(
        "party-strategies",
        "What the other models would give this party",
        "Accuracy in percent.",
        ["Model", "Accuracy", focus.titles[focus.metric]],
        [
            [
                model_name(model),
                points(own["accuracy"]),
                or_withheld(
                    quoted_gap(own[focus.metric], focus.verdict(party, model)["noise_floor"]),
                    own[focus.metric],
                ),
            ]
            for model, own in levels.items()
            if len(focus.result.strategies) > 1
        ],
    )


def _why_missing(focus: Focus, verdicts: list[Row]) -> list[str]:
    """One line for each reason, however many measures share it."""
    measures: dict[str, list[str]] = {}
    for row in (row for row in verdicts if row.verdict == "not estimable"):
        measures.setdefault(row.reason, []).append(lowered(focus.titles[row.metric]))
    lines = (f"{in_prose(names, 12)}: {reason}." for reason, names in measures.items())
    return [line[0].upper() + line[1:] for line in lines]
