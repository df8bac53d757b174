"""In words: who was lost before the horizon, and whom that leaves with no verdict."""

from math import isfinite

from fedfair.base.table_rows import Row
from fedfair.base.text import in_prose
from fedfair.data.rows import POOLED
from fedfair.report.disclosure.handout import Handout
from fedfair.report.text.words import MISSING
from fedfair.report.view import Focus

FURTHER = ("lost", "left_out")  # which no other table counts


def lost_sentence(focus: Focus, party: str = POOLED) -> str:
    """How many of each group were lost, if the run has a horizon."""
    groups = [row for row in follow_up_rows(focus, party) if row.attribute != POOLED]
    counts = [f"{row.group}, {shown_count(focus, row, 'lost')}" for row in groups]
    return f"Lost before the horizon, by {focus.name}: {'; '.join(counts)}." * bool(groups)


def unfollowed_sentence(groups: list[str], withheld: bool) -> str:
    """For those of an attribute's groups that have no verdict."""
    hidden = ", or their counts are withheld" * withheld
    return (
        f"Cannot tell for {in_prose(groups)}: too few were followed to the horizon{hidden}."
        * bool(groups)
    )


def follow_up_rows(focus: Focus, party: str) -> list[Row]:
    everyone = focus.rows("follow_up", party, model=None, attribute=POOLED)
    return [*everyone, *focus.rows("follow_up", party, model=None)]


def counts_are_exact(focus: Focus) -> bool:
    whole = focus.at_site or focus.experiment.mode.offers("pooled rows")
    return whole and not isinstance(focus, Handout)


def shown_count(focus: Focus, row: Row, name: str) -> str:
    """A page that is handed on rounds the lost down to a multiple of the floor."""
    if not isfinite(people := row[name]):
        return MISSING
    if name not in FURTHER or counts_are_exact(focus):
        return f"{people:,.0f}"
    floor = focus.experiment.groups.min_rows
    step = floor if isinstance(focus, Handout) else 1
    return f"about {people // step * step:,.0f}" if people >= floor else "few or none"
