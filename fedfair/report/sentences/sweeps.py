"""In words: what a sweep's models are called, and the rule that chose among them."""

import pandas as pd

from fedfair.analyses.quality.accuracy_budget import OUTSIDE, REFERENCE
from fedfair.base.text import in_prose, paragraph
from fedfair.config import sweeps
from fedfair.report.text.words import lowered, model_name, points
from fedfair.report.view import ReportView


def full_name(model: str, tuned: str = "") -> str:
    """The one name that a model has in every table and chart that compares it with others.

    Args:
        model: Its name within its own run, such as `fedfb(alpha=0.01)`.
        tuned: In a grid, the setting that tells its run from the others, such as `rounds=20`.
    """
    return f"{model_name(model)} {tuned}".strip()


def chosen_names(view: ReportView, condition: str = "") -> dict[str, str]:
    """By strategy, the full name of the model that stands for it on the leaderboard."""
    rows = view.table("leaderboard", model=None, metric=None, condition=condition)
    return {row.strategy: full_name(row.model, row.tuned) for row in rows.itertuples()}


def budget_rows(view: ReportView, condition: str = "") -> pd.DataFrame:
    """The rows of `accuracy_budget`. A run that held each strategy to its own best has none."""
    rows = view.table("accuracy_budget", model=None, attribute=None, condition=condition)
    rows = rows.reindex(columns=list(dict.fromkeys([*rows, "tuned", "validation_accuracy"])))
    return rows.assign(tuned=rows["tuned"].astype(object).fillna("")).dropna(
        subset="validation_accuracy"
    )


def reference(view: ReportView, condition: str = "") -> pd.Series | None:
    """The row of the model whose accuracy sets the budget, if all strategies share one."""
    if (rows := budget_rows(view, condition)).empty:
        return None
    own = rows[rows["strategy"] == rows["against"]]
    return own.loc[own["validation_accuracy"].idxmax()]


def allowance(view: ReportView) -> str:
    """The setting `accuracy_tolerance` in words, such as "1 point"."""
    tolerance = 100 * view.experiment.accuracy_tolerance
    return f"{tolerance:g} point{'s' * (tolerance != 1)}"


def rule_of_choice(view: ReportView, condition: str = "") -> str:
    """How one model was chosen for each strategy.

    It names the run's own gap, which made the choice, even on a page that is about another gap.
    """
    gap = lowered(view.titles[view.result.manifest["metric"]])
    if not view.has("accuracy_budget"):
        rule = (
            f"The rule: of a strategy's models whose accuracy is within {allowance(view)} of its "
            f"most accurate one, choose the one with the narrowest {gap}. The strategies may "
            "therefore be compared at different accuracies."
        )
    else:
        rule = paragraph(
            _budget(view, condition),
            f"Of a strategy's models within the budget, choose the one with the narrowest {gap}.",
            "A strategy with none is shown by its most accurate model, and marked as outside it.",
        )
    return paragraph(
        rule,
        "That gap is the average party's." * (not view.result.runs and not view.only_pooled),
        "Only validation rows decide. Those are rows that are neither trained on nor tested on.",
        "This choice is among the models of this run alone." * bool(_own_settings(view)),
    )


def _budget(view: ReportView, condition: str) -> str:
    said = "The rule: all strategies share one accuracy budget"
    if (row := reference(view, condition)) is None:
        return f"{said}, but the validation rows were too few to set it."
    name = full_name(row["model"], row["tuned"])
    if row["strategy"] != REFERENCE:
        name += ", the most accurate model of any strategy"
    elif (budget_rows(view, condition)["strategy"] == REFERENCE).sum() > 1:
        name += f", the most accurate model of {REFERENCE}"
    least, own = (points(row[each], digits=2) for each in ("least_accuracy", "validation_accuracy"))
    return (
        f"{said}. A model is within it if its accuracy is at least {least}%, which is "
        f"{allowance(view)} below the {own}% of {name}."
    )


def outside_budget(view: ReportView, condition: str = "") -> list[str]:
    """The strategies that have no model within the accuracy budget."""
    if (rows := budget_rows(view, condition)).empty:
        return []
    outside = (rows["budget"] == OUTSIDE).groupby(rows["strategy"], sort=False).all()
    return list(outside.index[outside])


def outside_sentence(view: ReportView, condition: str = "") -> str:
    """Names the strategies that are outside the accuracy budget, if any are."""
    names = outside_budget(view, condition)
    return f"Outside the accuracy budget: {in_prose(names, len(names))}." if names else ""


def place_in_grid(view: ReportView) -> str:
    """For one run of a grid, the settings that all of its models share. Otherwise nothing."""
    if not (settings := _own_settings(view)):
        return ""
    said = f"This is the run with {sweeps.label(settings)}, and every model here is of this run."
    if tuned := sweeps.label({k: v for k, v in settings.items() if k.startswith(sweeps.TUNED)}):
        name = full_name(view.model, tuned)
        said += f" Where runs are compared, its {view.model} is called “{name}”."
    return said


def _own_settings(view: ReportView) -> dict[str, str]:
    """The value that this run has of each setting that a grid varies from run to run."""
    return {} if view.result.runs else sweeps.conditions(view.experiment.sweep)[0]
