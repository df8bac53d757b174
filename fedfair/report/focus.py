"""One question put to a run: this strategy, this attribute, this gap."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import pandas as pd

from fedfair.data.rows import POOLED
from fedfair.data.schema import Schema
from fedfair.errors import InputError, suggest
from fedfair.jobs import CENTRALIZED, STANDALONE
from fedfair.metrics import INFLUENCE_GAPS
from fedfair.report.words import MEANINGS
from fedfair.results import Result, read_table


@dataclass(frozen=True)
class Focus:
    result: Result
    model: str
    attribute: str
    metric: str

    def table(self, name: str, **where: Any) -> pd.DataFrame:
        """The rows about this question. A keyword replaces a filter, and None lifts it."""
        table = getattr(self.result, name)
        wanted = {"model": self.model, "attribute": self.attribute, "metric": self.metric} | where
        keep = pd.Series(True, index=table.index)
        for column, value in wanted.items():
            if value is not None and column in table:
                keep &= table[column] == value
        if wanted["metric"] is None and "metric" in table:
            keep &= table["metric"].isin(["accuracy", *self.gaps])
        return table[keep]

    def by_party(self, name: str, **where: Any) -> pd.DataFrame:
        table = self.table(name, **where)
        return table[table["party"] != POOLED]

    def overall(self, **where: Any) -> pd.Series:
        """The federation's verdict."""
        return self.table("verdicts", party=POOLED, **where).iloc[0]

    def compared(self, attribute: str | None = None, metric: str | None = None) -> pd.DataFrame:
        """By model: the average party's figures, or pooled ones if no party has its own gap."""
        where = {"attribute": attribute or self.attribute, "metric": metric or self.metric}
        rows = self.table("comparison", model=None, **where).set_index("model")
        if self.only_pooled:
            pooled = self.table("metrics", model=None, party=POOLED).groupby("model")
            rows = rows.assign(accuracy=pooled["accuracy"].mean())
        return rows.assign(gap=rows["gap"].fillna(rows["pooled_gap"]))

    @property
    def untrained(self) -> bool:
        """Whether the model does no better than giving everyone the same prediction."""
        balanced = self.table("metrics", party=POOLED)["balanced_accuracy"].mean()
        favoured = set(self.table("groups", party=POOLED)["selection_rate"])
        return balanced < 1 / self.schema.logits + 0.005 or favoured in ({0}, {1})

    def correlation(self, against: str) -> float:
        return self.table("correlations", against=against)["r"].astype(float).mean()

    @property
    def parties(self) -> list[str]:
        return self.result.manifest["parties"]

    @property
    def outcome(self) -> str:
        return self.result.experiment.data.outcome or self.schema.outcome

    @property
    def task(self) -> str:
        """A sentence on what is predicted."""
        if classes := self.schema.classes:
            return f"The model predicts {self.outcome}, one of {len(classes)} classes."
        return f"The favourable prediction is {self.outcome}."

    @property
    def gaps(self) -> list[str]:
        """Those that the label allows."""
        return ["accuracy_gap"] if self.schema.classes else list(MEANINGS)

    @property
    def has_unlabelled(self) -> bool:
        """Whether some parties have no model of their own."""
        return self.by_party("metrics", model=STANDALONE)["party"].nunique() < len(self.parties)

    @cached_property
    def only_pooled(self) -> bool:
        """Whether no party has a gap of its own, as when each holds one group."""
        own = self.by_party("metrics", attribute=None)[self.gaps].notna().any(axis=None)
        return not own and self.table("metrics", attribute=None)[self.gaps].notna().any(axis=None)

    @property
    def rounds(self) -> int:
        return self.result.experiment.rounds

    @property
    def baselines(self) -> list[str]:
        return [model for model in (STANDALONE, CENTRALIZED) if model in self.result.models]

    @cached_property
    def schema(self) -> Schema:
        return msgspec.convert(self.result.manifest["schema"], Schema)

    @cached_property
    def columns(self) -> list[str]:
        """The input columns that state the attribute; none, if the model never sees it."""
        (attribute,) = (each for each in self.schema.attributes if each.name == self.attribute)
        inputs = {column.name for column in self.schema.columns}
        return [column.name for column in attribute.columns if column.name in inputs]

    @cached_property
    def bias(self) -> pd.Series:
        """Each party's standalone gap, least first."""
        alone = self.by_party("metrics", model=STANDALONE)
        return alone.groupby("party")[self.metric].mean().dropna().sort_values(kind="stable")

    @property
    def extremes(self) -> dict[str, str]:
        """The parties with the widest and the narrowest standalone gap, and which each is."""
        ends = {
            "widest": self.bias.index[-1:],
            "narrowest": self.bias.index[:1][: len(self.bias) - 1],
        }
        return {party: end for end, found in ends.items() for party in found}

    @cached_property
    def sources(self) -> pd.DataFrame:
        """The parties whose influence is known, the most widening first."""
        return self.table("sources").dropna(subset="influence").reset_index(drop=True)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Influence in points per round, with sources down and targets across."""
        where = {"model": self.model, "attribute": self.attribute, "metric": self.metric}
        rows = read_table(self.result.path / "influence.csv", **where)
        return 100 * rows.groupby(["source", "target"])["influence"].mean().unstack() / self.rounds

    @property
    def flagged(self) -> list[str]:
        return list(self.sources.loc[self.sources["flagged"].fillna(False), "party"])

    @property
    def altered(self) -> bool:
        """Whether the strategy changes the shared model after training."""
        return self.result.manifest["strategies"][self.model]["alters_final_model"]

    @property
    def approximate(self) -> str:
        """The label that follows any statement of influence. Exact influence needs none."""
        return " (approximate)" if self.result.experiment.influence == "gradient" else ""

    @cached_property
    def groups(self) -> list[str]:
        """Largest first."""
        rows = self.table("make_up").groupby("group")["rows"].sum()
        return list(rows.sort_values(ascending=False, kind="stable").index)


def clear_verdicts(verdicts: pd.DataFrame) -> pd.Series:
    """Each party's verdict, where better and worse must also survive false-discovery control."""
    called = verdicts["verdict"].isin(["better", "worse"])
    return verdicts["verdict"].mask(called & ~verdicts["discovery"].fillna(False), "unclear")


def focuses(result: Result, model: str | None = None, metric: str | None = None) -> list[Focus]:
    """One for each attribute. By default, on the first strategy and the experiment's metric."""
    model, metric = model or result.strategies[0], metric or result.experiment.metric
    if model not in result.strategies:
        raise InputError(f"This run has no strategy '{model}'. {suggest(model, result.strategies)}")
    if metric not in INFLUENCE_GAPS:
        raise InputError(f"There is no metric '{metric}'. {suggest(metric, INFLUENCE_GAPS)}")
    return [Focus(result, model, name, metric) for name in result.experiment.data.sensitive]
