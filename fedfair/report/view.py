"""One question put to a run: this strategy, this attribute, this gap."""

from functools import cached_property
from typing import Any

import pandas as pd

from fedfair.answers.evidence import Evidence
from fedfair.base.memory import release_memory
from fedfair.base.table_rows import marked
from fedfair.base.text import counted, paragraph, suggest
from fedfair.config.scores import score_name
from fedfair.config.threshold import Threshold
from fedfair.data.rows import POOLED
from fedfair.errors import InputError
from fedfair.metrics.gaps import ALWAYS_TRACED
from fedfair.protocol.jobs import STANDALONE
from fedfair.report.text.participation import SET_ASIDE, who_took_part
from fedfair.report.text.titles import TITLES
from fedfair.report.text.words import seeds_caveat
from fedfair.runs.finished import FinishedRun

LONG_SWEEP = 8
DROWNED = 0.6  # the width of a share's interval, beyond which it says next to nothing


class ReportView(Evidence):
    """The evidence on one question, with the words for what it is about."""

    def overall(self, **where: Any) -> pd.Series:
        """The federation's verdict."""
        return self.table("verdicts", party=POOLED, **where).iloc[0]

    def compared(self, attribute: str | None = None, metric: str | None = None) -> pd.DataFrame:
        """By model: the average party's figures, or pooled ones if no party has its own gap."""
        where = {"attribute": attribute or self.attribute, "metric": metric or self.metric}
        rows = self.table("comparison", model=None, **where).set_index("model")
        if self.only_pooled:
            rows = rows.assign(accuracy=[self.levels(m)["accuracy"][POOLED] for m in rows.index])
        own = rows["gap"].mask(pd.Series(self.summed, rows.index))
        return rows.assign(own_gap=own, gap=own.fillna(rows["pooled_gap"]))

    def correlation(self, against: str) -> float:
        """The correlation of the parties' gaps alone with another number, as a mean over seeds.

        `against` names that number as `correlations.csv` does, such as "benefit".
        """
        return self.table("correlations", against=against)["r"].astype(float).mean()

    def word(self, column: str) -> str:
        """A column, or an intersection, in the data's own words."""
        data = self.result.experiment.data
        known = TITLES.get(data.source, {}) | data.titles
        return known.get(column) or "+".join(known.get(part, part) for part in column.split("+"))

    @property
    def name(self) -> str:
        """The attribute as a reader sees it: its title if the user gave one, or else its column."""
        return self.word(self.attribute)

    @property
    def inputs(self) -> list[str]:
        """In words, and as the table has them."""
        names = (column.name for column in self.schema.columns)
        return [
            name if self.word(name) == name else f"{self.word(name)} ({name})" for name in names
        ]

    @property
    def outcome(self) -> str:
        """What the model predicts, in the user's words if there are any, or as "died = 1"."""
        return self.result.experiment.data.outcome or self.schema.outcome

    @property
    def task(self) -> str:
        """A sentence on what is predicted."""
        if classes := self.schema.classes:
            said = f"The model predicts {self.outcome}, one of {len(classes)} classes."
            return paragraph(said, self.weighing)
        data = self.result.experiment.data
        worth = "a favourable" if data.favourable else "an adverse" if data.adverse else ""
        positive = f"“Positive” means {self.outcome}{f', {worth} outcome' * bool(worth)}."
        return paragraph(positive, self.weighing, self.cut)

    @property
    def weighing(self) -> str:
        """A sentence on how the rows are weighted, if they are."""
        data = self.result.experiment.data
        by = [f"by {self.word(data.weight)}"] if data.weight else []
        by += ["for the people who were lost before then"] * bool(data.time)
        return f"Every figure is weighted {' and '.join(by)}." * bool(by)

    @property
    def cut(self) -> str:
        """A sentence on where scores become decisions."""
        rule, tells = (
            Threshold.read(self.result.experiment.threshold),
            {c.tells for c in self.schema.columns},
        )
        if self.is_evaluation:
            return "Each model decides by the threshold that was saved with it."
        if tells == {"decision"}:
            return "The decisions are taken as they were given."
        if rule.kind == "probability":
            return f"Every model predicts it at a risk above {rule.value:g}."
        given = self.schema.leading_cut(rule.kind)
        name = given and score_name(self.result.experiment.scores[given.name])
        if given and rule.kind == "points":
            way = "more" if given.span[0] < given.span[1] else "fewer"
            matched = " A model that gives risks flags the same number of people at each party."
            rest = matched * ("risk" in tells)
            return f"{name} predicts it at {rule.value:g} points or {way}.{rest}"
        aim = {
            "prevalence": "as many people as have that outcome there",
            "top": f"the {100 * rule.value:g}% at the highest risk",
            "sensitivity": f"enough people to find {100 * rule.value:g}% of those who have it",
        }
        if self.noisy:
            roughly = aim[rule.kind].removesuffix(" there")
            return f"All sites share one threshold, set to predict it for about {roughly}."
        if given:
            aim["prevalence"] = f"as many people as {name} does there"
        which = "a model that gives scores" if given else "every model"
        ties = ", or as near that as tied scores allow" * ("rank" in tells)
        said = f"At each party, {which} gets a threshold that flags {aim[rule.kind]}{ties}."
        small = (
            " Where a party has fewer than ten cases, its own rate is too uncertain for that, and "
            "is blended with the rate over all parties."
        )
        return said + small * (rule.kind == "prevalence" and not given and len(self.parties) > 1)

    @property
    def subject(self) -> str:
        """A sentence on what was audited."""
        experiment, parties = self.result.experiment, counted(len(self.parties), "party", "parties")
        if self.is_app or not experiment.score:
            return f"{parties} trained one model together ({self.model})."
        against = (
            f", against each one's own ({score_name(experiment.baseline)})"
            if experiment.baseline
            else ""
        )
        return f"A model that exists ({self.model}) was measured at {parties}{against}."

    @property
    def caveat(self) -> str:
        """Any warning that goes with every number of this run, such as too few seeds."""
        experiment = self.result.experiment
        if self.noisy:
            budget, real = experiment.mode.noise, "run_id" in self.result.manifest
            return paragraph(
                f"Each site added noise to all that it sent ({budget}). The intervals include it.",
                "This is a simulation, so its files carry no guarantee of privacy." * (not real),
            )
        usual = "The figures hold only if no model was trained on these rows."
        if experiment.evaluates and not experiment.evaluates.all_new:
            usual = "Each site left out the rows that the models learned from."
        return paragraph(
            usual if experiment.score else seeds_caveat(experiment.seeds),
            SET_ASIDE * experiment.sets_rows_aside,
        )

    @property
    def participation(self) -> str:
        """Who took part when, if sites have left or joined."""
        return paragraph(*who_took_part(self.result.manifest.get("took_part", [])))

    @property
    def exact_figures(self) -> str:
        """Where a noisy run's reader finds figures without noise, as in "Look ..."."""
        real = "run_id" in self.result.manifest
        return "on each site's own page" if real else "in an audit without privacy.epsilon"

    def drowns(self, low: float, high: float) -> bool:
        """Whether a figure with that interval is all noise, and so is not worth quoting."""
        return self.noisy and high - low > DROWNED

    @cached_property
    def titles(self) -> dict[str, str]:
        """The full name of everything that can have a verdict, by its name in the tables."""
        return {"accuracy": "Accuracy", "auroc": "AUROC"} | self.directed | self._said("title")

    @cached_property
    def short(self) -> dict[str, str]:
        """The same names, shortened for a column's heading."""
        return {"accuracy": "Accuracy", "balanced_accuracy": "Balanced"} | self._said("short")

    @cached_property
    def meanings(self) -> dict[str, str]:
        """For each gap, what it compares, in words that follow "the groups differ in"."""
        return self._said("meaning")

    def _said(self, key: str) -> dict[str, Any]:
        return {name: about[key] for name, about in self.result.manifest["metrics"].items()}

    @property
    def traced(self) -> list[str]:
        """The gaps whose course and sources the run has."""
        always = list(self.meanings)[:ALWAYS_TRACED]
        return list(dict.fromkeys([*always, self.result.manifest["metric"]]))

    @property
    def rounds(self) -> int:
        """How many rounds of training the run had."""
        return self.result.experiment.rounds

    @cached_property
    def shortlist(self) -> list[str]:
        """Every model, but of a long sweep only the points that were chosen."""
        left_out = self.passed_over if len(self.passed_over) > LONG_SWEEP else ()
        return [model for model in self.result.models if model not in left_out]

    @property
    def baselines(self) -> list[str]:
        """The models that no strategy made: training alone, and all rows pooled."""
        return [model for model in self.result.models if model not in self.result.strategies]

    @cached_property
    def columns(self) -> list[str]:
        """The input columns that state the attribute; none, if the model never sees it."""
        (attribute,) = (each for each in self.schema.attributes if each.name == self.attribute)
        inputs = {column.name for column in self.schema.columns}
        return [column.name for column in attribute.columns if column.name in inputs]

    @cached_property
    def bias(self) -> pd.Series:
        """Each party's standalone gap, least first."""
        gaps = self.levels(STANDALONE)[self.metric].drop(POOLED, errors="ignore")
        return gaps.dropna().sort_values(kind="stable")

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
        return (
            self.table("sources")
            .dropna(subset="influence")
            .sort_values("influence", kind="stable", ignore_index=True)
        )

    @cached_property
    def pairs_over_seeds(self) -> pd.DataFrame:
        """By source and target, the mean, min and max of the seeds' influence in points a round."""
        where = {"model": self.model, "attribute": self.attribute, "metric": self.metric}
        by_pair = self.result.read("influence", **where).groupby(["source", "target"])["influence"]
        found = 100 * by_pair.agg(["mean", "min", "max"]) / self.rounds
        del by_pair
        release_memory()  # since the table grows as the square of the parties
        return found

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Mean influence in points a round, with sources down and targets across."""
        return self.pairs_over_seeds["mean"].unstack()

    @property
    def altered(self) -> bool:
        """Whether the strategy changes the shared model after training."""
        about = self.result.manifest["strategies"].get(self.model, {})
        return about.get("alters_final_model", False)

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


def report_views(
    result: FinishedRun, model: str | None = None, metric: str | None = None
) -> list[ReportView]:
    """One for each attribute. By default, on the first strategy and the experiment's metric."""
    wants_parity = metric is not None or result.experiment.goal == "parity"
    model, metric = model or _first_model(result), metric or result.manifest["metric"]
    if model not in result.strategies:
        raise InputError(f"This run has no strategy '{model}'. {suggest(model, result.strategies)}")
    found = [
        ReportView(result, model, a.name, metric, wants_parity) for a in result.schema.attributes
    ]
    if metric not in (known := found[0].meanings):
        raise InputError(f"There is no metric '{metric}'. {suggest(metric, known)}")
    if metric not in found[0].traced:
        raise InputError(f"The run has no influence on {metric}. Audit again with it as --metric.")
    return found


def _first_model(result: FinishedRun) -> str:
    """Of a swept strategy, the point with its usual settings, or else the one that was chosen."""
    first = result.strategies[0]
    if not (variant := result.experiment.variants.get(first)) or not variant.point:
        return first
    chosen = []
    if "sweep" in result.manifest["tables"]:  # which a real site does not have
        chosen = list(marked(result.read("sweep", strategy=variant.family), "chosen")["model"])
    return next(each for each in (variant.family, *chosen, first) if each in result.strategies)


def grid_views(result: FinishedRun, metric: str | None = None) -> list[ReportView]:
    """Of a grid of runs, whose tables are about no one model."""
    metric, known = metric or result.manifest["metric"], result.manifest["metrics"]
    if metric not in known:
        raise InputError(f"There is no metric '{metric}'. {suggest(metric, known)}")
    return [ReportView(result, "", name, metric) for name in result.experiment.data.sensitive]
