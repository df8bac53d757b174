"""The table of who was followed to the horizon."""

from fedfair.base.text import paragraph
from fedfair.data.rows import POOLED
from fedfair.report.disclosure.handout import Handout
from fedfair.report.sentences.follow_up import counts_are_exact, follow_up_rows, shown_count
from fedfair.report.tables.display_table import DisplayTable
from fedfair.report.view import ReportView

HEADINGS = {
    "events": "Had the event",
    "followed": "Known to have none",
    "lost": "Lost before",
    "left_out": "Left out",
}


MOST_PARTIES = 12


LEFT_OUT = (
    "A party's group is left out if nobody was followed as long as those who were lost last, or if "
    "a few people would each stand for over ten. Most who are left out had the event, and no other "
    "column counts them."
)


def follow_up(view: ReportView) -> DisplayTable:
    """Everyone and each group, over all parties and then at each of the first few."""
    parties = [POOLED, *view.parties[: MOST_PARTIES * (len(view.parties) > 1)]]
    rows = [row for party in parties for row in follow_up_rows(view, party)]
    shown = [name for name in HEADINGS if name != "left_out" or any(row[name] for row in rows)]
    return DisplayTable(
        "follow-up",
        f"Who was followed to the horizon, by {view.name}",
        paragraph(
            "In people. Within each party and group, those whose outcome is known are weighted to "
            "stand for those who were lost. That holds if being lost says nothing of the risk.",
            LEFT_OUT * ("left_out" in shown),
            _why_inexact(view),
            "follow_up.csv has the other parties." * (len(view.parties) > MOST_PARTIES),
        ),
        ["Party", "Group", "Can be judged", *(HEADINGS[name] for name in shown)],
        [
            [
                "All" if row.party == POOLED else row.party,
                "Everyone" if row.attribute == POOLED else row.group,
                "yes" if row.enough else "cannot tell",
                *(shown_count(view, row, name) for name in shown),
            ]
            for row in rows
        ],
        text_columns=3,
        name_columns=2,
    )


def _why_inexact(view: ReportView) -> str:
    if isinstance(view, Handout):
        return "The lost are rounded down, so that no small count follows by subtraction."
    return (
        "Each site blurs its small counts of the lost. A group whose counts are withheld cannot be "
        "judged here either."
    ) * (not counts_are_exact(view))
