"""`PostProcessor`, the base class for a repair that each party makes to a trained model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fedfair.base.arrays import Array
from fedfair.config.experiment import Experiment
from fedfair.data.sample import Sample
from fedfair.data.schema import Schema
from fedfair.methods.part import Part, overrides
from fedfair.party.context import Model, PartyContext
from fedfair.protocol.statistics import Statistic


class Fitted(NamedTuple):
    """What a post-processor has learned at one party. `PostProcessor.fit` returns it.

    Attributes:
        arrays: Arrays by name, which are saved with the party's model and passed to `apply` and
            `rescore`. Each name must be a Python identifier other than `deciding`.
        weights: Optionally, the flat weights of another model that makes the decisions. The
            original model still gives the risks.
        report: Optionally, a statistic to send to the server, for an analysis to make a table of.
    """

    arrays: dict[str, Array]
    weights: Array | None = None
    report: Statistic | None = None


class PostProcessor(Part):
    """A repair that each party makes to the final model, with no more rounds of training.

    A subclass defines `fit`, and either `apply` (to change decisions) or `rescore` (to change
    risks), or both. If it needs totals over all parties, it defines `query` too. Each of these runs
    at a party, and none may learn from test rows.

    Name a subclass as a strategy's `post`, or give it to `audit` as a strategy by itself, in which
    case it repairs the FedAvg model.

    Args:
        **settings: Values for the fields of the class's `Settings`.

    Attributes:
        Settings: A nested subclass of `fedfair.Settings` that declares its settings.
        settings: Their values in this run.
        needs: What it needs of a run, as for `Strategy`. By default, a label with two classes.
        uses_groups: Whether a prediction looks up the person's group. Set it to False if not, so
            that new rows need no attributes.
        exchanges: How many times the parties are asked for a total, if it has a `query`. `refine`
            answers each time after the first.
        heeds_source_test: If True, `fit` waits for the test of which parties are sources of a gap,
            and may read `party.named_as_source`.
        costs: A sentence for the report, on what the method costs beyond FedAvg.
        discloses: A sentence for the report, on what it shows the server beyond FedAvg.

    Example:
        This repair flags more people in the first group of the first attribute.

        >>> import numpy as np
        >>> import fedfair
        >>> class Lenient(fedfair.PostProcessor):
        ...     def fit(self, party, model, pooled):
        ...         return fedfair.Fitted({"shift": np.array(0.5)})
        ...
        ...     def apply(self, arrays, margins, sample):
        ...         return margins + arrays["shift"] * (sample.groups[:, 0] == 0)
        >>> Lenient().moves_decisions, Lenient().changes_risks
        (True, False)
    """

    needs = frozenset({"two classes"})
    uses_groups = True
    exchanges = 1
    heeds_source_test = False

    @property
    def changes_risks(self) -> bool:
        """Whether the class defines `rescore`."""
        return bool(overrides(self, PostProcessor, "rescore"))

    @property
    def moves_decisions(self) -> bool:
        """Whether the class defines `apply`."""
        return bool(overrides(self, PostProcessor, "apply"))

    def check(self, experiment: Experiment, schema: Schema, parties: Sequence[str]) -> None:
        """As `Strategy.check`, and also refuse a class with neither `apply` nor `rescore`."""
        super().check(experiment, schema, parties)
        if not (self.changes_risks or self.moves_decisions):
            raise ValueError(f"{type(self).__name__} must define apply or rescore.")

    def query(self, party: PartyContext, model: Model) -> Statistic | None:
        """Measure something to sum over all parties. It is called after training, before `fit`.

        It costs one more exchange of messages, and every party sees the sum.

        Args:
            party: The party. `party.sample("fitting")` gives the rows that it may learn from.
            model: The final model. `model(sample)` gives each row's margin: its log-odds less the
                threshold's.

        Returns:
            A statistic that has `+`, such as `GroupSums` or `Histogram`. By default nothing is
            asked.
        """
        return None

    def refine(self, party: PartyContext, model: Model, pooled: Any) -> Statistic | None:
        """Measure again in the light of the last sum. It is called if `exchanges` is above 1.

        Args:
            party: The party.
            model: The final model.
            pooled: The sum of all parties' answers in the exchange before.

        Returns:
            The next statistic to sum.
        """
        raise NotImplementedError(f"{type(self).__name__} must define refine(party, model, pooled)")

    def fit(self, party: PartyContext, model: Model, pooled: Any) -> Fitted:
        """Learn the party's repair. It is called for each seed, at each party that trained.

        Args:
            party: The party. `party.sample("fitting")` gives the rows that it may learn from.
            model: The final model, as for `query`.
            pooled: The sum of all parties' last answers to `query` or `refine`, or None if there is
                no query.

        Returns:
            What `apply` and `rescore` will need.
        """
        raise NotImplementedError(f"{type(self).__name__} must define fit(party, model, pooled)")

    def rescore(self, arrays: dict[str, Array], log_odds: Array, sample: Sample) -> Array:
        """Change the risks. It is called whenever the model scores rows, in the audit or later.

        The threshold is then found for the new risks, and `apply` comes after that.

        Args:
            arrays: What `fit` learned at this party.
            log_odds: The model's log-odds for each row, shaped (row,).
            sample: The rows. Their labels are hidden, as -1.

        Returns:
            The new log-odds, as floats of the same shape with no NaN.
        """
        return log_odds

    def apply(self, arrays: dict[str, Array], margins: Array, sample: Sample) -> Array:
        """Change the decisions, and leave the risks. It is called whenever the model decides rows.

        Args:
            arrays: What `fit` learned at this party.
            margins: Each row's log-odds less the threshold's, shaped (row,). A row is flagged if
                its margin is above 0.
            sample: The rows. Their labels are hidden, as -1.

        Returns:
            The new margins, as floats of the same shape with no NaN.
        """
        return margins

    def reads(self, arrays: dict[str, Array], schema: Schema) -> list[int]:
        """Say which attributes the repair looks up, and which new rows must therefore have.

        Args:
            arrays: What `fit` learned at this party.
            schema: The table's columns and attributes.

        Returns:
            Indices into `schema.attributes`. By default all of them, or none if `uses_groups` is
            False.
        """
        return list(range(len(schema.attributes))) if self.uses_groups else []


def processed(
    model: Model, post: PostProcessor, arrays: dict[str, Array], deciding: Array | None
) -> Model:
    """The model with a post-processor's repair, given the `arrays` and weights that it fitted."""

    def blind(hook: str, values: Array, sample: Sample) -> Array:
        hidden = replace(sample, labels=np.full_like(sample.labels, -1))
        found = getattr(post, hook)(arrays, values, hidden)
        return checked(found, sample, f"{type(post).__name__}.{hook}")

    def rescored(weights: Array | None, sample: Sample) -> Array:
        return blind("rescore", model.scorer(weights, sample), sample)

    return replace(
        model,
        scorer=rescored if post.changes_risks else model.scorer,
        repair=partial(blind, "apply") if post.moves_decisions else None,
        deciding=deciding,
    )


def checked(margins: Any, sample: Sample, who: str) -> Array:
    """Return what a user's code gave, or raise ValueError unless it is a float for each row."""
    found = np.asarray(margins)
    if found.shape != (len(sample),) or found.dtype.kind != "f" or np.isnan(found).any():
        raise ValueError(f"{who} must give each row a margin, in log-odds, as an array of floats")
    return np.nan_to_num(found)
