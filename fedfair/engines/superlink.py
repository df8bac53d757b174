"""Keeps a private SuperLink for one run, and then ends every process that it led to.

Flower leaves its daemons running, and Ray orphans its agents. This runs as a process of its
own so that it can still clear them away when the command that started it is killed.
"""

import os
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import IO

from fedfair.children import when_parent_ends
from fedfair.descendants import POLL_SECONDS, Descendants
from fedfair.flower_runtime import free_port, write_connection
from fedfair.journal import Done, Failure, Journal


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
            write_connection(Path(os.environ["FLWR_HOME"]), "private", port)
            app = str(home / "fedfair")
            run = _start(log, "flwr", "run", app, "--stream", "--federation-config", federation)
            while run.poll() is None and not abandoned.wait(POLL_SECONDS):
                descendants.look()
                if any(isinstance(entry, Done | Failure) for entry in journal.news()):
                    return
    finally:
        descendants.end()
        shutil.rmtree(home, ignore_errors=True)


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _start(log: IO[str], *command: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), Journal(Path(sys.argv[4])))
