"""In words: who was lost before the horizon, and whom that leaves with no verdict."""

from math import isfinite

from fedfair.base.table_rows import Row
from fedfair.base.text import in_prose
from fedfair.data.rows import POOLED
from fedfair.report.disclosure.handout import Handout
from fedfair.report.text.words import MISSING
from fedfair.report.view import ReportView

FURTHER = ("lost", "left_out")  # which no other table counts


def lost_sentence(view: ReportView, party: str = POOLED) -> str:
    """How many of each group were lost, if the run has a horizon."""
    groups = [row for row in follow_up_rows(view, party) if row.attribute != POOLED]
    counts = [f"{row.group}, {shown_count(view, row, 'lost')}" for row in groups]
    return f"Lost before the horizon, by {view.name}: {'; '.join(counts)}." * bool(groups)


def unfollowed_sentence(groups: list[str], withheld: bool) -> str:
    """For those of an attribute's groups that have no verdict."""
    hidden = ", or their counts are withheld" * withheld
    return (
        f"Cannot tell for {in_prose(groups)}: too few were followed to the horizon{hidden}."
        * bool(groups)
    )


def follow_up_rows(view: ReportView, party: str) -> list[Row]:
    """A party's rows of `follow_up.csv`: everyone's, and then each group's."""
    everyone = view.rows("follow_up", party, model=None, attribute=POOLED)
    return [*everyone, *view.rows("follow_up", party, model=None)]


def counts_are_exact(view: ReportView) -> bool:
    """Whether a page may give exact numbers of the people who were lost to follow-up."""
    whole = view.at_site or view.experiment.mode.offers("pooled rows")
    return whole and not isinstance(view, Handout)


def shown_count(view: ReportView, row: Row, name: str) -> str:
    """A page that is handed on rounds the lost down to a multiple of the floor."""
    if not isfinite(people := row[name]):
        return MISSING
    if name not in FURTHER or counts_are_exact(view):
        return f"{people:,.0f}"
    floor = view.experiment.groups.min_rows
    step = floor if isinstance(view, Handout) else 1
    return f"about {people // step * step:,.0f}" if people >= floor else "few or none"
