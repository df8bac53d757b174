"""What a real site withholds beyond the floor: all that would give away a small count or a row."""

import numpy as np
from msgspec.structs import astuple, replace

from fedfair import wire
from fedfair.arrays import Array, ratio, stream
from fedfair.data.schema import Sums
from fedfair.metrics import ACCURACY, RATES, SELECTION, Tally
from fedfair.stats.benefit import Interval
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
                make_up=answer.make_up * masks.whole.cells,
                class_rows=answer.class_rows * masks.whole.classes,
            )
        case wire.Outcomes():
            return wire.Outcomes([_outcome(outcome, masks, floor) for outcome in answer.by_task])
        case wire.Findings():
            findings = [each and _finding(each, masks) for each in answer.by_comparison]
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


def dithered(figures: Array, steps: Array, secret: str) -> Array:
    """An exact gap is a fraction, whose denominator would give away the hidden count behind it.

    Noise as wide as one row's step hides it. A value always gets the same noise, so that
    repeating it does not average the noise away.
    """
    result, widths = np.array(figures, float), np.broadcast_to(steps, figures.shape)
    for at in zip(*np.nonzero(np.isfinite(result) & (widths > 0)), strict=True):
        result[at] += widths[at] * stream(secret, f"{result[at]:.6f}").uniform(-0.5, 0.5)
    return result


def _gaps(gaps: Array, steps: Array, masks: Masks) -> Array:
    return dithered(gaps, steps, masks.secret).clip(0, 1)


def _roughly(figure: float) -> float:
    return float(f"{figure:.2g}")


def _sums(sums: Sums, rows: int, floor: int) -> Sums:
    """A column with few values is withheld, and one with few missing is counted as full."""
    count = np.where(rows - sums.count < floor, rows, sums.count) * (sums.count >= floor)
    squares = sums.squares * np.nan_to_num(ratio(count, sums.count))
    return Sums(count, sums.mean * (count > 0), squares)


def _outcome(outcome: wire.Outcome, masks: Masks, floor: int) -> wire.Outcome:
    update, reading, sounding = outcome.update, outcome.reading, outcome.sounding
    if update and update.tally:
        update = replace(update, tally=update.tally.keep(masks.train.cells))
    if reading and reading.tallies:
        reading = replace(reading, tallies=reading.tallies.keep(masks.test.cells))
    for name in ("received", "trained"):
        if reading and (gaps := getattr(reading, name)) is not None:
            reading = replace(reading, **{name: _gaps(gaps, masks.test_steps, masks)})
    if sounding and sounding.tally:
        sounding = replace(sounding, tally=sounding.tally.keep(masks.train.cells))
    if sounding and sounding.margins is not None:
        sounding = replace(sounding, margins=_histogram(sounding.margins, masks.fitting, floor))
    assessment = outcome.assessment and _assessment(outcome.assessment, masks, floor)
    return wire.Outcome(update, reading, assessment, sounding)


def _histogram(counts: Array, shown: Shown, floor: int) -> Array:
    return blurred(counts * shown.labels[..., None, None], floor)


def _assessment(assessment: wire.Assessment, masks: Masks, floor: int) -> wire.Assessment:
    sealed = replace(
        assessment,
        score=_score(assessment.score, masks.test, masks.test_steps, masks),
        validation=assessment.validation
        and _score(assessment.validation, masks.train, masks.validation_steps, masks),
        noise_floors=np.where(
            masks.test_steps > 0, assessment.noise_floors.round(2), assessment.noise_floors
        ),
        classes=assessment.classes.keep(masks.test.classes),
    )
    if not masks.test.classes.all():
        # A model with its weights scaled to 0 predicts one way, so its accuracy counts a label.
        sealed.balanced_accuracy, sealed.scaling = np.nan, None
    if (scaling := sealed.scaling) is not None:
        gaps = _gaps(scaling[..., 1:], masks.test_steps[:, None, None], masks)
        sealed.scaling = np.concatenate([scaling[..., :1], gaps], axis=-1)
    if sealed.histogram is not None:
        sealed.histogram = _histogram(sealed.histogram, masks.test, floor)
    if found := sealed.attributions:
        shown = masks.attributed.groups[..., None]
        sealed.attributions = wire.Attributions(
            found.rows * shown[..., 0], found.sums * shown, blurred(found.histogram * shown, floor)
        )
    return sealed


def _score(score: wire.Score, shown: Shown, steps: Array, masks: Masks) -> wire.Score:
    overall = score.overall
    if not shown.classes.all():
        # Only the number of rows is left, and the accuracy unless the predictions are all alike.
        rates, rows = np.arange(len(RATES))[:, None], overall.totals[SELECTION]
        accuracy = (rates == ACCURACY) & (0 < overall.hits[SELECTION] < rows)
        overall = Tally(overall.hits * accuracy, overall.totals * (accuracy | (rates == SELECTION)))
    return wire.Score(overall, score.groups.keep(shown.cells), _gaps(score.gaps, steps, masks))


def _finding(finding: wire.Finding, masks: Masks) -> wire.Finding:
    shown, steps = masks.test, masks.test_steps
    by_attribute, accuracy = finding.gap_moments, finding.accuracy_moments
    favoured = by_attribute[0].hits[:, :, SELECTION].sum(axis=-1)
    rows = by_attribute[0].totals[:, None, SELECTION].sum(axis=-1)
    if not (shown.classes.all() or ((favoured > 0) & (favoured < rows)).all()):
        accuracy = keep_cells(accuracy, np.zeros_like(accuracy.totals))
    gap_moments = [
        keep_cells(moments, np.broadcast_to(cells, moments.totals.shape))
        for moments, cells in zip(by_attribute, shown.cells, strict=True)
    ]
    gaps = [
        [each and _interval(each, step, masks) for each, step in zip(*pair, strict=True)]
        for pair in zip(finding.gaps, steps, strict=True)
    ]
    # Those are measured on half of the rows.
    disjoint = (
        None if finding.disjoint is None else dithered(finding.disjoint, 2 * steps, masks.secret)
    )
    return wire.Finding(finding.accuracy, gaps, accuracy, gap_moments, disjoint)


def _interval(interval: Interval, step: float, masks: Masks) -> Interval:
    """Rounding keeps each end's sign, and so the verdict."""
    if not step:
        return interval
    rough = Interval(*map(_roughly, astuple(interval)))
    (benefit,) = dithered(np.array([interval.benefit]), np.array(step), masks.secret)
    return replace(rough, benefit=float(np.clip(benefit, rough.low, rough.high)))
