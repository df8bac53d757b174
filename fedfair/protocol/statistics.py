"""Statistics: the only things that may leave a party. Each has its own rule for release."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, get_origin, get_type_hints

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from zlib_ng import zlib_ng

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
    """Name the last axes of a statistic's array, for use in `Annotated`."""
    return tuple(names.split())


Weights = Annotated[np.ndarray, axes("weight")]
ByFigure = Annotated[Tally, axes("attribute figure group")]
ByMetric = Annotated[np.ndarray, axes("attribute metric")]


class Statistic(Struct):
    """The base class of everything that a party sends to the server.

    A subclass declares its fields, which are numbers and arrays, as a dataclass does. It must also
    define `release(self, policy)`, which returns what may leave the party: the statistic itself, a
    copy with less in it, or None. An inherited `release` does not count, since it would pass fields
    that it was not written for. `policy.floor` is the fewest rows that a number may rest on, and
    `policy.groups(rows, part, by_label)` says which groups may be shown.

    The first line of a subclass's docstring is shown to each site's privacy officer, as the
    description of what leaves the site.

    A plain statistic has no `+`, so secure aggregation refuses it. Subclass `Additive` for one that
    adds up, or override `summand` and `totalled`.

    Example:
        >>> from types import SimpleNamespace
        >>> import fedfair
        >>> class MedianAge(fedfair.Statistic):
        ...     '''The median age of the party's patients.'''
        ...
        ...     age: float
        ...     rows: int
        ...
        ...     def release(self, policy):
        ...         return self if self.rows >= policy.floor else None
        >>> policy = SimpleNamespace(floor=10)
        >>> MedianAge(61.0, rows=40).release(policy)
        MedianAge(age=61.0, rows=40)
        >>> MedianAge(61.0, rows=3).release(policy) is None
        True
    """

    def __init_subclass__(cls) -> None:
        KINDS[cls.kind()] = cls

    @classmethod
    @cache
    def kind(cls) -> str:
        """The name under which it is sent and stored.

        Checkpoints and a site's record of its answers hold this name, so a class that is moved or
        renamed keeps its first one as `stored_as`.
        """
        return vars(cls).get("stored_as", f"{cls.__module__}:{cls.__qualname__}")

    @classmethod
    @cache
    def is_built_in(cls) -> bool:
        """Whether the class is one of fedfair's own, rather than a plug-in's."""
        return cls.__module__.startswith(("fedfair.", "fedfair_strategies."))

    @classmethod
    def describe(cls) -> dict[str, Any]:
        """Describe the class for a site's record of what it has sent.

        Returns:
            The first line of its docstring under `"about"`, and under `"axes"` the names of the
            axes of each field that declares them.
        """
        hints = get_type_hints(cls, include_extras=True)
        named = {
            name: hint.__metadata__[0]
            for name, hint in hints.items()
            if get_origin(hint) is Annotated
        }
        return {"about": (cls.__doc__ or "").partition("\n")[0], "axes": named}

    if TYPE_CHECKING:  # there is no default, so that the gate refuses a statistic without one

        def release(self, policy: Policy) -> "Statistic | None":
            """Decide what may leave the party. Every subclass must define this itself.

            It is called at the party, just before sending. Under secure aggregation it is called on
            the total instead, at the coordinator.

            Args:
                policy: The rules on small counts that apply.

            Returns:
                The statistic, a copy with some of it withheld or blurred, or None to send nothing.
            """

    def summand(self, policy: Policy) -> "Statistic | None":
        """Under secure aggregation: what goes into the sum, which adds it number by number.

        It is called at the party, in place of `release`. The result is masked before it is sent.

        Args:
            policy: The party's rules on small counts.

        Returns:
            A statistic of raw sums, with the same shapes at every party, or None to add nothing. By
            default, the statistic itself.

        Raises:
            InputError: The class has no `+`, and does not override this method.
        """
        if not hasattr(self, "__add__"):
            raise Refusal(
                f"its {type(self).__name__} does not add up, and only sums are sent. {PLAIN[:-1]}"
            )
        return self

    def aside(self, policy: Policy) -> "Statistic | None":
        """Under secure aggregation: what leaves beside the sum, in the party's own name.

        It is called at the party, and the result is not masked. The first line of an override's
        docstring is shown to the site's privacy officer.

        Args:
            policy: The party's rules on small counts.

        Returns:
            A statistic, or None to send nothing, which is the default.
        """
        return None

    def totalled(self, policy: Policy) -> "Statistic | None":
        """Under secure aggregation: turn the sum of all summands into what the run goes on with.

        It is called at the coordinator, on the sum. This is where a total becomes a mean again.

        Args:
            policy: The rules on small counts that apply to the sum.

        Returns:
            The statistic for the strategy or analysis, or None. By default, what `release` gives.
        """
        return self.release(policy)


class Additive(Statistic):
    """A statistic of raw sums. It has `+`, which adds it field by field, as a secure sum does.

    The law is that the sum of two parties' statistics equals the statistic of their rows taken
    together. So hold totals and counts, and divide only at the end. Numbers and arrays are added,
    and any other field is taken from the first. A subclass must still define `release`.

    Example:
        >>> import fedfair
        >>> class Stays(fedfair.Additive):
        ...     '''The total length of the party's stays, and how many there are.'''
        ...
        ...     days: float
        ...     rows: int
        ...
        ...     def release(self, policy):
        ...         return self if self.rows >= policy.floor else None
        >>> both = Stays(40.0, 10) + Stays(160.0, 30)
        >>> both, both.days / both.rows
        (Stays(days=200.0, rows=40), 5.0)
    """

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
        """Encode a statistic, and compress it if it is large and mostly zeros."""
        fields = codec.encode(statistic)
        if len(fields) > LARGE and (probe := fields[::61]).count(0) > 0.7 * len(probe):
            return cls(statistic.kind(), zlib_ng.compress(fields, 2), True)
        return cls(statistic.kind(), fields)

    @property
    def encoded(self) -> bytes:
        """The statistic's own bytes. Two machines may compress the same ones differently."""
        return zlib_ng.decompress(self.fields) if self.compressed else self.fields

    def open(self) -> Any:
        """Decode the statistic. Its class must already be defined in this process."""
        return codec.decode(self.encoded, KINDS[self.kind])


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
    """A mean over a party's `rows`, which a secure sum weighs by how many people they stand for.

    Its law is a weighted mean: each party's value counts in proportion to its `weight`.
    """

    weight: float = 0.0  # by default, their number

    def __post_init__(self) -> None:
        self.weight = float(self.weight or self.rows)  # type: ignore[attr-defined]


class Vector(OfRows):
    """A gradient, or trained weights, from the party's shielded rows.

    It has no `+`. Under secure aggregation the server gets the mean of the parties' vectors, each
    counted in proportion to its `weight`. Work it out from `party.training_sample()`, whose rows
    are shielded: rare values in them are hidden.

    Attributes:
        values: A flat array, usually with one number for each of the model's weights.
        rows: How many rows it was worked out from.
        weight: A keyword argument: how many people those rows stand for, as `sample.weight` gives
            it. By default it is `rows`.

    Example:
        >>> import numpy as np
        >>> import fedfair
        >>> fedfair.Vector(np.array([0.5, -1.0]), rows=40).weight
        40.0
    """

    values: Weights
    rows: int

    def release(self, policy: Policy) -> Self:
        """Send the vector whole. A site refuses if it rests on fewer rows than `policy.floor`."""
        policy.require(self.rows)
        return self

    def summand(self, policy: Policy) -> Self:
        """The values times the weight, which add up over parties."""
        # A sum's single precision has a fixed step, which would not suit weights of every scale.
        values = self.values.astype(float) if policy.rules.weighted else self.values
        return replace(self, values=values * self.weight)

    def totalled(self, policy: Policy) -> Self:
        """The summed values divided by the summed weight, which is the parties' weighted mean."""
        return replace(self, values=self.values / self.weight)


class Mean(OfRows):
    """One number about many rows, such as their mean loss.

    It has no `+`. Under secure aggregation the server gets the mean of the parties' values, each
    counted in proportion to its `weight`. That is the mean over all their rows.

    Attributes:
        value: The number.
        rows: How many rows it was worked out from.
        weight: A keyword argument: how many people those rows stand for, as `sample.weight` gives
            it. By default it is `rows`.

    Example:
        A mean of 0.25 over 40 rows puts a total of 10 into a secure sum.

        >>> import fedfair
        >>> fedfair.Mean(0.25, rows=40).summand(policy=None).value
        10.0
    """

    value: float
    rows: int

    def release(self, policy: Policy) -> Self:
        """Send three significant digits. A site with fewer rows than `policy.floor` refuses."""
        policy.require(self.rows)
        # In full, the loss of a known model could be solved for a count.
        return replace(self, value=float(f"{self.value:.3g}"))

    def summand(self, policy: Policy) -> Self:
        """The value times the weight, which adds up over parties."""
        return replace(self, value=float(self.value * self.weight))

    def totalled(self, policy: Policy) -> Self:
        """The summed value divided by the summed weight, which is the mean over everyone's rows."""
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
    """A number of each row, summed by group. Parties' sums add up.

    Make one with `of`. Adding two gives the sums and counts of both sets of rows together, so the
    `means` of a total are those over everyone. The group axis is as long as the attribute with the
    most groups, and other attributes are padded with 0.

    Attributes:
        sums: The total of the number in each group, shaped (attribute, group).
        rows: The rows in each group, or their total sampling weight, in the same shape.
        among: Which of the party's rows were summed, such as `"test"`.
        people: If rows have sampling weights, the plain count of rows in each group. Otherwise
            None.
        withheld: After release, `withheld["rows"]` marks the groups that were too small to show.
            They hold 0, and so add nothing to a total.

    Example:
        Here two parties have one attribute with two groups.

        >>> import numpy as np
        >>> import fedfair
        >>> first = fedfair.GroupSums(np.array([[2.0, 9.0]]), np.array([[10, 30]]), "test")
        >>> second = fedfair.GroupSums(np.array([[8.0, 11.0]]), np.array([[30, 10]]), "test")
        >>> (first + second).means.tolist()
        [[0.25, 0.5]]
    """

    sums: Annotated[np.ndarray, axes("attribute group")]
    rows: Annotated[np.ndarray, axes("attribute group")]
    among: Rows

    @classmethod
    def of(cls, values: Array, sample: Sample, among: Rows) -> Self:
        """Sum a number over each group of each attribute, by the rows' weights if they have any.

        Args:
            values: One number, or True or False, for each row of the sample.
            sample: The rows. A row of unknown group is left out for that attribute.
            among: The part that was asked of `party.sample`: `"train"`, `"validation"`, `"fitting"`
                or `"test"`. It decides which groups a site may show.

        Returns:
            The sums and counts.
        """
        bins, codes = sample.schema.group_count + 1, sample.groups.T.astype(int) + 1  # 0 is unknown

        def summed(numbers: Array | None) -> Array:
            return np.array([np.bincount(each, numbers, bins)[1:] for each in codes])

        sums = summed(weighed(np.asarray(values, float), sample.weights)).astype(float)
        if sample.weights is None:
            return cls(sums, summed(None), among)
        return cls(sums, summed(sample.weights).astype(float), among, people=summed(None))

    @property
    def means(self) -> Array:
        """Each group's mean, shaped (attribute, group). An empty or withheld group's is NaN."""
        return ratio(self.sums, self.rows)

    @property
    def headcounts(self) -> Array:
        """The plain count of rows in each group, whatever their sampling weights."""
        return self.rows if self.people is None else self.people

    def release(self, policy: Policy) -> Self:
        """Withhold each group that is too small, or whose count would give a small one away."""
        # The numbers may be labels, so the rule is the one for counts by label.
        withheld = policy.withheld_groups(self.headcounts, self.among, by_label=True)
        shown = mapped(self, lambda each: np.where(withheld, 0, each))
        return replace(shown, withheld={"rows": withheld})


class Histogram(Headcounted):
    """A histogram of scores for each group and label. Parties' histograms add up.

    Make one with `of`. Adding two gives the histogram of both sets of rows together, so every party
    must use the same bins.

    Attributes:
        counts: The rows in each bin, or their total sampling weight, shaped (attribute, group,
            label, bin).
        among: Which of the party's rows were counted, such as `"fitting"`.
        people: If rows have sampling weights, the plain count of rows in each bin. Otherwise None.
        withheld: After release, `withheld["counts"]` marks the groups that were too small to show,
            shaped (attribute, group). They hold 0, and so add nothing to a total.

    Example:
        Here two parties have one attribute, one group, two labels and two bins.

        >>> import numpy as np
        >>> import fedfair
        >>> first = fedfair.Histogram(np.array([[[[30, 10], [10, 20]]]]), "test")
        >>> second = fedfair.Histogram(np.array([[[[20, 10], [0, 15]]]]), "test")
        >>> (first + second).counts[0, 0].tolist()
        [[50, 20], [10, 35]]
    """

    counts: Annotated[np.ndarray, axes("attribute group label bin")]
    among: Rows

    @classmethod
    def of(cls, bins: Array, bin_count: int, sample: Sample, among: Rows) -> Self:
        """Count rows by attribute, group, label and bin, by their weights if they have any.

        Args:
            bins: Each row's bin, as an integer from 0 to `bin_count - 1`.
            bin_count: How many bins there are.
            sample: The rows, with a label of two classes. A row of unknown label or group is left
                out.
            among: The part that was asked of `party.sample`, as for `GroupSums.of`.

        Returns:
            The histogram.
        """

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
        """The plain count of rows in each bin, whatever their sampling weights."""
        return self.counts if self.people is None else self.people

    def only(self, attributes: Sequence[int]) -> Self:
        """Keep the counts of some attributes alone, so that no more is sent than is needed.

        Args:
            attributes: The indices of the attributes to keep.

        Returns:
            A histogram of the same shape, with 0 for every other attribute.
        """
        kept = np.isin(np.arange(len(self.counts)), attributes)[:, None, None, None]
        return mapped(self, lambda each: each * kept)

    def release(self, policy: Policy) -> Self:
        """Withhold small groups, and merge neighbouring bins until each has `policy.floor` rows."""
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
        """The gaps of several models, given each one's outputs on the test rows."""
        if len(tabulator.metrics.figures) == FURTHER:  # the same rows then count for each
            counts = np.array([tabulator.counts(said.margins) for said in models])
            return cls(tabulator.gaps_of(counts), tabulator.sizes.rows * tabulator.estimable)
        counted = [tabulator.counting(tabulator.tally(said)) for said in models]
        gaps = tabulator.metrics.gaps(np.array([each.rates() for each in counted]))
        return cls(gaps, fewest(np.array([each.rows for each in counted])))

    def release(self, policy: Policy) -> Self:
        assert self.totals is not None
        return replace(self, gaps=policy.gaps(self.gaps, self.totals, "test"), totals=None)
