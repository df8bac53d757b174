"""The threshold at which each model was audited, for the mark on the explorer's slider.

A run seldom has just one. Under a rule such as `prevalence`, each party fits its own for each
model and seed. So the mark is often a range, and it is left out where the tables hold no true risk.
"""

from typing import NamedTuple

import pandas as pd

from fedfair.base.text import paragraph
from fedfair.config.threshold import Threshold
from fedfair.data.rows import POOLED
from fedfair.party.study import Study
from fedfair.report.text.words import percent
from fedfair.report.view import ReportView


class AuditedThreshold(NamedTuple):
    """One model's threshold at one party, or at all of them. Risks are between 0 and 1."""

    sentence: str
    label: str = ""  # of the mark, which is not drawn without one
    low: float | None = None
    high: float | None = None


def is_repair(view: ReportView, model: str) -> bool:
    """Whether the strategy changes the decisions that a threshold has made, as `no-harm` does."""
    about = view.result.manifest["strategies"].get(model, {})
    return about.get("repairs", about.get("ends_with_own_models", False))


def audited_thresholds(view: ReportView, model: str) -> dict[str, AuditedThreshold]:
    """The model's threshold by party. The entry for POOLED also serves any party that has none."""
    if reason := _why_no_risk(view, model):
        return {POOLED: AuditedThreshold(reason)}
    rule = Threshold.read(view.experiment.threshold)
    if rule.kind == "probability":
        label = f"{100 * rule.value:.10g}%"
        sentence = f"The audit's threshold is a risk of {label}, for every party and model."
        return {POOLED: AuditedThreshold(sentence, label, rule.value, rule.value)}
    rows = view.table("metrics", model=model).reindex(columns=["party", "threshold"]).dropna()
    by_party = rows.groupby("party")["threshold"].agg(["mean", "min", "max"])
    if by_party.empty:
        return {POOLED: AuditedThreshold("This run did not record the audit's threshold.")}
    if POOLED in by_party.index:
        everyone = _of_all_sites(view, by_party.loc[POOLED, "mean"])
        unsent = AuditedThreshold("This site had its own threshold, which is not in the tables.")
        return {POOLED: everyone} | dict.fromkeys([] if view.noisy else view.parties, unsent)
    own = {str(party): _of_one_party(view, risks) for party, risks in by_party.iterrows()}
    if len(view.parties) == 1:
        return {POOLED: own[view.parties[0]]}
    unknown = dict.fromkeys(
        view.parties, AuditedThreshold("The tables have no threshold for this party.")
    )
    return {POOLED: _of_every_party(view, by_party["mean"])} | unknown | own


def _why_no_risk(view: ReportView, model: str) -> str:
    """Why the `metrics` table has no risk at which this model's decisions turn, if it has none."""
    score = Study(view.experiment, view.schema).score_of(model)
    tells = score.tells if score else "risk"
    if view.schema.classes:
        return "The model predicts the likeliest class, so it has no threshold."
    if is_repair(view, model):
        return "A repair can decide differently for each group, so it has no single threshold."
    if view.is_evaluation:
        return "The model decides by the threshold saved with it, which this run does not record."
    if tells == "decision":
        return "The audit was given decisions, so it has no threshold."
    if tells != "risk":
        return "The audit was given a score that is not a risk, so its threshold is not one either."
    return ""


def _of_all_sites(view: ReportView, risk: float) -> AuditedThreshold:
    """Where only sums reach the coordinator."""
    if view.noisy:
        label = percent(risk)
        sentence = f"All sites shared one threshold, a risk of {label}{_over_seeds(view)}."
    else:
        label = f"{percent(risk)} on average"
        sentence = (
            "Each site had its own threshold. The tables hold only their average, "
            f"a risk of {percent(risk)}."
        )
    return AuditedThreshold(sentence, label, risk, risk)


def _of_one_party(view: ReportView, risks: pd.Series) -> AuditedThreshold:
    mean, low, high = (percent(risks[each]) for each in ("mean", "min", "max"))
    varies = low != high
    sentence = paragraph(
        f"This party's threshold was a risk of {mean}{_over_seeds(view) * varies}.",
        f"From seed to seed it ran from {low} to {high}." * varies,
        _rounding(view),
    )
    label = f"{mean} on average" if varies else mean
    return AuditedThreshold(sentence, label, risks["mean"], risks["mean"])


def _of_every_party(view: ReportView, risks: pd.Series) -> AuditedThreshold:
    label = " to ".join(dict.fromkeys(map(percent, (risks.min(), risks.max()))))
    sentence = paragraph(
        f"Each party had its own threshold, at a risk of {label}{_over_seeds(view)}.",
        _rounding(view),
    )
    return AuditedThreshold(sentence, label, risks.min(), risks.max())


def _over_seeds(view: ReportView) -> str:
    several = view.experiment.seeds > 1 and not view.experiment.score
    return f" (the mean of {view.experiment.seeds} seeds)" * several


def _rounding(view: ReportView) -> str:
    at_sites = not view.experiment.mode.offers("pooled rows")
    return "Sites round a threshold before they send it." * at_sites
