"""How are each group's predicted risks distributed?

ROC, precision-recall and calibration curves can all be drawn from these histograms.
"""

from functools import reduce
from operator import add

import numpy as np
import pandas as pd
from scipy.special import expit

from fedfair.analyses.base import Analysis
from fedfair.analyses.frames import columns, long, name_groups, stack, with_pool
from fedfair.analyses.outputs import RunOutputs
from fedfair.party.context import Model, PartyContext
from fedfair.protocol.jobs import Job
from fedfair.protocol.statistics import Histogram

SCORE_BINS = 40  # over predicted probabilities, 0 to 1


class Curves(Analysis):
    """Makes the table `scores`: a histogram of predicted risk for each party, group and label.

    It counts the test rows of all seeds. A group is left out if either label has some rows, but
    fewer than `groups.min_rows`.
    """

    def covers(self, job: Job) -> bool:
        experiment = self.experiment
        wanted = experiment.explain.enabled and experiment.is_offered(job.model)
        return job.audited and wanted and not self.schema.classes

    def measure(self, party: PartyContext, model: Model) -> Histogram | None:
        if model.tells != "risk":
            return None
        test = party.sample("test")
        bins = np.minimum(expit(model.say(test).log_odds) * SCORE_BINS, SCORE_BINS - 1).astype(int)
        return Histogram.of(bins, SCORE_BINS, test, "test")

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        frames, centres = [], (np.arange(SCORE_BINS) + 0.5) / SCORE_BINS
        for model, by_party in found.by_party(self.name).items():
            summed = [reduce(add, seeds) for seeds in by_party.values()]
            parties, counts = with_pool(by_party, np.array([each.counts for each in summed]))
            people = with_pool(by_party, np.array([each.headcounts for each in summed]))[1]
            by_label = people.sum(axis=-1, keepdims=True)
            few = (by_label > 0) & (by_label < self.experiment.groups.min_rows)
            counts *= ~few.any(axis=-2, keepdims=True)
            axes = {"model": model, "party": parties, **found.group_axes}
            values = columns(["unfavourable", "favourable"], counts.swapaxes(-1, -2))
            if self.study.rules().weighted:  # minimum counts go by people, not by weight
                heads = people.swapaxes(-1, -2)
                values |= columns(["unfavourable", "favourable"], heads, "_rows")
            frame = long({**axes, "score": centres}, values)
            frames.append(name_groups(frame[counts.any(axis=-2).ravel()], self.schema))
        header = "model party attribute group score unfavourable favourable"
        header += " unfavourable_rows favourable_rows" * self.study.rules().weighted
        return {"scores": stack(frames, header)}
