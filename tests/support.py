"""Small federations, and ways to run them."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import fedfair
from fedfair.data.settings import Data
from fedfair.data.sources import load_federation

ROOT = Path(__file__).parent.parent
COLUMNS = {"party": "site", "label": "outcome", "sensitive": "sex,origin"}
FLAGS = [text for key, value in COLUMNS.items() for text in (f"--{key}", value)]


def people(sizes=(300, 420, 240), seed=0, names=None):
    """Parties of unequal size, each with its own tilt by sex."""
    rng, frames = np.random.default_rng(seed), []
    for at, size in enumerate(sizes):
        male, score = rng.random(size) < 0.5, rng.normal(size=size)
        tilt = 2.0 * at / len(sizes)
        frames.append(
            pd.DataFrame(
                {
                    "site": names[at] if names else f"site-{at:02}",
                    "score": (50 + 10 * score).round(2),
                    "hours": (rng.normal(size=size) + 0.8 * male).round(2),
                    "ward": rng.choice(["east", "west", "north"], size),
                    "sex": np.where(male, "m", "f"),
                    "origin": rng.choice(["a", "b", "c"], size, p=[0.45, 0.3, 0.25]),
                    "outcome": (rng.logistic(size=size) < 2 * score + tilt * (male - 0.5)).astype(
                        int
                    ),
                }
            )
        )
    return pd.concat(frames, ignore_index=True)


def audit(table=None, set=None, explain=False, **options):
    """A quick audit in this process, by default in a new folder under the working directory."""
    defaults = {"rounds": 4, "seeds": 1, "workers": 1, "report": False, "progress": False}
    options.setdefault("out", Path(tempfile.mkdtemp(dir=".")).absolute())
    return fedfair.audit(
        data=people() if table is None else table,
        set={"explain.enabled": explain, "model.hidden": 8, **(set or {})},
        **(COLUMNS | defaults | options),
    )


def load(table, **settings):
    if isinstance(table, Path):
        return load_federation(Data(**COLUMNS | settings, path=table))
    return load_federation(Data(**COLUMNS | settings), table)


def command(*arguments):
    return [sys.executable, "-P", "-m", "fedfair", *map(str, arguments)]


def run(*arguments):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=300)


def table_bytes(folder):
    files = [*Path(folder).glob("*.csv"), *Path(folder).glob("models/*")]
    assert files
    return {path.name: path.read_bytes() for path in files}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result
