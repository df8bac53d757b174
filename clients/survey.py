"""What a strategy may ask about the shared model between rounds. No test row is used."""

from fedfair.arrays import Array
from fedfair.data.schema import Scaler
from fedfair.jobs import Job
from fedfair.metrics import Tally
from fedfair.models.offsets import MARGIN_BINS, margin_bins
from fedfair.wire import Sounding, Task

from .assessment import histogram
from .holdings import Holdings, Sample
from .toolkit import Toolkit


def sound(
    toolkit: Toolkit, holdings: Holdings, task: Task, scalers: dict[int, Scaler], model: Array
) -> Sounding:
    sample = holdings.sample(task.job, "train", scalers)
    rows = len(sample.labels)
    match task.survey:
        case "tally":
            return Sounding(rows, tally=training_tally(toolkit, holdings, task.job, scalers, model))
        case "gradient":
            gradient = toolkit.backend.loss_gradient(model, sample.features, sample.labels)
            return Sounding(rows, gradient=gradient)
        case _:
            sample = holdings.fitting_sample(task.job, scalers)
            return Sounding(rows, margins=margin_histogram(toolkit, model, sample))


def training_tally(
    toolkit: Toolkit, holdings: Holdings, job: Job, scalers: dict[int, Scaler], model: Array
) -> Tally:
    margins = toolkit.margins(model, holdings.sample(job, "train", scalers))
    return holdings.scorer(job.seed, "train").score(margins > 0).groups


def margin_histogram(toolkit: Toolkit, model: Array, sample: Sample) -> Array:
    bins = margin_bins(toolkit.margins(model, sample))
    return histogram(bins, MARGIN_BINS, sample, toolkit.schema.group_count)
