"""Estimates a run's memory and time before it starts."""

import timeit

import numpy as np

from fedfair.config.experiment import Experiment
from fedfair.data.federation import Federation
from fedfair.models.base import Backend
from fedfair.party.study import Study

ENCODED_BYTES = 2**29  # that a process may keep for all seeds at once
MANY_PARTIES = 100
NOTABLE_SECONDS = 600
TRIAL_ROWS = 2000


def is_large(experiment: Experiment, federation: Federation) -> bool:
    """Whether the encoded rows of all seeds are too much for one process to keep at once."""
    copies = 2 if experiment.pools_scaling else 1  # a standalone model scales its own
    cells = _rows_used(experiment, federation) * federation.schema.width
    return 4 * cells * copies * experiment.seeds > ENCODED_BYTES


def exact_influence_cost(study: Study, federation: Federation, workers: int) -> str | None:
    """A warning if exact influence will be slow, or None. The time is from a trial of the model."""
    experiment = study.experiment
    if experiment.influence != "exact" or not (rows := _rows_used(experiment, federation)):
        return None
    split, parties = experiment.split, len(federation.parties)
    tested = rows * split.test / (split.train + split.validation + split.test)
    sources = min(parties, experiment.training.parties_per_round or parties)
    jobs = experiment.seeds * sum(map(experiment.explains, experiment.variants))
    if not jobs:
        return None
    predictions = jobs * -(-experiment.rounds // experiment.measure_every) * sources * tested
    seconds = predictions * _seconds_a_row(study.backend, federation) / min(workers, jobs)
    if parties < MANY_PARTIES and seconds < NOTABLE_SECONDS:
        return None
    return (
        f"Exact influence scores {sources} models at each of {parties} parties in each measured "
        f"round: {predictions:,.0f} predictions, or up to {max(1, seconds / 60):,.0f} min here. "
        "--influence gradient grows only linearly, and --set measure_every=10 measures less often."
    )


def _rows_used(experiment: Experiment, federation: Federation) -> int:
    sizes = [len(rows.labels) for rows in federation.parties.values()]
    return sum(min(size, experiment.split.max_rows or size) for size in sizes)


def _seconds_a_row(backend: Backend, federation: Federation) -> float:
    rows = 8 if federation.schema.pixels else TRIAL_ROWS
    inputs = (
        backend.initial(0),
        np.zeros((rows, federation.schema.width), np.float32),
        np.zeros(rows, np.int8),
    )
    return min(timeit.repeat(lambda: backend.margins(*inputs), number=1, repeat=3)) / rows
