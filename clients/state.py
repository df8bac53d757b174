"""What a party remembers between requests, such as its own model.

It is stored by job and round, so that a repeated request gets the same reply.
"""

from pathlib import Path

from flwr.app import ConfigRecord

from fedfair.base import codec
from fedfair.protocol.jobs import Job
from fedfair.runs.checkpoints import PartyState


class StateStore:
    """One party's state: the last two rounds in the node's memory, and checkpoints on disk."""

    def __init__(self, party: str, held: ConfigRecord, folder: Path) -> None:
        self._party, self._held, self._folder = party, held, folder

    def recall(self, job: Job, round_: int) -> PartyState:
        """The job's state at the start of that round, from memory or else from disk."""
        data = self._held.get(self._slot(job, round_))
        if isinstance(data, bytes) and (state := codec.decode(data, PartyState)).round == round_:
            return state
        return codec.read(self._path(job, round_), PartyState)

    def settled(self, job: Job, round_: int) -> PartyState | None:
        """The state on disk, if an earlier release stored it. Its repair is not fitted again."""
        state = self.recall(job, round_) if self._path(job, round_).exists() else None
        return state if state and state.settled else None

    def keep(self, job: Job, state: PartyState) -> None:
        """Hold the state in memory, replacing that of two rounds before."""
        self._held[self._slot(job, state.round)] = codec.encode(state)

    def save(self, job: Job, state: PartyState, confirmed: int) -> None:
        """Write the state to disk, and delete those from before the round `confirmed`."""
        codec.save(self._path(job, state.round), state)
        self.forget_before(job, confirmed)

    def forget_before(self, job: Job, confirmed: int) -> None:
        """Delete the states from before `confirmed`, the round of the server's own checkpoint."""
        for path in self._folder.glob(f"{job.key}@*.msgpack"):
            if int(path.stem.rpartition("@")[2]) < confirmed:
                path.unlink(missing_ok=True)

    def _slot(self, job: Job, round_: int) -> str:
        return repr((self._party, job, round_ % 2))

    def _path(self, job: Job, round_: int) -> Path:
        return self._folder / f"{job.key}@{round_}.msgpack"
