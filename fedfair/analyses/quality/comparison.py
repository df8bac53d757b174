"""How do the models stand side by side, and which of a sweep's values is best?"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedfair.analyses.base import Analysis
from fedfair.analyses.frames import known_mean
from fedfair.analyses.outputs import RunOutputs
from fedfair.analyses.quality.accuracy_budget import budget_tables, choose
from fedfair.analyses.quality.scores import Score, pool
from fedfair.config.attributes import joined
from fedfair.data.rows import POOLED
from fedfair.party.context import Model, PartyContext
from fedfair.party.folds import with_cut
from fedfair.protocol.jobs import Job


class Comparison(Analysis):
    """Makes the tables `comparison` (the models side by side), `sweep` and `accuracy_budget`.

    A sweep trains one strategy at several values of a setting, called its points. Parties measure
    each point on their validation rows, so that choosing among the points uses no test row. They
    measure the run's other strategies too, since all are held to one accuracy budget.
    """

    after = ("estimates", "performance", "verdicts")

    def covers(self, job: Job) -> bool:
        return job.audited and bool(self.experiment.sweep) and job.model in self.experiment.variants

    def measure(self, party: PartyContext, model: Model) -> Score:
        tabulator = party.tabulator("validation", self.study.metrics.watched, everyone=True)
        said = with_cut(model.say(party.sample("validation")), model)
        return Score.of(tabulator, said, "validation")

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        by_seed = self.experiment.averaging == "gaps"
        levels = found.tables["metrics"] if by_seed else found.tables["performance"].assign(seed=0)
        points = self._points(found.by_seed(self.name))
        judged = budget_tables(choose(points, self.experiment.accuracy_tolerance))
        return {
            "comparison": comparison(levels, found.tables["verdicts"], self.study.metrics.names),
            **(judged if self.experiment.sweep else {"sweep": judged["sweep"]}),
        }

    def _points(self, scores: dict[str, list[dict[str, Score]]]) -> pd.DataFrame:
        """Tabulate each model's validation accuracy and gap, and whether it was `swept`.

        The gap is by the attribute that the strategy is set to act on.
        """
        experiment, metrics, rows = self.experiment, self.study.metrics.watched, []
        for model, by_seed in scores.items():
            family, point = experiment.variants[model].family, experiment.variants[model].point
            aimed = joined(experiment.settings.get(family, {}).get("attribute"))
            places = experiment.attributes(aimed)
            cells = list(places), metrics.names.index(metrics.leading)
            means = known_mean(np.array([self._means([*seed.values()], cells) for seed in by_seed]))
            attribute = ",".join(experiment.data.sensitive[at] for at in places)
            rows.append(
                (model, family, ", ".join(point), ", ".join(point.values()), attribute, *means)
            )
        header = "model strategy setting value attribute validation_accuracy validation_gap"
        table = pd.DataFrame(rows, columns=header.split())
        return table.assign(swept=list(map(experiment.is_swept, scores)))

    def _means(self, scores: Sequence[Score], cells: tuple[list[int], int]) -> tuple[float, float]:
        """Return the mean over parties of accuracy and of the gap.

        If no party has a gap of its own, the pooled gap is used. Of several attributes, the one
        with the widest gap counts.
        """
        accuracy = known_mean(np.array([score.accuracy for score in scores]))
        gaps = known_mean(np.array([score.gaps[cells] for score in scores]))
        if np.isnan(gaps).any():
            pooled = pool(scores, self.study.rules(self.study.metrics.watched)).gaps[cells]
            gaps = np.where(np.isnan(gaps), pooled, gaps)
        return float(accuracy), float(np.fmax.reduce(gaps))


def comparison(levels: pd.DataFrame, verdicts: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Make the leaderboard, with one row for each model, attribute and metric in `names`.

    A row has the mean accuracy and gap over parties, the pooled gap, and the party whose gap is
    widest. `worse` counts the parties whose gap widened on joining, and `clearly_worse` those where
    that finding survives the correction for testing many parties.
    """
    keys = ["model", "attribute", "metric"]
    gaps = levels.melt(["seed", "model", "party", "attribute", "accuracy"], names, "metric", "gap")
    means = gaps.groupby([*keys, "party"], sort=False)[["accuracy", "gap"]].mean().reset_index()
    parties, pooled = means[means["party"] != POOLED], means[means["party"] == POOLED]
    widest = parties.dropna(subset="gap").sort_values("gap", kind="stable").groupby(keys).last()
    own = verdicts[verdicts["party"] != POOLED]
    worse = own["verdict"] == "worse"
    counts = {"worse": worse, "clearly_worse": worse & own["discovery"].fillna(False)}
    by_seed = gaps[gaps["party"] != POOLED].groupby([*keys, "seed"], sort=False)[
        ["accuracy", "gap"]
    ]
    table = by_seed.mean().groupby(keys, sort=False).mean().reindex(pooled.set_index(keys).index)
    return table.assign(
        pooled_gap=pooled.set_index(keys)["gap"],
        worst_gap=widest["gap"],
        worst_party=widest["party"],
        **{
            name: each.groupby([own[k] for k in keys]).sum().astype("Int64")
            for name, each in counts.items()
        },
    ).reset_index()
