"""A `qffl` run at real sites keeps one weighting, though a release changed the default."""

import json
from pathlib import Path

import numpy as np
import pytest
from consortium import Consortium
from safetensors.numpy import load_file
from sites import SMALL_STUDY, logged
from support import people

import fedfair
from fedfair.deploy import consent
from fedfair_strategies.qffl import QFFL

STUDY = f"""{SMALL_STUDY}rounds: 4
seeds: 1
strategies: [qffl]
influence: "off"
"""
RUN = "run", "study.yaml", "--out", "run"


@pytest.fixture
def sites(invoke, monkeypatch):
    return Consortium(invoke, monkeypatch, people((400, 120, 200)), STUDY)


def unversion(path):
    """Leave a run.json as a release did whose recipes had no version."""
    manifest = json.loads(path.read_text())
    for recipe in manifest["recipes"].values():
        del recipe["version"]
    path.write_text(json.dumps(manifest))


def weights(sites):
    """What the first site weighed, by its own log, in each update that it sent."""
    sent = logged(sites.folders["site-00"].path)
    return [fields["weight"] for _, kind, fields in sent if kind == "Share"]


def test_a_run_that_began_with_equal_weights_goes_on_with_them_once_approved_again(
    sites, monkeypatch
):
    sites.approve()
    sites.lost = {"site-02": 2}
    with monkeypatch.context() as earlier, pytest.raises(fedfair.RunError, match="site-02"):
        earlier.setattr(QFFL, "weights", lambda self, state, updates: np.ones(len(updates)))
        sites.audit(approved=False)
    unversion(Path("run/run.json"))
    sites.lost, sites.away, before = {}, set(), weights(sites)
    assert set(before) == {1}

    assert "weighting is equal, not rows" in sites.command(
        *RUN, "--set", "settings.qffl.weighting=rows", status=2
    )
    read = sites.ask_approval(*RUN)
    assert weights(sites) == before and list(read) == list(sites.folders)
    assert all("settings.qffl.weighting was not set, and is now equal" in r for r in read.values())

    resumed = sites.audit(approved=False)
    assert len(weights(sites)) > len(before) and set(weights(sites)) == {1}
    whole = sites.audit({"settings.qffl.weighting": "equal"}, out="whole")
    np.testing.assert_equal(*(load_file(each.model_path("qffl")) for each in (resumed, whole)))


def test_an_earlier_approval_covers_a_run_that_had_not_begun_which_weighs_by_rows(sites):
    sites.approve()
    sites.away = {"site-02"}
    with pytest.raises(fedfair.RunError, match="site-02"):
        sites.audit(approved=False)
    (set_aside,) = Path("run").glob(".run.json.*")
    unversion(set_aside)

    sites.lost, sites.away = {"site-02": 2}, set()
    with pytest.raises(fedfair.RunError, match="site-02"):
        sites.audit(approved=False)
    sites.lost, sites.away = {}, set()
    assert not sites.audit(approved=False).experiment.settings
    assert set(weights(sites)) == {0.6 * 400}
    assert not any(map(consent.waiting, sites.folders.values()))
