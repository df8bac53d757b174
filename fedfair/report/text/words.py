"""How the report says numbers and names."""

import pandas as pd

from fedfair.protocol.jobs import CENTRALIZED, STANDALONE

MISSING = "\N{EN DASH}"
TIMES = "\N{MULTIPLICATION SIGN}"
MEASURES = {"net_benefit": "net benefit", "brier": "the Brier score", "accuracy": "accuracy"}


def seeds_caveat(seeds: int) -> str:
    """A caution about the intervals of a run with fewer than four seeds. Otherwise nothing."""
    if seeds == 1:
        return "With one seed, the intervals leave out the luck of training and are too narrow."
    return f"With only {seeds} seeds the intervals are wide. Five would tell more." * (seeds < 4)


def model_name(model: str) -> str:
    """What a page calls a model: words for the two baselines, and any other's own name."""
    return {STANDALONE: "Alone", CENTRALIZED: "All rows pooled"}.get(model, model)


def points(value: float, signed: bool = False, digits: int = 1) -> str:
    """A share in percentage points."""
    if pd.isna(value):
        return MISSING
    return f"{100 * value:{'+' if signed else ''}z.{digits}f}".replace("-", "\N{MINUS SIGN}")


def percent(value: float) -> str:
    """A share as a percentage: 0.123 gives "12.3%"."""
    return MISSING if pd.isna(value) else f"{points(value)}%"


def decimal(value: float) -> str:
    """A number to three decimal places, as AUROC is given."""
    return MISSING if pd.isna(value) else f"{value:.3f}"


def measured(measure: str, value: float, change: bool = False, unit: bool = True) -> str:
    """A level of one of MEASURES, or a `change` in it."""
    if measure == "brier":
        return points(value / 100, digits=4)
    if measure == "net_benefit":
        return points(10 * value) + " cases per 1,000 people" * unit
    return points(value) + (" points" if change else "%") * unit


def quoted_gap(gap: float, noise_floor: float) -> str:
    """A gap below its noise floor is luck, and would be wider on fresh rows."""
    if gap < noise_floor:
        return f"within noise (chance alone would give about {points(noise_floor)} points)"
    return MISSING if pd.isna(gap) else f"{points(gap)} points"


def lowered(title: str) -> str:
    """For the middle of a sentence. Initials and names stay as they are."""
    return (
        title if title[:2].isupper() or title.startswith("Brier") else title[0].lower() + title[1:]
    )


def span(low: float, high: float, digits: int = 1) -> str:
    """The interval of a change, in points and with signs, such as "+0.4 to +2.1"."""
    if pd.isna(low):
        return MISSING
    return f"{points(low, True, digits)} to {points(high, True, digits)}"


def change(before: float, after: float) -> str:
    """Two shares in points, with an arrow from the first to the second."""
    return MISSING if pd.isna(after) else f"{points(before)} \N{RIGHTWARDS ARROW} {points(after)}"


def between(low: float, high: float) -> str:
    """The interval of a share or a gap, in points, such as "3.0 to 7.5"."""
    return MISSING if pd.isna(low) else f"{points(low)} to {points(high)}"
