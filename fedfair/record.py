"""What the server has of one job: its checkpoint while it runs, and its findings after."""

import numpy as np
from msgspec import Struct

from fedfair import codec
from fedfair.flower_interface import State
from fedfair.folder import RunFolder
from fedfair.jobs import Job
from fedfair.wire import Assessment, Probe


class Influence(Struct):
    """Sums over the rounds measured. For a target, those count in which it could tell its gap."""

    sums: np.ndarray  # (source, target, A, I)
    rounds: np.ndarray  # (target, A, I)
    by_round: np.ndarray  # (round, source, A, I): the mean over targets; NaN if not measured
    rows: np.ndarray  # (source): training rows, or 0 for a party that never trained
    pooled: bool  # the one target is the pool, since no party has a gap of its own
    measured: int = 0

    def totals(self) -> np.ndarray:
        """The sum over all rounds, scaled up for those missed; NaN if a target withheld most."""
        known = np.where(2 * self.rounds >= self.measured, self.rounds, np.nan)
        return self.sums * (len(self.by_round) / known)


class History(Struct):
    """By round, from 0: the aggregate after that many rounds, and the next update from it."""

    gaps: np.ndarray  # (round, party, aggregate or local, A, M)
    norms: np.ndarray  # (round, party, aggregate or local, A)


class Record(Struct):
    round: int  # rounds trained; one more than the experiment's once the job is assessed
    state: State | None  # None where each party keeps its own model
    sources: list[int] = []  # who took part in the last round
    variants: np.ndarray | None = None  # the last round's aggregate without each of them
    influence: Influence | None = None
    history: History | None = None
    reliance: dict[int, dict[str, np.ndarray]] = {}  # by sampled round and party
    assessments: dict[str, Assessment] = {}
    probe: Probe | None = None
    surveyed: bool = False  # since the last round
    finished: bool = False
    personal: bool = False  # parties keep a model or offsets of their own


def read_record(folder: RunFolder, job: Job) -> Record:
    return codec.read(folder.checkpoint(job), Record)


def is_finished(folder: RunFolder, job: Job) -> bool:
    return folder.checkpoint(job).exists() and read_record(folder, job).finished
