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
    """What the coordinator may learn of each site.

    An `epsilon`, or secure aggregation, also turns on `silos`. An `epsilon` changes the defaults of
    `seeds`, `model.kind` and `split` too. See docs/how-to/deployment.md and
    docs/how-to/private-training.md.
    """

    aggregation: Literal["secure", "plain"] | None = None
    """How sites' updates and counts reach the coordinator. With `secure`, the coordinator learns
    only their sums over all sites. With `plain`, it sees each site's own, except for small counts.

    Default: `secure` among three sites or more, and `plain` between two. A simulation has neither,
    unless `silos` is on.
    """

    keep_verdict: Names = []
    """The sites that do not tell the coordinator their own verdicts, gaps and thresholds. This
    needs secure aggregation. A real site can choose it for itself, with `fedfair deploy join
    --keep-verdict`.
    """

    epsilon: float | None = Field(None, ge=0.01, le=100)
    """The budget of differential privacy, which covers everything that a site sends in one run.
    Each site adds noise to stay within it. A smaller number means more noise and more privacy.
    Without it, no such noise is added.
    """

    delta: float = Field(1e-5, ge=1e-12, le=1e-3)
    """The second number of the privacy budget: roughly, the chance that the bound of `epsilon`
    fails.
    """

    steps: PositiveInt | Auto = 4
    """Under a privacy budget, the number of training steps in a round. Each step uses all of a
    site's rows. With `auto`, the coordinator chooses it to suit the budget and the number of rows.

    Default: `auto`.
    """

    learning_rate: PositiveFloat | Auto = 1.0
    """Under a privacy budget, the learning rate of those steps. With `auto`, the coordinator
    chooses it.

    Default: `auto`.
    """

    clip_norm: ClipNorm | Auto = 1.0
    """Under a privacy budget, the longest gradient that one row may contribute. A longer one is
    shortened to this. With `auto`, the coordinator chooses it.

    Default: `auto`.
    """

    @property
    def secure(self) -> bool:
        """Whether the coordinator gets only sums over all sites."""
        return self.aggregation == "secure"
