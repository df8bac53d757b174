"""A run's tables, as they bear on one model, one attribute and one gap."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fedfair.base.table_rows import Row, rows_by
from fedfair.config.experiment import Experiment
from fedfair.data.rows import POOLED
from fedfair.data.schema import Schema
from fedfair.metrics.comparison import OVERALL
from fedfair.protocol.jobs import STANDALONE
from fedfair.runs.finished import FinishedRun


@dataclass(frozen=True)
class Evidence:
    """A finished run's tables, filtered to one model, one attribute and one metric.

    It remembers what it has filtered, so callers must not change the tables and lists it returns.

    Attributes:
        result: The run.
        model: The model that the answers are about, such as "fedavg".
        attribute: The sensitive attribute, such as "sex".
        metric: The name of the gap, such as "dp_gap".
        wants_parity: Whether the user asked for that gap to be narrow.
    """

    result: FinishedRun
    model: str
    attribute: str
    metric: str
    wants_parity: bool = False
    _tables: dict[Any, Any] = field(default_factory=dict, compare=False)

    def has(self, name: str) -> bool:
        """Whether the run has that table. A site's folder, or an older release's, lacks some."""
        return name in self.result.manifest["tables"]

    def table(self, name: str, **where: Any) -> pd.DataFrame:
        """Return a table's rows about this model, attribute and metric.

        A keyword filters on that column, in place of any default: `model="standalone"` picks
        another model, and `model=None` all of them. A table that the run lacks comes back empty.
        """
        if not self.has(name):
            return pd.DataFrame()
        wanted = {"model": self.model, "attribute": self.attribute, "metric": self.metric} | where
        if (key := (name, *wanted.items())) not in self._tables:
            table = getattr(self.result, name)
            keep = np.ones(len(table), bool)
            for column, value in wanted.items():
                if value is not None and column in table:
                    keep &= (table[column] == value).to_numpy(bool, na_value=False)
            if wanted["metric"] is None and "metric" in table:
                keep &= table["metric"].isin(self._measures).to_numpy()
            self._tables[key] = table[keep]
        return self._tables[key]

    def rows(self, name: str, party: str | None = POOLED, **where: Any) -> list[Row]:
        """Return one party's rows of a table, filtered as `table` does.

        By default they are the federation's rows. With `party=None` they are every party's too.
        """
        if (key := ("rows", name, *where.items())) not in self._tables:
            self._tables[key] = by_party = dict[str, list[Row]]()
            for row in self._matching(name, where):
                by_party.setdefault(vars(row).get("party", POOLED), []).append(row)
        found = self._tables[key]
        return [r for own in found.values() for r in own] if party is None else found.get(party, [])

    def _matching(self, name: str, where: dict[str, Any]) -> list[Row]:
        """Filter as `table` does, but without pandas, which is slow on a few rows."""
        wanted = {"model": self.model, "attribute": self.attribute, "metric": self.metric} | where
        by_model = self.result.rows_by_model(name) if self.has(name) else {}
        model = wanted.pop("model")
        rows = by_model.get(model, []) if model else [r for own in by_model.values() for r in own]
        known = {
            column: value for column, value in wanted.items() if rows and column in vars(rows[0])
        }
        for column, value in known.items():
            if value is not None:
                rows = [row for row in rows if row[column] == value]
            elif column == "metric":
                rows = [row for row in rows if row.metric in self._measures]
        return rows

    def verdict(self, party: str = POOLED, model: str | None = None) -> Row:
        """Return a party's row of `verdicts` on this metric, or an empty row if it has none."""
        return (self.rows("verdicts", party, model=model or self.model) or [Row()])[0]

    def level(self, party: str = POOLED, model: str | None = None) -> Row:
        """Return a party's overall measures and gaps under a model, or an empty row."""
        if self.has("performance"):
            return (self.rows("performance", party, model=model or self.model) or [Row()])[0]
        if (key := ("level", model or self.model)) not in self._tables:
            self._tables[key] = rows_by(self.levels(model).reset_index(), "party")
        return self._tables[key].get(party, [Row()])[0]

    def levels(self, model: str | None = None, attribute: str | None = None) -> pd.DataFrame:
        """Return a model's measures and gaps over the test rows of all seeds, indexed by party."""
        where = {"model": model or self.model, "attribute": attribute or self.attribute}
        name = "performance" if self.has("performance") else "metrics"
        if (key := ("levels", *where.values())) not in self._tables:
            self._tables[key] = self.table(name, **where).groupby("party").mean(numeric_only=True)
        return self._tables[key]

    def groups_beside_alone(self, party: str = POOLED) -> tuple[list[Row], list[Row]]:
        """Return the rows of `groups` under the baseline and under the model, for the same people.

        If only some parties have a baseline, the federation's rows cover only those parties. The
        first list is empty if there is nothing to compare with.
        """
        alone = self.rows("groups", party, model=STANDALONE)
        if party != POOLED or not self.has_unlabelled:
            return alone, self.rows("groups", party)
        joined = self.rows("compared_groups")
        return (alone, joined) if joined else ([], self.rows("groups"))

    def by_party(self, name: str, **where: Any) -> pd.DataFrame:
        """Return what `table` does, without the federation's pooled rows."""
        table = self.table(name, **where)
        return table[table["party"] != POOLED]

    def aimed(self, model: str) -> list[str]:
        """The attributes whose gaps a strategy was set to narrow."""
        return self.result.manifest["strategies"].get(model, {}).get("aimed", [])

    def is_paired(self, party: str = POOLED) -> bool:
        """Whether that party has a baseline or, for the federation, whether any party has."""
        return self.paired if party == POOLED else party in self.with_baseline

    @property
    def experiment(self) -> Experiment:
        """The settings that the run was made with."""
        return self.result.experiment

    @property
    def schema(self) -> Schema:
        """The run's columns, attributes and groups."""
        return self.result.schema

    @property
    def parties(self) -> list[str]:
        """The parties' names, without `POOLED`."""
        return self.result.manifest["parties"]

    @property
    def at_site(self) -> bool:
        """Whether this is a real site's own folder, which has none of the federation's results."""
        return "site" in self.result.manifest

    @property
    def is_app(self) -> bool:
        """Whether the user's own Flower app did the training."""
        return self.result.manifest.get("app", False)

    @property
    def is_evaluation(self) -> bool:
        """Whether the run tests the models of an earlier run on new rows."""
        return any(column.tells == "margin" for column in self.schema.columns)

    @property
    def tells(self) -> str:
        """What the model gives: each row's "risk", or only its "rank" or its "decision"."""
        at = self.schema.place(self.model) if self.experiment.score else None
        return "risk" if at is None else self.schema.columns[at].tells

    @property
    def summed(self) -> bool:
        """Whether the run has only totals over all sites, as under secure aggregation."""
        return not (self.at_site or self.experiment.mode.offers("counts by party"))

    @property
    def noisy(self) -> bool:
        """Whether the run's counts carry the noise of a privacy budget."""
        return not (self.at_site or self.experiment.mode.offers("exact counts"))

    @property
    def paired(self) -> bool:
        """Whether any party has a baseline to compare with."""
        return STANDALONE in self.result.models

    @cached_property
    def with_baseline(self) -> set[str]:
        """The parties for which the run has the baseline's results."""
        return {party for party in self.parties if vars(self.level(party, STANDALONE))}

    @property
    def has_unlabelled(self) -> bool:
        """Whether some parties have a baseline and others have none, as if they lack labels."""
        return 0 < len(self.with_baseline) < len(self.parties)

    @cached_property
    def only_pooled(self) -> bool:
        """Whether only the federation has gaps, as when each party holds one group.

        It is also true if sites send only sums.
        """
        if self.summed:
            return True
        rows = self.rows("comparison", attribute=None, metric=None)
        own, pooled = (any(pd.notna(row[gap]) for row in rows) for gap in ("gap", "pooled_gap"))
        return pooled and not own

    @cached_property
    def passed_over(self) -> set[str]:
        """A sweep's points that were not chosen. A site's own folder knows of none."""
        points = self.rows("sweep", model=None, attribute=None) if self.experiment.sweep else []
        return {row.model for row in points if not row.chosen} - {self.model}

    @cached_property
    def figures(self) -> dict[str, dict[str, list[str]]]:
        """The measures behind each metric, as `result[metric][column] == [words, heading]`.

        The columns are those of the table `groups`.
        """
        return {name: about["figures"] for name, about in self.result.manifest["metrics"].items()}

    @property
    def gaps(self) -> list[str]:
        """The run's metrics. A label of more than two values has only `accuracy_gap`."""
        return ["accuracy_gap"] if self.schema.classes else list(self.figures)

    @cached_property
    def directed(self) -> dict[str, str]:
        """The heading, by column, of each user's measure that says which way is better."""
        metrics = self.result.manifest["metrics"].values()
        return {
            name: each["figures"][name][1] for each in metrics for name in each.get("better", ())
        }

    @cached_property
    def _measures(self) -> set[str]:
        """Every name that can have a verdict: overall measures, gaps and directed measures."""
        return {*OVERALL, *self.gaps, *self.directed}
