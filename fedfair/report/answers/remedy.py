"""In words: what fixes it?"""

import json
import shlex
from math import isfinite, nan

from fedfair.answers.fitness import unconverged
from fedfair.answers.gap import gap_answer
from fedfair.answers.remedy import DEAREST, RemedyAnswer, remedy_answer
from fedfair.answers.served import clearest, futile, served_answer
from fedfair.answers.sources import sources_answer
from fedfair.answers.trials import Moved, Trial
from fedfair.base.text import in_prose, paragraph
from fedfair.config.experiment import LOCAL_UPDATE
from fedfair.config.privacy import FEWEST_SITES
from fedfair.data.rows import POOLED
from fedfair.report.answers.answer import Answer, Figure
from fedfair.report.answers.remedies_compared import comparison, cost, standing, trial_name
from fedfair.report.sentences.gaps import recorded_gap
from fedfair.report.sentences.people import futility, people, summarised
from fedfair.report.sentences.usefulness import training_step
from fedfair.report.text.hidden import is_hidden, quotable
from fedfair.report.text.words import (
    MEASURES,
    decimal,
    lowered,
    measured,
    percent,
    points,
    quoted_gap,
)
from fedfair.report.view import ReportView

MOST_TRIALS = 4  # that the detail describes
THRESHOLDS = "a repair that moves each group's threshold"
METHODS = {
    LOCAL_UPDATE: "a local update, by which each party corrects the risks on its own rows",
    "no-harm": THRESHOLDS,
    "scale-sensitive": "a model that relies less on the attribute itself",
    "fairgrad": "a method that narrows the gap in training",
    "fedminmax": "a strategy that weights the groups",
}
STEPS = {
    "": ("Go by the other answers.", ""),
    "own model": ("Where people are worse served, keep using the party's own model.", ""),
    "stronger": ("Try stronger settings, or other strategies.", ""),
    "scores table": (
        f"Save each party's scores as a table, and audit that with {THRESHOLDS}.",
        "--strategy no-harm",
    ),
    "trained run": (
        f"Add {THRESHOLDS} to the run that trained the models, and evaluate that.",
        "--strategy fedavg,no-harm",
    ),
    "scores": ("These decisions are fixed, so give the scores behind them.", ""),
}


def remedy(view: ReportView, party: str = POOLED) -> Answer:
    """For the federation, or for one party's own page."""
    found, here = remedy_answer(view, party), party != POOLED
    question, best = f"What fixes it{' here' * here}?", found.best
    others = [each for each in found.compared if each.trial is not best]
    told = [best] * bool(best) + [each.trial for each in others]
    # The answer's own sentence names the first few. The detail has the rest.
    named = 0 if found.code == "not needed" or not best else MOST_TRIALS - 1
    led = best if (found.code, found.need) == ("found", "parity") else None  # with who pays
    detail = paragraph(
        *(standing(view, found, each, party) for each in others[named:] if len(told) > 1),
        *(_account(view, each, here, each is not led) for each in told[:MOST_TRIALS] if each),
        "" if here else _shrinking(view),
    )
    compared = comparison(view, found, others[:named], party)
    if found.code == "found":
        assert best
        lead, said, step = (_for_parity if found.need == "parity" else _for_service)(
            view, best, party
        )
        said, names = paragraph(said, compared), [trial_name(best)]
        figure = _gap_figure(best) if found.need == "parity" else _auroc_figure(best)
        return Answer(question, found.code, lead, said, step, detail, figure, names=names)
    if found.code == "not needed":
        in_doubt = served_answer(view, party).in_doubt
        lead = "No other model is clearly needed." if in_doubt else "No other model is needed."
        return Answer(question, found.code, lead, *_unneeded(view, found, party), detail)
    step, options = _advice(view, found)
    lead = "Nothing that was tried." if best else "No remedy was tried."
    said = _shortcoming(view, found, best, here) if best else _untried(view, found)
    said = paragraph(said, compared)
    return Answer(question, found.code, lead, said, step, detail, options=options * (not here))


def _subject(trial: Trial) -> str:
    """To start a sentence. A strategy's name keeps its case."""
    return f"T{trial_name(trial)[1:]}" if trial.without else f"Switching to {trial.model}"


def _for_service(view: ReportView, best: Trial, party: str) -> tuple[str, str, str]:
    here = party != POOLED
    if view.is_paired(party):
        said = f"With {trial_name(best)}, no group is clearly worse served than by training alone."
    else:
        said = f"{_subject(best)} leaves no group clearly worse served than {view.model} does."
    step = _adopting(view, best)
    if names := sources_answer(view, party).names:
        whose = "this party's records" if here else f"the records of {in_prose(names, 3)}"
        step = f"Check {whose} first, since it is judged against them. Then {lowered(step)}"
    if (trouble := unconverged(view)) and trouble.cause == "unstable":
        step = f"Lower the learning rate, and audit again. Until then, {lowered(step)}"
    said = paragraph(said, _mended(view, best, party), _gains(view, best, here))
    return f"{_subject(best)} helps.", said, step


def _mended(view: ReportView, best: Trial, party: str) -> str:
    """What becomes of the clearest loss. Better risks need not make better decisions."""
    worse, here = summarised(served_answer(view, party).worse, view.attribute), party != POOLED
    now = {(each.who, each.measure): each.after for each in best.changes}
    if not worse or not isfinite(after := now.get((worse[0].who, worse[0].measure), nan)):
        return ""
    who, measure, alone = worse[0][:3]
    still = [each for each in futile(best.changes) if each in {e.who.party for e in worse}]
    said = (
        f"For {people(view, who, here)}, {MEASURES[measure]} is then {measured(measure, after)}, "
        f"against {measured(measure, alone, unit=measure == 'accuracy')} alone."
    )
    return paragraph(said * (not is_hidden(after, alone)), futility(still, here, trial_name(best)))


def _for_parity(view: ReportView, best: Trial, party: str) -> tuple[str, str, str]:
    """Its first sentence says who pays."""
    elsewhere = best.aimed and not any(view.attribute in (a, *a.split("+")) for a in best.aimed)
    aim = f", though it was aimed at {in_prose(map(view.word, best.aimed))}" * bool(elsewhere)
    said = paragraph(
        _by_group(view, best),
        f"It narrows the {lowered(view.titles[view.metric])} by {view.name}{aim}, and "
        f"{cost(best)}.",
        f"It widens {in_prose(_widened(view, best), 2)}." * bool(best.widened),
    )
    found, step = gap_answer(view, party), "Weigh what it costs each group before adopting it."
    if view.metric == "dp_gap" and found.recorded_gap > found.verdict["joined"] / 2:
        recorded = recorded_gap(view, found)
        step = "Ask first whether the gap should be narrowed, since the recorded outcomes differ"
        step += f" by {points(recorded)} points." if isfinite(recorded) else "."
    return f"{_subject(best)} helps{', at a cost' * bool(best.widened)}.", said, step


def _unneeded(view: ReportView, found: RemedyAnswer, party: str) -> tuple[str, str]:
    said = f"No group by {view.name} was found to be worse served"
    said += ", and the gap did not clearly widen." if view.wants_parity else "."
    if names := sources_answer(view, party).names:
        whose = (
            f"the records of {in_prose(names, 4)}" if party == POOLED else "this party's records"
        )
        doubt = "That goes by the records as they are, and no model can mend those."
        return paragraph(said, doubt), f"Check {whose}, which differ from the others'."
    said = paragraph(said, _gains(view, found.best, party != POOLED) if found.best else "")
    if doubted := [each.party for each in served_answer(view, party).in_doubt]:
        return said, _for_the_doubted(view, found, doubted, party)
    if found.best:
        return said, f"If you want that gain, {lowered(_adopting(view, found.best))}"
    if view.wants_parity or not gap_answer(view, party).exists:
        return said, "Audit again when the rows or the model change."
    return said, "If a narrow gap is a goal in itself, name that gap with --metric."


def _for_the_doubted(view: ReportView, found: RemedyAnswer, doubted: list[str], party: str) -> str:
    """The step for parties that are possibly worse served. It names a model only if that helps."""
    where = f" at {in_prose(doubted, 3)}" * (party == POOLED and POOLED not in doubted)
    if best := found.best:
        own = [e for e in best.changes if e.who.party in doubted and e.who.attribute == POOLED]
        if own and not any(each.high < 0 for each in own):
            return f"{_adopting(view, best)} The possible loss{where} is then no longer seen."
    return f"Correct the model's risks{where}, or keep using the party's own model."


def _adopting(view: ReportView, trial: Trial) -> str:
    if trial.without:
        return "Agree with the other parties whether to train without them."
    if view.is_evaluation or not view.experiment.only_tries(trial.model):
        return f"Use {trial.model} in place of {view.model}."
    if view.experiment.score:
        return "Correct each party's scores by its terms in update_terms.csv."
    return f"Predict with --model {shlex.quote(trial.model)}."


def _gains(view: ReportView, trial: Trial, here: bool) -> str:
    better = summarised(clearest(trial.gains, 1), view.attribute)
    names = in_prose([people(view, each.who, here) for each in better], 3)
    by = in_prose(list(dict.fromkeys(MEASURES[each.measure] for each in better)))
    return f"By {by}, {trial_name(trial)} serves {names} better than {view.model} does." * bool(
        better
    )


def _by_group(view: ReportView, trial: Trial) -> str:
    """The cases that each group gains and loses."""
    classes = bool(view.schema.classes)
    said = percent if classes or view.experiment.data.weighing_columns else "{:,.0f}".format
    groups = {name: e for name, e in trial.groups.items() if quotable(*e) and any(e)}
    moves = [f"from {said(e.before)} to {said(e.after)} for {g}" for g, e in groups.items()]
    what = "accuracy goes" if classes else "the cases found go"
    return f"With {trial_name(trial)}, {what} {in_prose(moves, 12)}." * bool(moves)


def _widened(view: ReportView, trial: Trial) -> list[str]:
    return [
        f"the {lowered(view.titles[metric])}"
        + f" by {view.word(attribute)}" * (attribute != view.attribute)
        + f" ({points(moved.before)} to {points(moved.after)})" * (not is_hidden(*moved))
        for (attribute, metric), moved in trial.widened.items()
    ]


def _account(view: ReportView, trial: Trial, here: bool, by_group: bool) -> str:
    """All that a remedy did, with or without the cases that each group gains and loses."""
    about = view.result.manifest["strategies"].get(trial.model, {})
    after = quoted_gap(trial.gap.after, trial.noise_floor)
    gap = f"the {lowered(view.titles[view.metric])} is {after}, against "
    gap += points(trial.gap.before)
    accuracy = (
        f"accuracy is {percent(trial.accuracy.after)}, against {percent(trial.accuracy.before)}"
    )
    known = [gap] * quotable(*trial.gap) + [accuracy] * (not is_hidden(*trial.accuracy))
    figures = f"With {trial_name(trial)}, {', and '.join(known)}." * bool(known)
    unchanged = view.tells == "rank" and all(
        e.before == e.after for e in (trial.gap, trial.accuracy)
    )
    unasked = "It trades cases for parity, so it is advised only if you name a gap with --metric."
    return paragraph(
        figures * isfinite(trial.accuracy.after),
        _by_group(view, trial) * by_group,
        "Scores that tie cannot be parted by a threshold, so it changed no decision." * unchanged,
        _harms(view, trial, here),
        f"It widens {in_prose(_widened(view, trial))}." * bool(trial.widened and view.wants_parity),
        unasked * bool(trial.aimed and not view.wants_parity),
        "It needs each person's group to predict."
        * bool(about.get("uses_offsets") and not trial.without),
    )


def _harms(view: ReportView, trial: Trial, here: bool) -> str:
    names = [people(view, each.who, here) for each in summarised(trial.harmed, view.attribute)]
    return f"{_subject(trial)} leaves {in_prose(names, 4)} worse served than alone." * bool(names)


def _shortcoming(view: ReportView, found: RemedyAnswer, best: Trial, here: bool) -> str:
    """Why the nearest of those tried does not help."""
    if not best.changes:
        return f"Nothing says whom {trial_name(best)} serves, so it cannot be said to help."
    if best.harmed:
        return _harms(view, best, here)
    if found.need == "unknown":
        return f"{_subject(best)} is not known to serve anyone better than {view.model} does."
    if found.need == "service":
        return f"{_subject(best)} does not make up the loss."
    if best.narrows and best.over_budget:
        return f"{_subject(best)} narrows the gap, but is outside the accuracy budget."
    dear = best.narrows and best.cost > DEAREST
    why = "costs too much accuracy" if dear else "does not clearly narrow the gap"
    return f"{_subject(best)} {why}."


def _untried(view: ReportView, found: RemedyAnswer) -> str:
    if found.tried:
        return "The run's other strategies trade cases for parity, which was not asked for."
    return "This audit has no other model to offer."


def _shrinking(view: ReportView) -> str:
    """The paper's what-if. Whom it serves is known only once it is run as a strategy."""
    rows = {row.metric: row for row in view.rows("shrinking", shrunk=view.attribute, metric=None)}
    if not view.wants_parity or view.altered or view.metric not in rows:
        return ""
    gap, gained = rows[view.metric], points(rows["accuracy"].benefit, True)
    verb = {"better": "narrows", "worse": "widens"}.get(gap.verdict)
    moved = (
        f"{verb} the gap by {points(abs(gap.benefit))} points"
        if verb
        else "does not clearly move the gap"
    )
    said = (
        f"Relying far less on {view.name} itself {moved}, and changes accuracy by {gained} points."
    )
    return said * isfinite(gap.benefit)


def _gap_figure(trial: Trial) -> Figure:
    if is_hidden(*trial.gap):
        return Figure()
    about = f"with {trial_name(trial)}, against {points(trial.gap.before)}"
    if trial.gap.after < trial.noise_floor:
        chance = f"Chance alone would give a gap of about {points(trial.noise_floor)}"
        return Figure("No gap beyond chance", f"{about} points. {chance}")
    return Figure(quoted_gap(trial.gap.after, trial.noise_floor), f"is the gap {about}")


def _auroc_figure(trial: Trial) -> Figure:
    auroc: Moved = trial.auroc
    about = f"with {trial_name(trial)}, against {decimal(auroc.before)}"
    return Figure(f"AUROC {decimal(auroc.after)}", about) if isfinite(sum(auroc)) else Figure()


def _advice(view: ReportView, found: RemedyAnswer) -> tuple[str, str]:
    """The step, and its options."""
    if found.advice == "training":
        return training_step(view)
    if found.advice == "check service":
        older = "Repeat the run's command, which adds that test."
        return f"Look at who is worse served {view.exact_figures}." if view.noisy else older, ""
    if found.advice == "strategy":
        return f"Audit again with {METHODS[found.strategy]}.", _adding(view, found.strategy)
    if found.advice != "without":
        return STEPS[found.advice]
    names = sources_answer(view).names
    step, options = f"Test what training without {in_prose(names, 4)} would do", "--without "
    options += shlex.quote(",".join(names))
    too_few = len(view.parties) - len(names) < FEWEST_SITES
    if too_few and not view.experiment.mode.offers("single updates"):
        plain = f"{options} --set privacy.aggregation=plain"
        return f"{step}, once the sites approve plain aggregation.", plain
    return f"{step}.", options


def _adding(view: ReportView, strategy: str) -> str:
    """Under a name of its own, if the run may have that strategy for another attribute."""
    experiment = view.experiment
    usual = strategy == LOCAL_UPDATE or view.attribute == experiment.data.sensitive[0]
    if usual and strategy not in experiment.strategies:
        return f"--strategy {shlex.quote(','.join([*experiment.strategies, strategy]))}"
    name = f"{strategy}-{experiment.data.sensitive.index(view.attribute) + 1}"
    own = {"strategy": strategy, "attribute": view.attribute}
    named = shlex.quote(",".join([*experiment.strategies, name]))
    return f"--strategy {named} --set {shlex.quote(f'settings.{name}={json.dumps(own)}')}"
