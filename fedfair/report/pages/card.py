"""The model card: two or three pages that a board can file."""

import re
from typing import Any

import pandas as pd

from fedfair.answers.gap import gap_answer
from fedfair.base.table_rows import Row, on_metric
from fedfair.base.text import counted, in_prose, paragraph
from fedfair.data.rows import POOLED
from fedfair.report.answers.together import answers
from fedfair.report.disclosure.handout import handouts
from fedfair.report.sentences import noisy
from fedfair.report.sentences.follow_up import lost_sentence
from fedfair.report.sentences.gaps import cuts_sentence, ends_sentence
from fedfair.report.sentences.shortfalls import unjudged
from fedfair.report.sentences.usefulness import convergence_notice
from fedfair.report.tables.display_table import Sheet
from fedfair.report.tables.groups import interval
from fedfair.report.text import words
from fedfair.report.text.hidden import is_hidden, or_withheld, quotable
from fedfair.report.view import Focus, clear_verdicts

MOST_ATTRIBUTES, MOST_GROUPS, MOST_LINES = 3, 14, 4  # which keep it to three pages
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


def card(exact: list[Focus]) -> dict[str, Any]:
    """What the template needs. A card is published, so it gives away no small count."""
    questions = handouts(exact, published=True)
    first, shown = questions[0], questions[:MOST_ATTRIBUTES]
    return {
        "findings": [(focus, _particulars(focus), answers(focus)) for focus in shown],
        "sites": _sites(first),
        "model": _model(first),
        "groups": _groups(shown),
        "gaps": _gaps(shown),
        "left_out": _left_out(questions),
        "mitigation": _mitigation(first),
        "privacy": _privacy(first),
        "unconverged": convergence_notice(first),
    }


def _sites(focus: Focus) -> str:
    everyone, data = focus.level(), focus.result.experiment.data
    rows, rate = everyone["rows"], everyone["outcome_rate"]
    sizes = focus.levels().reindex(index=focus.parties, columns=["rows"])["rows"]
    named = [name + f" ({size:,.0f})" * bool(size > 0) for name, size in sizes.items()]
    tested, about = ", with the rows tested" * (not focus.noisy), "about " * focus.noisy
    whole = "By weight" if data.weighing_columns else "Of those"
    return paragraph(
        f"{counted(len(named), 'party', 'parties')}{tested}: {in_prose(named, 20)}.",
        f"That is {about}{rows:,.0f} rows in all." * bool(pd.notna(rows)),
        f"{whole}, {about}{words.percent(rate)} have the outcome." * quotable(rate),
        *(f"Only rows with {name} in {span} were read." for name, span in data.period.items()),
    )


def _model(focus: Focus) -> str:
    experiment, schema = focus.result.experiment, focus.schema
    if experiment.score:
        return paragraph(focus.subject, focus.task)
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
        "images" if schema.images else in_prose((focus.word(c.name) for c in schema.columns), 25)
    )
    whole = split.train + split.validation + split.test
    held = (
        f"the rows that {split.by} marks"
        if split.by
        else f"{split.test / whole:.0%} of each party's rows"
    )
    updated = focus.result.manifest["strategies"][focus.model].get("changes_risks")
    trainer, rounds = "fedavg" if updated else focus.model, counted(experiment.rounds, "round")
    return paragraph(
        f"{kind}, trained by {trainer} for {rounds} on {inputs}.",
        f"Each party then corrects its risks, by {focus.model}." * bool(updated),
        (
            f"{'It' if experiment.seeds == 1 else f'Each of {experiment.seeds} seeds'} was tested "
            f"on {held}, which it did not train on."
        ),
        focus.task,
        _cuts(focus),
    )


def _cuts(focus: Focus) -> str:
    cuts = focus.by_party("metrics").reindex(columns=["party", "threshold"])
    if (by_party := cuts.groupby("party")["threshold"].mean().dropna()).empty:
        return ""
    ends = dict.fromkeys(map(words.percent, (by_party.min(), by_party.max())))
    return f"The cut is a risk of {' to '.join(ends)}{', by party' * (len(ends) > 1)}."


def _with_interval(focus: Focus, row: Row, name: str) -> str:
    if not quotable(value := row[name]):
        return words.points(value)
    ends = (words.points(row[f"{name}_{end}"]) for end in ("low", "high"))
    drowned = focus.drowns(row[f"{name}_low"], row[f"{name}_high"])
    return f"{words.MISSING if drowned else words.points(value)}\n{' to '.join(ends)}"


def _groups(questions: list[Focus]) -> Sheet:
    figures = {"accuracy": "Accuracy"} if questions[0].schema.classes else FIGURES
    rows = {"Everyone": questions[0].level()}
    for focus in questions:
        groups, most = focus.rows("groups"), max(MOST_GROUPS // len(questions), 2)
        largest = sorted(groups, key=lambda row: -row.rows)[:most]
        rows |= {f"{focus.name}: {row.group}": row for row in groups if row in largest}
    more = sum(len(focus.table("groups", party=POOLED)) for focus in questions) + 1 - len(rows)
    return Sheet(
        "card-groups",
        "Performance by group",
        paragraph(
            "In percent, with 95% intervals.",
            "With the noise, the groups need not average to everyone." * questions[0].noisy,
            "Calibration is the mean predicted risk less the recorded rate."
            * ("calibration" in figures),
            f"The report has {counted(more, 'smaller group')} too." * (more > 0),
        ),
        ["Group", "Rows", *figures.values()],
        [
            [
                name,
                words.MISSING if pd.isna(row["rows"]) else f"{row['rows']:,.0f}",
                *(_with_interval(questions[0], row, each) for each in figures),
            ]
            for name, row in rows.items()
        ],
    )


def _notable(focus: Focus) -> list[str]:
    """The usual gaps, and any other of which there is a finding."""
    rows = focus.table("verdicts", party=POOLED, metric=None)
    found = rows["verdict"] == "worse" if focus.paired else rows["joined_low"] > 0
    named = focus.metric, *GAPS, *rows.loc[found, "metric"]
    return [gap for gap in dict.fromkeys(named) if gap in focus.gaps]


def _particulars(focus: Focus) -> str:
    """What the answer's own sentence leaves to its detail."""
    own, overall = focus.by_party("verdicts"), focus.overall()
    found = own[clear_verdicts(own) == "worse"] if focus.paired else own[own["joined_low"] > 0]
    how, answer = "clearly widened" if focus.paired else "is beyond noise", gap_answer(focus)
    return paragraph(
        noisy.ends_sentence(focus, answer)
        if focus.noisy
        else ends_sentence(focus, answer.ends, focus.paired),
        f"The gap {how} at {in_prose(found['party'], 8)}." * (len(own) > 1 and len(found) > 0),
        cuts_sentence(focus, POOLED, overall.verdict) if focus.paired else "",
    )


def _gaps(questions: list[Focus]) -> Sheet:
    first, rows = questions[0], []
    for focus in questions:
        for gap in _notable(focus):
            row = on_metric(focus.rows("verdicts", metric=None), gap)
            level = or_withheld(
                f"{words.points(row.joined)} ({interval(row, 'joined')})", row.joined
            )
            if focus.drowns(row["joined_low"], row["joined_high"]):
                level = interval(row, "joined")
            change = f"{words.points(row.benefit, True)} ({words.span(row.low, row.high)})"
            paired = [
                words.points(row.standalone),
                or_withheld(change, row.benefit) if pd.notna(row.benefit) else words.MISSING,
                row.verdict,
            ]
            rows.append(
                [
                    focus.name,
                    focus.titles[gap],
                    level if pd.notna(row.joined) else "not estimable",
                    *paired * first.paired,
                ]
            )
    return Sheet(
        "card-gaps",
        "Gaps between groups",
        paragraph(
            (
                "The widest difference between two groups, over everyone's rows, in points with "
                "95% intervals."
            ),
            "A positive benefit means a narrower gap than each party's own model has."
            * first.paired,
            *(
                f"{first.titles[gap]}: in {first.meanings[gap]}."
                for gap in GAPS[:2]
                if gap in first.gaps
            ),
        ),
        ["By", "Measure", "Gap", *["Alone", "Benefit", "Verdict"] * first.paired],
        rows,
        text_columns=2,
    )


def _left_out(questions: list[Focus]) -> list[str]:
    first, lines = questions[0], list[str]()
    notes = [
        # With the total and the groups that are shown, this count would give the others' size.
        re.sub(r"(?<=is unknown in )[\d,]+ rows?", "some rows", each)
        for each in first.result.manifest.get("notes", ())
        if re.search("[Ll]eft out|form no group|Cells are missing", each)
    ]
    for focus in questions[:MOST_ATTRIBUTES]:
        lines += filter(None, [lost_sentence(focus)])
        (attribute,) = (each for each in focus.schema.attributes if each.name == focus.attribute)
        if absent := [
            g for g in attribute.groups if g not in {*focus.table("groups", party=POOLED)["group"]}
        ]:
            lines.append(f"Too few rows for any figure by {focus.name}: {in_prose(absent, 8)}.")
        if len(parties := unjudged(focus)) > MOST_LINES // 2:
            own = focus.by_party("verdicts")
            parties = [
                f"{in_prose(own.loc[own['joined'].isna(), 'party'], 8)}. The report says what each "
                "needs."
            ]
        lines += [f"No verdict by {focus.name}: {each}" for each in parties]
    if rest := [focus.name for focus in questions[MOST_ATTRIBUTES:]]:
        lines.append(f"Audited, but only in the report: {in_prose(rest)}.")
    more = f"The report lists {len(notes) - MOST_LINES} more such decisions." * (
        len(notes) > MOST_LINES
    )
    return [*lines, *notes[:MOST_LINES], *filter(None, [more])] or [
        "No row, group or party was left out of the leading gap."
    ]


def _mitigation(focus: Focus) -> str:
    about = focus.result.manifest["strategies"][focus.model]
    groups = "It needs each person's group to predict." * about["uses_offsets"]
    costs = f"It costs: {words.lowered(about['costs'])}"
    if about.get("changes_risks"):
        return paragraph(f"This model is {focus.model}. {about['does']}", groups, costs)
    if not (aimed := focus.aimed(focus.model)):
        return "This card is of a model with no mitigation that fedfair knows of."
    others = [m for m in focus.shortlist if m not in focus.baselines and not focus.aimed(m)]
    now, before = (focus.level(model=m) for m in (focus.model, next(iter(others), focus.model)))
    gap = words.quoted_gap(now[focus.metric], focus.verdict()["noise_floor"])
    changes = (
        f"{words.points(before[focus.metric])} points to {gap}",
        f"{words.points(before['accuracy'])} to {words.points(now['accuracy'])}",
    )
    return paragraph(
        (
            f"This model is {focus.model}, aimed at {in_prose(map(focus.word, aimed))}. "
            f"{about['does']}"
        ),
        "Against {}, it takes the gap from {}, and accuracy from {} percent.".format(
            others[0], *changes
        )
        if others and not is_hidden(now[focus.metric], now["accuracy"])
        else "",
        groups,
        costs,
    )


def _privacy(focus: Focus) -> str:
    mode = focus.experiment.mode
    if "run_id" not in focus.result.manifest and not focus.is_app:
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
