"""Is the model good enough, and trained enough, for the answers about it to mean anything?"""

from typing import Literal, NamedTuple

import numpy as np

from fedfair.analyses.frames import known_mean
from fedfair.answers.evidence import Evidence
from fedfair.answers.remembering import remembered
from fedfair.config.threshold import Threshold
from fedfair.data.rows import POOLED

CHANCE = 0.005  # of balanced accuracy above a guess's
FEWEST_ROUNDS = 3  # from which a curve can be said to wander
RISEN, UNSETTLED = 0.1, 0.15  # of the loss: above its least, and as a rise in one round
FALLING = 0.05  # of the loss's whole fall, in the last fifth of the rounds
LEAST_FALL = 0.002  # there, of the loss itself
SOME_SKILL = 0.1  # of sensitivity above the false positive rate, or of accuracy above a guess's

# The codes are explained in `uselessness`.
Useless = Literal["thresholds set the gap", "timid threshold", "guess", "perhaps a guess", ""]


class Unconverged(NamedTuple):
    """A finding that training stopped too soon, or never settled.

    Attributes:
        cause: "undertrained" if the loss was still falling, or "unstable" if it rose or jumped.
        last: The loss in the last round.
        earlier: If undertrained, the loss before the last `rounds` rounds. If unstable, its least.
        rounds: How many rounds at the end were examined, which is about a fifth of them.
    """

    cause: Literal["undertrained", "unstable"]
    last: float
    earlier: float
    rounds: int


@remembered
def uselessness(evidence: Evidence) -> Useless:
    """Return a code for why the model's gaps mean little, or "" if there is no such reason.

    - "thresholds set the gap": each party is one group and has its own threshold, so the thresholds
      decide the gap in selection rates.
    - "timid threshold": the model ranks people, but its fixed threshold flags far too few or
      too many.
    - "guess": the model is no better than guessing.
    - "perhaps a guess": the noise of a privacy budget leaves that open.

    A site's own folder always gets "", since it cannot tell from its own rows.
    """
    if evidence.at_site:
        return ""
    everyone = evidence.level()
    flagged, outcome = everyone["selection_rate"], everyone["outcome_rate"]
    fixed = Threshold.read(evidence.experiment.threshold).is_fixed
    if evidence.metric == "dp_gap" and not fixed and _one_group_each(evidence):
        return "thresholds set the gap"
    timid = flagged < outcome / 2 or 1 - flagged < (1 - outcome) / 2
    no_gain = everyone["accuracy"] <= constant_accuracy(evidence) + CHANCE
    if everyone["auroc_low"] > 0.5 and fixed and timid and no_gain:
        return "timid threshold"
    for skill in evidence.rows("skill"):
        return "" if skill.low > 0 else "guess" if skill.high < SOME_SKILL else "perhaps a guess"
    balanced = known_mean(np.array([row.balanced_accuracy for row in evidence.rows("metrics")]))
    alike = {row["selection_rate"] for row in evidence.rows("groups")} in ({0}, {1})
    unranked = everyone["auroc_low"] <= 0.5 and not _ranks_within_parties(evidence)
    return "guess" if unranked or alike or balanced < 1 / evidence.schema.logits + CHANCE else ""


@remembered
def unconverged(evidence: Evidence) -> Unconverged | None:
    """Check the loss by round for signs that training did not converge. None if there are none.

    A strategy that trades loss for fairness is not checked.
    """
    names = ["round", "train_loss", "validation_loss"]
    curves = evidence.table("rounds", party=POOLED).reindex(columns=names).set_index("round")
    loss, held_out = (curves[name].dropna() for name in names[1:])
    if len(loss) < 2 or evidence.aimed(evidence.model):
        return None
    since = loss.index[loss.index <= 0.8 * loss.index[-1]][-1]
    last, late, rounds = loss.iloc[-1], loss.loc[since:], loss.index[-1] - since
    if evidence.experiment.training_of(evidence.model).patience is None and (
        len(loss) > FEWEST_ROUNDS
        and (
            last > (1 + RISEN) * loss.min() + 0.01
            or late.mean() > loss.iloc[0] + 0.01  # worse than untrained
            or late.diff().max() > UNSETTLED * last + 0.01
        )
    ):
        return Unconverged("unstable", last, loss.min(), rounds)
    # The training loss goes on falling long after a model has begun to overfit.
    curve = held_out if since in held_out.index else loss
    fall, whole = curve.loc[since] - curve.iloc[-1], curve.iloc[0] - curve.iloc[-1]
    if whole > 0 and fall > FALLING * whole and fall > LEAST_FALL * min(curve.iloc[-1], 10 * whole):
        return Unconverged("undertrained", curve.iloc[-1], curve.loc[since], rounds)
    return None


def constant_accuracy(evidence: Evidence, party: str = POOLED) -> float:
    """Return the accuracy of predicting the commoner label for everyone at that party."""
    outcome = evidence.level(party)["outcome_rate"]
    return max(outcome, 1 - outcome)


def _ranks_within_parties(evidence: Evidence) -> bool:
    """Whether most rows are at parties where the AUROC is clearly above a half.

    The pooled AUROC cannot say, since it also ranks one party's people against another's.
    """
    own = [evidence.level(party) for party in evidence.parties]
    ranked = np.nansum([each["rows"] for each in own if each["auroc_low"] > 0.5])
    return bool(ranked > evidence.level()["rows"] / 2)


def _one_group_each(evidence: Evidence) -> bool:
    if not evidence.only_pooled:
        return False
    shares = evidence.table("make_up").groupby("party")["share"].max()
    return len(shares) == len(evidence.parties) and (shares == 1).all()
