"""What the server has of one job: its checkpoint while it runs, and its findings after."""

import numpy as np
from msgspec import Struct

from fedfair import codec
from fedfair.flower_interface import State
from fedfair.folder import RunFolder
from fedfair.jobs import Job
from fedfair.wire import Assessment


class Influence(Struct):
    """Sums over rounds. A target's rounds count only where it could measure the gap."""

    sums: np.ndarray  # (source, target, A, I)
    rounds: np.ndarray  # (target, A, I)
    by_round: np.ndarray  # (round, source, A, I), the mean over targets
    rows: np.ndarray  # (source): training rows, or 0 for a party that never trained

    def totals(self) -> np.ndarray:
        """The sum over all rounds, scaled up for rounds withheld; NaN if most were."""
        all_rounds = len(self.by_round)
        known = np.where(2 * self.rounds >= all_rounds, self.rounds, np.nan)
        return self.sums * (all_rounds / known)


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
    surveyed: bool = False  # since the last round
    finished: bool = False
    personal: bool = False  # parties keep a model or offsets of their own


def read_record(folder: RunFolder, job: Job) -> Record:
    return codec.read(folder.checkpoint(job), Record)


def is_finished(folder: RunFolder, job: Job) -> bool:
    return folder.checkpoint(job).exists() and read_record(folder, job).finished
