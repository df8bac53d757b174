"""The settings that say what a coordinator may learn of a site."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from fedfair.base.settings import Names, Settings

FEWEST_SITES = 3  # of two, each could take its own part from a sum and be left with the other's
PLAIN = "Set privacy.aggregation=plain, in a study that the sites approve so."
SHORTEST_CLIP, LONGEST_CLIP = 1e-6, 1e6  # beyond which rounding could let a row add more

Auto = Literal["auto"]  # the coordinator chooses it, for the budget and the sites' noisy counts
ClipNorm = Annotated[float, Field(ge=SHORTEST_CLIP, le=LONGEST_CLIP)]


class Privacy(Settings):
    aggregation: Literal["secure", "plain"] | None = None  # by default, by the number of sites
    keep_verdict: Names = []  # sites that send none
    epsilon: float | None = Field(None, ge=0.01, le=100)
    delta: float = Field(1e-5, ge=1e-12, le=1e-3)
    # Under a budget each step of a round is of all the rows, so there are few and they are long.
    steps: PositiveInt | Auto = 4
    learning_rate: PositiveFloat | Auto = 1.0
    clip_norm: ClipNorm | Auto = 1.0  # of one row's gradient

    @property
    def secure(self) -> bool:
        return self.aggregation == "secure"
