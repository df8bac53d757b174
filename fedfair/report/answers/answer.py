"""The shape of an answer: a sentence, a number and a next step, and then the detail."""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple

import pandas as pd

from fedfair.base.table_rows import Row
from fedfair.report.text.hidden import quotable
from fedfair.report.text.words import between, points


class Figure(NamedTuple):
    """The number that an answer shows in bold. It is empty if there is none to show."""

    value: str = ""
    about: str = ""  # what it is of, and its interval

    @classmethod
    def of_level(cls, row: Row | pd.Series, about: str) -> "Figure":
        """A model's own gap, from its row of verdicts."""
        if not quotable(row.joined):
            return cls()
        ends = between(getattr(row, "joined_low", nan), getattr(row, "joined_high", nan))
        return cls(f"{points(row.joined)} points", f"(95% interval {ends}) {about}")

    @classmethod
    def of_change(cls, row: Row | pd.Series, about: str, digits: int = 1) -> "Figure":
        """From a row with a benefit and its interval."""
        if not quotable(row.benefit):
            return cls()
        sign, way = (1, "narrower") if row.benefit > 0 else (-1, "wider")
        low, high = (
            points(end, digits=digits) for end in sorted([sign * row.low, sign * row.high])
        )
        size = points(sign * row.benefit, digits=digits)
        return cls(
            f"{size} points {way}" if float(size) else f"Under {10**-digits:g} points {way}",
            f"{about} (95% interval {low} to {high})",
        )


class Answer(NamedTuple):
    """One answer in words."""

    question: str
    code: str  # as answers.csv has it
    lead: str
    sentence: str
    step: str
    detail: str = ""
    figure: Figure = Figure()
    tone: str = ""  # a verdict, where the answer is one
    options: str = ""  # that the audit's command needs, to take the step
    names: Sequence[str] = ()  # of the groups, parties or remedy that it is about
