"""What did each party ask of its repair, and what came of it?"""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from msgspec.structs import replace

from fedfair.analyses.base import Analysis
from fedfair.analyses.frames import known_mean, long, name_groups, stack
from fedfair.analyses.outputs import RunOutputs
from fedfair.base.arrays import Array
from fedfair.data.columns.scores import as_scored
from fedfair.metrics.gaps import CORE
from fedfair.protocol.policy import Policy, Rows
from fedfair.protocol.statistics import Statistic, axes

from ..offsets import GapName


class Repaired(Statistic):
    """The bound of a party's repair, and the gap that it reached on the rows that it fitted on."""

    attribute: int
    metric: GapName
    form: Literal["offsets", "training"]
    bound: float
    reached: float
    met: bool | None
    among: Rows
    dose: float = 1.0  # the share of its offsets that the party's other gaps allowed
    # The rows behind the two gaps, which never leave. A budget has none.
    bound_totals: Annotated[np.ndarray | None, axes("attribute figure group")] = None
    reached_totals: Annotated[np.ndarray | None, axes("attribute figure group")] = None

    def release(self, policy: Policy) -> "Repaired":
        def noisy(gap: float, totals: Array | None, among: Rows) -> float:
            if totals is None:
                return gap
            gaps = policy.gaps(np.full((len(totals), len(CORE)), gap), totals, among)
            return float(gaps[self.attribute, CORE.index(self.metric)])

        bound = noisy(self.bound, self.bound_totals, "validation")
        reached = noisy(self.reached, self.reached_totals, self.among)
        return replace(self, bound=bound, reached=reached, bound_totals=None, reached_totals=None)

    def summand(self, policy: Policy) -> None:
        return None

    def aside(self, policy: Policy) -> "Repaired | None":
        return (
            None
            if policy.keeps_verdict
            else replace(self.release(policy.countless), among="fitting")
        )


class Repairs(Analysis):
    """Makes the tables `repairs` and, for given scores, `group_cuts`: each group's threshold."""

    after = ("estimates",)

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        """Tabulate each party's repair. All numbers but the test gap are means over seeds."""
        rows, tested = [], found.tables["performance"].set_index(["model", "party", "attribute"])
        for model, by_party in found.by_party("post").items():
            for party, done in by_party.items():
                if not isinstance(wish := done[0], Repaired):
                    continue
                about = model, party, found.attributes[wish.attribute]
                bound, reached, dose = known_mean(
                    np.array([[e.bound, e.reached, e.dose] for e in done])
                )
                known = [each.met for each in done if each.met is not None]
                gaps = bound, reached, tested.loc[about, wish.metric]
                rows.append(
                    (*about, wish.metric, wish.form, *gaps, all(known) if known else None, dose)
                )
        header = "model party attribute metric form bound fitted_gap test_gap met dose"
        return {
            "repairs": pd.DataFrame(rows, columns=header.split()),
            "group_cuts": stack(self._group_cuts(found), "model party attribute group threshold"),
        }

    def _group_cuts(self, found: RunOutputs) -> Iterator[pd.DataFrame]:
        """Yield each group's threshold on a given score, from the mean of the folds' offsets."""
        cuts, own = found.by_party("cut"), found.by_party("own model")
        for model, by_party in found.by_party("post").items() if self.experiment.score else ():
            for party, (wish, *_) in by_party.items():
                if isinstance(wish, Repaired) and party in own.get(model, ()):
                    offsets = [each.arrays["offsets"][wish.attribute] for each in own[model][party]]
                    log_odds = cuts[model][party][0].log_odds - np.mean(offsets, axis=0)
                    about = {"model": model, "party": party, **found.group_axes}
                    about["attribute"] = found.attributes[wish.attribute]
                    thresholds = as_scored(self.study.score_of(model), log_odds)
                    yield name_groups(long(about, {"threshold": thresholds}), self.schema)
