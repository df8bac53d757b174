"""Child processes that end when their parent does, however it ends."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from fedfair.base.registry import inherited_path
from fedfair.errors import DiskFullError, RunError

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
DISK_FULL = 28  # a worker's exit status, since it may have no room to write a message
YOUNG_OBJECTS = 100_000  # between collections; Python's 700 spends a tenth of a short audit on them
HELPER = "fedfair.engines.helpers"

_waiting: dict[tuple[object, ...], list[subprocess.Popen[bytes]]] = {}  # by module and environment


def usable_cores() -> int:
    """How many cores this process may run on, which can be fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def child(
    module: str, *arguments: str, environment: Mapping[str, str] | None = None, talks: bool = False
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a module that calls `when_parent_ends`, importing from wherever this process does.

    Its standard input is a pipe, which carries nothing unless it `talks`. It closes when the block
    ends or this process dies, even by SIGKILL. In its own session, it never sees Ctrl-C.
    """
    try:
        process = _waiting[module, *(environment or {}).items()].pop()
    except (KeyError, IndexError):
        process = _start(module, arguments, environment, talks)
    try:
        yield process
    finally:
        process.communicate()


@contextmanager
def head_start(
    module: str, count: int, environment: Mapping[str, str] | None = None
) -> Iterator[None]:
    """Start children early, so that they import their libraries before `child` asks for them.

    Any that nobody has asked for when the block ends are killed.
    """
    waiting = _waiting.setdefault((module, *(environment or {}).items()), [])
    started = [_start(module, (), environment, talks=True) for _ in range(count)]
    waiting += started
    try:
        yield
    finally:
        for process in started:
            with suppress(ValueError):  # it was asked for
                waiting.remove(process)
                process.kill()
                process.communicate()


def _start(
    module: str, arguments: Sequence[str], environment: Mapping[str, str] | None, talks: bool
) -> subprocess.Popen[bytes]:
    # With the package's own parent, a checkout called fedfair cannot hide an editable install.
    entries = *inherited_path(), str(Path(__file__).parents[2])
    search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in entries)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE if talks else None,
        env={**os.environ, **ONE_THREAD, "PYTHONPATH": search_path, **(environment or {})},
        start_new_session=True,
    )


def when_parent_ends(action: Callable[[], object]) -> None:
    """In a process that `child` started, call `action` on a thread once the parent has gone."""

    def watch() -> None:
        os.read(0, 1)
        action()

    threading.Thread(target=watch, daemon=True).start()


def failure(status: int) -> Exception:
    """The error to raise for a worker process that ended with this exit status."""
    if status == DISK_FULL:
        return DiskFullError()
    how = f"was killed by signal {-status}" if status < 0 else "crashed"
    return RunError(f"A worker process {how}. Repeat the command to resume the run.")


def claim(board: Path, name: str) -> bool:
    """Claim a name by making a file in the shared folder `board`. Only the first to ask wins."""
    try:
        (board / f"{name}.claimed").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
