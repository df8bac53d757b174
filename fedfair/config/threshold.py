"""The rule that sets a model's threshold, which turns its scores into decisions."""

import math
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator


class Threshold(NamedTuple):
    """A rule for the threshold, as the setting `threshold` writes it.

    A `probability` flags risks above its value, and `points` flags scores that reach it.
    """

    kind: Literal["prevalence", "probability", "points", "top", "sensitivity"]
    value: float = 0.0

    @classmethod
    def read(cls, given: Any) -> "Threshold":
        """Parse a rule such as `top:0.1`. A bare number that is no probability is in points."""
        kind, _, number = str(given).strip().lower().replace(" ", "").rpartition(":")
        if (kind, number) == ("", "prevalence"):
            return cls("prevalence")
        with suppress(ValueError):
            value = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
            if 0 < value < 1 and kind in ("", "top", "sensitivity"):
                return cls(
                    "top" if kind == "top" else "sensitivity" if kind else "probability", value
                )
            if kind in ("", "points") and math.isfinite(value) and not number.endswith("%"):
                return cls("points", value)
        raise ValueError(
            "write prevalence, a probability such as 0.5, top:0.1 or sensitivity:0.8, with a "
            f"number between 0 and 1, or a score's own points, not '{given}'."
        )

    @property
    def is_fixed(self) -> bool:
        """Whether every party has the same threshold, whatever its rows."""
        return self.kind in ("probability", "points")

    def __str__(self) -> str:
        if self.kind == "prevalence":
            return self.kind
        return f"{self.kind}:{self.value:.12g}".removeprefix("probability:")


ThresholdText = Annotated[str, BeforeValidator(lambda given: str(Threshold.read(given)))]
