"""Run one of Flower's commands so that nothing it started outlives it, or us.

Flower leaves its daemons running, and Ray orphans its agents. The supervisor is a process of
its own, so that it can still clear them away when the command that started it is killed.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from fedfair.base.processes import child, when_parent_ends

POLL_SECONDS = 0.25


def supervised(
    command: Sequence[str | Path],
    log: Path,
    environment: Mapping[str, str],
    grace: float = 0,
    temporary: str | Path = "",
) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
    """Run a command under a supervisor for as long as the block lasts, with its output in `log`.

    At the end the command has `grace` seconds to stop, and the `temporary` folder is deleted.
    """
    return child(__name__, *map(str, (log, grace, temporary, *command)), environment=environment)


def _supervise(log_path: str, grace: str, temporary: str, *command: str) -> int:
    abandoned, descendants = threading.Event(), Descendants()
    when_parent_ends(abandoned.set)
    try:
        with Path(log_path).open("ab") as log:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        while process.poll() is None and not abandoned.wait(POLL_SECONDS):
            descendants.look()
        descendants.look()
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(float(grace))
        return int(process.returncode != 0)
    finally:
        descendants.end()
        if temporary:
            shutil.rmtree(temporary, ignore_errors=True)


class Descendants:
    """Every process seen below this one, remembered in case its parent dies first."""

    def __init__(self) -> None:
        self._seen: set[psutil.Process] = set()

    def look(self) -> None:
        """Remember every process that is below this one at the moment."""
        self._seen.update(psutil.Process().children(recursive=True))

    def end(self) -> None:
        """Kill them all, with any others in this process's session, and wait for them to go."""
        while alive := self._alive():
            for process in alive:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            psutil.wait_procs(alive, timeout=POLL_SECONDS)

    def _alive(self) -> list[psutil.Process]:
        self.look()
        alive = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                # This process leads its session, which catches one orphaned between looks.
                ours = process in self._seen or os.getsid(process.pid) == os.getpid()
                if ours and process.pid != os.getpid() and process.status() != psutil.STATUS_ZOMBIE:
                    alive.append(process)
        return alive


if __name__ == "__main__":
    sys.exit(_supervise(*sys.argv[1:]))
