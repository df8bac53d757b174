"""A grid of 100 points and three seeds, on ten census states for 50 rounds, on two cores.

python benchmarks/grid.py ACSIncome.parquet
"""

import sys
import tempfile
from pathlib import Path

from methods import STATES

import fedfair

from watching import audit

SETTINGS = {
    "data.parties": STATES,
    "sweep.training.learning_rate": "0.02,0.05,0.1,0.2,0.4",
    "sweep.training.weight_decay": "0,0.001",
    "sweep.reweigh-global.strength": "0.5,1,1.5",
    "sweep.fedfb.alpha": "0.003,0.01,0.03",
    "sweep.fairgrad.rate": "0.05,0.2,0.6",
}


def main(census: str) -> None:
    options = ["--strategy", "fedavg,reweigh-global,fedfb,fairgrad", "--rounds", 50, "--seeds", 3]
    options += [word for key, value in SETTINGS.items() for word in ("--set", f"{key}={value}")]
    with tempfile.TemporaryDirectory() as scratch:
        usage = audit(Path(census), out := Path(scratch, "grid"), 2, *options)
        print(f"{len(fedfair.load(out).sweep)} points: {usage}")


if __name__ == "__main__":
    main(*sys.argv[1:])
