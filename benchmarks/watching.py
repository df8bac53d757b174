"""Run a command, and note its time by phase and its memory."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count, takewhile
from pathlib import Path

import psutil

# Each phase of an audit begins when its journal, or its output, first has these words.
PHASES = {
    "training": b"Progress",
    "verdicts": b"Reaching verdicts",
    "tables": b"Writing the results",
    "report": b"What fixes it?",  # the last of the answers
}
LOOKS_A_SECOND = 10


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
    for look in takewhile(lambda _: process.poll() is None, count()):
        with contextlib.suppress(psutil.Error, OSError):
            said = out.with_suffix(".log"), *out.glob(".scratch/*/journal.jsonl")
            text = b"".join(each.read_bytes() for each in said)
            began |= {
                p: time.monotonic() for p, w in PHASES.items() if w in text and p not in began
            }
            if look % LOOKS_A_SECOND == 0:  # reading memory slows the command
                family = process, *process.children(True)
                sizes = [each.memory_full_info().pss / 1e6 for each in family]
                usage.largest_mb = max(usage.largest_mb, *sizes)
                usage.total_mb = max(usage.total_mb, sum(sizes))
        time.sleep(1 / LOOKS_A_SECOND)
    if process.returncode:
        sys.exit(out.with_suffix(".log").read_text())
    ends = [*list(began.values())[1:], time.monotonic()]
    usage.seconds = ends[-1] - start
    usage.phases = {name: end - began[name] for name, end in zip(began, ends, strict=True)}
    return usage


def audit(data: Path, out: Path, cores: int, *options: object) -> Usage:
    words = "-P", "-m", "fedfair", "audit", "acs-income", "--data", data, "--out", out
    return watch(*words, *options, out=out, cores=cores)
