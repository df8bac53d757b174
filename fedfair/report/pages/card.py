"""The model card: a few sheets that a board can print, complete by hand and file.

Its answers, its tables of gaps, its opening cautions and its limits are the report's own, from the
same functions and templates. It differs from the report only in withholding small counts.
"""

import re
from typing import Any

import pandas as pd

from fedfair.base.table_rows import Row
from fedfair.base.text import counted, in_prose, paragraph
from fedfair.data.rows import POOLED
from fedfair.report.answers.together import answers
from fedfair.report.disclosure.handout import handouts
from fedfair.report.pages.thresholds import audited_thresholds
from fedfair.report.sentences.follow_up import lost_sentence
from fedfair.report.sentences.shortfalls import unjudged
from fedfair.report.sentences.usefulness import convergence_notice
from fedfair.report.tables.display_table import DisplayTable
from fedfair.report.tables.gaps import federation_gaps
from fedfair.report.tables.groups import interval
from fedfair.report.text import words
from fedfair.report.text.hidden import is_hidden, quotable
from fedfair.report.view import ReportView, clear_verdicts

MOST_ATTRIBUTES, MOST_GROUPS, MOST_LINES = 3, 14, 4  # which keep it to a few sheets
FIGURES = {
    "outcome_rate": "Recorded outcome",
    "selection_rate": "Predicted positive",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "auroc": "AUROC",
    "calibration": "Calibration",
}
GAPS = ("dp_gap", "eo_gap", "ppv_gap", "auroc_gap", "calibration_gap")


def card(exact: list[ReportView]) -> dict[str, Any]:
    """What the template needs. A card is published, so it gives away no small count."""
    views = handouts(exact, published=True)
    first, shown = views[0], views[:MOST_ATTRIBUTES]
    return {
        "findings": [(view, answers(view), _where(view)) for view in shown],
        "sites": _sites(first),
        "model": _model(first),
        "groups": _groups(shown),
        "gaps": [_gaps(view) for view in shown],
        "left_out": _left_out(views),
        "mitigation": _mitigation(first),
        "privacy": _privacy(first),
        "unconverged": convergence_notice(first),
    }


def _sites(view: ReportView) -> str:
    everyone, data = view.level(), view.result.experiment.data
    rows, rate = everyone["rows"], everyone["outcome_rate"]
    sizes = view.levels().reindex(index=view.parties, columns=["rows"])["rows"]
    named = [name + f" ({size:,.0f})" * bool(size > 0) for name, size in sizes.items()]
    tested, about = ", with the rows tested" * bool((sizes > 0).any()), "about " * view.noisy
    whole = "By weight" if data.weighing_columns else "Of those"
    return paragraph(
        f"{counted(len(named), 'party', 'parties')}{tested}: {in_prose(named, 20)}.",
        f"That is {about}{rows:,.0f} rows in all." * bool(pd.notna(rows)),
        f"{whole}, {about}{words.percent(rate)} have the outcome." * quotable(rate),
    )


def _model(view: ReportView) -> str:
    experiment, schema = view.result.experiment, view.schema
    if experiment.score:
        return paragraph(view.subject, view.task)
    settings, split = experiment.model, experiment.split
    kind = (
        "A small convolutional network"
        if schema.pixels
        else f"A network with {settings.hidden} hidden units"
    )
    kind = (
        f"The network {settings.factory}"
        if settings.factory
        else "Logistic regression"
        if settings.kind == "logistic"
        else kind
    )
    inputs = (
        "images" if schema.images else in_prose((view.word(c.name) for c in schema.columns), 25)
    )
    whole = split.train + split.validation + split.test
    held = (
        f"the rows that {split.by} marks"
        if split.by
        else f"{split.test / whole:.0%} of each party's rows"
    )
    updated = view.result.manifest["strategies"][view.model].get("changes_risks")
    trainer, rounds = "fedavg" if updated else view.model, counted(experiment.rounds, "round")
    return paragraph(
        f"{kind}, trained by {trainer} for {rounds} on {inputs}.",
        f"Each party then corrects its risks, by {view.model}." * bool(updated),
        (
            f"{'It' if experiment.seeds == 1 else f'Each of {experiment.seeds} seeds'} was tested "
            f"on {held}, which it did not train on."
        ),
        view.task,
        audited_thresholds(view, view.model)[POOLED].sentence,
    )


def _with_interval(view: ReportView, row: Row, name: str) -> str:
    if not quotable(value := row[name]):
        return words.points(value)
    ends = (words.points(row[f"{name}_{end}"]) for end in ("low", "high"))
    drowned = view.drowns(row[f"{name}_low"], row[f"{name}_high"])
    return f"{words.MISSING if drowned else words.points(value)}\n{' to '.join(ends)}"


def _groups(views: list[ReportView]) -> DisplayTable:
    figures = {"accuracy": "Accuracy"} if views[0].schema.classes else FIGURES
    rows = {"Everyone": views[0].level()}
    for view in views:
        groups, most = view.rows("groups"), max(MOST_GROUPS // len(views), 2)
        largest = sorted(groups, key=lambda row: -row.rows)[:most]
        rows |= {f"{view.name}: {row.group}": row for row in groups if row in largest}
    more = sum(len(view.table("groups", party=POOLED)) for view in views) + 1 - len(rows)
    return DisplayTable(
        "card-groups",
        "Performance by group",
        paragraph(
            "In percent, with 95% intervals.",
            "With the noise, the groups need not average to everyone." * views[0].noisy,
            "Calibration is the mean predicted risk less the recorded rate."
            * ("calibration" in figures),
            f"The report has {counted(more, 'smaller group')} too." * (more > 0),
        ),
        ["Group", "Rows", *figures.values()],
        [
            [
                name,
                words.MISSING if pd.isna(row["rows"]) else f"{row['rows']:,.0f}",
                *(_with_interval(views[0], row, each) for each in figures),
            ]
            for name, row in rows.items()
        ],
    )


def _notable(view: ReportView) -> list[str]:
    """The usual gaps, and any other of which there is a finding."""
    rows = view.table("verdicts", party=POOLED, metric=None)
    found = rows["verdict"] == "worse" if view.paired else rows["joined_low"] > 0
    named = view.metric, *GAPS, *rows.loc[found, "metric"]
    return [gap for gap in dict.fromkeys(named) if gap in view.gaps]


def _where(view: ReportView) -> str:
    """Names the parties that the answer on the gap only counts. The report has a table of them."""
    own = view.by_party("verdicts")
    found = own[clear_verdicts(own) == "worse"] if view.paired else own[own["joined_low"] > 0]
    how = "clearly widened" if view.paired else "is beyond noise"
    return f"The gap {how} at {in_prose(found['party'], 8)}." * (len(own) > 1 and len(found) > 0)


def _gaps(view: ReportView) -> DisplayTable:
    """The report's own table, with fewer rows, and with the interval of each gap itself."""
    notable = _notable(view)
    rows = [row for row in view.rows("verdicts", metric=None) if row.metric in notable]
    table = federation_gaps(view, rows)
    if not view.paired:
        return table
    ends = {view.titles[row.metric]: interval(row, "joined") for row in rows}
    at = table.header.index("Joined") + 1
    return table._replace(
        header=[*table.header[:at], "Joined, 95% interval", *table.header[at:]],
        rows=[[*row[:at], ends[row[0]], *row[at:]] for row in table.rows],
    )


def _left_out(views: list[ReportView]) -> list[str]:
    first, lines = views[0], list[str]()
    notes = [
        # With the total and the groups that are shown, this count would give the others' size.
        re.sub(r"(?<=is unknown in )[\d,]+ rows?", "some rows", each)
        for each in first.result.manifest.get("notes", ())
        if re.search("[Ll]eft out|form no group|Cells are missing", each)
    ]
    for view in views[:MOST_ATTRIBUTES]:
        lines += filter(None, [lost_sentence(view)])
        (attribute,) = (each for each in view.schema.attributes if each.name == view.attribute)
        if absent := [
            g for g in attribute.groups if g not in {*view.table("groups", party=POOLED)["group"]}
        ]:
            lines.append(f"Too few rows for any figure by {view.name}: {in_prose(absent, 8)}.")
        if len(parties := unjudged(view)) > MOST_LINES // 2:
            own = view.by_party("verdicts")
            parties = [
                f"{in_prose(own.loc[own['joined'].isna(), 'party'], 8)}. The report says what each "
                "needs."
            ]
        lines += [f"No verdict by {view.name}: {each}" for each in parties]
    if rest := [view.name for view in views[MOST_ATTRIBUTES:]]:
        lines.append(f"Audited, but only in the report: {in_prose(rest)}.")
    more = f"The report lists {len(notes) - MOST_LINES} more such decisions." * (
        len(notes) > MOST_LINES
    )
    return [*lines, *notes[:MOST_LINES], *filter(None, [more])] or [
        "No row, group or party was left out of the leading gap."
    ]


def _mitigation(view: ReportView) -> str:
    about = view.result.manifest["strategies"][view.model]
    groups = "It needs each person's group to predict." * about["uses_offsets"]
    costs = f"It costs: {words.lowered(about['costs'])}"
    if about.get("changes_risks"):
        return paragraph(f"This model is {view.model}. {about['does']}", groups, costs)
    if not (aimed := view.aimed(view.model)):
        return "This card is of a model with no mitigation that fedfair knows of."
    others = [m for m in view.shortlist if m not in view.baselines and not view.aimed(m)]
    now, before = (view.level(model=m) for m in (view.model, next(iter(others), view.model)))
    gap = words.quoted_gap(now[view.metric], view.verdict()["noise_floor"])
    changes = (
        f"{words.points(before[view.metric])} points to {gap}",
        f"{words.points(before['accuracy'])} to {words.points(now['accuracy'])}",
    )
    return paragraph(
        (
            f"This model is {view.model}, aimed at {in_prose(map(view.word, aimed))}. "
            f"{about['does']}"
        ),
        "Against {}, it takes the gap from {}, and accuracy from {} percent.".format(
            others[0], *changes
        )
        if others and not is_hidden(now[view.metric], now["accuracy"])
        else "",
        groups,
        costs,
    )


def _privacy(view: ReportView) -> str:
    mode = view.experiment.mode
    if "run_id" not in view.result.manifest and not view.is_app:
        rehearsed = " It rehearsed the rules of real sites." * (not mode.offers("pooled rows"))
        return (
            f"All rows were on one machine for this audit.{rehearsed} The run's folder holds no "
            "row."
        )
    formal = "No formal privacy guarantee was made."
    if mode.budget:
        formal = f"All of it had noise, for differential privacy ({mode.noise})."
    sent = f"Updates and counts reached the coordinator {mode.route}."
    return f"Rows stayed at their sites. {sent} {formal}"
