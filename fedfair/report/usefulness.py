"""Whether a model predicts well enough for its gaps to mean anything."""

from functools import lru_cache
from typing import NamedTuple

import pandas as pd

from fedfair.config.threshold import Threshold
from fedfair.data.rows import POOLED
from fedfair.report.focus import Focus
from fedfair.report.words import percent

CONSTANT = "no better than a constant guess"
LOWER = "Lower the learning rate."
CHANCE = 0.005  # of balanced accuracy above a guess's
FEWEST_ROUNDS = 4  # from which a curve says anything
RISEN, UNSETTLED = 0.1, 0.15  # of the loss: above its least, and as a rise in one round
FALLING = 0.05  # of the first loss, in the last fifth of the rounds


class Useless(NamedTuple):
    why: str
    step: str
    options: str = ""


@lru_cache(maxsize=8)
def uselessness(focus: Focus) -> Useless | None:
    """If the model's gaps mean little."""
    everyone = focus.level()
    flagged, outcome = everyone["selection_rate"], everyone["outcome_rate"]
    fixed = Threshold.read(focus.result.experiment.threshold).kind == "probability"
    if focus.only_pooled and focus.metric == "dp_gap" and not fixed and _one_group_each(focus):
        return Useless(
            (
                "Each party is one group and has a cut of its own, so the cuts set this gap, "
                "whatever the model."
            ),
            "Give every party the same cut.",
            "--threshold 0.5",
        )
    timid = flagged < outcome / 2 or 1 - flagged < (1 - outcome) / 2
    if (
        everyone["auroc_low"] > 0.5
        and fixed
        and timid
        and everyone["accuracy"] <= _constant(focus) + CHANCE
    ):
        return Useless(
            f"At this cut the shared model does {CONSTANT}, so its gaps mean little: it predicts "
            f"{percent(flagged)} positive, where {percent(outcome)} are.",
            "Audit again at a cut that flags as many people as have the outcome.",
            "--threshold prevalence",
        )
    balanced = focus.table("metrics", party=POOLED)["balanced_accuracy"].mean()
    alike = set(focus.table("groups", party=POOLED)["selection_rate"]) in ({0}, {1})
    unranked = everyone["auroc_low"] <= 0.5 and not _ranks_within_parties(focus)
    if unranked or balanced < 1 / focus.schema.logits + CHANCE or alike:
        advice = "Try more rounds, or other inputs."
        if unconverged(focus).endswith(LOWER):
            advice = LOWER
        if focus.result.experiment.score:
            advice = (
                f"Check that its scores rise with {focus.outcome}, and not with the other value."
            )
        return Useless(f"The shared model does {CONSTANT}, so its gaps mean little.", advice)
    return None


def unconverged(focus: Focus) -> str:
    """From the training loss. A method that trades it for fairness is not judged by it."""
    rounds = focus.table("rounds", party=POOLED).reindex(columns=["round", "train_loss"]).dropna()
    loss = rounds.set_index("round")["train_loss"]
    settings = focus.result.experiment.training_of(focus.model)
    if len(loss) < FEWEST_ROUNDS or focus.aimed(focus.model) or settings.chooses_round:
        return ""
    last, late = loss.iloc[-1], loss[loss.index >= 0.8 * loss.index[-1] - 1]
    if (
        last > (1 + RISEN) * (least := loss.min()) + 0.01
        or late.mean() > loss.iloc[0] + 0.01  # worse than untrained
        or late.diff().max() > UNSETTLED * last + 0.01
    ):
        said = (
            f"its training loss ends at {last:.3g}, after {least:.3g} at best and up to "
            f"{late.max():.3g} lately"
        )
        return f"Training has not converged: {said}. {LOWER}"
    if late.iloc[0] - last > FALLING * loss.iloc[0]:
        said = (
            f"its loss fell from {late.iloc[0]:.3g} to {last:.3g} in the last "
            f"{late.index[-1] - late.index[0]} rounds"
        )
        return f"Training has not converged: {said}. Give it more rounds."
    return ""


def accuracy_caveat(focus: Focus, party: str = POOLED) -> str:
    """Of a rare outcome, a useful model is often less accurate than a useless one."""
    own = focus.level(party)
    if not focus.noisy and own["accuracy"] <= (constant := _constant(focus, party)):
        advice = ", so go by AUROC" * pd.notna(own["auroc"])
        return f"One prediction for everyone would be {percent(constant)} accurate{advice}."
    return ""


def untraceable(focus: Focus) -> str:
    """Why no party can be said to widen the gap, whatever the source test found."""
    if uselessness(focus):
        return "The model's gaps mean little, so no party can be said to widen them."
    if (overall := focus.overall()).joined <= overall.noise_floor:
        return (
            "The shared model's gap is no wider than a fair model's would be on these rows, so no "
            "party can be said to widen it."
        )
    return ""


def _ranks_within_parties(focus: Focus) -> bool:
    """For most rows. The pooled AUROC also ranks one party's people against another's."""
    own = [focus.level(party) for party in focus.parties]
    ranked = sum(each["rows"] for each in own if each["auroc_low"] > 0.5)
    return ranked > focus.level()["rows"] / 2


def _one_group_each(focus: Focus) -> bool:
    shares = focus.table("make_up").groupby("party")["share"].max()
    return len(shares) == len(focus.parties) and (shares == 1).all()


def _constant(focus: Focus, party: str = POOLED) -> float:
    outcome = focus.level(party)["outcome_rate"]
    return max(outcome, 1 - outcome)
