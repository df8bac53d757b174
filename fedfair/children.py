"""Child processes that end when their parent does, however it ends."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from fedfair.plugins import inherited_path

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def child(
    module: str, *arguments: str, environment: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a module that calls `when_parent_ends`, importing from wherever this process does.

    Its standard input is a pipe that carries nothing. It closes when the block ends or this
    process dies, even by SIGKILL. In its own session, the child never sees Ctrl-C.
    """
    # With the package's own parent, a checkout called fedfair cannot hide an editable install.
    entries = *inherited_path(), str(Path(__file__).parent.parent)
    search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in entries)
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        env={**os.environ, **ONE_THREAD, "PYTHONPATH": search_path, **(environment or {})},
        start_new_session=True,
    )
    try:
        yield process
    finally:
        process.communicate()


def when_parent_ends(action: Callable[[], object]) -> None:
    def watch() -> None:
        os.read(0, 1)
        action()

    threading.Thread(target=watch, daemon=True).start()
