"""In words: the remedies that were compared, what each gains and costs, and why one is advised."""

from math import isfinite

from fedfair.answers.remedy import DEAREST, Flaw, RemedyAnswer, Standing, for_everyone
from fedfair.answers.served import changes
from fedfair.answers.trials import Trial
from fedfair.base.text import in_prose, paragraph
from fedfair.data.rows import POOLED
from fedfair.report.sentences.people import people, summarised
from fedfair.report.text.hidden import quotable
from fedfair.report.text.words import MEASURES, measured, points
from fedfair.report.view import ReportView

LEAST_SHOWN = 5e-4  # a smaller change would print as 0.0 points
FLAWS: dict[Flaw, str] = {
    "not asked for": "It trades cases for parity, which was not asked for.",
    "not judged": "Nothing says whom it serves.",
    "loss remains": "It does not make up the loss.",
    "too dear": f"That is above the limit of {100 * DEAREST:g} points of accuracy.",
    "over budget": "On validation rows it is outside the accuracy budget (accuracy_tolerance).",
    "no gain": "It is not known to serve anyone better.",
    "useless model": "The audited model is too poor for its gap to mean much.",
}


def trial_name(trial: Trial) -> str:
    """A remedy's name, for the middle of a sentence."""
    return f"training without {in_prose(trial.without, 4)}" if trial.without else trial.model


def cost(trial: Trial) -> str:
    """What a remedy does to accuracy, as in "costs 0.4 points of accuracy"."""
    if trial.cost >= LEAST_SHOWN:
        return f"costs {points(trial.cost)} points of accuracy"
    return "costs no accuracy"


def comparison(view: ReportView, found: RemedyAnswer, named: list[Standing], party: str) -> str:
    """Say why the best remedy is advised, and how the `named` others stand beside it.

    It is empty if no other is named.
    """
    if not (named and found.best):
        return ""
    count, rest = len(found.compared), len(found.compared) - len(named) - 1
    own = Standing(found.best, "")
    return paragraph(
        f"Each of {count} remedies was compared with {view.model}.",
        standing(view, found, own, party),
        _why(found, found.best) if found.code == "found" else "",
        *(standing(view, found, each, party) for each in named),
        f"The detail has the other{f' {rest}' * (rest > 1)}." * bool(rest),
    )


def standing(view: ReportView, found: RemedyAnswer, each: Standing, party: str) -> str:
    """One remedy's gain and cost beside the audited model, and what rules it out."""
    trial, for_parity = each.trial, view.wants_parity
    effects = [
        _gap_change(trial) * for_parity,
        _benefit_change(view, trial, party)
        * (not for_parity or found.need in ("service", "unknown")),
        cost(trial) * (isfinite(trial.cost) and (for_parity or not view.schema.classes)),
    ]
    name = trial_name(trial)
    subject = f"T{name[1:]}" if trial.without else name
    said = in_prose(filter(None, effects)) or "was tried too"
    if each.flaw == "harms":
        harmed = summarised(trial.harmed, view.attribute)
        who = in_prose([people(view, one.who, party != POOLED) for one in harmed], 1)
        return f"{subject} {said}, but leaves {who} worse served than alone."
    if each.flaw == "does not narrow":
        doubt = ", but that narrowing could be chance" * (trial.narrowing >= LEAST_SHOWN)
        return f"{subject} {said}{doubt}."
    # A widened gap is news only if the advised remedy widens none.
    spared = found.need == "parity" and found.best is not None and not found.best.widened
    widens = spared and not each.flaw and bool(trial.widened)
    return paragraph(
        f"{subject} {said}.", FLAWS.get(each.flaw, ""), "It widens another gap." * widens
    )


def _why(found: RemedyAnswer, best: Trial) -> str:
    """The reason for advising `best`, which follows the order in which the remedies are ranked."""
    sound = [each.trial for each in found.compared if not each.flaw]
    if len(sound) < 2:
        return "It is advised because each of the others is ruled out."
    ahead = sound[: next((at for at, each in enumerate(sound) if each is best), 0)]
    among = "of those that are not ruled out"
    if found.need != "parity":
        if ahead:
            return f"It is advised because it does best {among} and that keep every party."
        return f"It is advised because it does best for people overall, {among}."
    if not ahead:
        return f"It is advised because it narrows the gap most, {among}."
    edge = "widens no other gap" if ahead[0].widened and not best.widened else "is more accurate"
    return (
        f"It is advised because it narrows the gap nearly as much as {trial_name(ahead[0])}, "
        f"and {edge}."
    )


def _gap_change(trial: Trial) -> str:
    if not quotable(trial.narrowing):
        return ""
    if abs(trial.narrowing) < LEAST_SHOWN:
        return "leaves the gap as it is"
    verb = "narrows" if trial.narrowing > 0 else "widens"
    return f"{verb} the gap by {points(abs(trial.narrowing))} points"


def _benefit_change(view: ReportView, trial: Trial, party: str) -> str:
    before, after = (for_everyone(each, party) for each in (changes(view, party), trial.changes))
    if not (before and after and quotable(gain := after.benefit - before.benefit)):
        return ""
    size = measured(after.measure, abs(gain), change=True)
    return f"{'raises' if gain >= 0 else 'lowers'} {MEASURES[after.measure]} by {size}"
