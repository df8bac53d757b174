"""`evaluate` judges only new rows, and `compare` says what changed between like and like."""

import html
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sites import Sites
from sklearn.metrics import roc_auc_score
from support import ROOT, audit, audit_scores, people, with_scores

import fedfair
from fedfair.base import codec
from fedfair.runs.fingerprint_file import Key, key_path

TABLE, NEW = people((900, 1200, 700)), people((500, 400, 600), seed=5)
BOTH = pd.concat([TABLE, NEW], ignore_index=True)
QUIET = {"progress": False, "report": False}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("quarter") / "run"
    return audit(TABLE, final=True, seeds=2, rounds=8, out=out, influence="off", report=True)


def everyone(result, model="fedavg"):
    return result.performance.query("model == @model and party == '(all)'").iloc[0]


def judged(result):
    return result.make_up.query("attribute == 'sex'").rows.sum()


def test_a_cumulative_extract_gives_the_audit_of_its_new_rows(run):
    BOTH.sample(frac=1, random_state=0).to_csv("extract.csv", index=False, sep=";", decimal=",")
    result = fedfair.evaluate(run, "extract.csv", **QUIET)
    expected = roc_auc_score(NEW.outcome, fedfair.predict(run, NEW).score)
    assert judged(result) == len(NEW)
    assert everyone(result).auroc == pytest.approx(expected, abs=1e-3)
    assert "2,800 rows that the run had" in " ".join(result.manifest["notes"])
    assert result.experiment.goal == "service"


def test_the_same_rows_shuffled_are_refused(run):
    with pytest.raises(fedfair.InputError, match="trained on these very rows"):
        fedfair.evaluate(run, TABLE.sample(frac=1, random_state=0))


def test_a_patients_later_visit_is_not_new():
    run = audit(TABLE.assign(patient_id=np.arange(len(TABLE)) + 1), influence="off")
    back = TABLE.iloc[:200].assign(score=lambda t: t.score + 1, patient_id=np.arange(200) + 1)
    later = pd.concat([back, NEW.assign(patient_id=np.arange(len(NEW)) + 9000)])
    assert judged(fedfair.evaluate(run, later, **QUIET)) == len(NEW)


def test_the_key_is_in_no_file_of_the_run_and_evaluate_stops_without_it(run, monkeypatch):
    path = key_path(run.folder, at_site=False)
    stored = b"".join(each.read_bytes() for each in run.path.rglob("*") if each.is_file())
    assert not any(part in stored or part.hex().encode() in stored for part in Key.read(path))
    assert path.stat().st_mode & 0o077 == 0
    monkeypatch.setenv("FEDFAIR_KEYS", "elsewhere")
    with pytest.raises(fedfair.InputError, match=r"needs the key.*--all-new"):
        fedfair.evaluate(run, NEW)
    assert judged(fedfair.evaluate(run, NEW, all_new=True, **QUIET)) == len(NEW)
    assert judged(fedfair.evaluate(run, NEW.assign(site="other"), **QUIET)) == len(NEW)


@pytest.mark.parametrize("settings", [{}, {"privacy.epsilon": 8}])
def test_a_real_site_keeps_its_own_key_and_sends_nothing_of_it(settings):
    sites = Sites(TABLE)
    result = sites.audit(settings)
    own = sites.own("site-01", result)
    key = Key.read(sites.folders["site-01"].path / "fingerprints.key")
    assert not result.folder.fingerprints.exists()
    sent = b"".join(codec.encode(reply) for _, _, reply in sites.received)
    assert sent and not any(part in sent for part in key)
    later = BOTH.query("site == 'site-01'").sample(frac=1, random_state=0)
    assert judged(fedfair.evaluate(own, later, **QUIET)) == 400


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_run_of_an_earlier_release_knows_its_rows_by_their_counts_until_it_is_repeated(number):
    shutil.copytree(ROOT / f"tests/stored/format-{number}", ".", dirs_exist_ok=True)
    old, new = pd.read_csv("people.csv"), people((150, 170), seed=3)
    both = pd.concat([old, new])
    result = fedfair.evaluate("finished", both, **QUIET)
    assert judged(result) == len(new) and "no fingerprints" in " ".join(result.manifest["notes"])
    with pytest.raises(fedfair.InputError, match="trained on these very rows"):
        fedfair.evaluate("finished", old[::-1])
    with pytest.raises(fedfair.InputError, match="has 2, and the model was trained on 1 and 0"):
        fedfair.evaluate("finished", new.assign(outcome=new.outcome + 1))
    fedfair.audit("experiment.yaml", out="finished", workers=1, **QUIET)
    assert judged(fedfair.evaluate("finished", both[::-1], **QUIET)) == len(new)


def test_labels_must_be_coded_as_the_runs_were(run):
    for codes in (NEW.outcome + 1, NEW.outcome + (NEW.site == "site-01")):
        with pytest.raises(fedfair.InputError, match="has 2, and the model was trained on 0 and 1"):
            fedfair.evaluate(run, NEW.assign(outcome=codes))
    worded = fedfair.evaluate(run, NEW.assign(outcome=np.where(NEW.outcome, "Yes", "No")), **QUIET)
    assert everyone(worded).outcome_rate == pytest.approx(NEW.outcome.mean())


def test_compare_sets_the_seeds_models_beside_the_audit_and_the_final_one_beside_itself(run):
    first, second = (
        fedfair.evaluate(run, rows, out=name, **QUIET)
        for name, rows in (("q1", NEW), ("q2", people((500, 400, 600), seed=6)))
    )
    where = "model == 'fedavg' and party == '(all)' and metric == 'brier' and group == ''"
    with_audit = fedfair.compare(run, first, out="a")
    (row,) = with_audit.changes.query(where).itertuples()
    seeds = [
        np.mean((run.model("fedavg", seed).predict_proba(NEW) - NEW.outcome) ** 2)
        for seed in (0, 1)
    ]
    assert row.before == pytest.approx(everyone(run).brier)
    assert row.after == pytest.approx(np.mean(seeds), abs=1e-3)
    assert row.after == pytest.approx(everyone(fedfair.load("q1/as-audited")).brier)
    assert row.after != pytest.approx(everyone(first).brier)
    assert not with_audit.changes.discovery.any()
    (row,) = fedfair.compare(first, second, out="b").changes.query(where).itertuples()
    assert [row.before, row.after] == pytest.approx([everyone(e).brier for e in (first, second)])


def test_compare_says_when_the_models_are_others(run):
    other = fedfair.evaluate(audit(TABLE, influence="off"), NEW, **QUIET)
    assert "may not have the same models" in " ".join(fedfair.compare(run, other).notes)


def test_every_discovery_is_in_the_headline_with_its_party_group_and_periods(invoke):
    early, late = (with_scores(people((900, 1200, 700), seed)) for seed in (0, 9))
    missed = (late.site == "site-01") & (late.sex == "f")
    table = pd.concat([early.assign(year=2023), late.assign(year=2024)], ignore_index=True)
    table.loc[len(early) + late.index[missed], "shared"] /= 2
    for year in (2023, 2024):
        audit_scores(table, threshold=0.5, period=f"year={year}", out=str(year))
    status, out, _ = invoke("compare", "2023", "2024", "--out", "both")
    page = html.unescape(Path("both/report.html").read_text())
    lines = page.partition("<ul>")[2].partition("</ul>")[0].split("<li>")[1:]
    worse = "Worse for sex = f at site-01, from year 2023 to year 2024: "
    assert status == 0 and "Nothing changed" not in page and worse in " ".join(out.split())
    assert any(line.startswith(worse) and "sensitivity fell from" in line for line in lines)
    found = pd.read_csv("both/changes.csv").query("discovery").fillna({"group": ""})
    assert sum(line.count(";") + 1 for line in lines) == len(found)
    for row in found.itertuples():
        party = "all parties" if row.party == "(all)" else row.party
        told = (party, row.group, f" {row.verdict} from ")
        assert any(e.lower().startswith(row.direction) and all(t in e for t in told) for e in lines)
