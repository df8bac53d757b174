"""Checkpoints: what the server and each party store of a job, so that it can be resumed."""

import numpy as np
from msgspec import Struct

from fedfair.base import codec
from fedfair.protocol.jobs import Job
from fedfair.protocol.rounds import Best, State
from fedfair.protocol.statistics import Packed
from fedfair.runs.folder import RunFolder


class Checkpoint(Struct):
    """All that the server keeps of one job, while it trains and once it is measured."""

    round: int  # rounds trained; one more than the experiment's once the last has been watched
    state: State | None  # None if there is no shared model
    watched: list[str] = []  # what was measured in each round, beyond the built-in
    traces: dict[str, dict[str, np.ndarray]] = {}  # by analysis
    sources: list[int] = []  # who took part in the last round
    leave_one_out: np.ndarray | None = None  # the last round's aggregate without each of them
    queried: bool = False  # since the last round
    resumable: bool = True  # the state is all that the strategy holds
    measured_by: str = ""  # a digest of what measured the final model
    measured: dict[str, dict[str, Packed]] = {}  # by analysis, and then by party
    best: Best | None = None  # if a round is being chosen
    left: dict[str, int] = {}  # by each site that has left: the rounds trained with it


class PartyState(Struct):
    """All that one party keeps of one job: its own model, and its repair of the final one."""

    round: int  # exchanges answered
    model: np.ndarray | None  # its own, if it trains one
    # What a post-processor made of the final model.
    arrays: dict[str, np.ndarray] | None = None
    weights: np.ndarray | None = None
    settled: bool = False  # by an earlier release, so that fitting again could change decisions
    best: Best | None = None  # of its own model's rounds


def read_checkpoint(folder: RunFolder, job: Job) -> Checkpoint | None:
    """The job's checkpoint, or None if the job has not begun."""
    path = folder.checkpoint(job)
    return codec.read(path, Checkpoint) if path.exists() else None
