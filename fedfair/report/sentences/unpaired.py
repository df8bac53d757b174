"""What can be said of a model that has no baseline: its gaps, and how sure they are."""

import pandas as pd

from fedfair.answers.gap import GapAnswer
from fedfair.base.table_rows import Row
from fedfair.base.text import in_prose, paragraph
from fedfair.data.rows import POOLED
from fedfair.report.sentences import noisy
from fedfair.report.sentences.gaps import ends_sentence, unjudged
from fedfair.report.sentences.usefulness import accuracy_caveat
from fedfair.report.text.hidden import quotable
from fedfair.report.text.words import decimal, lowered, percent, points
from fedfair.report.view import ReportView


def detail(view: ReportView, found: GapAnswer, party: str) -> str:
    """All that stands behind the answer on the gap."""
    pooled, rows = party == POOLED, view.rows("verdicts", party, metric=None)
    if view.noisy:
        accuracy = f"Accuracy is {noisy.quoted(view.level(), 'accuracy', '%')}."
        return paragraph(
            noisy.gap_detail(view, found, other_levels(view, rows)),
            paragraph(parties_sentence(view), accuracy, accuracy_caveat(view)) * pooled,
            "Every figure here carries the sites' noise, and has its 95% interval. Whether joining "
            f"made the gap can be seen {view.exact_figures}.",
        )
    several = len(view.parties) > 1 or view.at_site
    return paragraph(
        ends_sentence(view, found.ends, joined=False),
        other_levels_sentence(view, rows),
        paragraph(parties_sentence(view), level_quality(view, party)) * pooled,
        accuracy_caveat(view) * (pooled and found.reason != "useless"),
        "Whether joining made it so needs each party's own model, as a baseline." * several,
    )


def other_levels(view: ReportView, rows: list[Row]) -> list[Row]:
    """The gaps beside the leading one that are beyond noise."""
    return [
        r for r in rows if r.metric in view.gaps and r.metric != view.metric and r.joined_low > 0
    ]


def other_levels_sentence(view: ReportView, rows: list[Row]) -> str:
    """Names the gaps, besides the leading one, that are beyond noise, with their sizes."""
    others = other_levels(view, rows)
    clear = [
        f"the {lowered(view.titles[r.metric])}" + f" ({points(r.joined)})" * quotable(r.joined)
        for r in others
    ]
    return f"Other gaps that are beyond noise: {in_prose(clear, 9)}." * bool(clear)


def parties_sentence(view: ReportView) -> str:
    """Says at how many parties the gap is beyond noise. Nothing, if there is only one party."""
    if len(rows := view.by_party("verdicts")) < 2:
        return ""
    clear, unknown = (rows["joined_low"] > 0).sum(), rows["joined"].isna().sum()
    rest = unjudged(view, unknown)
    return (
        f"Taken singly, the gap is beyond noise at {clear or 'none'} of {len(rows)} parties{rest}."
    )


def level_quality(view: ReportView, party: str) -> str:
    """The model's AUROC and accuracy on that party's rows, as far as they can be shown."""
    own = view.level(party)
    ends = f"{decimal(own['auroc_low'])} to {decimal(own['auroc_high'])}"
    return paragraph(
        f"AUROC is {decimal(own['auroc'])} ({ends})." * pd.notna(own["auroc"]),
        f"Accuracy is {percent(own['accuracy'])}." * quotable(own["accuracy"]),
    )
