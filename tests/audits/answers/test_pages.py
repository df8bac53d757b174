"""Every page and every branch of every answer, for each kind of run."""

import html
import re
from dataclasses import replace
from itertools import product
from typing import get_args

import pandas as pd
import pytest
from support import audit, audit_scores, people

import fedfair
from fedfair.answers import gap, remedy, served, sources
from fedfair.data.rows import POOLED
from fedfair.report import answers as wordings
from fedfair.report.answers.together import QUESTIONS, answers
from fedfair.report.pages.parties import party_pages
from fedfair.report.pages.writing import write_card, write_report
from fedfair.report.terminal import print_summary
from fedfair.report.view import report_views

SIZES = 900, 1200, 700
PARITY = {"metric": "dp_gap", "strategy": "fedavg,local-update,no-harm"}
UNFILLED = re.compile(r"\bnan\b|<NA>|\bNone\b(?! (is|was) )|\binf\b|[{}]")


def three_classes():
    table = people(SIZES)
    return table.assign(outcome=pd.cut(table.score + 8 * table.hours, 3, labels=[*"xyz"]))


RUNS = {
    "two classes": lambda: audit(people(SIZES), explain=True, **PARITY),
    "more classes": lambda: audit(three_classes(), strategy="fedavg,fedminmax", explain=True),
    "scores": lambda: audit_scores(strategy="local-update,no-harm"),
    "secure sums": lambda: audit(people(SIZES), {"silos": True}, **PARITY),
}


@pytest.fixture(scope="module", params=RUNS)
def result(request):
    return RUNS[request.param]()


def words(page):
    return html.unescape(re.sub(r"(?s)<(script|style|svg).*?</\1>|<[^>]*>", " ", page))


def assert_is_worded(answer):
    assert answer.lead and answer.sentence and answer.step
    said = " ".join([answer.lead, answer.sentence, answer.step, answer.detail, *answer.figure])
    assert not UNFILLED.search(said), said


def test_every_page_words_the_same_record(result, capsys, monkeypatch):
    write_report(result)
    monkeypatch.setenv("COLUMNS", "2000")
    print_summary(result)
    first = report_views(result)[0]
    pages = [result.report.read_text(), write_card(result).read_text(), result._repr_html_()]
    stored = result.read("answers", model=first.model, attribute=first.attribute)
    assert set(stored.question) == set(QUESTIONS)
    for page in (*map(words, pages), capsys.readouterr().out):
        assert all(sentence in page for sentence in stored.sentence)
        assert not re.search(r"\bnan\b|<NA>", page)


def test_each_partys_page_words_its_own_answers(result):
    write_report(result)
    pages = sorted((result.path / "parties").glob("*.html"))
    sections = {page.name: page.sections for page in party_pages(report_views(result))}
    assert len(pages) == 3
    for path, (at, view) in product(pages, enumerate(report_views(result))):
        shown, own = sections[path.stem][at].answers, answers(view, path.stem)
        assert {"served", "gap"} <= set(shown)
        assert all(own[question].sentence in words(path.read_text()) for question in shown)


def test_every_model_gap_and_party_has_its_answers(result):
    first = report_views(result)[0]
    gaps = [gap for gap in first.gaps if gap in first.traced]
    for model, metric, party in product(result.strategies, gaps, [POOLED, "site-00"]):
        for answer in answers(report_views(result, model, metric)[0], party).values():
            assert_is_worded(answer)


def served_records(view, party):
    found = served.served_answer(view, party)
    changes = served.changes(view, party)
    judged = [each for each in changes if each.p_value >= 0 and each.measure != "cases_found"]
    yield from (replace(found, code="worse", worse=[each]) for each in judged)
    yield from (replace(found, code="better", worse=[], better=[each]) for each in judged[:9])
    yield replace(found, code="no worse", worse=[], better=[], unjudged=["c"], silent=["site-01"])
    for reason in filter(None, get_args(served.Unknown)):
        yield replace(found, code="cannot tell", reason=reason, worse=[])


def gap_records(view, party):
    found = gap.gap_answer(view, party)
    others = [row for row in view.rows("verdicts", party, metric=None) if row.p_value >= 0]
    reasons = {
        "wider": ["", "at some parties", *["within parties"] * bool(found.within)],
        "narrower": [""],
        "reversed": [""] * bool(found.ends_alone),
        "unclear": ["noise", "many comparisons", "only this threshold"]
        + ["not within parties"] * bool(found.within),
        "cannot tell": ["useless", "groups without baseline"],
    }
    for code, beside in product(reasons, ([], others)):
        rest = {"wider": beside, "narrower": beside, "losses": others, "parties": [found.verdict]}
        yield from (replace(found, code=code, reason=each, **rest) for each in reasons[code])


def sources_records(view, party):
    found = sources.sources_answer(view, party)
    for reason in filter(None, get_args(sources.Unknown)):
        if found.tested or reason != "two differ":
            yield replace(found, code="cannot tell", reason=reason)
    for row in found.tested:
        yield replace(found, code="named", reason="", names=[row.party], skewed=[row])
        yield replace(found, code="none", reason="", names=[], untested=["site-01"])


def remedy_records(view, party):
    found = remedy.remedy_answer(view, party)
    assert found.tried
    for best, need in product([None, *found.tried], ("service", "parity", "unknown")):
        yield replace(found, code="not needed", need="", best=best)
        yield from [replace(found, code="found", need=need, best=best)] * bool(best)
        for advice in get_args(remedy.Advice):
            yield replace(
                found, code="none", need=need, best=best, advice=advice, strategy="no-harm"
            )


RECORDS = {
    "served": served_records,
    "gap": gap_records,
    "sources": sources_records,
    "remedy": remedy_records,
}


@pytest.mark.parametrize("question", QUESTIONS)
def test_every_branch_of_an_answer_can_be_worded(result, question, monkeypatch):
    view, module = report_views(fedfair.load(result.path))[0], getattr(wordings, question)
    for party in (POOLED, "site-01"):
        for record in list(RECORDS[question](view, party)):
            monkeypatch.setattr(module, f"{question}_answer", lambda *_, record=record: record)
            answer = QUESTIONS[question](view, party)
            assert answer.code == record.code
            assert_is_worded(answer)
