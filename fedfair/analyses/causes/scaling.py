"""How would accuracy and the gaps change if the model's use of an attribute were scaled?

The first layer's weights on the attribute's inputs are multiplied by each of `explain.factors`. As
a control, the same is done to its weights on all the other inputs.
"""

from typing import Annotated, ClassVar

import numpy as np
import pandas as pd

from fedfair.analyses.base import Analysis
from fedfair.analyses.frames import columns, known_mean, long, stack
from fedfair.analyses.outputs import RunOutputs
from fedfair.analyses.quality.scores import Score
from fedfair.party.context import Model, PartyContext
from fedfair.protocol.jobs import Job
from fedfair.protocol.policy import Policy, fewest
from fedfair.protocol.statistics import Statistic, axes


class Scaled(Statistic):
    """Accuracy and gaps with some weights scaled.

    Along the `parameters` axis, the attribute's own weights are scaled first, and the others
    second.
    """

    stored_as: ClassVar[str] = "fedfair.analyses.scaling:Scaled"

    accuracy: Annotated[np.ndarray, axes("parameters factor attribute")]
    gaps: Annotated[np.ndarray, axes("parameters factor attribute metric")]
    # The fewest rows behind those, which never leave.
    labelled: int | None
    totals: Annotated[np.ndarray | None, axes("attribute figure group")]

    def release(self, policy: Policy) -> "Scaled | None":
        assert self.totals is not None
        if not policy.shows_accuracy(self.labelled or 0):
            return None
        return Scaled(self.accuracy, policy.gaps(self.gaps, self.totals, "test"), None, None)


class Scaling(Analysis):
    """Makes the table `scaling`: accuracy and gaps at each factor, for each seed."""

    explains = True

    def covers(self, job: Job) -> bool:
        """Skip runs that send only sums, which cannot give a mean of the parties' own gaps."""
        explained = job.audited and job.federated and self.experiment.explain.enabled
        return explained and self.experiment.mode.offers("counts by party")

    def measure(self, party: PartyContext, model: Model) -> Scaled | None:
        if model.weights is None or not (layer := self.study.first_layer).reads.any():
            return None
        factors = self.experiment.explain.factors
        accuracy, test = np.full((2, len(factors), len(layer.reads)), np.nan), party.sample("test")
        gaps, totals = np.stack([accuracy] * len(self.study.metrics.watched.names), axis=-1), []
        tabulator = party.tabulator("test", self.study.metrics.watched, everyone=True)
        for at in np.ndindex(accuracy.shape):
            control, factor, attribute = at
            if (reads := layer.reads[attribute]).any():
                weights = layer.scaled(model.weights, ~reads if control else reads, factors[factor])
                score = Score.of(tabulator, model.with_weights(weights).say(test), "test")
                accuracy[at], gaps[at] = score.accuracy, score.gaps[attribute]
                totals.append(score.counting)
        labelled = int((test.labels >= 0).sum())
        return Scaled(accuracy, gaps, labelled, fewest(np.array(totals))) if labelled else None

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        """Average over the parties that sent a result."""
        frames, measures = [], ["accuracy", *self.study.metrics.watched.names]
        for model, seeds in found.by_seed(self.name).items():
            for seed, by_party in filter(lambda each: each[1], enumerate(seeds)):
                both = [
                    np.append(e.accuracy[..., None], e.gaps, axis=-1) for e in by_party.values()
                ]
                axes = {"seed": seed, "model": model, "attribute": found.attributes}
                axes["parameters"] = ["sensitive", "other"]
                axes["factor"] = [float(factor) for factor in self.experiment.explain.factors]
                means = np.moveaxis(known_mean(np.array(both)), 2, 0)
                frame = long(axes, columns(measures, means)).dropna(subset=measures, how="all")
                frames.append(frame.assign(parties=len(by_party)))
        header = " ".join(["seed model attribute parameters factor", *measures, "parties"])
        return {"scaling": stack(frames, header)}
