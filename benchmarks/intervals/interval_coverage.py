"""How often the 95% benefit intervals cover a known truth.

Every simulation draws new rows and new training seeds. A row is a hit when its standard normal
score falls under a threshold, so each model's population rates are known exactly.
"""

import argparse
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from fedfair.metrics import intervals
from fedfair.metrics.gaps import FALSE_POSITIVE, SELECTION, TRUE_POSITIVE, Metrics
from fedfair.metrics.intervals import gain_interval, gap_intervals
from fedfair.metrics.moments import Moments, Pairing
from fedfair.metrics.tabulator import ModelOutputs, Rules, Tabulator
from fedfair.metrics.two_sample import change

TARGET = 0.93
TRUTH_SEEDS = 100_000
METRICS = Metrics()

Floats = NDArray[np.float64]
Cells = Sequence[float] | Sequence[Sequence[float]]  # by group, or by rate kind and group
Split = Literal["disjoint", "overlapping", "identical"]
SPLITS: tuple[Split, ...] = ("disjoint", "overlapping", "identical")


@dataclass(frozen=True)
class Scenario:
    """Two models' mean rates, and how they are trained and tested. One group means accuracy."""

    name: str
    standalone: Cells
    federated: Cells
    rows: int | Cells  # test rows in a cell, for one seed and party
    seeds: int = 5
    split: Split = "disjoint"
    seed_spread: tuple[float, float] = (0.0, 0.0)  # s.d. of a group difference, for each model
    correlation: float = 0.8  # of the models' scores; 0.8 makes them agree on about 80% of rows
    fewest_rows: int = 1  # smaller cells are left out
    parties: int = 1

    def rates(self, seeds: int, rng: np.random.Generator) -> Floats:
        """(seeds, 2, R, G) population rates of newly trained models."""
        means = np.stack([np.atleast_2d(self.standalone), np.atleast_2d(self.federated)])
        spread = np.array(self.seed_spread)[:, None, None] / np.sqrt(2)
        return np.clip(means + spread * rng.standard_normal((seeds, *means.shape)), 0, 1)


@dataclass(frozen=True)
class Outcome:
    truth: float
    coverage: float
    width: float
    called: float
    detectable: float
    own_coverage: float  # of the interval for the second model's own gap
    changed: float  # how often that gap is said to change from one draw to the next


def draw_party(scenario: Scenario, rates: Floats, rng: np.random.Generator) -> Moments:
    """Draw one party's table, split it, and score it with models that have these rates."""
    seeds, _, kinds, groups = rates.shape
    copies = {"disjoint": seeds, "overlapping": 2, "identical": 1}[scenario.split]
    sizes = np.broadcast_to(scenario.rows, (kinds, groups)).astype(int).ravel()
    cell_of_row = np.tile(np.repeat(np.arange(kinds * groups), sizes), copies)
    rows = len(cell_of_row)
    if scenario.split == "disjoint":
        tested = np.arange(rows) // sizes.sum() == np.arange(seeds)[:, None]
    else:
        tested = rng.random((seeds, rows)) < 1 / copies

    # What the models do not share is half a lasting trait of each, half new with every seed.
    own = np.sqrt((1 - scenario.correlation) / 2)
    lasting = np.sqrt(scenario.correlation) * rng.standard_normal(rows)
    lasting = lasting + own * rng.standard_normal((2, rows))
    thresholds = ndtri(rates).reshape(seeds, 2, -1)
    hit = np.zeros((seeds, 2, rows), dtype=bool)
    for seed in range(seeds):
        used = np.flatnonzero(tested[seed])
        score = lasting[:, used] + own * rng.standard_normal((2, len(used)))
        hit[seed][:, used] = score < thresholds[seed][:, cell_of_row[used]]

    seed_of, row = np.nonzero(tested)
    kind, group = np.divmod(cell_of_row[row], groups)
    tabulator = Tabulator(1 - kind, group[:, None], Rules(METRICS, groups, 1))
    said = (ModelOutputs(each, each) for each in hit[seed_of, :, row].T)
    figures = [SELECTION] if kinds == 1 else [TRUE_POSITIVE, FALSE_POSITIVE]
    return Pairing(tabulator, seed_of, row, seeds).moments(*said)[0, figures]


def measure(scenario: Scenario, simulations: int) -> Outcome:
    """The truth is of the rates that training gives on average, over the cells that count."""
    rng = np.random.default_rng(zlib.crc32(repr(scenario).encode()))
    population = scenario.rates(TRUTH_SEEDS if any(scenario.seed_spread) else 1, rng).mean(axis=0)
    results: list[tuple] = []
    last = np.full(3, np.nan)
    while len(results) < simulations:
        rates = scenario.rates(scenario.seeds, rng)
        first, *others = (draw_party(scenario, rates, rng) for _ in range(scenario.parties))
        moments = sum(others, first)
        present = moments.units >= scenario.fewest_rows
        if population.shape[-1] == 1:
            found, truth = (
                gain_interval(intervals.Cells.of(moments)),
                np.diff(population.ravel())[0],
            )
            gaps = np.full(2, np.nan)
        elif np.isfinite(
            (
                found := gap_intervals(intervals.Cells.of(moments).at(None), present[None], True)[0]
            ).benefit
        ):
            kept = np.where(present[..., 0], population, np.nan)
            gaps = (np.nanmax(kept, axis=2) - np.nanmin(kept, axis=2)).max(axis=1)
            truth = gaps[0] - gaps[1]
        else:
            continue
        covered, called = found.low <= truth <= found.high, found.p_value < 0.05
        own = np.array([found.after, found.after_low, found.after_high])
        alone = not (gaps[1] < own[1] or own[2] < gaps[1]), change(last, own)[2] < 0.05
        results.append((truth, covered, found.high - found.low, called, found.detectable, *alone))
        last = own
    return Outcome(*np.mean(results, axis=0))


def scenarios() -> Iterator[Scenario]:
    census = Scenario("census-like", (0.47, 0.3), (0.5, 0.28), 1000, seed_spread=(0.04, 0.01))
    steady = Scenario("no seed noise", (0.5, 0.3), (0.55, 0.25), 200)
    flipping = Scenario("sign flips", (0.4, 0.4), (0.45, 0.35), 500, seed_spread=(0.15, 0.01))
    both_zero = Scenario("both gaps 0", (0.4, 0.4), (0.4, 0.4), 200)
    one_zero = Scenario("federated gap 0", (0.48, 0.32), (0.4, 0.4), 200)
    small = Scenario("15 rows a cell", (0.7, 0.3), (0.55, 0.45), 15, seed_spread=(0.05, 0.02))
    race_rows = (1300, 250, 200, 100, 60, 30, 20, 15, 10)
    race_rates = np.array([0.42, 0.3, 0.5, 0.22, 0.35, 0.3, 0.4, 0.3, 0.35])
    race = Scenario(
        "9 uneven groups",
        race_rates.tolist(),
        (0.36 + 2 * (race_rates - 0.36)).tolist(),
        race_rows,
        seed_spread=(0.04, 0.01),
    )
    nine_tied = Scenario("9 groups, standalone tied", [0.5] * 9, [0.8, 0.2] + [0.5] * 7, 20)
    odds = Scenario(
        "equalized odds",
        ((0.75, 0.6), (0.25, 0.12)),
        ((0.8, 0.6), (0.2, 0.1)),
        ((400, 250), (600, 750)),
        seed_spread=(0.04, 0.01),
    )
    accuracy = Scenario("accuracy", (0.74,), (0.78,), 500, seed_spread=(0.02, 0.005))
    for base in census, steady, flipping, both_zero, one_zero, small, race, nine_tied, odds:
        for split in SPLITS:
            yield replace(base, split=split)
    for base in census, flipping, one_zero, small, nine_tied:
        for seeds in 2, 3, 10:
            yield replace(base, seeds=seeds, split="identical" if seeds == 3 else "disjoint")
    for base in steady, one_zero, nine_tied:
        yield replace(base, seeds=1)
    yield replace(steady, seeds=2, split="identical")
    yield replace(steady, seeds=10, split="identical")
    yield replace(census, seeds=2, split="identical")
    yield replace(census, name="census-like, no benefit", federated=(0.47, 0.3))
    yield replace(flipping, name="sign flips, 5,000 rows", rows=5000, split="identical")
    yield replace(
        flipping, name="sign rarely flips", standalone=(0.47, 0.33), rows=5000, split="identical"
    )
    yield replace(flipping, name="both signs flip", federated=(0.4, 0.4), seed_spread=(0.15, 0.1))
    for base in steady, one_zero, small:
        for correlation in 0.1, 0.99:
            name = f"{base.name}, correlation {correlation}"
            yield replace(base, name=name, correlation=correlation, split="overlapping")
    yield replace(small, name="3 rows a cell", rows=3)
    yield replace(small, name="3 rows a cell", rows=3, split="identical")
    yield replace(small, name="1 row against 50", rows=(1, 50), seeds=10)
    yield Scenario("2 rows a cell, gaps 0 and 0.9", (0.5, 0.5), (0.95, 0.05), 2, seeds=10)
    yield Scenario("rare hits", (0.15, 0.01), (0.02, 0.02), 20, split="identical")
    yield Scenario("rates of 0 and 1", (1.0, 0.0), (0.85, 0.0), 20, split="identical")
    yield Scenario("nearly the same model", (0.5, 0.3), (0.535, 0.3), 100, 1, correlation=1.0)
    yield replace(race, name="9 groups, cells left out", split="overlapping", fewest_rows=15)
    yield replace(race, name="9 uneven groups, tied", standalone=[0.35] * 9, federated=[0.4] * 9)
    yield Scenario("5 groups of 300", (0.5, 0.45, 0.4, 0.35, 0.3), (0.55, 0.5, 0.4, 0.3, 0.25), 300)
    lone_extremes = [0.75, 0.25] + [0.5] * 18
    yield Scenario("20 groups, standalone tied", [0.5] * 20, lone_extremes, 50, seeds=10)
    yield Scenario("20 groups, standalone tied", [0.5] * 20, lone_extremes, 50, seeds=20)
    yield Scenario("20 groups of 12, tied", [0.5] * 20, [0.95, 0.05] + [0.5] * 18, 12, seeds=20)
    yield Scenario("9 groups of 50, tied", [0.5] * 9, [0.9, 0.1] + [0.5] * 7, 50)
    yield Scenario("20 groups, two clusters", [0.7, 0.3] * 10, lone_extremes, 50, seeds=10)
    yield Scenario("20 groups, two clusters", [0.7, 0.3] * 10, lone_extremes, 100, seeds=1)
    yield Scenario("4 groups, two clusters", [0.6, 0.4] * 2, [0.7, 0.3, 0.5, 0.5], 100, seeds=20)
    yield replace(one_zero, rows=50, standalone=(0.6, 0.2), name="gaps 0.4 and 0", seeds=20)
    yield replace(odds, name="equalized odds, 15 rows a cell", rows=15)
    yield Scenario(
        "equalized odds, kinds tied", ((0.8, 0.6), (0.4, 0.2)), ((0.8, 0.6), (0.2, 0.2)), 300, 10
    )
    yield Scenario(
        "equalized odds, 9 groups",
        ([0.7] * 9, [0.2] * 9),
        ([0.9, 0.2] + [0.6] * 7, [0.2] * 9),
        (200, 60, 40, 30, 20, 15, 15, 10, 10),
        split="overlapping",
        seed_spread=(0.06, 0.02),
    )
    yield replace(steady, name="10 parties pooled, 15 rows each", rows=15, parties=10)
    for split in SPLITS:
        yield replace(accuracy, split=split)
    yield Scenario("accuracy, 20 rows", (0.85,), (0.99,), 20, split="identical")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=1000, help="for each scenario")
    simulations = parser.parse_args().simulations
    print("| Scenario | Seeds | Test sets | Truth | Coverage | Mean width | Called | Detectable |")
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    outcomes = []
    for scenario in scenarios():
        outcome = measure(scenario, simulations)
        outcomes.append(outcome)
        print(
            f"| {scenario.name} | {scenario.seeds} | {scenario.split} | {outcome.truth:+.3f} "
            f"| {outcome.coverage:.1%} | {outcome.width:.3f} | {outcome.called:.0%} "
            f"| {outcome.detectable:.3f} |",
            flush=True,
        )
    coverages = [each.coverage for each in outcomes]
    short = sum(coverage < TARGET for coverage in coverages)
    print(f"\nLowest coverage {min(coverages):.1%}; {short} of {len(coverages)} under {TARGET:.0%}")
    print(f"Of a gap by itself: {min(each.own_coverage for each in outcomes):.1%}")
    print(f"Called changed between two draws: at most {max(e.changed for e in outcomes):.1%}")


if __name__ == "__main__":
    main()
