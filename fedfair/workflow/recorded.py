"""Tabulates the numbers that methods recorded of their own, round by round."""

import pandas as pd

from fedfair.analyses.outputs import RunOutputs
from fedfair.methods.recording import RECORDED, Records


def recorded_table(found: RunOutputs) -> dict[str, pd.DataFrame]:
    """The table `recorded` by its name, or nothing if no method recorded a number."""
    rows = [
        (job.seed, job.model, *each)
        for job, traces in found.traced.items()
        if job.audited
        for each in sorted(Records(traces, found.study.experiment.rounds))
    ]
    columns = ["seed", "model", "round", "party", "name", "number"]
    return {RECORDED: pd.DataFrame(rows, columns=columns)} if rows else {}
