"""A local worker: `python -m fedfair.engines.worker PLAN JOBS` trains the jobs that it claims."""

import gc
import os
import sys

from fedfair.children import when_parent_ends
from fedfair.errors import InputError, RunError


def main(plan: str, jobs: str) -> None:
    when_parent_ends(lambda: os._exit(1))
    from fedfair.engines.grid import serve  # slow, so only once the watch has begun

    try:
        serve({"plan": plan, "jobs": jobs})
    except (InputError, RunError):
        sys.exit(1)  # the journal has the message
    gc.freeze()  # or the run waits while Python collects all of torch on its way out


if __name__ == "__main__":
    main(*sys.argv[1:])
