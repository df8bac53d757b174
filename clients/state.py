"""A party's state, keyed by job and round, so that a repeated request gets the same reply."""

from pathlib import Path

from flwr.app import ConfigRecord

from fedfair.base import codec
from fedfair.protocol.jobs import Job
from fedfair.runs.checkpoints import PartyState


class StateStore:
    """The last two rounds stay in the node's Flower context; checkpointed ones go to disk."""

    def __init__(self, party: str, held: ConfigRecord, folder: Path) -> None:
        self._party, self._held, self._folder = party, held, folder

    def recall(self, job: Job, round_: int) -> PartyState:
        data = self._held.get(self._slot(job, round_))
        if isinstance(data, bytes) and (state := codec.decode(data, PartyState)).round == round_:
            return state
        return codec.read(self._path(job, round_), PartyState)

    def settled(self, job: Job, round_: int) -> PartyState | None:
        state = self.recall(job, round_) if self._path(job, round_).exists() else None
        return state if state and state.settled else None

    def keep(self, job: Job, state: PartyState) -> None:
        self._held[self._slot(job, state.round)] = codec.encode(state)

    def save(self, job: Job, state: PartyState, confirmed: int) -> None:
        codec.save(self._path(job, state.round), state)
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
