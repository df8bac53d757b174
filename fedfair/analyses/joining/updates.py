"""What did each party's local update change, and whom does it serve better?"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fedfair.analyses.frames import stack
from fedfair.analyses.joining.served import ABOUT, VERDICT, Served
from fedfair.analyses.outputs import RunOutputs
from fedfair.protocol.jobs import Job

TERMS = ("intercept", "shared log-odds", "own log-odds")


class Updates(Served):
    """Makes the tables `update_gains` and `update_terms`.

    A local update is a party's own adjustment of a shared model. `update_gains` is like `served`,
    but compares the update with the model that it adjusts. `update_terms` has its coefficients.
    """

    def covers(self, job: Job) -> bool:
        return job.audited and self.experiment.only_tries(job.model)

    def baseline(self, job: Job) -> str:
        return self.experiment.source_tested(job.model)

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        frames = (
            each.rename(columns={"standalone": "before", "joined": "after"}).assign(
                against=self.baseline(job)
            )
            for job, each in self.frames(found).items()
        )
        gains = f"model against {ABOUT} before after {VERDICT}"
        header = ["model", "party", "term", "attribute", "group", "coefficient"]
        return {
            "update_gains": stack(frames, gains + self.weighted_columns),
            "update_terms": pd.DataFrame(self._terms(found), columns=header),
        }

    def _terms(self, found: RunOutputs) -> Iterator[tuple[Any, ...]]:
        """Yield each party's coefficients, averaged over seeds and folds. Real sites send none."""
        for model, by_party in found.by_party("own model").items():
            for party, seeds in by_party.items() if self.experiment.only_tries(model) else ():
                if not (fitted := [each.arrays for each in seeds if each.arrays]):
                    continue
                terms, groups = (
                    np.mean([each[key] for each in fitted], axis=(0, 1))
                    for key in ("terms", "groups")
                )
                for term, coefficient in zip(TERMS, terms, strict=True):
                    yield model, party, term, "", "", coefficient
                for at, group in np.argwhere(groups):
                    attribute = self.schema.attributes[at]
                    about = attribute.name, attribute.groups[group]
                    yield model, party, "group", *about, groups[at, group]
