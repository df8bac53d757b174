"""Sentences on figures that carry a budget's noise. None goes without its interval."""

from math import isfinite

from fedfair.answers.gap import GapAnswer
from fedfair.answers.served import FAR_OFF, Subgroup
from fedfair.base.table_rows import Row
from fedfair.base.text import in_prose, paragraph
from fedfair.data.rows import POOLED
from fedfair.report.sentences.people import people
from fedfair.report.text.words import MISSING, between, lowered, points
from fedfair.report.view import DROWNED, ReportView

# Among many groups some interval misses by chance, so a finding must hold in one this much wider.
WIDER = 1.5
MOST_NAMED = 4


def quoted(row: Row, name: str, unit: str = "") -> str:
    """That figure of a row with its interval, or only the interval if the noise drowns it."""
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    if not high - low <= DROWNED:
        return between(low, high) + unit * isfinite(low)
    return f"{points(row[name])}{unit} ({between(low, high)})"


def drowned_groups(view: ReportView, figures: list[str]) -> list[str]:
    """Those of whom the noise leaves one of these figures all but unknown."""
    return [
        row.group
        for row in view.rows("groups")
        if any(view.drowns(row[f"{name}_low"], row[f"{name}_high"]) for name in figures)
    ]


def open_gap(view: ReportView, found: GapAnswer, party: str) -> tuple[str, str, str]:
    """The lead, the sentence and the step, for a gap that may be none or may be wide."""
    room = f"anything from 0 to {points(found.verdict.joined_high)} points"
    drowned = drowned_groups(view, [*view.figures[view.metric]]) * (party == POOLED)
    sentence = paragraph(
        f"With the noise, the gap in {view.meanings[view.metric]} could be {room}.",
        f"The noise drowns the counts of {in_prose(drowned, 6)}." * bool(drowned),
    )
    step = f"Do not take this for a small gap. Look for it {view.exact_figures}."
    return "Cannot tell.", sentence, step


def gap_detail(view: ReportView, found: GapAnswer, others: list[Row]) -> str:
    """The groups at the ends of the gap, and the `others` that are beyond noise."""
    clear = [f"the {lowered(view.titles[r.metric])} ({points(r.joined_low)})" for r in others]
    said = f"Other gaps that are beyond noise, with the least that each is: {in_prose(clear, 9)}."
    return paragraph(ends_sentence(view, found), said * bool(clear))


def ends_sentence(view: ReportView, found: GapAnswer) -> str:
    """The two groups that are furthest apart, if that is more than noise."""
    if not (found.ends and found.exists):
        return ""
    name, *groups = found.ends
    figure = view.figures[view.metric][name][0]
    low, high = (f"{quoted(each, name, '%')} for {each.group}" for each in groups)
    rates = [quoted(each, "outcome_rate", "%") for each in groups]
    return paragraph(
        f"{figure[0].upper()}{figure[1:]} runs from {low} to {high}.",
        "Their recorded outcomes are {} and {}.".format(*rates) * (MISSING not in rates),
    )


def missed(view: ReportView) -> str:
    """How many of each group's cases the model misses. One that may fare worst comes first."""
    name, drowned = "true_positive_rate", drowned_groups(view, ["true_positive_rate"])
    known = [r for r in view.rows("groups") if isfinite(r[name]) and r.group not in drowned]
    shares = [
        f"{1 - r[f'{name}_high']:.0%} to {1 - r[f'{name}_low']:.0%} among {_whom(view, r.group)}"
        for r in sorted(known, key=lambda row: row[f"{name}_low"])
    ]
    unknown = in_prose([_whom(view, group) for group in drowned], MOST_NAMED)
    return paragraph(
        f"Of the cases, the model misses {in_prose(shares, MOST_NAMED)}." * bool(shares),
        f"The noise hides how many cases it misses among {unknown}." * bool(drowned),
    )


def service(view: ReportView) -> str:
    """The groups in which the model clearly does harm, or clearly misstates risk."""
    benefits = net_benefits(view)
    groups, said = view.rows("groups"), []
    findings = {
        "By net benefit, the model clearly does worse than flagging nobody for": [
            group for group, row in benefits.items() if _far_end(row, "joined", "high") < 0
        ],
        f"The model overstates risk by more than {FAR_OFF * 100:g} points for": [
            row.group for row in groups if _far_end(row, "calibration", "low") > FAR_OFF
        ],
        f"The model understates risk by more than {FAR_OFF * 100:g} points for": [
            row.group for row in groups if _far_end(row, "calibration", "high") < -FAR_OFF
        ],
    }
    for finding, found in findings.items():
        names = [_whom(view, group) for group in found]
        said.append(f"{finding} {in_prose(names, MOST_NAMED)}." * bool(names))
    return paragraph(*said)


def _far_end(row: Row, name: str, end: str) -> float:
    return row[name] + WIDER * (row[f"{name}_{end}"] - row[name])


def net_benefits(view: ReportView) -> dict[str, Row]:
    """Everyone's net benefit, and then each group's."""
    rows = view.rows("served", attribute=None, measure="net_benefit")
    return {row.group: row for row in rows if row.attribute in (POOLED, view.attribute)}


def _whom(view: ReportView, group: str) -> str:
    attribute = POOLED if group == POOLED else view.attribute
    return people(view, Subgroup(POOLED, attribute, group), False)
