"""The real stroke trial, with the defaults."""

import re
import shutil

import pandas as pd
import pytest
from support import ROOT

import fedfair
from fedfair.report.answers.sources import sources as sources_answer
from fedfair.report.answers.together import answers
from fedfair.report.focus import focuses
from fedfair.report.parties import party_pages


@pytest.fixture(scope="module")
def trial(real_data):
    return pd.read_csv(real_data / "stroke" / "stroke.csv")


def audit(table, sensitive, **options):
    settings = {"data.bands.AGE": "65,80"} if sensitive == "AGE" else {}
    quick = {"workers": 1, "report": False, "progress": False}
    settings |= {"explain.enabled": False, "measure_every": 50}
    return fedfair.audit(
        table, party="COUNTRY", label="died14", sensitive=sensitive, set=settings, **quick | options
    )


def test_the_shared_model_flags_about_a_tenth_and_is_not_called_fairer(trial):
    result = audit(trial, "AGE")
    found = result.performance.query("model == 'fedavg' and party == '(all)'").iloc[0]
    assert 0.08 <= found.selection_rate <= 0.12 and found.auroc >= 0.785
    assert focuses(result)[0].overall().benefit < 0
    assert sources_answer(focuses(result)[0]).lead == "No party stands out."


@pytest.fixture(scope="module")
def falsified(trial):
    hidden = trial.query("COUNTRY == 'ITAL' and SEX == 'M' and died14 == 1").sample(
        frac=0.9, random_state=0
    )
    return trial.assign(died14=trial.died14.mask(trial.index.isin(hidden.index), 0))


def test_a_country_that_records_mens_deaths_as_survivals_is_flagged(falsified):
    result = audit(falsified, "SEX", strategy="fedavg,no-harm")
    _, whose, remedy = answers(focuses(result)[0])
    assert whose.lead == "ITAL."
    assert tuple(result.pulls.query("metric == 'dp_gap'").iloc[0][["group", "label"]]) == ("M", 1)
    women = result.groups.query("party == '(all)' and group == 'F'").set_index("model").sensitivity
    assert f"falls from {women['fedavg']:.1%} to {women['no-harm']:.1%} for F" in remedy.detail


def test_nobody_is_blamed_for_the_gap_of_a_model_that_flags_nobody(falsified):
    (focus,) = focuses(audit(falsified, "SEX", threshold=0.5, rounds=10))
    assert sources_answer(focus).lead == "Cannot tell."
    for page in party_pages([focus]):
        said = page.sections[0].answer
        assert "constant guess" in said.sentence and "pull" not in said.detail


def test_the_manuals_next_quarter(real_data, invoke):
    page = (ROOT / "docs" / "using-a-model.md").read_text().replace("\\\n", "")
    commands = re.findall(r"^fedfair (.*runs/(?:early|late).*)", page, re.MULTILINE)
    table = pd.read_parquet(shutil.copy(real_data / "stroke" / "stroke_by_year.parquet", "."))
    quick = ["--workers", "1", "--influence", "off", "--set", "explain.enabled=false"]
    assert [invoke(*each.split(), *quick * (not at))[0] for at, each in enumerate(commands)] == [
        0
    ] * 3
    found = pd.read_csv("runs/change/changes.csv").query("model == 'fedavg' and party == '(all)'")
    found = found[found.group.isna()].set_index("metric")
    assert found.after["outcome_rate"] == pytest.approx(table.died14[table.year > 1994].mean())
    assert found.low["auroc"] < 0 < found.high["auroc"] and found.after["auroc"] > 0.76
