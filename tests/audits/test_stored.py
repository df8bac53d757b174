"""What an earlier release stored must open whole. Never regenerate a folder under `stored`."""

import html
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from flwr.app import Message
from sites import Sites
from support import ROOT

import fedfair
from fedfair.base import codec
from fedfair.config.loading import resolve
from fedfair.deploy import consent, credentials
from fedfair.deploy.at_site.site import make_key
from fedfair.deploy.folders import (
    SITE_VARIABLE,
    FederationFolder,
    Invitation,
    SiteFolder,
    read_json,
)
from fedfair.engines.grid import FIRST_NODE, LocalGrid
from fedfair.party.budget import epsilon_of
from fedfair.protocol import messages
from fedfair.protocol.jobs import Job
from fedfair.protocol.roster import with_sites
from fedfair.report.answers.together import answers
from fedfair.report.disclosure.handout import handouts
from fedfair.report.pages.writing import write_card, write_report
from fedfair.report.view import report_views
from fedfair.runs.checkpoints import PartyState
from fedfair.runs.manifest import FORMAT_VERSION
from fedfair_clients.app import app

QUIET = {"workers": 1, "report": False, "progress": False}
KEYS = [
    "seed",
    "model",
    "party",
    "attribute",
    "metric",
    "round",
    "stage",
    "source",
    "target",
    "group",
    "column",
]
KEPT = {
    "metrics": ["accuracy", "dp_gap"],
    "verdicts": ["benefit"],
    "influence": ["influence"],
    "rounds": ["dp_gap", "weight_norm"],
    "attributions": ["mean"],
    "repairs": ["bound", "test_gap"],
}
every_format = pytest.mark.parametrize("stored", range(1, FORMAT_VERSION + 1), indirect=True)


@pytest.fixture(autouse=True)
def stored(request, in_scratch_folder):
    folder = ROOT / "tests" / "stored" / f"format-{getattr(request, 'param', 1)}"
    shutil.copytree(folder, ".", dirs_exist_ok=True)


def assert_predicts_as_it_did(result):
    """Format 1 stored no decisions, since they were those of the probabilities, repair and all."""
    chances, rows = pd.read_csv("predictions.csv"), pd.read_csv("people.csv")
    decisions = pd.read_csv("decisions.csv") if Path("decisions.csv").exists() else chances > 0.5
    for name in chances:
        model = result.model(name, party="site-00")
        np.testing.assert_array_equal(model.predict(rows.head(len(decisions))), decisions[name])
        if name != "no-harm":
            np.testing.assert_allclose(
                model.predict_proba(rows.head(len(chances))), chances[name], atol=1e-6
            )


@every_format
def test_a_finished_run_gives_its_tables_models_and_report():
    result = fedfair.load("finished")
    for name, table in result.tables.items():
        assert len(table) == len(pd.read_csv(f"finished/{name}.csv"))
    assert_predicts_as_it_did(result)
    write_report(result)
    assert "site-01" in result.report.read_text()


@every_format
def test_a_run_gives_the_answers_that_its_tables_allow():
    result = fedfair.load("finished")
    said, older = answers(report_views(result)[0]), "served" not in result.tables
    assert said["gap"].code != "cannot tell" or "constant guess" in said["gap"].sentence
    assert ("older than" in said["served"].sentence) == older
    assert ("older than" in said["sources"].sentence) == older
    published = answers(handouts(report_views(result), published=True)[0])
    assert published["gap"].sentence in html.unescape(write_card(result).read_text())
    again = fedfair.audit("experiment.yaml", out="finished", **QUIET)
    assert len(again.served) and not again.answers.sentence.str.contains("older than").any()


@every_format
@pytest.mark.parametrize("folder", ["stopped", "finished"])
def test_its_checkpoints_resume_to_the_stored_figures(folder, traffic):
    expected = fedfair.load("finished").tables
    resumed = fedfair.audit("experiment.yaml", out=folder, **QUIET)
    for name, figures in KEPT.items():
        keys = list(expected[name].columns.intersection(KEYS))
        both = expected[name].dropna(subset=figures).merge(resumed.tables[name], "left", keys)
        if name == "verdicts":  # whose pooled AUROC was of coarser counts
            both = both.query("party != '(all)' or metric != 'auroc'")
        assert len(both)
        for figure in figures:
            np.testing.assert_allclose(both[f"{figure}_y"], both[f"{figure}_x"], atol=1e-5)
    assert_predicts_as_it_did(resumed)
    assert resumed.manifest["format_version"] == FORMAT_VERSION
    assert all(task.round for body, _ in traffic for task in getattr(body, "tasks", ()))


@pytest.mark.parametrize("folder", ["sites-stopped", "sites-finished"])
def test_a_run_among_sites_resumes_with_its_models(folder):
    before = fedfair.load("sites-finished")
    expected = before.model("fade").weights
    resumed = fedfair.audit("sites.yaml", out=folder, **QUIET)
    np.testing.assert_allclose(resumed.model("fade").weights, expected, atol=1e-5)
    pd.testing.assert_series_equal(resumed.metrics.accuracy, before.metrics.accuracy)


def test_an_old_run_keeps_its_cut_and_a_new_one_beside_it_gets_todays():
    shutil.copytree("stopped", "runs/experiment")
    assert [fedfair.audit("experiment.yaml", **QUIET).experiment.threshold for _ in range(2)] == [
        "0.5",
        "prevalence",
    ]
    assert (
        fedfair.audit("experiment.yaml", out="runs/experiment", **QUIET).experiment.threshold
        == "0.5"
    )
    with pytest.raises(fedfair.InputError, match=r"threshold is 0\.5, not prevalence"):
        fedfair.audit("experiment.yaml", threshold="prevalence", out="finished", **QUIET)


def test_an_old_run_takes_more_seeds():
    added = fedfair.audit("experiment.yaml", seeds=2, out="finished", **QUIET)
    assert set(added.metrics.seed) == {0, 1}
    assert_predicts_as_it_did(added)


def test_a_damaged_model_in_an_old_checkpoint_is_named():
    path = Path("finished/checkpoints/scaffold-seed0.msgpack")
    path.write_bytes(path.read_bytes()[:60] + bytes(16) + path.read_bytes()[76:])
    with pytest.raises(fedfair.InputError, match=r"scaffold-seed0\.msgpack is missing or damaged"):
        fedfair.audit("experiment.yaml", out="finished", **QUIET)
    assert_predicts_as_it_did(fedfair.load("finished"))


def test_a_deployments_keys_and_folders_open():
    federation, site = FederationFolder(Path("coordinator")), SiteFolder(Path("site-00"))
    invitation = read_json(Path("invitation.json"), Invitation, "")
    assert invitation.address == federation.settings().address
    assert invitation.authority == federation.authority.read_text()
    admitted = federation.admitted()[site.settings().name].read_bytes()
    assert admitted.startswith(credentials.site_public_key(site.private_key))


def test_a_site_takes_up_its_own_model_where_it_was(monkeypatch):
    def train(run, rounds):
        tasks = (
            messages.Task(Job(0, "standalone"), r, None, r, {"site-00": fedfair.Objective()})
            for r in rounds
        )
        consent.approve(SiteFolder(Path("site-00")), study)
        brief = messages.Brief(run, study.model_dump_json(), keys)
        for body in (
            messages.Hello(),
            *(messages.RoundRequest([task], messages.Pooled(), True) for task in tasks),
        ):
            request = messages.pack(messages.Request(fedfair.__version__, brief, body))
            (reply,) = LocalGrid(app).send_and_receive([Message(request, FIRST_NODE, "query")])
            assert not reply.has_error(), reply.error.reason
        (last,) = Path("site-00/runs", run).rglob("*@3.msgpack")
        return codec.read(last, PartyState).model

    make_key(SiteFolder(Path("site-01")), "site-01", Path("coordinator/admitted/site-01.pub"))
    keys = FederationFolder(Path("coordinator")).deployment().keys
    study = consent.as_sent(with_sites(resolve("sites.yaml", {}), keys))
    monkeypatch.setenv(SITE_VARIABLE, "site-00")
    LocalGrid(app)
    np.testing.assert_allclose(train("sites-1", [2]), train("anew", [0, 1, 2]), atol=1e-6)


@pytest.mark.parametrize("stored", [2], indirect=True)
def test_approvals_accounts_and_a_final_model_open():
    rows = pd.read_csv("people.csv").assign(site=lambda t: [f"site-0{at % 3}" for at in t.index])
    expected, run = pd.read_csv("deployed/decisions.csv"), fedfair.load("deployed/run")
    found = fedfair.predict(run, rows.head(40))[list(expected)]
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-6)
    sites = Path("deployed/folders").rename("sites")
    assert SiteFolder(sites / "site-00").settings().cap == (60, 1e-5)
    before = run.performance.accuracy  # which is noisy, and so is the same only if it was kept
    again = Sites(rows, Path("deployed/study.yaml").read_text()).audit(out=run.path, approved=False)
    pd.testing.assert_series_equal(again.performance.accuracy, before)
    assert set(again.privacy.epsilon) == {50}


@pytest.mark.parametrize("stored", [2], indirect=True)
def test_a_run_that_stopped_under_an_earlier_budget_is_left_as_it_is_and_stays_charged():
    rows = pd.read_csv("people.csv").assign(site=lambda t: [f"site-0{at % 3}" for at in t.index])
    manifest, sites = Path("deployed/run/run.json"), Path("deployed/folders").rename("sites")
    manifest.write_text(stopped := json.dumps(json.loads(manifest.read_text()) | {"tables": []}))
    with pytest.raises(fedfair.InputError, match="earlier release began to spend its privacy"):
        Sites(rows, Path("deployed/study.yaml").read_text()).audit(out="deployed/run")
    assert manifest.read_text() == stopped
    assert epsilon_of(SiteFolder(sites / "site-00").budget().spent()[1], 1e-5) == pytest.approx(50)
