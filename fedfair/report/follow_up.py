"""In words and as a table: who was lost before the horizon, and what the weights mean."""

from math import isfinite

from fedfair.base.table_rows import Row
from fedfair.base.text import in_prose, paragraph
from fedfair.data.rows import POOLED
from fedfair.report.focus import Focus
from fedfair.report.handout import Handout
from fedfair.report.sheets import Sheet
from fedfair.report.words import MISSING

HEADINGS = {
    "events": "Had the event",
    "followed": "Known to have none",
    "lost": "Lost before",
    "left_out": "Left out",
}
MOST_PARTIES = 12
FURTHER = ("lost", "left_out")  # which no other table counts
LEFT_OUT = (
    "A party's group is left out if nobody was followed as long as those who were lost last, or if "
    "a few people would each stand for over ten. Most who are left out had the event, and no other "
    "column counts them."
)


def follow_up(focus: Focus) -> Sheet:
    """Everyone and each group, over all parties and then at each of the first few."""
    parties = [POOLED, *focus.parties[: MOST_PARTIES * (len(focus.parties) > 1)]]
    rows = [row for party in parties for row in _rows(focus, party)]
    shown = [name for name in HEADINGS if name != "left_out" or any(row[name] for row in rows)]
    return Sheet(
        "follow-up",
        f"Who was followed to the horizon, by {focus.name}",
        paragraph(
            "In people. Within each party and group, those whose outcome is known are weighted to "
            "stand for those who were lost. That holds if being lost says nothing of the risk.",
            LEFT_OUT * ("left_out" in shown),
            _why_inexact(focus),
            "follow_up.csv has the other parties." * (len(focus.parties) > MOST_PARTIES),
        ),
        ["Party", "Group", "Can be judged", *(HEADINGS[name] for name in shown)],
        [
            [
                "All" if row.party == POOLED else row.party,
                "Everyone" if row.attribute == POOLED else row.group,
                "yes" if row.enough else "cannot tell",
                *(_count(focus, row, name) for name in shown),
            ]
            for row in rows
        ],
        text_columns=3,
    )


def lost_sentence(focus: Focus, party: str = POOLED) -> str:
    """How many of each group were lost, if the run has a horizon."""
    groups = [row for row in _rows(focus, party) if row.attribute != POOLED]
    counts = [f"{row.group}, {_count(focus, row, 'lost')}" for row in groups]
    return f"Lost before the horizon, by {focus.name}: {'; '.join(counts)}." * bool(groups)


def unfollowed_sentence(groups: list[str], withheld: bool) -> str:
    """For those of an attribute's groups that have no verdict."""
    hidden = ", or their counts are withheld" * withheld
    return (
        f"Cannot tell for {in_prose(groups)}: too few were followed to the horizon{hidden}."
        * bool(groups)
    )


def _rows(focus: Focus, party: str) -> list[Row]:
    everyone = focus.rows("follow_up", party, model=None, attribute=POOLED)
    return [*everyone, *focus.rows("follow_up", party, model=None)]


def _is_exact(focus: Focus) -> bool:
    whole = focus.at_site or focus.experiment.mode.offers("pooled rows")
    return whole and not isinstance(focus, Handout)


def _why_inexact(focus: Focus) -> str:
    if isinstance(focus, Handout):
        return "The lost are rounded down, so that no small count follows by subtraction."
    return (
        "Each site blurs its small counts of the lost. A group whose counts are withheld cannot be "
        "judged here either."
    ) * (not _is_exact(focus))


def _count(focus: Focus, row: Row, name: str) -> str:
    """A page that is handed on rounds the lost down to a multiple of the floor."""
    if not isfinite(people := row[name]):
        return MISSING
    if name not in FURTHER or _is_exact(focus):
        return f"{people:,.0f}"
    floor = focus.experiment.groups.min_rows
    step = floor if isinstance(focus, Handout) else 1
    return f"about {people // step * step:,.0f}" if people >= floor else "few or none"
