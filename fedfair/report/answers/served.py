"""In words: is any group worse served?"""

from collections.abc import Container
from math import isfinite

from fedfair.answers.fitness import unconverged, uselessness
from fedfair.answers.served import (
    Change,
    Miscalibration,
    ServedAnswer,
    Subgroup,
    served_answer,
)
from fedfair.answers.sources import sources_answer
from fedfair.base.text import counted, in_prose, paragraph
from fedfair.data.rows import POOLED
from fedfair.report.answers.answer import Answer, Figure
from fedfair.report.sentences import noisy
from fedfair.report.sentences.follow_up import lost_sentence, unfollowed_sentence
from fedfair.report.sentences.people import futility, people, summarised
from fedfair.report.sentences.usefulness import training_step, why_useless
from fedfair.report.text.hidden import is_hidden, quotable
from fedfair.report.text.words import MEASURES, measured, percent, points
from fedfair.report.view import ReportView

FEW_CASES = 50
LEADS = {"worse": "Yes.", "no worse": "None was found.", "better": "No; some are better served."}
UNKNOWN = {
    "older run": ("This run is older than that test.", "Repeat its command, which adds the test."),
    "budget": (
        "No privacy budget covers a site's own model, so only the site compares with it.",
        "",
    ),
    "no baseline": (
        "There is no model of the party's own to compare with.",
        "Decide whether so many missed cases are acceptable.",
    ),
    "kept": ("The site keeps its verdicts to itself.", "Read the site's own copy of this page."),
    "few followed": (
        "In no group were enough people followed to the horizon.",
        "Audit again at a shorter horizon, or after more follow-up.",
    ),
    "few rows": (
        "No group has enough rows to be judged.",
        "Gather more rows of the smallest groups, or merge those with their nearest.",
    ),
}


def served(view: ReportView, party: str = POOLED) -> Answer:
    """For the federation, or for one party's own page."""
    found, here = served_answer(view, party), party != POOLED
    question = f"Is any group by {view.name} worse served{' here' * here} than by training alone?"
    missed, options = _missed(view, found, here), ""
    if found.code == "cannot tell":
        off = _far_off(found, here)
        why, step, options = (
            why_useless(view) if found.reason == "guess" else (*UNKNOWN[found.reason], "")
        )
        if found.reason == "no baseline" and view.experiment.score and not view.is_evaluation:
            step = "Give each party's own scores as the baseline."
        elif found.reason == "no baseline":
            step = "Go by the model's own figures."
        if found.reason == "budget":
            step = f"Look for that comparison {view.exact_figures}."
        if found.reason == "budget" and not here:
            missed, off = noisy.missed(view), noisy.service(view)
            if uselessness(view):
                missed, step, options = why_useless(view)
        sentence, off = paragraph(why, missed), paragraph(off, lost_sentence(view, party))
        return Answer(
            question,
            found.code,
            "Cannot tell.",
            sentence,
            step,
            off,
            tone="not estimable",
            options=options,
        )
    named = summarised(found.worse or found.better, view.attribute)
    names = [people(view, each.who, here) for each in named]
    lead = LEADS[found.code]
    if found.worse:
        first, (step, options) = named[0], _step(view, names, here)
        if not here and all(e.who.attribute == POOLED != e.who.party for e in named):
            lead = f"Yes, people at {in_prose([each.who.party for each in named], 3)}, as a whole."
        said = f"Joining left {in_prose(names, 4)} worse served than training alone."
        cause = [each for each in found.miscalibrated if each.party == first.who.party]
        lost = _change_sentence(view, [first], here, found.cases_found.get(first.who))
        said = paragraph(said, lost, *(_miscalibration(each, here) for each in cause))
        off = _far_off(found, here, told=cause)
    else:
        first = found.least_sure or named[0]
        by = in_prose(list(dict.fromkeys(MEASURES[each.measure] for each in named)))
        gained = f"By {by}, joining serves {in_prose(names, 4)} better than training alone."
        ruled_out = _ruled_out(view, first, here, bool(found.unjudged))
        said = paragraph("No group is clearly worse served.", gained * bool(names), ruled_out)
        step = "Decide whether so many missed cases are acceptable."
        if first.low < 0:
            loss = measured(first.measure, -first.low, True)
            size = f" of up to {loss}" * (not is_hidden(first.low))
            step = f"Decide whether a loss{size} would matter. {_few_cases(view, first)}".strip()
        if doubted := found.in_doubt[:3]:
            lead, step = _in_doubt(doubted, here)
        off = _far_off(found, here, told=doubted)
    withheld = not (view.at_site or view.experiment.mode.offers("pooled rows"))
    few = "Too few rows to be judged" + ", or withheld" * withheld
    censored = bool(view.experiment.data.time)
    unfollowed = unfollowed_sentence(found.unjudged, withheld) * censored
    detail = paragraph(
        lost_sentence(view, party),
        _everyone(view, found, party),
        off,
        futility(found.futile, here, view.model),
        f"{few}: {in_prose(found.unjudged)}." * bool(found.unjudged and not censored),
        f"{counted(len(found.silent), 'site keeps its', 'sites keep their')} own verdicts, so only "
        "the total speaks for those people." * bool(found.silent),
        "" if view.schema.classes else NET_BENEFIT,
    )
    return Answer(
        question,
        found.code,
        lead,
        paragraph(said, unfollowed, missed),
        step,
        detail,
        _figure(view, first if found.worse else _headline(found), here),
        found.code * (found.code != "no worse"),
        options,
        [people(view, each.who, here, brief=True) for each in named],
    )


NET_BENEFIT = (
    "Net benefit is the cases found, less a penalty for each false alarm that grows with the "
    "threshold. "
    "The Brier score is the mean squared error of the risks, so lower is better."
)


def _few_cases(view: ReportView, least_sure: Change) -> str:
    """A wide bound says little about the model, and much about the group's size."""
    cases, counts_people = least_sure.cases, not view.experiment.data.weighing_columns
    if view.schema.classes or not (counts_people and quotable(cases) and 0 < cases < FEW_CASES):
        return ""
    return f"That bound rests on only {counted(round(cases), 'case')}."


def _in_doubt(parties: list[Miscalibration], here: bool) -> tuple[str, str]:
    """The lead and the next step, where no loss is clear but some parties should look first."""
    names = in_prose([each.party for each in parties])
    anywhere = here or any(each.party == POOLED for each in parties)
    step = paragraph(
        f"Correct the model's risks before using it{f' at {names}' * (not anywhere)}.",
        *(_miscalibration(each, here) for each in parties),
        "Those people are possibly worse served than alone, though the loss could be chance among "
        "so many comparisons.",
    )
    return f"Not clearly, but check {'the risks' if anywhere else names}.", step


def _moved(change: Change) -> str:
    name = MEASURES[change.measure]
    if not quotable(change.before):  # only the difference was sent, or may be shown
        way = "better" if change.benefit > 0 else "worse"
        size = f" by {measured(change.measure, abs(change.benefit), True)}"
        return f"{name} is {way}{size * (not is_hidden(change.benefit))}"
    before = measured(change.measure, change.before, unit=change.measure == "accuracy")
    return f"{name} goes from {before} to {measured(change.measure, change.after)}"


def _change_sentence(
    view: ReportView, changes: list[Change], here: bool, cases: Change | None
) -> str:
    """How one subgroup's measures moved, with its cases found if those are known."""
    said = f"For {people(view, changes[0].who, here)}, {', and '.join(map(_moved, changes))}"
    if cases and cases.cases > 0 and quotable(cases.before, cases.cases):
        theirs = f"their {counted(round(cases.cases), 'case')}"
        if view.experiment.data.weighing_columns:
            after, before = (f"{each / cases.cases:.0%}" for each in (cases.after, cases.before))
            said += f". By weight, the model finds {after} of their cases, against {before} alone"
        elif round(cases.before) or round(cases.after):
            said += f". The model finds {cases.after:,.0f} of {theirs}"
            said += f", against {cases.before:,.0f} alone"
        else:
            said += f". Neither model finds any of {theirs}"
    return f"{said}."


def _ruled_out(view: ReportView, least_sure: Change, here: bool, some_unjudged: bool) -> str:
    """The federation's bound is of each group as a whole, and not of its part at one party."""
    name = MEASURES[least_sure.measure]
    every = f"every group{' that can be judged' * some_unjudged}{', over all parties' * (not here)}"
    if least_sure.low >= 0:
        return f"Any loss of {name} is ruled out for {every}."
    loss = measured(least_sure.measure, -least_sure.low, True)
    whose = people(view, least_sure.who._replace(party=POOLED), False)
    if is_hidden(least_sure.low):
        return f"A loss of {name} is least surely ruled out for {whose}."
    return f"A loss of {name} above {loss} is ruled out for {every}; {whose} set that bound."


def _missed(view: ReportView, found: ServedAnswer, here: bool) -> str:
    """A fact, and no verdict: a group at lower risk has more of its cases below a threshold."""
    if len(found.missed) < 2:
        return ""
    (most, high), (least, low) = found.missed[0], found.missed[-1]
    first, last = (people(view, Subgroup(POOLED, view.attribute, g), False) for g in (most, least))
    model = "The model" if here or len(view.parties) == 1 else "Over all parties, the model"
    if is_hidden(high, low):
        return f"{model} misses the largest share of the cases among {first}." * (high > low)
    return f"{model} misses {high:.0%} of the cases among {first}, and {low:.0%} among {last}."


def _far_off(found: ServedAnswer, here: bool, told: Container[Miscalibration] = ()) -> str:
    """The parties whose risks are furthest off, but for any that the answer has `told` of."""
    rest = (each for each in found.miscalibrated[:3] if each not in told)
    return paragraph(*(_miscalibration(each, here) for each in rest))


def _miscalibration(found: Miscalibration, here: bool) -> str:
    where = "Here" if here else "Over all parties" if found.party == POOLED else f"At {found.party}"
    way, rate = "overstates" if found.excess > 0 else "understates", found.outcome_rate
    recorded = f", where {percent(rate)} have the outcome" * quotable(rate)
    return f"{where} the model {way} risk by {points(abs(found.excess))} points{recorded}."


def _headline(found: ServedAnswer) -> Change | None:
    return next((e for e in found.everyone.values() if isfinite(e.benefit)), None)


def _figure(view: ReportView, change: Change | None, here: bool) -> Figure:
    if change is None or is_hidden(change.benefit):
        return Figure()
    sign, way = (1, "better") if change.benefit >= 0 else (-1, "worse")
    ends = sorted([sign * change.low, sign * change.high])
    low, high = (measured(change.measure, end, True, unit=False) for end in ends)
    whose = people(view, change.who, here)
    return Figure(
        f"{measured(change.measure, abs(change.benefit), True)} {way}",
        f"in {MEASURES[change.measure]} than alone, for {whose} (95% interval {low} to {high})",
    )


def _everyone(view: ReportView, found: ServedAnswer, party: str) -> str:
    known = (e for e in found.everyone.values() if e.measure != "cases_found")
    changes = [each for each in known if isfinite(each.benefit)]
    cases = found.everyone.get("cases_found")
    sentences = [_change_sentence(view, changes, party != POOLED, cases)] if changes else []
    partial = "Those figures are of the parties that have a model of their own."
    return paragraph(*sentences, partial * (party == POOLED and view.has_unlabelled))


def _step(view: ReportView, worse_served: list[str], here: bool) -> tuple[str, str]:
    if unconverged(view):
        return training_step(view)
    whom = worse_served[0] if len(worse_served) == 1 else "those whom it serves worse"
    step = f"Do not use the shared model as it is for {whom}."
    if not here and (names := sources_answer(view).names):
        step += (
            f" First have {in_prose(names, 3)} check the records, which differ from the others'."
        )
    return step, ""
