"""The four answers in their order, and as a table."""

import pandas as pd

from fedfair.data.rows import POOLED
from fedfair.report.answers.answer import Answer
from fedfair.report.answers.gap import gap
from fedfair.report.answers.remedy import remedy
from fedfair.report.answers.served import served
from fedfair.report.answers.sources import sources
from fedfair.report.view import ReportView, report_views
from fedfair.runs.finished import FinishedRun

QUESTIONS = {"served": served, "gap": gap, "sources": sources, "remedy": remedy}


def answers(view: ReportView, party: str = POOLED) -> dict[str, Answer]:
    """By question. The gap leads if the user named it, or if nothing says who is worse served."""
    found = {name: worded(view, party) for name, worded in QUESTIONS.items()}
    gap_leads = view.wants_parity or not (view.is_paired(party) and view.has("served"))
    return {"gap": found["gap"]} | found if gap_leads else found


def answers_table(result: FinishedRun) -> pd.DataFrame:
    """Of each strategy but a sweep's points that were not chosen. A site has its own."""
    party, passed_over = result.manifest.get("site", POOLED), report_views(result)[0].passed_over
    rows = [
        (model, view.attribute, question, each.code, ", ".join(each.names), each.sentence)
        for model in result.strategies
        if model not in passed_over
        for view in report_views(result, model)
        for question, each in answers(view, party).items()
    ]
    header = ["model", "attribute", "question", "answer", "names", "sentence"]
    return pd.DataFrame(rows, columns=header)
