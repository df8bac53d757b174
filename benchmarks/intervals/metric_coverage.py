"""How often the 95% intervals of the clinical measures cover a known truth.

Risk is logistic in one hidden number. Two fixed models read it with noise, and each flags as many
people as have the outcome. The truth is scikit-learn's figure on two million rows of each group.
"""

import argparse
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn import metrics as sk

from fedfair.base.arrays import Array
from fedfair.metrics.comparison import counting, judge
from fedfair.metrics.gaps import CLINICAL, Metrics, load_metric
from fedfair.metrics.intervals import level_interval
from fedfair.metrics.metric import Rate
from fedfair.metrics.moments import Moments, Pairing, rebinned
from fedfair.metrics.tabulator import ModelOutputs, Rules, Tabulator, with_everyone

METRICS = Metrics([load_metric(name) for name in CLINICAL])
GAPS = "opportunity_gap", *CLINICAL
FIGURES = [METRICS.figures_of[gap][0] for gap in GAPS]
SEEDS, FLOOR = 5, 10


@dataclass(frozen=True)
class Scenario:
    name: str
    intercept: float  # -1 gives an outcome in 32% of people, -3 in 8% and -4.5 in 2%
    rows: tuple[int, ...]  # of each group at each party
    apart: float = 0.4  # groups' true log-odds, which the models overstate
    parties: int = 1
    copies: int = 1  # of each person's row

    def draw(self, groups: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Labels, and each model's log-odds."""
        shift, hidden = self.apart * (groups % 2), rng.standard_normal(len(groups))
        true = self.intercept + 1.2 * hidden + shift
        noise = np.array([[0.7], [0.3]]) * rng.standard_normal((2, len(groups)))
        labels = (rng.random(len(groups)) < expit(true)).astype(int)
        return labels, true + noise * (1 + shift) + np.array([[0.0], [0.5]]) * shift


def truth(scenario: Scenario, rows: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Each model's cut, its figures by group, and its AUROC over everyone."""
    shares = np.divide(scenario.rows, sum(scenario.rows))
    groups = np.arange(len(shares)).repeat(rows)
    labels, log_odds = scenario.draw(groups, rng)
    mixed = rng.random(len(groups)) < (shares / shares.max())[groups]
    cuts = np.quantile(log_odds[:, mixed], 1 - labels[mixed].mean(), axis=1)
    figures = np.empty((len(GAPS), len(shares), 2))
    for group, model in np.ndindex(figures.shape[1:]):
        y, risk = labels[groups == group], expit(log_odds[model, groups == group])
        (tn, fp), (fn, tp) = sk.confusion_matrix(y, risk > expit(cuts[model]))
        of_risk = sk.roc_auc_score(y, risk), sk.brier_score_loss(y, risk), (risk - y).mean()
        figures[:, group, model] = tp / (tp + fn), tn / (tn + fp), tp / (tp + fp), *of_risk
    return (
        cuts,
        figures,
        np.array([sk.roc_auc_score(labels[mixed], each[mixed]) for each in log_odds]),
    )


def sample(scenario: Scenario, cuts: Array, rules: Rules, rng: np.random.Generator) -> Moments:
    people = np.arange(sum(scenario.rows)).repeat(scenario.copies)
    groups, parties, counts = np.arange(len(scenario.rows)).repeat(scenario.rows), [], []
    for _ in range(scenario.parties):
        labels, log_odds = scenario.draw(groups, rng)
        tabulator = Tabulator(labels[people], with_everyone(groups[people, None]), rules)
        said = [
            ModelOutputs(each[people] - cut, each[people])
            for each, cut in zip(log_odds, cuts, strict=True)
        ]
        parties.append(Pairing(tabulator, people % SEEDS, people, SEEDS).moments(*said))
        counts.append([tabulator.histogram(each) for each in said if scenario.parties > 1])
    pooled = sum(parties[1:], parties[0])
    return rebinned(pooled, np.sum(counts, axis=0), METRICS) if scenario.parties > 1 else pooled


def measure(scenario: Scenario, simulations: int, truth_rows: int = 2_000_000) -> dict[str, float]:
    """Coverage of each figure and each benefit, among the simulations that give an interval."""
    rng, rules = (
        np.random.default_rng(zlib.crc32(repr(scenario).encode())),
        Rules(METRICS, len(scenario.rows), FLOOR),
    )
    cuts, figures, aurocs = truth(scenario, truth_rows, rng)
    covered = defaultdict[Any, list[Any]](list)
    for _ in range(simulations):
        moments = sample(scenario, cuts, rules, rng)
        (gaps, overall), present = judge(moments, rules), counting(moments, rules)[0]
        covered["AUROC gain"] += [
            low <= aurocs[1] - aurocs[0] <= high
            for low, high in overall[1:, 3:5]
            if np.isfinite(low)
        ]
        for gap, at, true in zip(GAPS, FIGURES, figures, strict=True):
            figure, shown = METRICS.figures[at], present[at]
            low, high = level_interval(moments[0, at], figure.signed, isinstance(figure, Rate))
            covered[figure.heading] += list(((low <= true) & (true <= high))[shown])
            if np.isfinite((ends := gaps[0, METRICS.names.index(gap), 3:5])[0]):
                before, after = (np.ptp(true[shown[:, model], model]) for model in (0, 1))
                covered[f"{figure.heading} gap"].append(ends[0] <= before - after <= ends[1])
    return {
        name: float(np.mean(each)) for name, each in covered.items() if len(each) >= simulations / 2
    }


def scenarios() -> Iterator[Scenario]:
    yield Scenario("32% outcome", -1, (600, 400))
    yield Scenario("32% outcome, 40 in the minority", -1, (600, 40))
    yield Scenario("8% outcome", -3, (1500, 1000))
    yield Scenario("8% outcome, no true gap", -3, (1500, 1000), apart=0)
    yield Scenario("8% outcome, four groups", -3, (1500, 600, 300, 200))
    yield Scenario("2% outcome", -4.5, (2500, 1000))
    yield Scenario("2% outcome, a few events", -4.5, (300, 100))
    yield Scenario("2% outcome, 4 parties pooled", -4.5, (800, 300), parties=4)
    yield Scenario("8% outcome, each row three times", -3, (600, 400), copies=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=1000, help="for each scenario")
    simulations, lowest = parser.parse_args().simulations, dict[str, float]()
    for scenario in scenarios():
        found = measure(scenario, simulations)
        print(
            scenario.name,
            *(f"{name} {share:.1%}" for name, share in found.items()),
            sep="; ",
            flush=True,
        )
        lowest |= {name: share for name, share in found.items() if share < lowest.get(name, 2)}
    print("Lowest", *(f"{name} {share:.1%}" for name, share in lowest.items()), sep="; ")


if __name__ == "__main__":
    main()
