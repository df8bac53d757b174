"""Time and memory as parties and rows grow, with gradient influence.

The larger federations are drawn, with repeats, from ACSIncome's own states.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from fedfair.base.processes import usable_cores

from watching import audit


def grown(table: pd.DataFrame, copies: int, rows: int) -> pd.DataFrame:
    parts = (
        state.sample(rows, replace=True, random_state=copy).assign(ST=f"{name}-{copy}")
        for name, state in table.groupby("ST")
        for copy in range(copies)
    )
    return pd.concat(parts, ignore_index=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a prepared ACSIncome table")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    table, rounds = pd.read_parquet(options.data), options.rounds
    sizes = (1, 5000, rounds), (1, 50_000, rounds), (10, 5000, rounds)
    with tempfile.TemporaryDirectory() as scratch:
        for at, (copies, rows, length) in enumerate(sizes):
            grown(table, copies, rows).to_parquet(data := Path(scratch, "table.parquet"))
            usage = audit(
                *(data, Path(scratch, str(at)), usable_cores(), "--influence", "gradient"),
                *("--rounds", length, "--seeds", options.seeds, "--set", f"split.max_rows={rows}"),
            )
            print(f"{51 * copies} parties of {rows:,} rows, {length} rounds: {usage}", flush=True)


if __name__ == "__main__":
    main()
