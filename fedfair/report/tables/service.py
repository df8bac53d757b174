"""The tables of whom a model serves, and of whose records differ."""

from math import exp, isfinite

from fedfair.answers.served import Change, Subgroup, changes, served_answer
from fedfair.answers.sources import sources_answer
from fedfair.base.text import paragraph
from fedfair.data.rows import POOLED
from fedfair.report.sentences.people import people
from fedfair.report.tables.display_table import DisplayTable
from fedfair.report.text.hidden import or_withheld
from fedfair.report.text.words import MISSING, measured, points
from fedfair.report.view import ReportView

ARROW = " \N{RIGHTWARDS ARROW} "
MOST_POSSIBLE = 5  # of the parties that are possibly worse served
MOST_PARTIES = 10  # beside those that stand out


def served(view: ReportView, party: str = POOLED) -> DisplayTable:
    """Everyone and each group, and then any pair of groups or party that may be worse served."""
    found, here = changes(view, party), party != POOLED
    usual = (
        e.who for e in found if e.who.party == party and e.who.attribute in (POOLED, view.attribute)
    )
    answer = served_answer(view, party)
    parties = [e for e in answer.possibly_worse if e.who.attribute == POOLED][:MOST_POSSIBLE]
    shown = dict.fromkeys([*usual, *(each.who for each in (*answer.worse, *parties))])
    by_subgroup: dict[Subgroup, dict[str, Change]] = {who: {} for who in shown}
    for each in found:
        by_subgroup.get(each.who, {})[each.measure] = each
    headings = (
        {"accuracy": "Accuracy"}
        if view.schema.classes
        else {"net_benefit": "Net benefit", "brier": "Brier score"}
    )
    cases, weighted = not view.schema.classes, bool(view.experiment.data.weighing_columns)

    def line(who: Subgroup, own: dict[str, Change]) -> list[str]:
        name = "Everyone" if who == (party, POOLED, POOLED) else people(view, who, here, brief=True)
        cells = [cell for measure in headings for cell in _cells(own.get(measure))]
        return [
            name,
            _verdict(list(own.values())),
            *cells,
            *[_cases(own.get("cases_found"), weighted)] * cases,
        ]

    return DisplayTable(
        "served",
        f"How each group by {view.name} is served, alone and then joined",
        paragraph(
            "Net benefit is in cases per 1,000 people. A lower Brier score is better."
            if cases
            else "Accuracy is in percent.",
            "A positive benefit is good, and has its 95% interval. Among many comparisons some "
            "intervals exclude zero by chance, and the verdict allows for that. “Possibly worse” "
            "marks a loss whose interval excludes zero, but which could be such a chance.",
        ),
        [
            "Group",
            "Verdict",
            *(c for h in headings.values() for c in (h, "Benefit")),
            *["Cases found"] * cases,
        ],
        [line(who, own) for who, own in by_subgroup.items() if view.is_paired(party)],
        text_columns=2,
    )


def _verdict(own: list[Change]) -> str:
    clear = [each.benefit for each in own if each.clear]
    if clear:
        return "worse" if min(clear) < 0 else "better"
    judged = (each for each in own if each.measure != "cases_found")
    return "possibly worse" if any(each.high < 0 for each in judged) else "unclear"


def _cells(change: Change | None) -> list[str]:
    if change is None or not isfinite(change.benefit):
        return [MISSING, MISSING]
    before, after, benefit, low, high = (
        measured(change.measure, each, unit=False) for each in change[2:7]
    )
    levels = before + ARROW + after if isfinite(change.before) else MISSING
    return [
        or_withheld(levels, change.before),
        or_withheld(f"{benefit} ({low} to {high})", change.benefit),
    ]


def _cases(change: Change | None, weighted: bool) -> str:
    if change is None or not isfinite(change.before):
        return MISSING
    found = f"{change.before:,.0f}{ARROW}{change.after:,.0f} of {change.cases:,.0f}"
    if weighted and change.cases > 0:  # whose scale may mean nothing
        found = f"{change.before / change.cases:.0%}{ARROW}{change.after / change.cases:.0%}"
    return or_withheld(found, change.before, change.cases)


def skews(view: ReportView) -> DisplayTable:
    """The source test's result: each party's most unusual group, and whether it stands out."""
    tested = sources_answer(view).tested
    return DisplayTable(
        "sources",
        f"Whose records differ, by {view.name}",
        "Each party's most unusual group, with its odds of the outcome over those of the party's "
        "other people who have the same score. “Stands out” allows for testing every party and "
        "group, and may also be for an input that is missing more often.",
        ["Party", "Stands out", "Group", "Odds ratio", "95% interval", "Elsewhere", "z"],
        [
            [
                row.party,
                "yes" if row.flagged is True else "no",
                row.group,
                f"{exp(row.skew):.2f}",
                f"{exp(row.skew_low):.2f} to {exp(row.skew_high):.2f}",
                f"{exp(row.skew_elsewhere):.2f}",
                points(row.score / 100, True),
            ]
            for at, row in enumerate(tested)
            if at < MOST_PARTIES or row.flagged is True
        ],
        text_columns=3,
    )
