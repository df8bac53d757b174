"""Run a command, and note its time by phase and its memory."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import psutil

# Each phase of an audit begins when its journal first has these words.
PHASES = {"training": b"Progress", "verdicts": b"Reaching verdicts", "report": b"Writing the"}


@dataclass
class Usage:
    seconds: float = 0.0
    phases: dict[str, float] = field(default_factory=dict)
    largest_mb: float = 0.0  # of any one process
    total_mb: float = 0.0  # in which a page that processes share counts once

    def __str__(self) -> str:
        phases = ", ".join(f"{name} {seconds:.1f}" for name, seconds in self.phases.items())
        memory = f"peak {self.largest_mb:,.0f} MB a process and {self.total_mb:,.0f} MB in all"
        return f"{self.seconds:.1f} s ({phases}); {memory}"


def watch(
    *arguments: object, out: Path, cores: int, environment: Mapping[str, str] | None = None
) -> Usage:
    """`python ARGUMENTS`, held to this many cores."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    usage, start = Usage(), time.monotonic()
    began = {"start-up": start}
    with out.with_suffix(".log").open("w") as log:
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)],
            env=os.environ | dict(environment or {}),
            stdout=log,
            stderr=subprocess.STDOUT,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
    while process.poll() is None:
        with contextlib.suppress(psutil.Error, OSError):
            sizes = [
                each.memory_full_info().pss / 1e6 for each in (process, *process.children(True))
            ]
            usage.largest_mb = max(usage.largest_mb, *sizes)
            usage.total_mb = max(usage.total_mb, sum(sizes))
            for journal in out.glob(".scratch/*/journal.jsonl"):
                text = journal.read_bytes()
                began |= {
                    p: time.monotonic() for p, w in PHASES.items() if w in text and p not in began
                }
        time.sleep(0.3 if time.monotonic() - start < 60 else 1)  # reading memory takes time
    if process.returncode:
        sys.exit(out.with_suffix(".log").read_text())
    ends = [*list(began.values())[1:], time.monotonic()]
    usage.seconds = ends[-1] - start
    usage.phases = {name: end - began[name] for name, end in zip(began, ends, strict=True)}
    return usage


def audit(data: Path, out: Path, cores: int, *options: object) -> Usage:
    words = "-P", "-m", "fedfair", "audit", "acs-income", "--data", data, "--out", out
    return watch(*words, *options, out=out, cores=cores)
