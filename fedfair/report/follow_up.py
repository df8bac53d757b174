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
FURTHER = ("lost", "left_out")  # which no other table counts


def follow_up(focus: Focus, party: str = POOLED) -> Sheet:
    """Everyone and each group. A page that is handed on has only the lost, and roughly."""
    rows, step = _rows(focus, party), _step(focus)
    shown = [name for name in HEADINGS if name != "left_out" or any(row[name] for row in rows)]
    shown = [name for name in shown if name in FURTHER or not isinstance(focus, Handout)]
    return Sheet(
        "follow-up",
        f"Who was followed to the horizon, by {focus.name}",
        paragraph(
            "In people. Within each party and group, those whose outcome is known are weighted to "
            "stand for those who were lost. That holds if being lost says nothing of the risk.",
            "A party's group is left out if its few followed people would each stand for over ten."
            * ("left_out" in shown),
            f"Those who were lost are counted in steps of {step}." * (step > 1),
        ),
        ["Group", "Can be judged", *(HEADINGS[name] for name in shown)],
        [
            [
                "Everyone" if row.attribute == POOLED else row.group,
                "yes" if row.enough else "cannot tell",
                *(_count(row[name], step if name in FURTHER else 1) for name in shown),
            ]
            for row in rows
        ],
        text_columns=2,
    )


def lost_sentence(focus: Focus, party: str = POOLED) -> str:
    """How many of each group were lost, if the run has a horizon."""
    groups, step = [row for row in _rows(focus, party) if row.attribute != POOLED], _step(focus)
    counts = [f"{row.group}, {_count(row.lost, step)}" for row in groups]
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


def _step(focus: Focus) -> int:
    exact = focus.at_site or focus.experiment.mode.offers("pooled rows")
    return 1 if exact and not isinstance(focus, Handout) else focus.experiment.groups.min_rows


def _count(people: float, step: int) -> str:
    if not isfinite(people):
        return MISSING
    if step == 1:
        return f"{people:,.0f}"
    return f"at least {people // step * step:,.0f}" if people >= step else "few or none"
