"""In words: what a sweep's models are called, and the rule that chose among them."""

from fedfair.base.text import paragraph
from fedfair.config import sweeps
from fedfair.report.text.words import lowered, model_name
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


def rule_of_choice(view: ReportView) -> str:
    """How one model was chosen for each strategy.

    It names the run's own gap, which made the choice, even on a page that is about another gap.
    """
    gap = lowered(view.titles[view.result.manifest["metric"]])
    tolerance = 100 * view.experiment.accuracy_tolerance
    return paragraph(
        f"The rule: of a strategy's models whose accuracy is within {tolerance:g} "
        f"point{'s' * (tolerance != 1)} of its most accurate one, choose the one with the "
        f"narrowest {gap}.",
        "Only validation rows decide. Those are rows that are neither trained on nor tested on.",
        "This choice is among the models of this run alone." * bool(_own_settings(view)),
    )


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
