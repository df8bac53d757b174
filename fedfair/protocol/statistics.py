"""What may leave a party: a statistic, which carries its own rule for release."""

import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, get_origin, get_type_hints

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from fedfair.base import codec
from fedfair.base.arrays import Array, ratio, weighed
from fedfair.config.privacy import PLAIN
from fedfair.data.sample import Sample
from fedfair.errors import Refusal
from fedfair.metrics.gaps import FURTHER
from fedfair.metrics.tabulator import ModelOutputs, Tabulator
from fedfair.metrics.tally import Tally
from fedfair.protocol.policy import Policy, Rows, fewest
from fedfair.protocol.words import fieldwise_sum, mapped

KINDS: dict[str, type["Statistic"]] = {}  # all that this process has defined
LARGE = 2**15  # bytes


def axes(names: str) -> tuple[str, ...]:
    """For `Annotated`: the last axes of a statistic's array, by name."""
    return tuple(names.split())


Weights = Annotated[np.ndarray, axes("weight")]
ByFigure = Annotated[Tally, axes("attribute figure group")]
ByMetric = Annotated[np.ndarray, axes("attribute metric")]


class Statistic(Struct):
    """Subclasses declare fields of numbers and arrays, and define `release`."""

    def __init_subclass__(cls) -> None:
        KINDS[cls.kind()] = cls

    @classmethod
    def kind(cls) -> str:
        """The name under which it is sent and stored.

        Checkpoints and a site's record of its answers hold this name, so a class that is moved or
        renamed keeps its first one as `stored_as`.
        """
        return vars(cls).get("stored_as", f"{cls.__module__}:{cls.__qualname__}")

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith(("fedfair.", "fedfair_strategies."))

    @classmethod
    def describe(cls) -> dict[str, Any]:
        """What it is, and the axes of each field that has some."""
        hints = get_type_hints(cls, include_extras=True)
        named = {
            name: hint.__metadata__[0]
            for name, hint in hints.items()
            if get_origin(hint) is Annotated
        }
        return {"about": (cls.__doc__ or "").partition("\n")[0], "axes": named}

    if TYPE_CHECKING:  # there is no default, so that the gate refuses a statistic without one

        def release(self, policy: Policy) -> "Statistic | None":
            """What of it may leave under this policy: less, or blurred, or nothing."""

    def summand(self, policy: Policy) -> "Statistic | None":
        """Under secure aggregation: what goes into the sum, which adds it number by number."""
        if not hasattr(self, "__add__"):
            raise Refusal(
                f"its {type(self).__name__} does not add up, and only sums are sent. {PLAIN[:-1]}"
            )
        return self

    def aside(self, policy: Policy) -> "Statistic | None":
        """Under secure aggregation: what leaves beside the sum, in the party's own name."""
        return None

    def totalled(self, policy: Policy) -> "Statistic | None":
        """At the coordinator: from the sum of all summands, what the run goes on with."""
        return self.release(policy)


class Additive(Statistic):
    """A statistic of raw sums. It has `+`, which adds it field by field, as a secure sum does."""

    def __add__(self, other: Self) -> Self:
        return fieldwise_sum(self, other)


class Counted(Statistic, kw_only=True):
    """A statistic of counts, which marks the cells that were withheld. Those add 0 to a sum."""

    withheld: dict[str, np.ndarray] = {}  # by field, over as many of its first axes as are needed


class Packed(Struct, omit_defaults=True):
    """A statistic as it travels and is stored. Its kind is looked up, and never imported."""

    kind: str
    fields: bytes
    compressed: bool = False  # as counts by score are, since nearly all are 0
    words: list[np.ndarray] | None = None  # a summand's numbers, masked; `fields` then has only 0s

    @classmethod
    def of(cls, statistic: Statistic) -> Self:
        fields = codec.encode(statistic)
        if len(fields) > LARGE and (probe := fields[::61]).count(0) > 0.7 * len(probe):
            return cls(statistic.kind(), zlib.compress(fields, 1), True)
        return cls(statistic.kind(), fields)

    def open(self) -> Any:
        return codec.decode(
            zlib.decompress(self.fields) if self.compressed else self.fields, KINDS[self.kind]
        )


class TrainedModel(Statistic):
    """The model after the party's training."""

    stored_as: ClassVar[str] = "fedfair.protocol.statistics:Descended"

    model: Weights
    rows: int
    steps: int
    learning_rate: float
    weight: float | None = None  # of those rows, if they have weights

    def release(self, policy: Policy) -> Self:
        policy.require(self.rows)
        return self


class Share(Statistic):
    """The party's weight in a round, and that times its change to the model."""

    weight: float
    terms: dict[str, np.ndarray]  # "model", and any more that the strategy averages

    def release(self, policy: Policy) -> Self:
        return self

    def summand(self, policy: Policy) -> Self:
        return self


class OfRows(Statistic, kw_only=True):
    """A mean over a party's `rows`, which a secure sum weighs by how many people they stand for."""

    weight: float = 0.0  # by default, their number

    def __post_init__(self) -> None:
        self.weight = float(self.weight or self.rows)  # type: ignore[attr-defined]


class Vector(OfRows):
    """A gradient, or trained weights, from the party's shielded rows."""

    values: Weights
    rows: int

    def release(self, policy: Policy) -> Self:
        policy.require(self.rows)
        return self

    def summand(self, policy: Policy) -> Self:
        # A sum's single precision has a fixed step, which would not suit weights of every scale.
        values = self.values.astype(float) if policy.rules.weighted else self.values
        return replace(self, values=values * self.weight)

    def totalled(self, policy: Policy) -> Self:
        return replace(self, values=self.values / self.weight)


class Mean(OfRows):
    """One number about many rows, such as their mean loss."""

    value: float
    rows: int

    def release(self, policy: Policy) -> Self:
        policy.require(self.rows)
        # In full, the loss of a known model could be solved for a count.
        return replace(self, value=float(f"{self.value:.3g}"))

    def summand(self, policy: Policy) -> Self:
        return replace(self, value=float(self.value * self.weight))

    def totalled(self, policy: Policy) -> Self:
        return replace(self, value=self.value / self.weight)


class Counts(Counted, Additive):
    """Counts of rows, and of right and of positive predictions, by group."""

    tally: ByFigure
    among: Rows

    def release(self, policy: Policy) -> Self:
        withheld = policy.withheld_cells(self.tally.rows, self.among)
        return replace(self, tally=self.tally.keep(~withheld), withheld={"tally": withheld})


class Headcounted(Counted, Additive, kw_only=True):
    """Sums over rows. If those have weights, `people` has how many are behind each count."""

    people: np.ndarray | None = None


class GroupSums(Headcounted):
    """A number of each row, summed by group. Parties' sums add up."""

    sums: Annotated[np.ndarray, axes("attribute group")]
    rows: Annotated[np.ndarray, axes("attribute group")]
    among: Rows

    @classmethod
    def of(cls, values: Array, sample: Sample, among: Rows) -> Self:
        bins, codes = sample.schema.group_count + 1, sample.groups.T.astype(int) + 1  # 0 is unknown

        def summed(numbers: Array | None) -> Array:
            return np.array([np.bincount(each, numbers, bins)[1:] for each in codes])

        sums = summed(weighed(np.asarray(values, float), sample.weights)).astype(float)
        if sample.weights is None:
            return cls(sums, summed(None), among)
        return cls(sums, summed(sample.weights).astype(float), among, people=summed(None))

    @property
    def means(self) -> Array:
        return ratio(self.sums, self.rows)

    @property
    def headcounts(self) -> Array:
        """The people in each group, whatever they weigh."""
        return self.rows if self.people is None else self.people

    def release(self, policy: Policy) -> Self:
        # The numbers may be labels, so the rule is the one for counts by label.
        withheld = policy.withheld_groups(self.headcounts, self.among, by_label=True)
        shown = mapped(self, lambda each: np.where(withheld, 0, each))
        return replace(shown, withheld={"rows": withheld})


class Histogram(Headcounted):
    """A histogram of scores for each group and label. Parties' histograms add up."""

    counts: Annotated[np.ndarray, axes("attribute group label bin")]
    among: Rows

    @classmethod
    def of(cls, bins: Array, bin_count: int, sample: Sample, among: Rows) -> Self:
        def counted(weights: Array) -> Array:
            shape = sample.groups.shape[1], sample.schema.group_count, 2, bin_count
            counts = np.zeros(shape, weights.dtype)
            for own, groups in zip(counts, sample.groups.T, strict=True):
                known = (groups >= 0) & (sample.labels >= 0)
                np.add.at(own, (groups[known], sample.labels[known], bins[known]), weights[known])
            return counts

        people = counted(np.ones(len(sample), np.int32))
        if sample.weights is None:
            return cls(people, among)
        return cls(counted(sample.weights), among, people=people)

    @property
    def headcounts(self) -> Array:
        """The people in each bin, whatever they weigh."""
        return self.counts if self.people is None else self.people

    def only(self, attributes: Sequence[int]) -> Self:
        """With no counts by any other attribute."""
        kept = np.isin(np.arange(len(self.counts)), attributes)[:, None, None, None]
        return mapped(self, lambda each: each * kept)

    def release(self, policy: Policy) -> Self:
        counts, withheld = policy.histogram(self.counts, self.among, self.people)
        people = None if self.people is None else policy.histogram(self.people, self.among)[0]
        return replace(self, counts=counts, people=people, withheld={"counts": withheld})


class Gaps(Statistic):
    """The party's gaps."""

    gaps: ByMetric
    # The rows behind them, which set how much noise hides them. They never leave.
    totals: Annotated[np.ndarray | None, axes("attribute figure group")]

    @classmethod
    def of(cls, tabulator: Tabulator, models: Sequence[ModelOutputs]) -> Self:
        """Of several models, given what each says of the test rows."""
        if len(tabulator.metrics.figures) == FURTHER:  # the same rows then count for each
            counts = np.array([tabulator.counts(said.margins) for said in models])
            return cls(tabulator.gaps_of(counts), tabulator.sizes.rows * tabulator.estimable)
        counted = [tabulator.counting(tabulator.tally(said)) for said in models]
        gaps = tabulator.metrics.gaps(np.array([each.rates() for each in counted]))
        return cls(gaps, fewest(np.array([each.rows for each in counted])))

    def release(self, policy: Policy) -> Self:
        assert self.totals is not None
        return replace(self, gaps=policy.gaps(self.gaps, self.totals, "test"), totals=None)
