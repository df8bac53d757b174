"""Made-up federations whose right answers are known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from fedfair.base.arrays import Array


class People(NamedTuple):
    """Patients at eight sites, with a risk factor, and two noisy readings of their log-odds."""

    rng: np.random.Generator
    site: Array
    g: Array
    h: Array
    truth: Array
    noise: Array  # (2, row)

    def reading(self, at: int) -> Array:
        return self.truth + 0.3 * self.noise[at]

    def weakened(self, kept: float) -> Array:
        """Log-odds as widely spread as the true ones, which correlate that much with them."""
        return -2 + kept * (self.truth + 2) + 1.3 * (1 - kept**2) ** 0.5 * self.noise[1]


LogOdds = tuple[Array, Array, Array]  # the true ones, those of each site alone, and those joined


def _better(p: People) -> LogOdds:
    """Only the shared model knows of a condition that is commoner where g is 1."""
    base, ill = (p.truth + 2) / 1.3 - 2.8, p.rng.random(len(p.g)) < 0.1 + 0.35 * p.g
    unaware = logit(0.275 * expit(base + 1.6) + 0.725 * expit(base))
    return base + 1.6 * ill, unaware, base + 1.6 * ill


def _simpson(p: People) -> LogOdds:
    """Group 1 crowds the high-risk sites, and the shared model under-flags it at every site."""
    risky = p.site < 4
    p.g[:] = p.rng.random(len(p.g)) < np.where(risky, 0.8, 0.2)
    p.truth[:] += np.where(risky, 0.8, -0.6)
    return p.truth, p.reading(0), p.reading(1) - 0.2 * p.g


SCORES: dict[str, Callable[[People], LogOdds]] = {
    "equal": lambda p: (p.truth, p.reading(0), p.reading(1)),
    "better": _better,
    "both-worse": lambda p: (p.truth, p.reading(0), p.weakened(0.46)),
    "levelled-down": lambda p: (p.truth, np.where(p.g, p.weakened(0.7), p.truth), p.weakened(0.7)),
    "intersection": lambda p: (p.truth, p.reading(0), p.reading(1) + 1.2 * (p.g ^ p.h) - 0.6),
    "reversed": lambda p: (p.truth, p.truth + 0.25 - p.g / 2, p.truth - 0.25 + p.g / 2),
    "simpson": _simpson,
}


def scores(name: str, seed: int, n: int = 16_000) -> pd.DataFrame:
    """The columns `site`, `g`, `h` and `y`, and two models' risks: `alone` and `joined`."""
    rng = np.random.default_rng([seed, len(name)])
    site, (g, h) = rng.integers(8, size=n), rng.integers(2, size=(2, n))
    people = People(rng, site, g, h, rng.normal(-2, 1.3, n), rng.normal(size=(2, n)))
    truth, alone, joined = map(expit, SCORES[name](people))
    table = {"site": np.char.add("S", site.astype(str)), "g": g, "h": h}
    return pd.DataFrame(table | {"y": rng.binomial(1, truth), "alone": alone, "joined": joined})


class Oddity(NamedTuple):
    """How the party P0 differs."""

    share: float = 0.5  # of its people, in group 1
    sicker: float = 0.0  # in log-odds, for reasons that no input shows
    shifted: float = 0.0  # in two inputs, with the risk that follows
    unrecorded: float = 0.0  # of group 1's cases
    misread: float = 0.0  # in one input, for group 0


RECORDS = {
    "under-recorded": Oddity(unrecorded=0.5),
    "mismeasured": Oddity(misread=-0.7),
    "clean": Oddity(),
    "referral": Oddity(sicker=0.7),
    "one-group-referral": Oddity(share=1, sicker=0.7),
    "group-mix": Oddity(share=0.8),
    "case-mix": Oddity(sicker=0.7, shifted=0.7),
}


def records(name: str, seed: int, parties: int = 4, rows: int = 2_000) -> pd.DataFrame:
    """A table to train on, with the inputs `a` to `d`, and `site`, `g` and `y`."""
    rng, tables = np.random.default_rng([seed, len(name), 1]), []
    for at in range(parties):
        odd = Oddity() if at else RECORDS[name]
        g = rng.binomial(1, odd.share, rows)
        inputs = rng.normal([odd.shifted, odd.shifted, 0, 0], size=(rows, 4))
        inputs[:, 0] += 0.3 * g
        risks = expit(inputs @ [0.9, 0.7, 0.5, 0.3] + 0.4 * g + odd.sicker - 2.1)
        y = rng.binomial(1, risks * (1 - odd.unrecorded * g))
        inputs[:, 0] += odd.misread * (1 - g)
        tables.append(pd.DataFrame(inputs, columns=list("abcd")).assign(site=f"P{at}", g=g, y=y))
    return pd.concat(tables, ignore_index=True)
