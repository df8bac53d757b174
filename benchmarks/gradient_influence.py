"""Gradient influence against exact influence, by sex on ACSIncome."""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

import fedfair

FOUR = ["CA", "PR", "UT", "VT"]
KEYS = ["metric", "seed", "source", "target"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a prepared ACSIncome table")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    for parties in ([], FOUR):
        found = {}
        for method in ("exact", "gradient"):
            with tempfile.TemporaryDirectory() as out:
                result = fedfair.audit(
                    "acs-income",
                    data=options.data,
                    sensitive="SEX",
                    seeds=options.seeds,
                    set={"influence": method, "data.parties": parties, "explain.enabled": False},
                    workers=options.workers,
                    out=out,
                    report=False,
                    progress=False,
                )
                found[method] = result.influence.set_index(KEYS)["influence"]
        for metric, pairs in pd.DataFrame(found).dropna().groupby("metric"):
            sources = pairs.groupby(["seed", "source"]).mean()
            over_pairs, over_sources = (
                each.groupby("seed").apply(lambda seed: seed.corr().iloc[0, 1]).mean()
                for each in (pairs, sources)
            )
            signs = (sources.prod(axis=1) > 0).mean()
            print(
                f"{len(parties) or 51} parties, {metric}: r = {over_pairs:.3f} over pairs and "
                f"{over_sources:.3f} over sources, {signs:.0%} of which have the right sign",
                flush=True,
            )


if __name__ == "__main__":
    main()
