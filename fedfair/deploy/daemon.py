"""Starting the long-lived process of a deployment: the SuperLink, or a site's node."""

import contextlib
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock, Timeout

from fedfair.engines.runtime import flower_environment
from fedfair.engines.supervisor import supervised
from fedfair.errors import InputError

POLL_SECONDS = 1.0
GOODBYE_SECONDS = 10  # for a node to tell the coordinator that it is leaving


def require_flower() -> None:
    """Raise `InputError` unless Flower is 1.39, which keeps sites off the port that takes code."""
    if not (found := version("flwr")).startswith("1.39."):
        raise InputError(
            f"Deployment needs Flower 1.39, not {found}: from 1.40 on, whoever can join a "
            "federation can also run code in it. Install the extra: pip install '.[deploy]'."
        )


@contextlib.contextmanager
def in_charge_of(folder: Path, command: str) -> Iterator[None]:
    """Lock the folder, so that only one `serve` or `join` runs in it.

    It also treats SIGTERM as Ctrl-C, which the first process of a container must do for itself.
    """
    require_flower()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"`fedfair deploy {command}` is already running in {folder}.") from None
    with lock, contextlib.suppress(KeyboardInterrupt):
        yield


def daemon(
    folder: Path, settings: Mapping[str, str], log: Path, module: str, *arguments: str | Path
) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
    """Run a Python module as a child process, for as long as the context is open.

    `settings` are added to its environment, and its output goes to `log`.
    """
    environment = {**flower_environment(folder / "flower"), **settings}
    command = sys.executable, "-P", "-m", module, *arguments
    return supervised(command, log, environment, grace=GOODBYE_SECONDS)
