"""Keeps a private SuperLink for one run, and then ends every process that it led to.

Flower leaves its daemons running, and Ray orphans its agents. This runs as a process of its
own so that it can still clear them away when the command that started it is killed.
"""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import IO

import psutil
import tomli_w

from fedfair.children import when_parent_ends
from fedfair.journal import Done, Failure, Journal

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


def main(home: Path, federation: str, log_path: Path, journal: Journal) -> None:
    abandoned, descendants = threading.Event(), Descendants()
    when_parent_ends(abandoned.set)
    try:
        with log_path.open("w") as log:
            port = free_port()
            link = _start(
                log,
                *("flower-superlink", "--insecure", "--simulation"),
                *("--host", "127.0.0.1", "--port", str(port)),
            )
            while link.poll() is None and not _listening(port):
                if abandoned.wait(POLL_SECONDS):
                    return
            _write_connection(Path(os.environ["FLWR_HOME"]), port)
            app = str(home / "fedfair")
            run = _start(log, "flwr", "run", app, "--stream", "--federation-config", federation)
            while run.poll() is None and not abandoned.wait(POLL_SECONDS):
                descendants.look()
                if any(isinstance(entry, Done | Failure) for entry in journal.news()):
                    return
    finally:
        descendants.end()
        shutil.rmtree(home, ignore_errors=True)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _start(log: IO[str], *command: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def _write_connection(flower_home: Path, port: int) -> None:
    private = {"address": f"127.0.0.1:{port}", "insecure": True}
    flower_home.mkdir(exist_ok=True)
    text = tomli_w.dumps({"superlink": {"default": "private", "private": private}})
    (flower_home / "config.toml").write_text(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), Journal(Path(sys.argv[4])))
