"""How often are the answers right, in federations whose truth is known?"""

import argparse
import runpy
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fedfair

from known_federations import RECORDS, SCORES

Maker = Callable[..., pd.DataFrame]
QUIET = {"served": "no worse", "gap": "unclear", "sources": "none", "remedy": "not needed"}


def answers(table: pd.DataFrame, **options: Any) -> pd.DataFrame:
    """Those about the first model."""
    with tempfile.TemporaryDirectory() as out:
        options |= {"out": out, "workers": 1, "report": False, "progress": False}
        result = fedfair.audit(table, party="site", label="y", **options)
        return result.answers[result.answers["model"] == result.strategies[0]]


def of_scores(make: Maker, name: str, seed: int) -> Iterator[str]:
    """Only `equal` needs the remedy, since any finding of any answer counts there."""
    table, options = make(name, seed), dict[str, Any](sensitive="g,h", strategy=[])
    if name == "equal":
        more = np.random.default_rng([seed, 4]).integers(2, size=(2, len(table)))
        table, options = table.assign(i=more[0], j=more[1]), {"sensitive": "g,h,i,j"}
    found = answers(table, score="joined", baseline="alone", **options)
    if name == "equal" and (found["answer"] != found["question"].map(QUIET)).any():
        yield "any finding"
    if (found["answer"] == "worse").any():
        yield "a group worse served"
    yield "gap by g " + found.query("question == 'gap' and attribute == 'g'")["answer"].item()


def of_records(make: Maker, name: str, seed: int) -> Iterator[str]:
    """The source test is the same without the rest of a default audit."""
    table = make(name, seed, parties=3 if name == "under-recorded" else 4)
    brief = {"strategy": "fedavg", "influence": "sources", "set": {"explain.enabled": False}}
    found = answers(table, sensitive="g", **brief)
    names = set(found.query("question == 'sources'")["names"].item().split(", ")) - {""}
    yield from ["P0 named"] * ("P0" in names) + ["another named"] * bool(names - {"P0"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*SCORES, *RECORDS], help="scenarios to run")
    parser.add_argument("--draws", type=int, default=100)
    own = Path(__file__).with_name("known_federations.py")
    parser.add_argument("--makers", default=own, help="a file that defines scores and records")
    options = parser.parse_args()
    makers = runpy.run_path(str(options.makers))
    for name in options.names:
        tried, make = (of_scores, "scores") if name in SCORES else (of_records, "records")
        counts = Counter(
            e for seed in range(options.draws) for e in tried(makers[make], name, seed)
        )
        print(f"{name}, of {options.draws}: {dict(sorted(counts.items()))}", flush=True)


if __name__ == "__main__":
    main()
