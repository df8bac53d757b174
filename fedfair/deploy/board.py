"""The progress of each run, kept in small files for `fedfair deploy status` to read."""

from pathlib import Path

from filelock import FileLock, Timeout
from msgspec import Struct

from fedfair.deploy.folders import FORMAT_VERSION, read_json, write_json


class Standing(Struct):
    """How far one run has got, and which sites have approved it.

    The coordinator learns that a site has approved only when that site first answers.
    """

    run: str
    out: str
    scratch: str  # which the command that runs it holds a lock in
    sites: list[str]
    stage: str = ""  # as in "at round 3 of 50"
    approved: list[str] = []
    finished: bool = False  # once, so that it has its report
    fault: str = ""  # that stopped its last command
    format_version: int = FORMAT_VERSION

    @property
    def is_running(self) -> bool:
        """Whether the command that started the run is still running."""
        if not (lock := Path(self.scratch, "launcher.lock")).exists():
            return False
        try:
            with FileLock(lock).acquire(blocking=False):
                return False
        except Timeout:
            return True


def post(board: Path, standing: Standing) -> None:
    """Store a run's progress in the folder `board`, replacing what was there for that run."""
    write_json(board / f"{standing.run}.json", standing)


def standings(board: Path) -> list[Standing]:
    """The progress of every run in the folder `board`, the latest first."""
    paths = sorted(board.glob("*.json"), key=lambda path: -path.stat().st_mtime_ns)
    return [read_json(path, Standing, "Delete it.") for path in paths]
