"""What a real site withholds beyond the floor: all that would give away a small count or a row."""

import numpy as np
from msgspec.structs import replace

from fedfair import wire
from fedfair.arrays import Array, ratio
from fedfair.data.schema import Sums
from fedfair.metrics import ACCURACY, RATES, SELECTION, Tally
from fedfair.stats.gaps import keep_cells

from .suppression import Masks, Shown


def seal(answer: wire.Answer, masks: Masks, floor: int) -> wire.Answer:
    match answer:
        case wire.Introduction():
            return replace(
                answer,
                sums=[
                    _sums(*each, floor)
                    for each in zip(answer.sums, answer.train_rows, strict=False)
                ],
                make_up=answer.make_up * _cells(masks.whole),
                class_rows=answer.class_rows * masks.whole.classes,
            )
        case wire.Outcomes():
            return wire.Outcomes([_outcome(outcome, masks, floor) for outcome in answer.by_task])
        case wire.Findings():
            findings = [each and _finding(each, masks.test) for each in answer.by_comparison]
            # A party's own models, scaling and offsets stay with it.
            return wire.Findings(findings, [wire.Fitted(None, None)] * len(answer.by_model))


def blurred(counts: Array, floor: int) -> Array:
    """A histogram in which each run of `floor` or more neighbouring rows sits at its mean bin."""
    result = np.zeros_like(counts)
    for cell in zip(*np.nonzero(counts.any(axis=-1)), strict=True):
        bins = np.repeat(np.arange(counts.shape[-1]), counts[cell])
        for run in np.array_split(bins, max(1, len(bins) // floor)):
            result[cell][round(run.mean())] += len(run)
    return result


def _cells(shown: Shown) -> Array:
    """By (attribute, rate, group). Accuracy counts a label's rows if predictions are alike."""
    return np.stack([shown.groups, *[shown.labels] * (len(RATES) - 1)], axis=1)


def _sums(sums: Sums, rows: int, floor: int) -> Sums:
    """A column with few values is withheld, and one with few missing is counted as full."""
    count = np.where(rows - sums.count < floor, rows, sums.count) * (sums.count >= floor)
    squares = sums.squares * np.nan_to_num(ratio(count, sums.count))
    return Sums(count, sums.mean * (count > 0), squares)


def _outcome(outcome: wire.Outcome, masks: Masks, floor: int) -> wire.Outcome:
    update, reading, sounding = outcome.update, outcome.reading, outcome.sounding
    if update and update.tally:
        update = replace(update, tally=update.tally.keep(_cells(masks.train)))
    if reading and reading.tallies:
        reading = replace(reading, tallies=reading.tallies.keep(_cells(masks.test)))
    if sounding and sounding.tally:
        sounding = replace(sounding, tally=sounding.tally.keep(_cells(masks.train)))
    if sounding and sounding.margins is not None:
        sounding = replace(sounding, margins=_histogram(sounding.margins, masks.fitting, floor))
    assessment = outcome.assessment and _assessment(outcome.assessment, masks, floor)
    return wire.Outcome(update, reading, assessment, sounding)


def _histogram(counts: Array, shown: Shown, floor: int) -> Array:
    return blurred(counts * shown.labels[..., None, None], floor)


def _assessment(assessment: wire.Assessment, masks: Masks, floor: int) -> wire.Assessment:
    sealed = replace(
        assessment,
        score=_score(assessment.score, masks.test),
        validation=assessment.validation and _score(assessment.validation, masks.train),
        classes=assessment.classes.keep(masks.test.classes),
    )
    if not masks.test.classes.all():
        # A model with its weights scaled to 0 predicts one way, so its accuracy counts a label.
        sealed.balanced_accuracy, sealed.scaling = np.nan, None
    if sealed.histogram is not None:
        sealed.histogram = _histogram(sealed.histogram, masks.test, floor)
    if found := sealed.attributions:
        shown = masks.attributed.groups[..., None]
        sealed.attributions = wire.Attributions(
            found.rows * shown[..., 0], found.sums * shown, blurred(found.histogram * shown, floor)
        )
    return sealed


def _score(score: wire.Score, shown: Shown) -> wire.Score:
    overall = score.overall
    if not shown.classes.all():
        # Only the number of rows is left, and the accuracy unless the predictions are all alike.
        rates, rows = np.arange(len(RATES))[:, None], overall.totals[SELECTION]
        accuracy = (rates == ACCURACY) & (0 < overall.hits[SELECTION] < rows)
        overall = Tally(overall.hits * accuracy, overall.totals * (accuracy | (rates == SELECTION)))
    return wire.Score(overall, score.groups.keep(_cells(shown)), score.gaps)


def _finding(finding: wire.Finding, shown: Shown) -> wire.Finding:
    by_attribute, accuracy = finding.gap_moments, finding.accuracy_moments
    favoured = by_attribute[0].hits[:, :, SELECTION].sum(axis=-1)
    rows = by_attribute[0].totals[:, None, SELECTION].sum(axis=-1)
    if not (shown.classes.all() or ((favoured > 0) & (favoured < rows)).all()):
        accuracy = keep_cells(accuracy, np.zeros_like(accuracy.totals))
    gap_moments = [
        keep_cells(moments, np.broadcast_to(cells, moments.totals.shape))
        for moments, cells in zip(by_attribute, _cells(shown), strict=True)
    ]
    return replace(finding, accuracy_moments=accuracy, gap_moments=gap_moments)
