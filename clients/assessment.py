"""What a party measures on a final model."""

import numpy as np
from scipy.special import expit

from fedfair.arrays import Array
from fedfair.data.schema import Scaler
from fedfair.metrics import ACCURACY, GAPS, SCORE_BINS, Tally, balanced_accuracy
from fedfair.stats.gaps import noise_floors
from fedfair.wire import Assessment, Task

from .holdings import Holdings, Sample
from .scoring import Scorer
from .toolkit import Toolkit
from .training import require_finite


def assess(
    toolkit: Toolkit,
    holdings: Holdings,
    task: Task,
    scalers: dict[int, Scaler],
    model: Array,
    offsets: Array | None,
) -> Assessment:
    job = task.job
    test, scorer = holdings.sample(job, "test", scalers), holdings.scorer(job.seed)
    margins = toolkit.margins(model, test, offsets)
    require_finite(margins, holdings.name, task)
    score = scorer.score(margins > 0)
    right = (margins > 0) == (True if toolkit.schema.classes else test.labels)
    classes = Tally(
        *(np.bincount(test.labels + 1, w, toolkit.schema.logits + 1)[1:] for w in (right, None))
    )
    assessment = Assessment(
        score,
        noise_floors(score.groups.keep(scorer.estimable)),
        classes,
        balanced_accuracy(classes),
    )
    if job.federated and toolkit.experiment.sweep:
        held_out = toolkit.margins(model, holdings.sample(job, "validation", scalers), offsets)
        assessment.validation = holdings.scorer(job.seed, "validation").score(held_out > 0)
    if toolkit.experiment.explain.enabled and not toolkit.schema.classes:
        bins = np.minimum(expit(margins) * SCORE_BINS, SCORE_BINS - 1).astype(int)
        assessment.histogram = histogram(bins, SCORE_BINS, test, toolkit.schema.group_count)
    if toolkit.attributes_inputs:
        scaler = holdings.scaler(job, scalers)
        assessment.attributions = toolkit.attributor.summarise(model, test, scaler)
    if toolkit.experiment.explain.enabled and job.federated:
        assessment.scaling = _scaling_sweep(toolkit, scorer, model, test, offsets)
    return assessment


def histogram(bins: Array, bin_count: int, sample: Sample, group_count: int) -> Array:
    """Rows by (attribute, group, label, bin)."""
    counts = np.zeros((sample.groups.shape[1], group_count, 2, bin_count), np.int32)
    for own, groups in zip(counts, sample.groups.T, strict=True):
        known = (groups >= 0) & (sample.labels >= 0)
        np.add.at(own, (groups[known], sample.labels[known], bins[known]), 1)
    return counts


def _scaling_sweep(
    toolkit: Toolkit, scorer: Scorer, model: Array, test: Sample, offsets: Array | None
) -> Array:
    """Scale the first-layer weights on each attribute and, as a control, on everything else."""
    layer, factors = toolkit.first_layer, toolkit.experiment.explain.factors
    sweep = np.full((len(layer.reads), 2, len(factors), 1 + len(GAPS)), np.nan)
    for attribute in np.flatnonzero(layer.reads.any(axis=1)):
        reads = layer.reads[attribute]
        for results, chosen in zip(sweep[attribute], (reads, ~reads), strict=True):
            for result, factor in zip(results, factors, strict=True):
                margins = toolkit.margins(layer.scaled(model, chosen, factor), test, offsets)
                score = scorer.score(margins > 0)
                result[:] = score.overall.rates()[ACCURACY, 0], *score.gaps[attribute]
    return sweep
