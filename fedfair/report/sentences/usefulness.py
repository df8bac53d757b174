"""In words: why a model's figures may mean little, and what to do about that."""

import pandas as pd

from fedfair.answers.fitness import constant_accuracy, unconverged, uselessness
from fedfair.base.text import counted
from fedfair.data.rows import POOLED
from fedfair.report.text.hidden import is_hidden, quotable
from fedfair.report.text.words import percent
from fedfair.report.view import ReportView

CONSTANT = "no better than a constant guess"


def why_useless(view: ReportView) -> tuple[str, str, str]:
    """The cause, the next step and its options, for a model whose gaps mean little."""
    cause, everyone = uselessness(view), view.level()
    if cause == "thresholds set the gap":
        why = (
            "Each party is one group and has a threshold of its own, so the thresholds set this "
            "gap, whatever the model."
        )
    elif cause == "timid threshold":
        flagged, rate = everyone.selection_rate, everyone.outcome_rate
        shares = f": it predicts {percent(flagged)} positive, where {percent(rate)} are"
        why = f"At this threshold the shared model does {CONSTANT}, so its gaps mean little"
        why += f"{shares * quotable(flagged, rate)}."
    elif cause == "perhaps a guess":
        why = f"With the noise, the shared model may do {CONSTANT}. Its gaps then mean little."
    else:
        why = f"The shared model does {CONSTANT}, so its gaps mean little."
    return why, *training_step(view)


def training_step(view: ReportView) -> tuple[str, str]:
    """The next step and its options, for a model that is useless or has not converged."""
    cause, trouble = uselessness(view), unconverged(view)
    if cause == "thresholds set the gap":
        return "Give every party the same threshold.", "--threshold 0.5"
    if trouble and trouble.cause == "unstable":
        return "Lower the learning rate.", ""
    if trouble:
        return "Give it more rounds, since it was still learning.", f"--rounds {4 * view.rounds}"
    if cause == "timid threshold":
        step = "Audit again at a threshold that flags as many people as have the outcome."
        return step, "--threshold prevalence"
    if view.noisy:
        step = f"Do not use it until its AUROC has been checked {view.exact_figures}."
        return f"{step} More rows, or a larger epsilon, would tell more.", ""
    if view.experiment.score:
        return f"Check that its scores rise with {view.outcome}, and not with the other value.", ""
    return "Try more rounds, or other inputs.", ""


def convergence_notice(view: ReportView) -> str:
    """Nothing, if training has converged."""
    if not (trouble := unconverged(view)):
        return ""
    if trouble.cause == "unstable":
        said = f"its training loss ends at {trouble.last:.3g}, after {trouble.earlier:.3g} at best"
        return f"Training has not converged: {said}. Lower the learning rate."
    said = f"its loss fell from {trouble.earlier:.3g} to {trouble.last:.3g} in the last"
    rounds = counted(trouble.rounds, "round")
    return f"Training has not converged: {said} {rounds}. Give it more rounds."


def accuracy_caveat(view: ReportView, party: str = POOLED) -> str:
    """Of a rare outcome, a useful model is often less accurate than a useless one."""
    own = view.level(party)
    if own["accuracy"] <= (constant := constant_accuracy(view, party)):
        advice = ", so go by AUROC" * pd.notna(own["auroc"])
        how = "at least as" if is_hidden(constant) else "about " * view.noisy + percent(constant)
        return f"One prediction for everyone would be {how} accurate{advice}."
    return ""
