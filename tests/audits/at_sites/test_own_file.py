"""A site's own headings, codes and units, from its draft to its next table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from consortium import Consortium, rehearsal
from sites import STUDY, logged
from support import people, table_bytes

import fedfair
from fedfair.protocol import messages as wire

RUN = "run", "study.yaml", "--out", "run"
TABLE = people((500, 420, 340)).drop(columns="origin")
OWN_FILE = """
data:
  rename: {Punkte: score, Geschlecht: sex, Ergebnis: outcome}
  recode:
    sex: {1: m, 2: f}
    outcome: {1: 0, 2: 1}
  factor: {score: 8}
  decimal: comma
"""
RANGED = STUDY.replace("data:", "data:\n  quantities: {score: {unit: points, range: [5, 95]}}")


def as_at_north(rows):
    own = rows.assign(
        score=rows["score"] / 8, sex=rows["sex"].map({"m": 1, "f": 2}), outcome=rows["outcome"] + 1
    )
    return own.rename(columns={"score": "Punkte", "sex": "Geschlecht", "outcome": "Ergebnis"})


def in_another_unit(sites, name="site-01", factor=7.5):
    own = TABLE[TABLE["site"] == name]
    own.assign(score=own["score"] / factor).to_csv(f"{name}.csv", index=False)
    return sites.folders[name].table_file


def test_one_file_serves_schema_check_a_run_predict_and_evaluate(invoke, monkeypatch):
    sites, north = Consortium(invoke, monkeypatch, TABLE), TABLE.query("site == 'site-01'")
    as_at_north(north).to_csv("site-01.csv", index=False, sep=";", decimal=",")
    sites.folders["site-01"].table_file.write_text(OWN_FILE)
    roles = "--label", "outcome", "--sensitive", "sex", "--party", "site"
    for name in sites.folders:
        code, draft, _ = invoke("deploy", "schema", name, "--data", f"{name}.csv", *roles)
        Path(f"{name}.yaml").write_text(draft)
    merged = yaml.safe_load(invoke("deploy", "merge", *(f"{n}.yaml" for n in sites.folders))[1])
    agreed = yaml.safe_load(STUDY.replace("[0, 1]", "['0', '1']"))["data"]["columns"]
    assert code == 0 and merged["data"]["columns"] == agreed

    checked = sites.command("check", "site-01", "--data", "site-01.csv", "--study", "study.yaml")
    women, score = north.query("sex == 'f'")["outcome"], north["score"]
    assert f"sex = f: {len(women)} rows, {women.sum()} events" in checked
    assert f"score: {score.min():.4g} to {score.max():.4g}, median {score.median():.4g}" in checked

    sites.approved(*RUN)
    assert table_bytes("run") == table_bytes(rehearsal(TABLE, "simulated").path)
    own, new = sites.own("site-01", fedfair.load("run")), people((0, 300), seed=1)
    new = new.assign(site="site-01").drop(columns="origin")
    as_at_north(new).to_csv("new.csv", index=False, sep=";", decimal=",")
    as_at_north(new).drop(columns="Ergebnis").to_csv("unlabelled.csv", index=False, decimal=",")
    scored = fedfair.predict(own, "unlabelled.csv")
    np.testing.assert_allclose(scored["score"], own.model("fedavg").predict_proba(new), atol=1e-6)
    assert set(scored["Geschlecht"]) == {"1", "2"}
    later = fedfair.evaluate(own, "new.csv", out="later", report=False, progress=False)
    (rate,) = later.performance.query("model == 'fedavg' and party == 'site-01'")["outcome_rate"]
    assert rate == pytest.approx(new["outcome"].mean())

    sites.folders["site-01"].table_file.write_text("data: {}")  # its export is now the study's
    np.testing.assert_array_equal(fedfair.predict(own, new)["score"], scored["score"])


@pytest.mark.parametrize("factor", [7.5, 1 / 88])
def test_a_column_in_another_unit_stops_the_run_until_the_site_converts_it(
    invoke, monkeypatch, factor
):
    sites = Consortium(invoke, monkeypatch, TABLE)
    own_file = in_another_unit(sites, "site-00", factor)  # the largest
    said = sites.approved(*RUN, status=2)
    assert "Site 'site-00' cannot take part: its column 'score' is on another scale" in said
    assert "site-02' cannot" not in said and "site-01' cannot" not in said
    assert "data.factor.score" in (own_file.parent / "errors.log").read_text()
    assert not any(isinstance(request.body, wire.RoundRequest) for _, request, _ in sites.received)
    for status in (sites.command("status"), sites.command("status", "site-00")):
        assert "its column 'score' is on another scale" in status
    own_file.write_text(f"data: {{factor: {{score: {factor}}}}}")
    sites.command(*RUN, "--wait", 0)  # on the same approvals
    # Two exact sums would differ by a multiple of that site's own.
    assert [name for _, name, _ in sites.sums()].count("introduction") == 1
    expected = rehearsal(TABLE, "simulated").model("fedavg").weights
    np.testing.assert_allclose(fedfair.load("run").model("fedavg").weights, expected, atol=1e-6)


def test_a_site_may_vouch_for_its_unit(invoke, monkeypatch):
    sites = Consortium(invoke, monkeypatch, TABLE, STUDY + "strategies: fedavg\n")
    in_another_unit(sites, "site-02").write_text("data: {factor: {score: 1}}")
    assert "Report:" in sites.approved(*RUN)


@pytest.mark.parametrize("budget", ["", "privacy: {epsilon: 3}\n"])
def test_a_declared_range_is_checked_offline(invoke, monkeypatch, budget):
    sites = Consortium(invoke, monkeypatch, TABLE, RANGED + budget)
    own_file = in_another_unit(sites, factor=15)
    check = "check", "site-01", "--data", "site-01.csv", "--study", "study.yaml"
    said = sites.command(*check, status=2)
    assert "its column 'score' is not 5 to 95 points" in said and "data.factor.score" in said
    own_file.write_text("data: {factor: {score: 15}}")
    most = TABLE.query("site == 'site-01'")["score"].max()
    assert f"to {most:.4g}, median" in (said := sites.command(*check))
    assert "(the study's: 5 to 95 points)" in said


def test_a_damaged_own_file_is_named_and_stays_at_the_site(invoke, monkeypatch):
    sites = Consortium(invoke, monkeypatch, TABLE)
    sites.ask_approval(*RUN)
    (own_file := sites.folders["site-00"].table_file).write_text("data: {renmae: {SECRET: sex}}")
    said = sites.command(*RUN, status=2)
    assert "it cannot read its table.yaml" in said and "SECRET" not in said
    assert "Did you mean 'data.rename'" in (own_file.parent / "errors.log").read_text()
    assert not list(logged(own_file.parent))


def test_a_simulation_translates_too_and_so_do_its_later_tables():
    settings = {f"data.{k}": v for k, v in yaml.safe_load(OWN_FILE)["data"].items()}
    Path("study.yaml").write_text(RANGED)
    del settings["data.decimal"]
    result = rehearsal(as_at_north(TABLE), "own", set=settings)
    assert table_bytes("own") == table_bytes(rehearsal(TABLE, "clean").path)
    rows = pd.concat([TABLE[:5], TABLE[:1].assign(score=96)])
    scored = fedfair.predict(result, as_at_north(rows))
    np.testing.assert_array_equal(scored["score"], fedfair.predict("clean", rows)["score"])
    assert scored["warning"].iloc[-1] == "score = 96 is not 5 to 95 points"
