"""In how many rounds did each party train?

Influence is a sum over rounds, so a party that was sampled less often has less of it.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from fedfair.analyses.outputs import Trace

TURNS = "turns"  # the trace of a job that samples its parties: each one's rounds, by its name


def count_turns(traces: dict[str, Trace], parties: Iterable[str], first: bool) -> None:
    """Count a round for each party whose update was aggregated in it.

    Counting starts only in the `first` round, so that a job which resumes without its counts gives
    none, and not too few.
    """
    if first:
        traces[TURNS] = {}
    if (trace := traces.get(TURNS)) is not None:
        for party in parties:
            trace[party] = np.array(trace.get(party, 0) + 1)


def rounds_trained(by_seed: list[Trace], parties: Iterable[str]) -> pd.Series:
    """Each party's number of rounds, as a mean over the seeds."""
    means = {p: np.mean([trace.get(p, 0) for trace in by_seed]) for p in parties}
    return pd.Series(means, dtype=float)
