"""Small federations, and ways to run them."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import fedfair
from fedfair.config.data import Data, Split
from fedfair.config.experiment import Experiment
from fedfair.data.rows import split_rows
from fedfair.datasets.score_reader import Models
from fedfair.datasets.sources import federation_of, load_federation

ROOT = Path(__file__).parents[2]
COLUMNS = {"party": "site", "label": "outcome", "sensitive": "sex,origin"}
PLAIN = {"silos": True, "privacy.aggregation": "plain"}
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
    """A quick audit in this process, by default in a new folder under the working directory.

    It tries no remedy, unless `strategy=None` asks for the product's default.
    """
    defaults, small = {"workers": 1, "report": False, "progress": False}, {}
    if "score" not in options:
        defaults, small = defaults | {"rounds": 4, "seeds": 1}, {"model.hidden": 8}
    if not {"strategies", "sweep"} & {*(set or ())} and "experiment" not in options:
        defaults["strategy"] = [] if "score" in options else "fedavg"
    if "out" not in options:
        options["out"] = Path(tempfile.mkdtemp(dir=".")).absolute()
    return fedfair.audit(
        data=people() if table is None else table,
        set={"explain.enabled": explain, **small, **(set or {})},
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


def sent(traffic, kind):
    """Every statistic of that kind in the `traffic` fixture. There must be one."""
    replies = (reply for _, answers in traffic for answer in answers.values() for reply in answer)
    named = (section for reply in replies for section in reply.values())
    found = [each for section in named for each in section.values() if isinstance(each, kind)]
    assert found, f"no {kind.__name__} was sent"
    return found


def rows_of(table, part, party, seed=0):
    own = table[table["site"] == party]
    return own.iloc[split_rows(len(own), Split(), party, seed)[part]]


def scored(result, table, model="fedavg"):
    """Every seed's test rows, with what the stored models say of them."""
    found = []
    for party in table["site"].unique():
        for seed in range(result.experiment.seeds):
            rows, own = rows_of(table, "test", party, seed), result.model(model, seed, party)
            found.append(
                rows.assign(seed=seed, chance=own.predict_proba(rows), decision=own.predict(rows))
            )
    return pd.concat(found)


def assert_same_verdicts(released, exact, floor=10):
    """A site may round an interval's ends, and move each level by half of one row's step."""
    keys = ["model", "party", "attribute", "metric", "verdict"]
    released, exact = released.reset_index(drop=True), exact.reset_index(drop=True)
    pd.testing.assert_frame_equal(released[keys], exact[keys])
    assert exact["benefit"].notna().any()
    ends, levels = ["low", "high"], ["standalone", "joined"]
    np.testing.assert_allclose(released[ends], exact[ends], rtol=0.05)
    np.testing.assert_allclose(released[levels], exact[levels], atol=0.5 / floor)
    np.testing.assert_allclose(
        released.benefit.abs(), (released.joined - released.standalone).abs(), atol=1e-8
    )


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def with_scores(table=None):
    """Two risk scores. The shared one favours men, and each party's own is noisier."""
    table = people((900, 1200, 700)) if table is None else table
    rng, risk = np.random.default_rng(1), (table["score"] - 50) / 5
    return table.assign(
        shared=expit(risk + 1.2 * (table["sex"] == "m") - 0.6),
        own=expit(risk + rng.normal(size=len(table))),
    )


def audit_scores(table=None, **options):
    defaults = {"score": "shared", "baseline": "own", "strategy": [], "workers": 1, "report": False}
    if "out" not in options:
        options["out"] = Path(tempfile.mkdtemp(dir=".")).absolute()
    table = with_scores() if table is None else table
    return fedfair.audit(data=table, progress=False, **(COLUMNS | defaults | options))


def read_score(table, model, threshold="prevalence", **data):
    """The log-odds that an audit takes from a model, or with None from the column `model`.

    The table has the label `y` and the attribute `sex`. Its column of the schema comes too.
    """
    is_frame = isinstance(table, pd.DataFrame)
    data |= {"label": "y", "sensitive": "sex", "path": None if is_frame else table}
    experiment = Experiment(data=data, score=["model"], threshold=threshold)
    found = federation_of(experiment, table if is_frame else None, Models({"model": model}))
    return np.concatenate([r.values[:, 0] for r in found.parties.values()]), found.schema.columns[0]
