"""What each shared model's representation reveals, in a run with an adversary."""

import pandas as pd

from fedfair.metrics import PICTURE_BINS
from fedfair.tables.evidence import Evidence
from fedfair.tables.frames import long, name_groups, stack


def probes(evidence: Evidence) -> pd.DataFrame:
    frames = []
    for job, record in evidence.records.items():
        if probe := record.probe:
            axes = {"seed": job.seed, "model": job.model, "attribute": evidence.attributes}
            frames.append(long(axes, {"probe_auc": probe.auc}).assign(collapse=probe.collapse))
    return stack(frames, "seed model attribute probe_auc collapse")


def pictures(evidence: Evidence) -> pd.DataFrame:
    """The first seed's test rows, counted on a grid over two principal components."""
    frames = []
    for job, record in evidence.records.items():
        if record.probe and job.seed == 0:
            grid = {"x": range(PICTURE_BINS), "y": range(PICTURE_BINS)}
            frame = long(
                {"model": job.model, **evidence.group_axes, **grid}, {"rows": record.probe.picture}
            )
            frames.append(name_groups(frame[frame["rows"] > 0], evidence.schema))
    return stack(frames, "model attribute group x y rows")
