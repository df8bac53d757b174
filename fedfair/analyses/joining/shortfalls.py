"""Where a party has no verdict, which group is short, and by about how many rows?"""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from fedfair.analyses.base import Analysis
from fedfair.analyses.outputs import RunOutputs
from fedfair.base.arrays import Array, share
from fedfair.data.rows import POOLED
from fedfair.metrics.gaps import ACCURACY, FALSE_POSITIVE, SELECTION, TRUE_POSITIVE
from fedfair.protocol.introduction import Introduction

KINDS = {
    SELECTION: "rows",
    ACCURACY: "labelled rows",
    TRUE_POSITIVE: "rows with the outcome",
    FALSE_POSITIVE: "rows without the outcome",
}
# The rows that a gap rests on. Any other rests on the labelled ones.
NEEDS = {
    "dp_gap": [SELECTION],
    "eo_gap": [TRUE_POSITIVE, FALSE_POSITIVE],
    "auroc_gap": [TRUE_POSITIVE, FALSE_POSITIVE],
    "opportunity_gap": [TRUE_POSITIVE],
    "ppv_gap": [TRUE_POSITIVE],
    "specificity_gap": [FALSE_POSITIVE],
}
STEP = 5  # rows are rounded up to it, so that no small count can be read back


class Shortfalls(Analysis):
    """Makes the table `shortfalls`: how many more rows a party needs for a gap that it lacks.

    A count that a site withholds is taken as 0. The number of rows is then an upper bound, which
    the column `at_most` marks.
    """

    after = ("verdicts",)

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        verdicts, rows = found.tables["verdicts"], []
        own = verdicts[
            (verdicts["party"] != POOLED) & verdicts["metric"].isin(self.study.metrics.names)
        ]
        known = own.groupby(["party", "attribute", "metric"], sort=False)["joined"].count()
        introduced = {p: each for p, each in found.introductions.items() if p != POOLED}
        everyone = np.sum([_with_the_lost(each) for each in introduced.values()], axis=0)
        withheld = not self.study.mode.offers("pooled rows")
        for party, attribute, metric in known.index[known == 0] if everyone.any() else ():
            at, told = found.attributes.index(attribute), introduced[party]
            if told.labelled and (metric == "accuracy_gap" or not self.schema.classes):
                short = self._short(told, everyone[at], at, metric)
                rows += [(party, attribute, metric, *each, withheld) for each in short]
        header = "party attribute metric group lacks more_rows at_most"
        return {"shortfalls": pd.DataFrame(rows, columns=header.split())}

    def _short(
        self, party: Introduction, everyone: Array, at: int, metric: str
    ) -> Iterator[tuple[str, str, int]]:
        """Yield the name, the kind of row lacking and the rows needed of each group that is short.

        A gap needs two groups, so only the two nearest to having enough are considered. `everyone`
        has all parties' counts, shaped (measure, group), and supplies a rate that the party lacks.
        """
        own, size = party.make_up[at], party.rows
        split, groups, kinds = (
            self.experiment.split,
            self.schema.attributes[at].groups,
            NEEDS.get(metric, [ACCURACY]),
        )
        if self.study.rules().censored:
            kinds = [*dict.fromkeys([*kinds, FALSE_POSITIVE])]
        rows, all_rows = _with_the_lost(party)[at, -1], everyone[-1]
        tested = self.experiment.seeds * split.test / (split.train + split.validation + split.test)
        tested = (
            1 if self.experiment.score else min(tested * min((split.max_rows or size) / size, 1), 1)
        )
        rates = np.where(own > 0, share(own, rows), share(everyone[:-1], all_rows))[kinds]
        missing = (self.experiment.groups.min_rows / tested - own[kinds]).clip(0)
        more = (missing / np.where(rates > 0, rates, 0.5 if kinds != [SELECTION] else 1))[
            :, : len(groups)
        ]
        for group in np.argsort(more.max(axis=0), kind="stable")[:2]:
            if (needed := more[:, group].max()) > 0:
                yield (
                    groups[group],
                    KINDS[kinds[more[:, group].argmax()]],
                    STEP * math.ceil(needed / STEP - 1e-9),
                )


def _with_the_lost(party: Introduction) -> Array:
    """Return a party's `make_up` with one more measure: all rows, with those lost to follow-up.

    Further rows would be lost at the same rate, so a shortfall has to allow for them.
    """
    lost = 0 if party.unfollowed is None else party.unfollowed[0, :-1, None]
    return np.hstack([party.make_up, party.make_up[:, :1] + lost])
