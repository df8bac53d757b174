"""The second answer: whose updates widened the gap?"""

import pandas as pd

from fedfair.analyses.attribution import NO_GRADIENT
from fedfair.base.text import in_prose, paragraph
from fedfair.report.answer import Answer, Figure
from fedfair.report.focus import Focus
from fedfair.report.usefulness import untraceable
from fedfair.report.words import points

NOTABLE = 0.1  # of the largest contribution, for an input to be named
QUESTION, UNMEASURED, UNKNOWN = "Whose updates widened the gap?", "Not measured.", "Cannot tell."
TOO_FEW = "There are too few rows of the groups to tell what moves the gap."
GATHER = "Gather more rows of the smallest groups."


def origin(focus: Focus) -> Answer:
    answer = _ranking(focus) if focus.is_app else _unmeasured(focus) or _tested(focus)
    shared = f"This is about the shared model, before {focus.model} changes it."
    before = shared * (focus.altered and not focus.suspects.empty)
    return answer._replace(detail=paragraph(answer.detail, before, _route(focus)))


def _unmeasured(focus: Focus) -> Answer | None:
    experiment, options = focus.result.experiment, ""
    if focus.is_evaluation:
        said, step = (
            "New rows cannot show what training did.",
            "See the report of the run that trained the models.",
        )
    elif not experiment.trains(focus.model):
        said = "That needs the training itself, as do gaps by round and attributions."
        step = "Audit the table with no scores, or the Flower app that trains the model."
    elif focus.noisy:
        said, step = (
            "No privacy budget covers the source test.",
            "Ask the sites to approve a study without one.",
        )
    elif experiment.influence == "off":
        said, step, options = (
            "This audit ran with influence turned off.",
            "Audit again with it on.",
            "--influence sources",
        )
    elif not experiment.explains(focus.model) and focus.suspects.empty:
        said, step = (
            "A sweep's points are compared, and not explained.",
            "Audit the chosen settings by themselves.",
        )
    elif "pulls" not in focus.result.manifest["tables"]:
        said, step = (
            "This run is older than the source test.",
            "Repeat its command to add the test.",
        )
    else:
        return None
    return Answer(QUESTION, UNMEASURED, said, step, options=options)


def _tested(focus: Focus) -> Answer:
    tested, flagged = focus.suspects, focus.flagged
    if tested.empty:
        if len(focus.table("sources")) < 2 and focus.overall().verdict != "not estimable":
            return Answer(
                QUESTION,
                UNKNOWN,
                "The test compares parties that train, and needs two.",
                "Add a party that has labels.",
            )
        return Answer(QUESTION, UNKNOWN, TOO_FEW, GATHER)
    if flagged and (why := untraceable(focus)):
        return Answer(QUESTION, UNKNOWN, why, "Go by the first answer.")
    first = tested.iloc[0] if flagged else tested.loc[tested["score"].idxmin()]
    pull = pd.Series(
        first.reindex(["pull", "pull_low", "pull_high"]).to_numpy(), ["benefit", "low", "high"]
    )
    whose = first.party + ", which comes nearest," * (not flagged)
    about = f"after one training step on the rows of {whose} than after one on the others'"
    figure = Figure.of_change(pull, about, digits=2)
    if not flagged:
        said = (
            f"No party's records widen the gap more than chance would, among {len(tested)} tested."
        )
        detail = "A pull that all share would not show."
        return Answer(
            QUESTION,
            "No party stands out.",
            said,
            "Look for the cause in the inputs that all parties share.",
            detail,
            figure,
        )
    its, them = ("its", "that party") if len(flagged) == 1 else ("their", "those parties")
    return Answer(
        QUESTION,
        f"{in_prose(flagged, 4)}.",
        (
            f"Row for row, {its} records pull the gap wider than everyone else's do, by more than "
            "chance explains."
        ),
        f"Ask {them} to check the records that {its} own page names.",
        "That is an effect, not a finding of fault.",
        figure,
    )


def _ranking(focus: Focus) -> Answer:
    """An app gives no gradients, and so nothing by which to tell a party's effect from chance."""
    if why := focus.result.manifest["no_influence"]:
        return Answer(QUESTION, UNMEASURED, why, "Audit the app in simulation, with influence on.")
    if (ranked := focus.sources).empty:
        return Answer(QUESTION, UNKNOWN, TOO_FEW, GATHER)
    if (widening := ranked[ranked["influence"] < 0]).empty:
        said = "Leaving out any one party's update left the gap no narrower."
        return Answer(
            QUESTION,
            "No party's.",
            said,
            "Look for the cause in the inputs that all parties share.",
        )
    sizes = [
        f"{r.party} ({points(-r.influence / focus.rounds, digits=2)})"
        for r in widening.head(3).itertuples()
    ]
    first = widening.iloc[0]
    return Answer(
        QUESTION,
        f"Untested; {first.party} ranks first.",
        (
            "That is a ranking and no finding: some party always comes first, and a large one "
            "more often."
        ),
        f"Run the app without {first.party}, and compare.",
        f"In points a round, the updates that widened it most were those of {in_prose(sizes)}. A "
        "test needs each row's gradient, which an app does not give.",
        Figure(
            f"{points(-first.influence / focus.rounds, digits=2)} points wider",
            "in an average round (one run gives no interval)",
        ),
    )


def _route(focus: Focus) -> str:
    """The inputs that carry the gap."""
    carried = focus.table("proxies").set_index("column")["contribution"]
    top = carried[carried > max(carried.max(), 0) * NOTABLE].index[:3]
    table = focus.table("attributions")
    blind = table.loc[table["mean"].isna(), "column"].unique()
    missing = (
        f"There is no attribution for {in_prose(map(focus.word, blind))}: {NO_GRADIENT}."
        * bool(len(blind))
    )
    if top.empty:
        return missing
    names = [focus.word(name) + " itself" * (name in focus.columns) for name in top]
    unseen = "" if focus.columns else f"The model never sees {focus.name}. "
    among = "Of the other inputs, the" if missing else "The"
    route = f"{unseen}{among} groups' predictions differ mainly through {in_prose(names)}."
    return paragraph(missing, route)
