"""Who does each party hold?"""

import numpy as np
import pandas as pd

from fedfair.analyses.base import Analysis
from fedfair.analyses.frames import long, name_groups
from fedfair.analyses.outputs import RunOutputs
from fedfair.base.arrays import ratio
from fedfair.data.rows import POOLED
from fedfair.metrics.gaps import BY_LABEL, SELECTION, TRUE_POSITIVE
from fedfair.protocol.policy import Policy


class MakeUp(Analysis):
    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        """Shares are of all the party's rows, so those of no listed group are what is left."""
        known = {POOLED: found.total} if found.total else found.parties
        parties, floor, names = known.values(), self.experiment.groups.min_rows, self.schema.classes
        totals = np.array([party.make_up for party in parties])
        totals *= Policy(self.study.metrics, floor).cells(totals, "whole")
        rows, labelled = totals[:, :, SELECTION], totals[BY_LABEL].sum(axis=2) * (not names)
        values = {
            "rows": rows.astype(int),
            "share": rows / np.array([party.rows for party in parties])[:, None, None],
            "favourable_rate": ratio(totals[:, :, TRUE_POSITIVE], labelled),
        }
        groups = long({"party": known, **found.group_axes}, values)
        classes = np.array([party.class_rows[: len(names)] for party in parties])
        return {
            "make_up": name_groups(groups[groups["rows"] > 0], self.schema),
            "classes": long(
                {"party": known, "class": names}, {"rows": classes * (classes >= floor)}
            ),
        }
