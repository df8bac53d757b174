"""How the report says numbers and names."""

from collections.abc import Sequence

import pandas as pd

from fedfair.jobs import CENTRALIZED, STANDALONE

MISSING = "\N{EN DASH}"
TIMES = "\N{MULTIPLICATION SIGN}"

METRICS = {
    "accuracy": "Accuracy",
    "dp_gap": "Demographic parity gap",
    "eo_gap": "Equalized odds gap",
    "opportunity_gap": "Equal opportunity gap",
    "accuracy_gap": "Accuracy gap",
}
SHORT = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced",
    "dp_gap": "DP gap",
    "eo_gap": "EO gap",
    "opportunity_gap": "Opportunity gap",
    "accuracy_gap": "Accuracy gap",
}
MEANINGS = {
    "dp_gap": "how often they get the favourable prediction",
    "eo_gap": "how often the model misses or wrongly favours them",
    "opportunity_gap": "how often those with the favourable outcome are recognised",
    "accuracy_gap": "how often the model is right about them",
}
RATE_NAMES = {
    "selection_rate": "the share favoured",
    "true_positive_rate": "the share rightly favoured",
    "false_positive_rate": "the share wrongly favoured",
    "accuracy": "accuracy",
}


def seeds_caveat(seeds: int) -> str:
    if seeds == 1:
        return "With one seed, the intervals leave out the luck of training and are too narrow."
    return f"With only {seeds} seeds the intervals are wide. Five would tell more." * (seeds < 4)


def model_name(model: str) -> str:
    return {STANDALONE: "Alone", CENTRALIZED: "All rows pooled"}.get(model, model)


def points(value: float, signed: bool = False, digits: int = 1) -> str:
    """A share in percentage points."""
    if pd.isna(value):
        return MISSING
    return f"{100 * value:{'+' if signed else ''}z.{digits}f}".replace("-", "\N{MINUS SIGN}")


def percent(value: float) -> str:
    return MISSING if pd.isna(value) else f"{points(value)}%"


def span(low: float, high: float, digits: int = 1) -> str:
    if pd.isna(low):
        return MISSING
    return f"{points(low, True, digits)} to {points(high, True, digits)}"


def change(before: float, after: float) -> str:
    return MISSING if pd.isna(after) else f"{points(before)} \N{RIGHTWARDS ARROW} {points(after)}"


def listing(names: Sequence[str], most: int = 6) -> str:
    names = list(names)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def paragraph(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def printable(text: str) -> str:
    """Without the control characters that would break an SVG file or drive a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def count(number: int, singular: str, plural: str | None = None) -> str:
    return f"{number} {singular if number == 1 else plural or singular + 's'}"
