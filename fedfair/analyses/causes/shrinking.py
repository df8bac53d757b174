"""Would it help to shrink the final model's weights on an attribute?"""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from fedfair.analyses.base import Analysis, Tested, seeds_of
from fedfair.analyses.frames import stack
from fedfair.analyses.joining.verdicts import verdict_rows
from fedfair.analyses.outputs import RunOutputs
from fedfair.analyses.quality.estimates import Pooling
from fedfair.analyses.quality.model_comparison import ComparisonList, ModelComparison, at_place
from fedfair.base.arrays import Array
from fedfair.data.rows import POOLED
from fedfair.metrics.tabulator import ModelOutputs
from fedfair.party.context import PartyContext
from fedfair.party.folds import in_turn
from fedfair.protocol.jobs import Job

FACTOR = 0.1  # the paper's; choosing one from the scaling table would be choosing on test rows


class Shrinking(Analysis):
    """Makes the table `shrinking`: pooled verdicts on shrinking each attribute's weights.

    Each final model is compared with a copy whose first-layer weights on one attribute are
    multiplied by `FACTOR`. Nothing is retrained.
    """

    explains = True

    def covers(self, job: Job) -> bool:
        return job.audited and job.federated and self.experiment.explain.enabled

    def compare(self, party: PartyContext, final: Mapping[Job, Tested]) -> ComparisonList | None:
        own = seeds_of(party.job, final)
        if own[0].model.weights is None or own[0].model.repair:
            return None
        trained, reads = in_turn(each.said for each in own), self.study.first_layer.reads
        shrunk = (in_turn(self._shrunk(each, read) for each in own) for read in reads if read.any())
        return ComparisonList(
            [
                ModelComparison.of(party, trained, said, self.study.metrics, judged=False)
                for said in shrunk
            ]
        )

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        rows, metrics = [], self.study.metrics
        for job, by_party in found.comparisons(self.name):
            trained = dict(found.comparisons("estimates"))[job]
            read = np.compress(self.study.first_layer.reads.any(axis=1), found.attributes)
            for at, name in enumerate(
                read if POOLED in by_party or len(by_party) == len(trained) else ()
            ):
                everyone = Pooling.of(by_party.each(partial(at_place, at)), trained, found, metrics)
                about = {"model": job.model, "shrunk": str(name), "factor": FACTOR}
                rows += [about | row for row in verdict_rows(everyone, self.study, metrics)]
        header = (
            "model shrunk factor attribute metric before after benefit low high verdict p_value"
        )
        return {"shrinking": stack([pd.DataFrame(rows)], header)}

    def _shrunk(self, tested: Tested, reads: Array) -> ModelOutputs:
        weights = self.study.first_layer.scaled(np.asarray(tested.model.weights), reads, FACTOR)
        return tested.model.with_weights(weights).say(tested.party.sample("test"))
