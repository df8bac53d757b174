"""The real stroke trial, with the defaults."""

import re
import shutil

import pandas as pd
import pytest
from support import ROOT

import fedfair
from fedfair.report.answers.together import answers
from fedfair.report.pages.parties import party_pages
from fedfair.report.view import report_views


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


def test_alone_is_a_model_worth_using_and_nobody_is_worse_served_or_named(trial):
    result = audit(trial, "AGE")
    found = result.performance.query("party == '(all)'").set_index("model")
    assert 0.08 <= found.selection_rate["fedavg"] <= 0.12 and found.auroc.min() >= 0.785
    assert 0.85 <= found.calibration_slope["standalone"] <= 1.15
    said = answers(report_views(result)[0])
    assert said["served"].code != "worse" and said["sources"].code == "none"
    missed = 1 - result.read("groups", model="fedavg", party="(all)").true_positive_rate
    assert f"misses {missed.max():.0%} of the cases" in said["served"].sentence


def under_recorded(trial, country):
    men = trial.query(f"COUNTRY == '{country}' and SEX == 'M' and died14 == 1")
    hidden = men.sample(frac=0.9, random_state=0)
    return trial.assign(died14=trial.died14.mask(trial.index.isin(hidden.index), 0))


@pytest.fixture(scope="module")
def falsified(trial):
    return under_recorded(trial, "ITAL")


def test_a_country_that_records_mens_deaths_as_survivals_is_named(falsified):
    result = audit(falsified, "SEX", strategy="fedavg,no-harm", influence="sources")
    said = answers(report_views(result)[0])
    assert said["sources"].names == ["ITAL"] and "no-harm" not in said["remedy"].names
    assert re.search("F have the outcome more|M have the outcome less", said["sources"].sentence)
    women = result.read("served", party="(all)", group="F", measure="cases_found")
    before, after = women.set_index("model").joined[["fedavg", "no-harm"]]
    assert after < before and f"from {before:.0f} to {after:.0f} for F" in said["remedy"].detail


def test_no_party_is_told_of_the_gap_of_a_model_that_flags_nobody(falsified):
    (view,) = report_views(audit(falsified, "SEX", threshold=0.5, rounds=10, strategy="fedavg"))
    for page in party_pages([view]):
        assert "constant guess" in page.sections[0].answers["gap"].sentence


def test_the_manuals_next_quarter(real_data, invoke):
    page = (ROOT / "docs/how-to/using-a-model.md").read_text().replace("\\\n", "")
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
