"""An approval is for a number of runs, up to a day, and a site's limits outlive a restart."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import pytest
from support import ROOT

import fedfair
from fedfair.deploy import allowance, consent
from fedfair.deploy.at_site.news import News
from fedfair.deploy.folders import SiteFolder
from fedfair.protocol import messages as wire

STUDY = "--study", "study.yaml"


def answers(sites, run):
    said = sites.ask(wire.Hello(), run=run)
    assert isinstance(said, list) or "it has not approved the study" in said
    return isinstance(said, list)


@pytest.fixture
def wait(monkeypatch):
    """Sets the day, as a number of days from the real one."""

    def days(count):
        class Later(date):
            @classmethod
            def today(cls):
                return date.today() + timedelta(count)

        monkeypatch.setattr(allowance, "date", Later)

    return days


def test_an_approval_is_for_one_run_with_its_resumes(sites, invoke):
    sites.approve()
    told = []
    news = News(sites.folders["site-00"], told.append)
    assert [answers(sites, run) for run in ("one", "two", "one")] == [True, False, True]
    news.follow()
    assert any("is used up" in line and "deploy approve" in line for line in told)
    said = invoke("deploy", "approve", "site-00", "--yes", "--runs", "2")[1]
    assert "is used up" in said and f"for 2 runs, until {date.today() + timedelta(30)}" in said
    # The first run takes none of the two.
    assert [answers(sites, run) for run in ("one", "two", "three", "four")] == [True] * 3 + [False]


def test_an_approval_ends_on_its_last_day(sites, invoke, wait):
    sites.approve()
    wait(30)
    assert answers(sites, "one")
    wait(31)
    assert not answers(sites, "one")
    approve = "deploy", "approve", "site-00", "--yes", "--until"
    assert "is in the past" in invoke(*approve, str(date.today()))[2]
    said = invoke(*approve, last := str(date.today() + timedelta(32)))[1]
    assert f"ended on {date.today() + timedelta(30)}" in said and f"1 run, until {last}" in said
    assert [answers(sites, run) for run in ("one", "two")] == [True, False]
    wait(33)
    assert not answers(sites, "one")


def test_of_runs_that_ask_at_once_only_one_is_approved(sites):
    sites.approve()
    study, folder = consent.as_sent(sites.study()), sites.folders["site-00"]
    with ThreadPoolExecutor(8) as threads:
        assert (
            sum(threads.map(lambda run: consent.is_approved(folder, study, run), "abcdefgh")) == 1
        )


def test_joining_again_renews_no_run_no_date_and_no_withdrawn_approval(sites, join, wait):
    assert "Approved." in join(*STUDY)
    assert answers(sites, "one")
    wait(20)
    assert "is used up" in join(*STUDY)
    assert [answers(sites, run) for run in ("two", "one")] == [False, True]
    wait(31)
    assert "ended on" in join(*STUDY) and not answers(sites, "one")
    more = *STUDY, "--runs", "2", "--until", str(date.today() + timedelta(40))
    assert "for 2 runs" in join(*more) and answers(sites, "two")
    assert "with 1 left" in join(*STUDY)
    (approval,) = sites.folders["site-00"].approved.iterdir()
    approval.unlink()
    wait(41)  # which must not stop a container from starting
    assert "is not approved here" in join(*more) and not approval.exists()


def test_an_earlier_releases_approval_is_for_one_more_run(wait):
    (stored,) = (ROOT / "tests/stored/format-2/deployed/folders/site-00/approved").iterdir()
    (folder := SiteFolder(Path("site"))).approved.mkdir(parents=True)
    (folder.approved / stored.name).write_bytes(stored.read_bytes())
    (study,) = consent.approved(folder)
    assert [consent.is_approved(folder, study, run) for run in "aba"] == [True, False, True]
    wait(31)
    assert not consent.is_approved(folder, study, "a")


def test_a_retry_after_a_failed_preflight_uses_up_no_approval(sites):
    sites.approve()
    whole = (table := Path("site-02.csv")).read_text()
    table.write_text(whole.replace("hours", "days"))
    with pytest.raises(fedfair.InputError, match="no column 'hours'"):
        sites.audit(approved=False)
    with pytest.raises(fedfair.RunError, match="not approved"):  # the folder is free meanwhile
        sites.audit({"model.hidden": 4}, approved=False)
    table.write_text(whole)
    run = sites.audit(approved=False).manifest["run_id"]
    assert [each.name for each in Path("sites/site-00/runs").iterdir()] == [run]
    with pytest.raises(fedfair.RunError, match="not approved"):
        sites.audit(out="another", approved=False)


def test_a_sites_limits_outlive_a_restart_without_the_flags(sites, join):
    def limits(*options):
        said, stored = join(*options), sites.folders["site-00"].settings()
        assert f"Its floor is {stored.floor}" in said
        assert ("It keeps its verdicts" in said) == stored.keep_verdict
        assert ("It has no cap" in said) == (not stored.cap)
        return stored.floor, stored.keep_verdict, stored.cap

    given = "--floor", "20", "--keep-verdict", "--max-epsilon", "3", "--max-delta", "1e-6"
    assert limits(*given) == limits() == (20, True, (3, 1e-6))
    assert limits("--max-epsilon", "4") == (20, True, (4, 1e-6))
    assert limits("--no-cap") == (20, True, None)
    assert limits("--no-keep-verdict") == (20, False, None)
    assert limits("--floor", "10") == limits() == (10, False, None)


@pytest.mark.parametrize(
    ("own", "more", "reason"),
    [
        ({"floor": 20}, "", "need groups.min_rows=20"),
        ({"keep_verdict": True}, "privacy: {aggregation: plain}", "it keeps its verdicts"),
        ({"cap": (3, 1e-5)}, "", "must set privacy.epsilon"),
        ({"cap": (3, 1e-5)}, "privacy: {epsilon: 4}", "past its cap"),
    ],
)
def test_check_goes_by_the_sites_stored_limits(sites, invoke, own, more, reason):
    sites.join("site-00", **own)
    Path("study.yaml").write_text(Path("study.yaml").read_text() + more)
    status, _, said = invoke("deploy", "check", "site-00", *STUDY, "--data", "site-00.csv")
    assert status == 2 and reason in said
