"""A party's state, keyed by job and round, so that a repeated request gets the same reply."""

from pathlib import Path

import numpy as np
from flwr.app import ConfigRecord
from msgspec import Struct

from fedfair import codec
from fedfair.jobs import Job


class Kept(Struct):
    round: int  # exchanges answered
    model: np.ndarray | None  # None: the shared one
    offsets: np.ndarray | None = None  # (attribute, group)


class Memory:
    """The last two rounds stay in the node's Flower context; checkpointed ones go to disk."""

    def __init__(self, party: str, held: ConfigRecord, folder: Path) -> None:
        self._party, self._held, self._folder = party, held, folder

    def recall(self, job: Job, round_: int) -> Kept:
        data = self._held.get(self._slot(job, round_))
        if isinstance(data, bytes) and (kept := codec.decode(data, Kept)).round == round_:
            return kept
        return codec.read(self._path(job, round_), Kept)

    def keep(self, job: Job, kept: Kept) -> None:
        self._held[self._slot(job, kept.round)] = codec.encode(kept)

    def save(self, job: Job, kept: Kept, confirmed: int) -> None:
        codec.save(self._path(job, kept.round), kept)
        self.forget_before(job, confirmed)

    def forget_before(self, job: Job, confirmed: int) -> None:
        """The server's checkpoint is at `confirmed`, so it will never ask for less."""
        for path in self._folder.glob(f"{job.key}@*.msgpack"):
            if int(path.stem.rpartition("@")[2]) < confirmed:
                path.unlink(missing_ok=True)

    def _slot(self, job: Job, round_: int) -> str:
        return repr((self._party, job, round_ % 2))

    def _path(self, job: Job, round_: int) -> Path:
        return self._folder / f"{job.key}@{round_}.msgpack"
