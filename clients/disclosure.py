"""The one gate out of a party: figures that rest on too few rows are withheld here.

The floor applies to denominators (a group, or a group's rows of one label), never to how
many of them were predicted one way. A withheld count reads 0, and a withheld figure NaN.
"""

import numpy as np
from msgspec.structs import replace

from fedfair import wire
from fedfair.metrics import ACCURACY, FALSE_POSITIVE, TRUE_POSITIVE, Tally, shareable
from fedfair.stats.benefit import Moments
from fedfair.stats.gaps import keep_cells


def disclose(answer: wire.Answer, floor: int) -> wire.Answer:
    match answer:
        case wire.Introduction():
            return replace(answer, make_up=answer.make_up * shareable(answer.make_up, floor))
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
    return wire.Outcome(outcome.update, reading, assessment and _assessment(assessment, floor))


def _assessment(assessment: wire.Assessment, floor: int) -> wire.Assessment:
    score = assessment.score
    cells = shareable(score.groups.totals, floor)
    shown = replace(assessment, score=_score(score, floor))
    if shown.histogram is not None:
        by_label = cells[:, [FALSE_POSITIVE, TRUE_POSITIVE]].swapaxes(1, 2)
        shown.histogram = shown.histogram * by_label[..., None]
    if (attributions := shown.attributions) is not None:
        enough = attributions.rows >= floor
        shown.attributions = wire.Attributions(
            attributions.rows * enough,
            attributions.sums * enough[..., None],
            attributions.histogram * enough[..., None],
        )
    if shown.scaling is not None and score.overall.totals[ACCURACY, 0] < floor:
        shown.scaling = None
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
