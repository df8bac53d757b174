"""What can be said of a model that has no baseline: its gaps, and how sure they are."""

import pandas as pd

from fedfair.analyses.verdicts import KEPT
from fedfair.base.text import counted, in_prose, paragraph
from fedfair.data.rows import POOLED
from fedfair.report.focus import Focus
from fedfair.report.rows import Row
from fedfair.report.sentences import set_off
from fedfair.report.words import decimal, lowered, percent, points


def is_unpaired(focus: Focus, row: Row) -> bool:
    """Of one row of verdicts."""
    if row.party == POOLED or not focus.paired:
        return not focus.paired
    return bool(focus.result.experiment.score) and row.party not in focus.with_baseline


def level_sentence(focus: Focus, row: Row) -> tuple[str, str]:
    """A short answer to "is there a gap?" and the sentence behind it."""
    gap = f"The gap between {focus.name} groups in {set_off(focus.meanings[row.metric])}"
    if pd.isna(row.joined):
        return "Cannot tell.", f"{gap} cannot be estimated: {row.reason}."
    ends = f"{points(row.joined_low)} to {points(row.joined_high)}"
    sentence = f"{gap} is {points(row.joined)} points (95% interval {ends})"
    if row.joined_low > 0:
        return "Yes.", f"{sentence}."
    return "Unclear.", f"{sentence}, which noise could explain."


def other_levels(focus: Focus, rows: list[Row]) -> list[Row]:
    """The gaps beside the leading one that are beyond noise."""
    return [
        r for r in rows if r.metric in focus.gaps and r.metric != focus.metric and r.joined_low > 0
    ]


def other_levels_sentence(focus: Focus, rows: list[Row]) -> str:
    others = other_levels(focus, rows)
    clear = [f"the {lowered(focus.titles[r.metric])} ({points(r.joined)})" for r in others]
    return f"Other gaps that are beyond noise: {in_prose(clear, 9)}." * bool(clear)


def parties_sentence(focus: Focus) -> str:
    if len(rows := focus.by_party("verdicts")) < 2:
        return ""
    clear, unknown = (rows["joined_low"] > 0).sum(), rows["joined"].isna().sum()
    rest = unjudged(focus, unknown)
    return (
        f"Taken singly, the gap is beyond noise at {clear or 'none'} of {len(rows)} parties{rest}."
    )


def unjudged(focus: Focus, count: int) -> str:
    """The end of a sentence that counts parties."""
    kept = int((focus.by_party("verdicts")["reason"] == KEPT).sum())
    keeping = counted(kept, "keeps its verdict to itself", "keep their verdicts to themselves")
    return f"; {count - kept} cannot be judged" * bool(count > kept) + f"; {keeping}" * bool(kept)


def level_quality(focus: Focus, party: str) -> str:
    own = focus.level(party)
    ends = f"{decimal(own['auroc_low'])} to {decimal(own['auroc_high'])}"
    return paragraph(
        f"AUROC is {decimal(own['auroc'])} ({ends})." * pd.notna(own["auroc"]),
        f"Accuracy is {percent(own['accuracy'])}." * pd.notna(own["accuracy"]),
    )
