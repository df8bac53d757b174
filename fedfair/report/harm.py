"""The first answer, for the federation or for one party: did joining make the model less fair?"""

import pandas as pd

from fedfair.base.text import counted, in_prose, paragraph
from fedfair.data.rows import POOLED
from fedfair.metrics.comparison import OVERALL
from fedfair.report import sentences, unpaired
from fedfair.report.answer import Answer, Figure
from fedfair.report.focus import Focus, clear_verdicts
from fedfair.report.rows import Row, on_metric
from fedfair.report.shortfalls import more_rows
from fedfair.report.usefulness import accuracy_caveat, uselessness
from fedfair.report.words import lowered, points

ELSEWHERE, COSTLY = "By another measure, yes.", "Fairer, but less accurate."
NOTABLE_LOSS = 0.01  # of accuracy or AUROC, if it is also beyond noise


def verdict_counts(verdicts: pd.DataFrame) -> dict[str, int]:
    held = clear_verdicts(verdicts)
    return {
        name: int((held == name).sum()) for name in ("worse", "better", "unclear", "not estimable")
    }


def in_short(focus: Focus, rows: list[Row]) -> Answer:
    """From one party's verdicts, or the federation's. It has no detail yet."""
    row = on_metric(rows, focus.metric)
    here = " here" * (row.party != POOLED)
    question = f"Did joining make the model less fair by {focus.name}{here}?"
    if "site" not in focus.result.manifest and (useless := uselessness(focus)):
        return Answer(
            question,
            "Cannot tell.",
            useless.why,
            useless.step,
            tone="not estimable",
            options=useless.options,
        )
    gap, lead = (
        f"the gap between groups in {focus.meanings[row.metric]}",
        sentences.LEADS[row.verdict],
    )
    if row.verdict == "not estimable":
        return Answer(
            question,
            lead,
            f"The gap cannot be estimated: {row.reason}.",
            more_rows(focus, row.party),
            tone=row.verdict,
        )
    figure, tone = (
        Figure.of_change(
            row, "than when each party trains alone" if not here else "than when it trains alone"
        ),
        row.verdict,
    )
    wider, narrower = (sentences.other_gaps(focus, rows, each) for each in ("worse", "better"))
    sentence = {
        "worse": f"Joining widened {gap}",
        "better": f"Joining narrowed {gap}",
        "unclear": f"Any change to {sentences.set_off(gap)} is within noise",
    }[tone]
    step = _step(focus, row)
    if tone == "worse" and narrower:
        sentence += f", though it narrowed {_named(focus, narrower)}"
    elif tone != "worse" and wider:
        sentence += (
            f", but {'it' if tone == 'better' else 'joining'} widened {_named(focus, wider)}"
        )
        widest = min(wider, key=lambda each: each.benefit)
        lead, tone, figure = (
            ELSEWHERE,
            "worse",
            Figure.of_change(widest, f"in the {lowered(focus.titles[widest.metric])}"),
        )
        step = "Decide which kind of gap matters for this use, since they disagree."
    elif tone == "better" and (lost := losses(rows)):
        fell = lost[0]
        sentence += (
            f", but {lowered(focus.titles[fell.metric])} fell by {points(-fell.benefit)} points"
        )
        lead, tone, step = (
            COSTLY,
            "",
            "Weigh the narrower gap against the errors before using the shared model.",
        )
    return Answer(question, lead, f"{sentence}.", step, "", figure, tone)


def losses(rows: list[Row]) -> list[Row]:
    """Of rows of verdicts, the clear falls in accuracy or AUROC."""
    overall = (row for row in rows if row.metric in OVERALL)
    return [row for row in overall if row.verdict == "worse" and row.benefit < -NOTABLE_LOSS]


def _named(focus: Focus, rows: list[Row]) -> str:
    return in_prose([f"the {lowered(focus.titles[each.metric])}" for each in rows], 2)


def _step(focus: Focus, row: Row) -> str:
    if row.verdict == "worse":
        return (
            "Ask whether the recorded outcomes justify the gap. If not, apply a remedy before use."
        )
    if row.verdict == "unclear":
        unseen = (
            f"a change under about {points(row.detectable)} points"
            if row.detectable < 1
            else "any change"
        )
        return f"Gather more rows if {unseen} would matter."
    return "Decide whether the gap that is left is acceptable."


def harm(focus: Focus) -> Answer:
    if not focus.paired:
        return gap_alone(focus, POOLED)
    everyone, groups = focus.rows("verdicts", metric=None), focus.rows("groups")
    answer, overall = in_short(focus, everyone), on_metric(everyone, focus.metric)
    own = focus.by_party("verdicts")
    counts, useless, possibly = (
        verdict_counts(own),
        uselessness(focus),
        (own["verdict"] == "worse").sum(),
    )
    if counts["worse"] and overall.verdict != "worse" and not useless:
        harmed = own[clear_verdicts(own) == "worse"].sort_values("benefit", kind="stable")
        whole = {"better": "though it narrowed", "unclear": "though not clearly"}.get(
            overall.verdict, "and is unknown"
        )
        names, them = in_prose(harmed["party"], 4), "it its" if len(harmed) == 1 else "each its"
        answer = answer._replace(
            lead="For some parties, yes.",
            sentence=f"The gap widened at {names}, {whole} over everyone's rows.",
            figure=Figure.of_change(harmed.iloc[0], f"at {harmed['party'].iloc[0]}"),
            step=f"Give {them} own page, which says what to do.",
            tone="worse",
        )
    lacking = "a baseline" if focus.result.experiment.score else "labels"
    whose = f"the rows of the parties with {lacking}" if focus.has_unlabelled else "everyone's rows"
    detail = paragraph(
        f"Over {whose}, t{sentences.gap_sentence(focus, overall)[1:]}",
        sentences.unequal_shares(focus, POOLED),
        sentences.groups_sentence(focus, groups, overall.joined),
        sentences.cuts_sentence(focus, POOLED, overall.verdict),
        sentences.other_gaps_sentence(focus, everyone),
        _parties_sentence(focus, counts),
        f"{counted(possibly, 'party is', 'parties are')} possibly worse off."
        * bool(possibly and not counts["worse"]),
        sentences.quality_sentences(everyone),
        _auroc_within_parties(focus, everyone),
        accuracy_caveat(focus) * (not (useless or focus.has_unlabelled)),
    )
    return answer._replace(detail=detail)


def gap_alone(focus: Focus, party: str) -> Answer:
    """Where there is no baseline."""
    rows, groups = focus.rows("verdicts", party, metric=None), focus.rows("groups", party)
    row, pooled = on_metric(rows, focus.metric), party == POOLED
    lead, sentence = unpaired.level_sentence(focus, row)
    useless = None if "site" in focus.result.manifest else uselessness(focus)
    detail = paragraph(
        f"Over everyone's rows, t{sentence[1:]}" if pooled else sentence,
        sentences.groups_sentence(focus, groups, row.joined, joined=False),
        unpaired.other_levels_sentence(focus, rows),
        paragraph(unpaired.parties_sentence(focus), unpaired.level_quality(focus, party)) * pooled,
        accuracy_caveat(focus) * (pooled and not useless),
        _what_joining_needs(focus),
    )
    question = f"Is there a gap by {focus.name}{' here' * (not pooled)}?"
    if useless:
        return Answer(
            question, "Cannot tell.", useless.why, useless.step, detail, options=useless.options
        )
    if pd.isna(row.joined):
        return Answer(
            question,
            lead,
            f"The gap cannot be estimated: {row.reason}.",
            more_rows(focus, party),
            detail,
        )
    meaning, others = focus.meanings[focus.metric], unpaired.other_levels(focus, rows)
    if row.joined_low > 0:
        said = f"The groups differ in {meaning}."
        step = (
            "Ask whether the recorded outcomes justify the gap. If not, apply a remedy before use."
        )
    else:
        said = (
            f"Noise could explain the gap in {meaning}"
            + f", but not {_named(focus, others)}" * bool(others)
            + "."
        )
        step = f"Gather more rows if a gap of up to {points(row.joined_high)} points would matter."
    return Answer(
        question,
        lead,
        said,
        step,
        detail,
        Figure.of_level(row, "between the groups furthest apart"),
    )


def _what_joining_needs(focus: Focus) -> str:
    if focus.noisy:
        return (
            "Every figure here carries the sites' noise. Whether joining made the gap is on each "
            "site's own page, which never leaves it."
        )
    if len(focus.parties) == 1 and "site" not in focus.result.manifest:
        return ""
    return "Whether joining made it so needs each party's own model, as a baseline."


def _auroc_within_parties(focus: Focus, everyone: list[Row]) -> str:
    """The pooled figure also ranks one party's people against another's."""
    pooled = [row.verdict for row in everyone if row.metric == "auroc"]
    gains = focus.by_party("verdicts", metric="auroc")["benefit"].dropna()
    for verdict, verb, against in (("worse", "rose", gains > 0), ("better", "fell", gains < 0)):
        if verdict in pooled and against.mean() > 0.5:
            return f"Yet at {against.sum()} of {len(gains)} parties, taken singly, AUROC {verb}."
    return ""


def _parties_sentence(focus: Focus, counts: dict[str, int]) -> str:
    total, rest = sum(counts.values()), unpaired.unjudged(focus, counts["not estimable"])
    if counts["not estimable"] == total:
        return (
            f"Of {total} parties,{rest[1:]}."
            if "keep" in rest
            else "No party can be judged on its own rows."
        )
    if not (counts["worse"] or counts["better"]):
        return f"Of {total} parties, none has a clearly wider or narrower gap{rest}."
    own = focus.by_party("verdicts")
    fairer = own.loc[clear_verdicts(own) == "better", "party"]
    costly = sum(bool(losses(focus.rows("verdicts", party, metric=None))) for party in fairer)
    cost = f", though {costly} of those {'is' if costly == 1 else 'are'} also less accurate" * bool(
        costly
    )
    wider, narrower = (
        counted(counts[name], "has", "have") if counts[name] else "none has"
        for name in ("worse", "better")
    )
    return (
        f"Of {total} parties, {wider} a clearly wider gap and {narrower} a clearly narrower "
        f"one{cost}{rest}."
    )
