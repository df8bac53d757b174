"""What a party measures as the rounds go by: gaps, influence and reliance on the attribute."""

import numpy as np

from fedfair.arrays import Array
from fedfair.data.schema import Scaler
from fedfair.metrics import ACCURACY, INFLUENCE_GAPS
from fedfair.wire import Reading, Task, Update

from .holdings import Holdings, Sample
from .scoring import Scorer, effective_rows
from .toolkit import Toolkit
from .training import require_finite

NEGLIGIBLE_SLOPE = 1e-6  # relative to the steepest row's


def take_reading(
    toolkit: Toolkit,
    holdings: Holdings,
    task: Task,
    scalers: dict[int, Scaler],
    model: Array,
    update: Update | None,
) -> Reading | None:
    experiment, job = toolkit.experiment, task.job
    traced = job.seed == 0 and task.round in toolkit.traced_rounds
    wanted = experiment.explain.enabled or experiment.influence != "off"
    watched = job.federated and wanted and experiment.measures(task.round)
    if not (traced or watched):
        return None
    reading, test = Reading(), holdings.sample(job, "test", scalers)
    if traced:
        models = [model, update.model] if update else [model]
        reading.reliance = toolkit.attributor.reliance(models, test, holdings.scaler(job, scalers))
    if not watched:
        return reading

    scorer = holdings.scorer(job.seed)
    if task.variants is not None:
        compare = toolkit.comparer(job, model, task.variants)
        margins, variant, row = compare(test.features, test.labels)
        counts = scorer.counts_after_flips(margins > 0, len(task.variants), variant, row)
        gaps = scorer.gaps_of(counts)
        reading.received = gaps[-1]
        reading.influence = (gaps[:-1] - gaps[-1])[..., : len(INFLUENCE_GAPS)]
        if task.pooled_target:
            reading.tallies = scorer.tally_of(counts)
            reading.tallies.totals[..., :ACCURACY, :] *= not toolkit.schema.classes
    else:
        margins = toolkit.margins(model, test)
        reading.received = scorer.gaps(margins > 0)
    require_finite(margins, holdings.name, task)
    if experiment.influence == "gradient" and task.round:
        _add_gradients(reading, toolkit, scorer, model, test, margins)
    if update and experiment.explain.enabled and scorer.estimable.sum(axis=-1).max() > 1:
        reading.trained = scorer.gaps(toolkit.margins(update.model, test) > 0)
    return reading


def _add_gradients(
    reading: Reading,
    toolkit: Toolkit,
    scorer: Scorer,
    model: Array,
    test: Sample,
    margins: Array,
) -> None:
    slopes = scorer.smoothed_slopes(margins)
    flat = slopes.reshape(-1, len(margins))
    sizes = np.abs(flat)
    rows = (sizes >= NEGLIGIBLE_SLOPE * sizes.max(axis=1, keepdims=True).clip(1e-30)).any(axis=0)
    rows[0] = True  # never an empty product
    gradients = toolkit.backend.margin_gradients(
        model, test.features[rows], test.labels[rows], flat.compress(rows, axis=1)
    )
    reading.gradients = gradients.reshape(*slopes.shape[:2], -1)
    reading.gradient_rows = effective_rows(slopes)
