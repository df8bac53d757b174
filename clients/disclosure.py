"""The one gate out of a party: figures that rest on too few rows are withheld here.

The floor applies to denominators (a group, or a group's rows of one label), never to how
many of them were predicted one way. A withheld count reads 0, and a withheld figure NaN.
"""

import numpy as np
from msgspec.structs import replace

from fedfair import wire
from fedfair.arrays import Array
from fedfair.metrics import ACCURACY, Tally, shareable
from fedfair.stats.benefit import Moments
from fedfair.stats.gaps import keep_cells

from .silo import seal
from .suppression import Masks


def disclose(answer: wire.Answer, floor: int, masks: Masks | None) -> wire.Answer:
    """A party that behaves as a real site has `masks`, and withholds more."""
    answer = seal(answer, masks, floor) if masks else answer
    match answer:
        case wire.Introduction():
            make_up = answer.make_up * shareable(answer.make_up, floor)
            class_rows = answer.class_rows * (answer.class_rows >= floor)
            return replace(answer, make_up=make_up, class_rows=class_rows)
        case wire.Outcomes():
            return wire.Outcomes([_outcome(outcome, floor) for outcome in answer.by_task])
        case wire.Findings():
            findings = [each and _finding(each, floor) for each in answer.by_comparison]
            return replace(answer, by_comparison=findings)


def _outcome(outcome: wire.Outcome, floor: int) -> wire.Outcome:
    reading, assessment = outcome.reading, outcome.assessment
    if reading and reading.gradients is not None and reading.gradient_rows is not None:
        enough = reading.gradient_rows[..., None] >= floor
        gradients = np.where(enough, reading.gradients, np.nan)
        reading = replace(reading, gradients=gradients, gradient_rows=None)
    if reading and reading.tallies:
        reading = replace(reading, tallies=_tally(reading.tallies, floor))
    if (update := outcome.update) and update.tally:
        update = replace(update, tally=_tally(update.tally, floor))
    if sounding := outcome.sounding:
        sounding = replace(sounding, tally=sounding.tally and _tally(sounding.tally, floor))
        if sounding.margins is not None:
            sounding.margins = _histogram(sounding.margins, floor)
    assessment = assessment and _assessment(assessment, floor)
    return wire.Outcome(update, reading, assessment, sounding, outcome.probe)


def _histogram(counts: Array, floor: int) -> Array:
    """Shaped (..., label, bin). A group goes whole or not at all, as its total is known."""
    by_label = counts.sum(axis=-1, keepdims=True)
    return counts * ((by_label >= floor) | (by_label == 0)).all(axis=-2, keepdims=True)


def _assessment(assessment: wire.Assessment, floor: int) -> wire.Assessment:
    score = assessment.score
    shown = replace(assessment, score=_score(score, floor))
    shown.classes = shown.classes.keep(shown.classes.totals >= floor)
    shown.validation = shown.validation and _score(shown.validation, floor)
    if shown.histogram is not None:
        shown.histogram = _histogram(shown.histogram, floor)
    if (attributions := shown.attributions) is not None:
        enough = attributions.rows >= floor
        shown.attributions = wire.Attributions(
            attributions.rows * enough,
            attributions.sums * enough[..., None],
            attributions.histogram * enough[..., None],
        )
    if score.overall.totals[ACCURACY, 0] < floor:
        shown.scaling, shown.balanced_accuracy = None, np.nan
    return shown


def _score(score: wire.Score, floor: int) -> wire.Score:
    return wire.Score(_tally(score.overall, floor), _tally(score.groups, floor), score.gaps)


def _tally(tally: Tally, floor: int) -> Tally:
    return tally.keep(shareable(tally.totals, floor))


def _finding(finding: wire.Finding, floor: int) -> wire.Finding:
    accuracy = _moments(finding.accuracy_moments, floor)
    return replace(
        finding,
        accuracy=finding.accuracy if accuracy.totals.any() else None,
        accuracy_moments=accuracy,
        gap_moments=[_moments(moments, floor) for moments in finding.gap_moments],
    )


def _moments(moments: Moments, floor: int) -> Moments:
    return keep_cells(moments, shareable(moments.totals, floor))
