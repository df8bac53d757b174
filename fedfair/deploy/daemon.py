"""Run one of Flower's daemons so that nothing it started outlives it, or us.

`python -m fedfair.deploy.daemon LOG COMMAND...` is the process in between, which sees to that.
"""

import contextlib
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock, Timeout

from fedfair.children import child, when_parent_ends
from fedfair.descendants import Descendants
from fedfair.errors import InputError
from fedfair.flower_runtime import flower_environment

POLL_SECONDS = 1.0
GOODBYE_SECONDS = 10  # a SuperNode that says goodbye can rejoin at once


def require_flower() -> None:
    if not (found := version("flwr")).startswith("1.39."):
        raise InputError(
            f"Deployment needs Flower 1.39, not {found}: from 1.40 on, whoever can join a "
            "federation can also run code in it. Install the extra: pip install '.[deploy]'."
        )


@contextlib.contextmanager
def in_charge_of(folder: Path, command: str) -> Iterator[None]:
    """Hold the folder, and take SIGTERM as Ctrl-C, which a container's first process must."""
    require_flower()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"`fedfair deploy {command}` is already running in {folder}.") from None
    with lock, contextlib.suppress(KeyboardInterrupt):
        yield


def daemon(
    folder: Path, variable: str, log: Path, *command: str | Path
) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
    environment = flower_environment(folder / "flower") | {variable: str(folder)}
    environment["FLWR_SUPEREXEC_TASK_POLL_INTERVAL"] = "0.25"
    return child(__name__, str(log), *map(str, command), environment=environment)


def _keep(log_path: str, *command: str) -> int:
    abandoned, descendants = threading.Event(), Descendants()
    when_parent_ends(abandoned.set)
    try:
        with Path(log_path).open("ab") as log:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        while process.poll() is None and not abandoned.wait(POLL_SECONDS):
            descendants.look()
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(GOODBYE_SECONDS)
        return int(process.returncode != 0)
    finally:
        descendants.end()


if __name__ == "__main__":
    sys.exit(_keep(*sys.argv[1:]))
