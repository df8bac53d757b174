"""Find and end every process that this one led to."""

import contextlib
import os

import psutil

POLL_SECONDS = 0.1


class Descendants:
    """Every process seen below this one, remembered in case its parent dies first."""

    def __init__(self) -> None:
        self._seen: set[psutil.Process] = set()

    def look(self) -> None:
        self._seen.update(psutil.Process().children(recursive=True))

    def end(self) -> None:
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
