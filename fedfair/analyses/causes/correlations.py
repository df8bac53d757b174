"""Do the parties that are most biased alone gain the most, and sway the others most?"""

from collections.abc import Mapping
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd

from fedfair.analyses.base import Analysis, Tested
from fedfair.analyses.frames import known_mean, long, stack
from fedfair.analyses.outputs import RunOutputs
from fedfair.data.rows import POOLED
from fedfair.party.context import PartyContext
from fedfair.protocol.jobs import MIN_PARTIES_TO_CORRELATE, STANDALONE, TWIN, Job
from fedfair.protocol.policy import Policy, fewest
from fedfair.protocol.statistics import Statistic, axes


class Disjoint(Statistic):
    """A second standalone model's gaps on half of the test rows, and the benefit on the rest.

    A party's bias is its gap when it trains alone, and its benefit is that gap less the shared
    model's. Noise in the first gap would enter both and make them correlate. So bias is measured
    here with a second model, trained on validation rows, and on test rows that benefit does not
    use.
    """

    stored_as: ClassVar[str] = "fedfair.analyses.correlations:Disjoint"

    pairs: Annotated[np.ndarray, axes("seed bias-or-benefit attribute metric")]
    # The fewest rows behind them, which never leave.
    totals: Annotated[np.ndarray | None, axes("attribute figure group")]

    def release(self, policy: Policy) -> "Disjoint":
        assert self.totals is not None
        return Disjoint(policy.dithered(self.pairs, policy.steps(self.totals, "test")), None)


class Correlations(Analysis):
    """Makes the tables `disjoint` and `correlations`, which relate a party's bias to its gains."""

    explains = True
    after = ("performance", "influence")

    def covers(self, job: Job) -> bool:
        return job.audited and not job.alone

    def compare(self, party: PartyContext, final: Mapping[Job, Tested]) -> Disjoint | None:
        pairs, totals, metrics = [], [], self.study.metrics.watched
        for seed in (job.seed for job in final if job.model == TWIN):
            test, gaps = party.data.indices(seed, "test"), []
            even, odd = (party.data.tabulator(test[start::2], metrics) for start in (0, 1))
            for name, half, start in (
                (TWIN, even, 0),
                (STANDALONE, odd, 1),
                (party.job.model, odd, 1),
            ):
                said = final[Job(seed, name)].said.take(np.s_[start::2])
                counted = half.counting(half.tally(said))
                gaps.append(metrics.gaps(counted.rates()))
                totals.append(counted.rows)
            pairs.append([gaps[0], gaps[1] - gaps[2]])
        return Disjoint(np.array(pairs), fewest(np.array(totals))) if pairs else None

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        frames, gaps = [], self.study.metrics.watched.names
        for job, by_party in found.comparisons(self.name):
            for party, each in by_party.items():
                axes = {"seed": range(len(each.pairs)), "model": job.model, "party": party}
                axes |= {"attribute": found.attributes, "metric": gaps}
                frames.append(long(axes, {"bias": each.pairs[:, 0], "benefit": each.pairs[:, 1]}))
        disjoint = stack(frames, "seed model party attribute metric bias benefit")
        metrics, influence = found.tables["metrics"], found.tables["influence"]
        return {
            "disjoint": disjoint,
            "correlations": correlations(metrics, disjoint, influence, gaps),
        }


def correlations(
    metrics: pd.DataFrame, disjoint: pd.DataFrame, influence: pd.DataFrame, names: list[str]
) -> pd.DataFrame:
    """Correlate, over parties, each one's gap when it trains alone with four other quantities.

    The column `against` names the quantity: the party's benefit, that benefit on separate rows (see
    `Disjoint`), its gap under the shared model, or its mean influence. Pearson's r is computed for
    each seed that has enough parties, and averaged. `names` are the metrics to cover.
    """
    keys = ["seed", "party", "attribute", "metric"]
    gaps = metrics[metrics["party"] != POOLED].melt(
        ["seed", "model", "party", "attribute"], names, "metric", "y"
    )
    alone = gaps[gaps["model"] == STANDALONE].drop(columns="model").rename(columns={"y": "x"})
    joined = gaps[gaps["model"] != STANDALONE].merge(alone, on=keys)
    pairs = {
        "benefit": joined.assign(y=joined["x"] - joined["y"]),
        "benefit_disjoint": disjoint.rename(columns={"bias": "x", "benefit": "y"}),
        "joined_gap": joined,
    }
    if len(influence):  # whose targets are in a run, for each source; a groupby would fill memory
        targets = influence["target"].nunique()
        means = known_mean(influence["influence"].to_numpy().reshape(-1, targets), axis=1)
        by_source = influence[::targets].rename(columns={"source": "party"})[["model", *keys]]
        by_source = by_source.assign(y=means)
        pairs["influence"] = by_source.astype({"model": "str"}).merge(alone)
    rows = []
    for against, frame in pairs.items():
        points = frame.dropna(subset=["x", "y"])
        for key, seeds in points.groupby(["model", "attribute", "metric"], sort=False):
            by_seed = seeds.groupby("seed").indices.values()
            both = seeds[["x", "y"]].to_numpy(float)
            found = [
                np.corrcoef(*both[at].T)[0, 1]
                for at in by_seed
                if len(at) >= MIN_PARTIES_TO_CORRELATE and np.ptp(both[at], axis=0).prod()
            ]
            if found:
                rows.append((*key, against, np.mean(found), seeds["party"].nunique(), len(found)))
    header = ["model", "attribute", "metric", "against", "r", "parties", "seeds"]
    return pd.DataFrame(rows, columns=header)
