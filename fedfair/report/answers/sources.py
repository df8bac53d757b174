"""In words: whose records differ?"""

from math import exp

from fedfair.analyses.causes.attribution import NO_GRADIENT, WITHHELD
from fedfair.answers.sources import SourcesAnswer, sources_answer
from fedfair.base.table_rows import Row
from fedfair.base.text import in_prose, paragraph
from fedfair.data.rows import POOLED
from fedfair.report.answers.answer import Answer, Figure
from fedfair.report.sentences.turns import how_often, in_rounds, rounds_trained
from fedfair.report.text.words import points
from fedfair.report.view import ReportView

NOTABLE = 0.1  # of the largest contribution, for an input to be named
NO_FAULT = "That is a difference, not a finding of fault: it may be real, or lie in the records."
# Why there is no answer, the next step, and any options for that.
UNKNOWN = {
    "budget": (
        "No privacy budget covers the source test.",
        "Ask the sites to approve a study without a budget.",
        "",
    ),
    "classes": (
        "The source test needs a label of two values.",
        "Audit one class against the rest, with data.positive.",
        "",
    ),
    "decisions": ("The source test needs scores.", "Give the scores behind these decisions.", ""),
    "turned off": (
        "This audit ran with the source test turned off.",
        "Audit again with it on.",
        "--influence sources",
    ),
    "swept": (
        "A sweep's points are compared, and not explained.",
        "Audit the chosen settings by themselves.",
        "",
    ),
    "older run": ("This run is older than the skew test.", "Repeat its command to add it.", ""),
    "one party": ("The test compares parties, and needs two.", "Name them with --party.", ""),
    "few rows": (
        "The test needs two parties that each have enough rows of two groups, and of both labels.",
        "Gather more rows of the smallest groups.",
        "",
    ),
    "guess": (
        "The test compares people who have the same score, and this model's scores say nothing.",
        "Mend the model first.",
        "",
    ),
}


def sources(view: ReportView, party: str = POOLED) -> Answer:
    """For the federation, or for one party's own page, which names no other."""
    found, here = sources_answer(view, party), party != POOLED
    question = (
        f"Do this party's records by {view.name} differ from the others'?"
        if here
        else f"Whose records by {view.name} differ from the others'?"
    )
    context = "" if here else paragraph(_untested(found), _influence(view, found), _route(view))
    if found.reason == "two differ":
        said = paragraph(
            _skew(view, found.tested[0], here),
            "Too few parties agree to say which is the odd one.",
        )
        step = "Have the parties compare how they record the outcome and the inputs."
        return Answer(question, found.code, "Cannot tell which.", said, step, context)
    if found.reason:
        why, step, options = UNKNOWN[found.reason]
        if found.reason == "turned off" and view.is_app:
            options = ""
        return Answer(question, found.code, "Cannot tell.", why, step, context, options=options)
    if not found.names:
        tested = "" if here else f", among {len(found.tested)} tested"
        return Answer(
            question,
            found.code,
            "No." if here else "No party stands out.",
            f"At the same score, the groups' outcomes compare alike from party to party{tested}.",
            "None is needed. A bias that all parties share would not show here.",
            context,
            _figure(view, found.tested[0], here, nearest=True) if found.tested else Figure(),
        )
    findings = [_skew(view, each, here) for each in found.skewed[:4]]
    findings += [_missing(view, each, here) for each in found.missing[:4]]
    ask = (
        "Check how this party records"
        if here
        else f"Ask {in_prose(found.names, 4)} how they record"
    )
    what = "the outcome and the inputs" if found.skewed else view.word(found.missing[0].column)
    return Answer(
        question,
        found.code,
        "Yes." if here else f"{in_prose(found.names, 4)}.",
        findings[0],
        f"{ask} {what} for each group.",
        paragraph(*findings[1:], NO_FAULT, context),
        _figure(view, found.skewed[0], here) if found.skewed else Figure(),
        names=found.names,
    )


def _skew(view: ReportView, row: Row, here: bool) -> str:
    way, where = "more" if row.score > 0 else "less", "Here" if here else f"At {row.party}"
    said = (
        f"{where}, people with {view.name} = {row.group} have the outcome {way} often than the "
        "other parties' records would suggest, beside others with the same score."
    )
    effect = f"Learning from these records {row.effect} the gap that the others' records show."
    return paragraph(said, effect * (row.effect in ("widens", "narrows")))


def _missing(view: ReportView, row: Row, here: bool) -> str:
    way, where = "more" if row.difference > 0 else "less", "Here" if here else f"At {row.party}"
    return (
        f"{where}, {view.word(row.column)} is missing {points(abs(row.difference))} points {way} "
        f"often for people with {view.name} = {row.group} than for others. Elsewhere that "
        f"difference is {points(row.elsewhere, True)}."
    )


def _figure(view: ReportView, row: Row, here: bool, nearest: bool = False) -> Figure:
    chance = ", which comes nearest but could be chance" * nearest
    where = "here" if here else f"at {row.party}{chance}"
    value, low, high, elsewhere = (
        f"{exp(row[name]):.2f}" for name in ("skew", "skew_low", "skew_high", "skew_elsewhere")
    )
    return Figure(
        f"Odds ratio {value}",
        f"of the outcome for {view.name} = {row.group}, at the same score, {where} (95% interval "
        f"{low} to {high}), against {elsewhere} elsewhere",
    )


def _untested(found: SourcesAnswer) -> str:
    said = f"Not tested, for too few rows of a group or of a label: {in_prose(found.untested)}."
    return said * bool(found.untested)


def _influence(view: ReportView, found: SourcesAnswer) -> str:
    """The paper's leave-one-out ranking, in which some party always comes first."""
    if view.is_app and (why := view.result.manifest["no_influence"]):
        return f"Influence was not measured. {why}"
    turns = rounds_trained(view)
    each = {p: f", trained in {in_rounds(n)}" for p, n in turns.items() if turns.nunique() > 1}
    sizes = [
        f"{row.party} ({points(-row.influence / view.rounds, digits=2)}{each.get(row.party, '')})"
        for row in found.widening[:3]
    ]
    said = (
        f"By influence{view.approximate}, in points a round, the updates that widened the gap "
        f"most were those of {in_prose(sizes)}. That is a ranking, and grows with a party's size."
    )
    before = f"It is about the shared model, before {view.model} changes it." * view.altered
    return paragraph(said, how_often(turns), before) * bool(sizes)


def _route(view: ReportView) -> str:
    """The inputs that carry the gap."""
    if view.experiment.score or not view.has("proxies"):
        return ""
    carried = view.table("proxies").set_index("column")["contribution"]
    top = carried[carried > max(carried.max(), 0) * NOTABLE].index[:3]
    table = view.table("attributions")
    unknown = table[table["mean"].isna()].reindex(columns=["column", "reason"])
    rare = unknown.loc[unknown["reason"] == WITHHELD, "column"].unique()
    blind = unknown.loc[unknown["reason"] != WITHHELD, "column"].unique()
    missing = paragraph(
        f"There is no attribution for {in_prose(map(view.word, blind))}: {NO_GRADIENT}."
        * bool(len(blind)),
        f"The attribution for {in_prose(map(view.word, rare))} is {WITHHELD}." * bool(len(rare)),
    )
    if top.empty:
        return missing
    names = [view.word(name) + " itself" * (name in view.columns) for name in top]
    unseen = "" if view.columns else f"The model never sees {view.name}. "
    among = "Of the other inputs, the" if missing else "The"
    route = f"{unseen}{among} groups' predictions differ mainly through {in_prose(names)}."
    return paragraph(missing, route)
