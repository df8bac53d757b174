"""A run that goes on from its checkpoints without the sites that have left it."""

from dataclasses import replace
from typing import Any

import numpy as np

from fedfair.base.text import in_prose, suggest
from fedfair.config.experiment import Experiment
from fedfair.data.federation import Federation
from fedfair.errors import InputError
from fedfair.protocol.jobs import main_jobs
from fedfair.runs.checkpoints import Checkpoint, read_checkpoint
from fedfair.runs.folder import RunFolder


def without_leavers(found: Federation, experiment: Experiment) -> Federation:
    """The federation without the sites that have left. At least two must stay."""
    for name in (name for name in experiment.left if name not in found.parties):
        raise InputError(f"--leave: there is no site '{name}'. {suggest(name, found.parties)}")
    parties = {name: rows for name, rows in found.parties.items() if name not in experiment.left}
    if experiment.left and len(parties) < 2:
        raise InputError("--leave: an audit needs two sites or more.")
    return replace(found, parties=parties)


def rounds_before_leaving(
    folder: RunFolder, experiment: Experiment, stored: dict[str, Any]
) -> dict[str, int]:
    """By each site that has left, the rounds that it took part in.

    It refuses a run that cannot go on so. `stored` is the folder's own manifest, if it has one.
    """
    left, before = experiment.left, stored.get("config", {}).get("left", [])
    if not (left or before):
        return {}
    found = ((job, read_checkpoint(folder, job)) for job in main_jobs(experiment, 0))
    begun = {job: checkpoint for job, checkpoint in found if checkpoint}
    if gone := sorted({name for each in begun.values() for name in each.left} - {*left}):
        raise InputError(
            f"The run in {folder.path} went on without {in_prose(gone)}, so name every site that "
            f"has left: --leave {','.join([*gone, *left])}."
        )
    if stored.get("tables") and {*left} != {*before}:
        raise InputError(
            f"The run in {folder.path} has its report, which stays as it is. To go on with other "
            "sites, start a later study from it, with --from."
        )
    if begun and experiment.pools_scaling and not folder.pinned_scalers.exists():
        raise InputError(
            f"An earlier release began the run in {folder.path}, and did not keep its scaling. "
            "Start again with a new --out."
        )
    shared = [each for job, each in begun.items() if job.federated and job.audited]
    return {
        name: max((each.left.get(name, _trained(each, experiment)) for each in shared), default=0)
        for name in left
    }


def going_on(stored: Checkpoint, experiment: Experiment, staying: list[str]) -> Checkpoint:
    """A job's checkpoint as the sites that stay take it up.

    Nothing that was counted over all sites is kept, since the same count over the rest would give
    away the leaver's. The course of the losses has no counts, and stays.
    """
    if not (leavers := [name for name in experiment.left if name not in stored.left]):
        return stored
    state, learning = stored.state, dict(stored.traces.get("learning", {}))
    # Losses on other rows cannot be compared, so the best model so far is measured again.
    if stored.best and stored.best.round < stored.round - experiment.measure_every:
        state = stored.best.state
    if "figures" in learning:
        places = [sorted([*staying, *leavers]).index(name) for name in leavers]
        learning["figures"] = np.delete(learning["figures"], places, axis=1)
    return Checkpoint(
        stored.round,
        state,
        stored.watched,
        resumable=stored.resumable,
        traces={"learning": learning} if learning else {},
        left=stored.left | dict.fromkeys(leavers, _trained(stored, experiment)),
    )


def _trained(checkpoint: Checkpoint, experiment: Experiment) -> int:
    return min(checkpoint.round, experiment.rounds) * (not experiment.score)
