"""`fedfair deploy evaluate`: real sites audit their stored models on later rows."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from consortium import Consortium
from msgspec.structs import replace
from sites import STUDY, logged
from sklearn.metrics import recall_score, roc_auc_score
from support import ROOT, people

import fedfair
from fedfair.deploy import consent
from fedfair.deploy.at_site.site_limits import on_own_terms
from fedfair.deploy.at_site.site_rows import rows_for
from fedfair.deploy.evaluation import evaluation_study
from fedfair.party.budget import epsilon_of
from fedfair.protocol import messages as wire
from fedfair.runs.in_use import model_in_use

TRAIN = "run", "study.yaml", "--out", "first"
EVALUATE = "evaluate", "first", "--out", "next"
OLD, NEW = people((500, 420, 340)), people((400, 380, 360), seed=1)
CUMULATIVE = pd.concat([OLD, NEW]).sample(frac=1, random_state=0)


@pytest.fixture
def sites(invoke, monkeypatch):
    return Consortium(invoke, monkeypatch, OLD, STUDY.replace("seeds: 1", "seeds: 2"))


def test_each_site_judges_its_own_models_on_its_new_rows_and_sends_sums(sites):
    sites.approved(*TRAIN, "--final")
    sites.command(*EVALUATE, "--wait", 0, status=1)
    refused = sites.command("approve", "site-00", "--yes", status=2)
    assert "its table has no row that the models did not learn from" in refused
    sites.save(pd.concat([OLD, NEW.assign(score=NEW["score"] / 7.5)]))
    refused = sites.command("approve", "site-00", "--yes", status=2)
    assert "'score' is on another scale than its earlier rows'" in refused
    sites.save(CUMULATIVE)
    read = sites.ask_approval(*EVALUATE)["site-00"]
    assert "are audited on new rows" in read and "The table fits the study: 400 rows" in read
    assert "fedfair compare first" in sites.command(*EVALUATE, "--wait", 0)

    first, result = fedfair.load("first"), fedfair.load("next")
    for model in ("fedavg", "local-update", "standalone"):
        scored = pd.concat(
            fedfair.predict(sites.own(name, first), rows, model=model)
            for name, rows in NEW.groupby("site")
        )
        figures = result.performance.query("model == @model").set_index("party")
        assert figures["rows"]["(all)"] == len(NEW)
        pooled = recall_score(scored["outcome"], scored["decision"])
        assert figures["sensitivity"]["(all)"] == pytest.approx(pooled)
        for name, own in scored.groupby("site"):
            exact = (
                recall_score(own.outcome, own.decision),
                roc_auc_score(own.outcome, own["score"]),
            )
            sent = figures.loc[name, ["sensitivity", "auroc"]].to_numpy(float)
            assert 0 < np.abs(sent - exact).max() < 0.0055
    assert set(result.groups["party"]) == {"(all)"}

    compared = fedfair.compare(first, result, out="changes")
    assert "by the models that the audit tested" in compared.notes[0]
    assert (
        compared.changes.query("party == 'site-01' and metric == 'sensitivity'").low.notna().all()
    )
    row = compared.changes.query("party == '(all)' and metric == 'sensitivity' and group == ''")
    figures = result.performance.query("party == '(all)'").set_index("model")["sensitivity"]
    assert dict(zip(row["model"], row["in_use"], strict=True)) == dict(figures)
    own = sites.own("site-01", result).path / "changes"
    assert set(pd.read_csv(own / "changes.csv")["party"]) == {"site-01"}
    assert "site-00" not in (own / "report.html").read_text()
    assert "changes/report.html" in sites.command("status", "site-01")


def test_the_point_that_a_sweep_chose_is_evaluated(invoke, monkeypatch):
    study = STUDY + "strategies: fedavg\nsweep: {training.learning_rate: [0.01, 0.1]}\n"
    sites = Consortium(invoke, monkeypatch, OLD, study)
    sites.approved(*TRAIN)
    sites.save(CUMULATIVE)
    sites.approved(*EVALUATE)
    assert fedfair.load("next").strategies == list(
        fedfair.load("first").sweep.query("chosen").model
    )


def test_a_site_with_few_cases_sends_no_sensitivity(sites):
    sites.approved(*TRAIN, "--seeds", 1, "--strategy", "fedavg")
    few = NEW.query("site == 'site-02' and outcome == 1").index[9:]
    sites.save(NEW.drop(few))
    sites.approved(*EVALUATE)
    known = fedfair.load("next").performance.dropna(subset="sensitivity")
    assert set(known["party"]) == {"site-00", "site-01", "(all)"}
    # Its one model is the one in use, so the site answers for no second part.
    _, request, _ = sites.received[-1]
    reply = sites.send("site-00", replace(request.plan, as_audited=True), wire.Hello())
    assert "no part of the study" in reply.error.reason


def test_under_a_budget_it_is_charged_and_one_row_moves_one_row(sites, noise_draws):
    private = "--set", "privacy.epsilon=20", "--seeds", 1
    sites.approved(*TRAIN, *private)
    sites.save(CUMULATIVE)
    read = sites.ask_approval(*EVALUATE, "--set", "privacy.epsilon=30")["site-00"]
    sites.command(*EVALUATE, "--set", "privacy.epsilon=30", "--wait", 0)
    folder, first, result = sites.folders["site-00"], fedfair.load("first"), fedfair.load("next")
    spent = epsilon_of(sum(folder.budget().spent()), 1e-5)
    assert 30 < spent < 50 and f"spent to epsilon {spent:.3g}" in read
    assert f"spent epsilon {spent:.3g} so far" in sites.command("status", "site-00")
    kinds = {kind for _, kind, _ in logged(folder.path, result.manifest["run_id"])}
    assert kinds == {"Noisy", "Judgement", "Spent"}
    flagged = fedfair.predict(first, NEW.drop(columns="site"))["decision"].mean()
    (found,) = result.performance.query("party == '(all)'")["selection_rate"]
    assert found == pytest.approx(flagged, abs=0.01)

    study = on_own_terms(evaluation_study(model_in_use(first), {}, False), folder.settings())
    own = CUMULATIVE.query("site == 'site-00'")
    counts = []
    for rows in (OLD, own, own[1:], pd.concat([own, OLD[:1]])):
        sites.save(rows)
        counts.append(len(rows_for(folder, "site-00", study).federation.parties["site-00"].labels))
    assert counts[:2] == [0, 400] and counts[2] in (399, 400) and counts[3] == 401


def test_what_it_cannot_do_is_refused_by_name(sites):
    sites.approved(*TRAIN, "--seeds", 1, "--strategy", "fedavg")
    sites.save(CUMULATIVE)
    for words, fault in (
        (["--set", "threshold=0.3"], "cannot set threshold"),
        (["--set", "data.missing=3"], "cannot set data.missing"),
        (["--set", "privacy.epsilon=3"], "a run that had none"),
        (["--set", "data.parties=site-00,site-01,other"], "'other' has no models"),
    ):
        assert fault in sites.command(*EVALUATE, *words, status=2)
    own = sites.own("site-00", fedfair.load("first"))
    assert "not a coordinator's run" in sites.command("evaluate", own.path, status=2)
    sites.ask_approval(*EVALUATE)
    (sites.folders["site-00"].path / "fingerprints.key").unlink()
    shutil.rmtree(sites.folders["site-01"].run(own.path.name))
    sites.save(CUMULATIVE.assign(ward=CUMULATIVE["ward"].mask(CUMULATIVE.site == "site-02", "x")))
    said = sites.command(*EVALUATE, status=2)
    assert "'site-00' cannot take part: it has no record of which rows" in said
    assert "'site-01' cannot take part: it has no finished run" in said
    assert "'site-02' cannot take part: its column 'ward' has a value" in said


def test_the_folders_of_release_0_6_serve_an_evaluation_and_a_later_study(invoke, monkeypatch):
    stored = ROOT / "tests/stored/format-3/deployed"
    shutil.copytree(stored, ".", dirs_exist_ok=True)
    Path("folders").rename("sites")
    Path("coordinator").rename("federation")
    old = pd.concat(pd.read_csv(path) for path in sorted(stored.glob("site-*.csv")))
    kept = {path: path.read_bytes() for path in Path("sites").glob("*/site.json")}
    sites = Consortium(invoke, monkeypatch, old, Path("study.yaml").read_text())
    for path, settings in kept.items():
        path.write_bytes(settings)
    assert Path("invitation.json").read_bytes() == (stored / "invitation.json").read_bytes()
    assert "is for 2 runs until 2999-01-01, with 1 left" in sites.command("status", "site-00")
    assert not consent.waiting(sites.folders["site-00"])

    sites.command("run", "study.yaml", "--out", "again", "--wait", 0)  # on the stored approval
    pd.testing.assert_frame_equal(fedfair.load("again").verdicts, fedfair.load("run").verdicts)
    sites.save(pd.concat([old, NEW]).sample(frac=1, random_state=0))
    sites.approved("evaluate", "run", "--out", "next")
    assert fedfair.load("next").performance["rows"].max() == len(NEW)
    sites.write_study("later.yaml", "--from", "run")
    read = sites.ask_approval("run", "later.yaml")["site-00"]
    assert "The earlier run had 150 rows of these" in read
