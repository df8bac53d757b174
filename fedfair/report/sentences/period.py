"""In words: the period that a run's rows are from, as far as the run knows it."""

from collections.abc import Mapping

from fedfair.base.text import listed, paragraph
from fedfair.data.periods import Range
from fedfair.report.view import ReportView

# How `evaluate` begins its note on the rows that it would not test the models on.
SEEN_IN_TRAINING = "Left out, since the models were trained on them"


def period_sentence(view: ReportView) -> str:
    """What follows "Period:" at the top of a page.

    fedfair knows a period only from `--period`, and never infers one from the rows. An evaluation
    without that option says so, since a reader will want to know when its rows are from. Any other
    run without it gets an empty string.
    """
    period = view.experiment.data.period
    if not view.is_evaluation:
        return f"rows with {period_in_words(period)}." * bool(period)
    if not period:
        return (
            "not stated. This evaluation was run without --period, so it covers every new row that "
            "it was given, whatever its date."
        )
    notes = view.result.manifest.get("notes", ())
    return paragraph(
        f"rows with {period_in_words(period)}.",
        "Those that the models had already learned from are left out."
        * any(note.startswith(SEEN_IN_TRAINING) for note in notes),
    )


def period_in_words(period: Mapping[str, str]) -> str:
    """The setting `data.period`, as in "year from 1991 to 1994"."""
    return " and ".join(f"{column} {_selected(rows)}" for column, rows in period.items())


def _selected(selection: str) -> str:
    if not (ends := Range.read(selection)):
        values = [each.strip() for each in selection.split(",")]
        return f"= {listed(values, len(values), ' or ')}"
    if ends.low == ends.high:
        return f"in {ends.low}" if ends.low else "of any value"
    if not ends.low:
        return f"up to and including {ends.high}"
    return f"from {ends.low} to {ends.high}" if ends.high else f"from {ends.low} onwards"
