"""What a party measures as the rounds go by: gaps, influence and reliance on the attribute."""

import numpy as np

from fedfair.arrays import Array
from fedfair.data.schema import Scaler
from fedfair.metrics import INFLUENCE_GAPS
from fedfair.wire import Reading, Task, Update

from .holdings import Holdings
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
    experiment, backend, job = toolkit.experiment, toolkit.backend, task.job
    traced = job.seed == 0 and task.round in toolkit.traced_rounds
    watched = job.federated and (experiment.explain.enabled or experiment.influence != "off")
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
        margins, variant, row = toolkit.comparer(job, model, task.variants)(test.features)
        gaps = scorer.gaps_after_flips(margins > 0, len(task.variants), variant, row)
        reading.received = gaps[-1]
        reading.influence = (gaps[:-1] - gaps[-1])[..., : len(INFLUENCE_GAPS)]
    else:
        margins = backend.margins(model, test.features)
        reading.received = scorer.gaps(margins > 0)
    require_finite(margins, holdings.name, task)
    if experiment.influence == "gradient" and task.round:
        _add_gradients(reading, toolkit, scorer, model, test.features, margins)
    if update and experiment.explain.enabled:
        reading.trained = scorer.gaps(backend.margins(update.model, test.features) > 0)
    return reading


def _add_gradients(
    reading: Reading,
    toolkit: Toolkit,
    scorer: Scorer,
    model: Array,
    features: Array,
    margins: Array,
) -> None:
    slopes = scorer.smoothed_slopes(margins)
    flat = slopes.reshape(-1, len(margins))
    sizes = np.abs(flat)
    rows = (sizes >= NEGLIGIBLE_SLOPE * sizes.max(axis=1, keepdims=True).clip(1e-30)).any(axis=0)
    rows[0] = True  # never an empty product
    gradients = toolkit.backend.margin_gradients(model, features[rows], flat.compress(rows, axis=1))
    reading.gradients = gradients.reshape(*slopes.shape[:2], -1)
    reading.gradient_rows = effective_rows(slopes)
