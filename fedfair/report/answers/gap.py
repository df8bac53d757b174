"""In words: how did joining change the gap between groups?"""

from math import isfinite

from fedfair.analyses.joining.verdicts import KEPT
from fedfair.answers.fitness import unconverged
from fedfair.answers.gap import GapAnswer, gap_answer
from fedfair.base.table_rows import Row
from fedfair.base.text import in_prose, paragraph
from fedfair.data.rows import POOLED
from fedfair.report.answers.answer import Answer, Figure
from fedfair.report.sentences import gaps, noisy, unpaired
from fedfair.report.sentences.shortfalls import more_rows
from fedfair.report.sentences.usefulness import accuracy_caveat, training_step, why_useless
from fedfair.report.text.hidden import is_hidden
from fedfair.report.text.words import lowered, percent, points
from fedfair.report.view import ReportView

LEADS = {
    "within parties": "Wider within parties.",
    "at some parties": "Wider at some parties.",
}
DOUBTS = {
    "noise": "which is within noise",
    "many comparisons": "which chance could explain, given how many gaps were compared",
    "only this threshold": "but it moves so at neither neighbouring threshold",
}
SMALL_GAP = 0.1  # where noise leaves room for a wider one, the audit cannot tell
JUSTIFIED = "Ask whether the recorded outcomes justify the gap."


def gap(view: ReportView, party: str = POOLED) -> Answer:
    """For the federation, or for one party's own page."""
    found, here = gap_answer(view, party), " here" * (party != POOLED)
    if not view.is_paired(party) and (view.experiment.score or view.noisy):
        question = f"Is there a gap by {view.name}{here}?"
        detail = unpaired.detail(view, found, party)
    else:
        question = f"How did joining change the gap by {view.name}{here}?"
        detail = _detail(view, found, party)
    if found.reason == "no baseline":
        size = Figure() if view.noisy and not found.exists else _size(found)
        return Answer(question, found.code, *_level(view, found, party), detail, size)
    if found.reason == "groups without baseline":
        why = "The parties with a model of their own do not hold two groups to compare."
        said = paragraph(why, gaps.ends_sentence(view, found.ends))
        step = "Go by the gap of the shared model itself."
        return Answer(question, found.code, "Cannot tell.", said, step, tone="not estimable")
    if found.code == "cannot tell":
        why = f"The gap cannot be estimated: {found.verdict.reason}."
        why, step, options = (
            why_useless(view) if found.reason == "useless" else (why, more_rows(view, party), "")
        )
        step = "Ask the site what its own page says." if found.verdict.reason == KEPT else step
        unknown = question, found.code, "Cannot tell.", why, step, detail
        return Answer(*unknown, tone="not estimable", options=options)
    row = found.parties[0] if found.reason == "at some parties" else found.verdict
    about = f"at {row.party}" if row is not found.verdict else "than when training alone"
    step, options = _step(view, found)
    # Only someone who asked for parity is told that a gap is good or bad.
    tone = {"wider": "worse", "narrower": "better"}.get(found.code, "") * view.wants_parity
    return Answer(
        question,
        found.code,
        LEADS.get(found.reason, f"{found.code.capitalize()}."),
        paragraph(_sentence(view, found), _recorded(view, found), _despite(view, found)),
        step,
        detail,
        Figure()
        if found.code == "reversed" or found.reason == "within parties"
        else Figure.of_change(row, about),
        tone * (not (found.code == "narrower" and (found.wider or found.losses))),
        options,
        [each.party for each in found.parties] * (found.reason == "at some parties"),
    )


def _sentence(view: ReportView, found: GapAnswer) -> str:
    row = found.verdict
    gap = f"gap between groups in {gaps.set_off(view.meanings[view.metric])}"
    moved = f"from {points(row['standalone'])} points alone to {points(row['joined'])}"
    if is_hidden(row["joined"]):
        by = (
            "an amount that is withheld"
            if is_hidden(row.benefit)
            else f"{points(abs(row.benefit))} points"
        )
        moved = f"{'up' if row.benefit < 0 else 'down'} by {by}"
    if found.code == "reversed":
        assert found.ends and found.ends_alone
        figure, (was, now) = found.ends.figure, (found.ends_alone, found.ends)
        sides = (
            f"{percent(e.highest[figure])} for {e.highest.group} and {percent(e.lowest[figure])} "
            f"for {e.lowest.group}"
            for e in (was, now)
        )
        name = view.figures[view.metric][figure][0]
        if is_hidden(now.lowest[figure], now.highest[figure]):
            sides = (f"higher for {each.highest.group}" for each in (was, now))
        return "The gap has changed sides. Alone, {} is {}; joined, it is {}.".format(name, *sides)
    if found.reason == "at some parties":
        whole = f"Over everyone's rows it went {moved}." * isfinite(row["benefit"])
        names = in_prose([each.party for each in found.parties], 4)
        return paragraph(f"The {gap} widened at {names}.", whole)
    if found.reason in ("within parties", "not within parties"):
        within = gaps.within_sentence(view, found.within)
        return f"Over everyone's rows, the {gap} went {moved}. But w{within[1:]}"
    if found.code == "unclear":
        within = gaps.within_sentence(view, found.within) * _tells_within(found)
        return paragraph(f"The {gap} went {moved}, {DOUBTS[found.reason]}.", within)
    moved = moved.removeprefix("up ").removeprefix("down ")
    return f"The {gap} {'widened' if found.code == 'wider' else 'narrowed'} {moved}."


def _tells_within(found: GapAnswer) -> bool:
    """Whether the change within parties is news, and so is not left to the detail."""
    clear = found.within is not None and found.within.verdict != "unclear"
    return found.reason in ("within parties", "not within parties") or (
        clear and found.code == "unclear"
    )


def _recorded(view: ReportView, found: GapAnswer) -> str:
    """A wider gap can be a better model of a real difference."""
    recorded = gaps.recorded_gap(view, found)
    return f"The recorded outcomes differ by {points(recorded)} points." * isfinite(recorded)


def _despite(view: ReportView, found: GapAnswer) -> str:
    """Keeps a calm answer on one gap from hiding a change in another."""
    if found.code != "wider" and found.wider:
        return f"Joining widened {named_gaps(view, found.wider)}."
    if found.code == "narrower" and found.losses:
        fell = found.losses[0]
        return f"But {lowered(view.titles[fell.metric])} fell by {points(-fell.benefit)} points."
    both = found.code == "wider" and found.narrower
    return f"Joining narrowed {named_gaps(view, found.narrower)}." * bool(both)


def named_gaps(view: ReportView, rows: list[Row]) -> str:
    """The gaps in those rows of verdicts, as in "the PPV gap and the AUROC gap"."""
    return in_prose([f"the {lowered(view.titles[each.metric])}" for each in rows], 2)


def _step(view: ReportView, found: GapAnswer) -> tuple[str, str]:
    row = found.verdict
    if unconverged(view):
        return training_step(view)
    if not view.wants_parity:
        return "Go by whom the model serves: where risks differ, a gap is no harm by itself.", ""
    if found.code in ("wider", "reversed"):
        return f"{JUSTIFIED} If not, apply a remedy before use.", ""
    if found.wider:
        return "Decide which kind of gap matters for this use, since they disagree.", ""
    if found.code == "narrower":
        kept = "Weigh the narrower gap against the errors." * bool(found.losses)
        return kept or "Decide whether the gap that is left is acceptable.", ""
    if found.reason in ("only this threshold", "not within parties"):
        return "Do not count on this change.", ""
    unseen = f"a change under about {points(row.detectable)} points"
    return f"Gather more rows if {unseen if row.detectable < 1 else 'any change'} would matter.", ""


def _detail(view: ReportView, found: GapAnswer, party: str) -> str:
    row, rows = found.verdict, view.rows("verdicts", party, metric=None)
    lacking = "a baseline" if view.experiment.score else "labels"
    some = party == POOLED and view.has_unlabelled
    own = paragraph(
        f"The figures are of the parties with {lacking}." * some,
        gaps.noise_sentence(row),
        gaps.unequal_shares(view, party),
        gaps.ends_sentence(view, found.ends),
        # The gap within parties is near the gap itself, so it is withheld along with that.
        gaps.within_sentence(view, found.within)
        * (not (_tells_within(found) or is_hidden(row["joined"]))),
        gaps.cuts_sentence(view, party, row.verdict),
    )
    if party != POOLED:
        return own
    return paragraph(
        own,
        gaps.parties_sentence(view),
        gaps.quality_sentences(rows),
        gaps.auroc_within_parties(view, rows),
        accuracy_caveat(view) * (found.reason != "useless" and not some),
    )


def _level(view: ReportView, found: GapAnswer, party: str) -> tuple[str, str, str]:
    """The lead, the sentence and the step, where there is no baseline."""
    meaning, row = view.meanings[view.metric], found.verdict
    if found.exists:
        step = f"{JUSTIFIED} If not, apply a remedy before use." if view.wants_parity else JUSTIFIED
        recorded = "" if view.noisy else _recorded(view, found)
        return "Yes.", paragraph(f"The groups differ in {meaning}.", recorded), step
    if view.noisy and row["joined_high"] > SMALL_GAP:
        return noisy.open_gap(view, found, party)
    others = unpaired.other_levels(view, view.rows("verdicts", party, metric=None))
    but = f", but not {named_gaps(view, others)}" * bool(others)
    size = f" of up to {points(row.joined_high)} points" * (not is_hidden(row.joined_high))
    step = f"Gather more rows if a gap{size} would matter."
    return "Unclear.", f"Noise could explain the gap in {meaning}{but}.", step


def _size(found: GapAnswer) -> Figure:
    return Figure.of_level(found.verdict, "between the groups furthest apart")
