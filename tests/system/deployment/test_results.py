"""What a run at real sites gives the coordinator and each site."""

import pytest
from deployed import approving, local_run
from machines import finish
from manual import THREE, assert_three_give_verdicts
from support import PLAIN, assert_same_verdicts, table_bytes

import fedfair


def test_plain_flwr_run_equals_the_local_run_in_one_exchange_a_round(world, plain):
    expected = local_run(world, PLAIN, seeds=2, rounds=1, strategy="fedavg,fade")
    assert table_bytes(plain.path) == table_bytes(expected.path)
    assert plain.answers == 2 + 3 + 1 + 2  # one to keep the best round, and a source test each
    assert "unavailable" in (plain.path / "report.html").read_text()


@pytest.mark.slow
def test_a_metric_a_loss_and_a_post_processor_give_verdicts_at_real_sites(world):
    named = [text for key, value in THREE.items() for text in (f"--{key}", value)]
    arguments = "run", "study.yaml", *named, "--rounds", 1, "--influence", "off", "--out", "parts"
    finish(approving(world, lambda: world.coordinator.deploy(*arguments)))
    assert_three_give_verdicts(fedfair.load(world.coordinator.folder / "parts"))


def test_a_site_gets_its_own_page_and_models(world, plain):
    whole, rows = fedfair.load(plain.path), world.table
    own = fedfair.load(
        world.machines["north"].folder / "sites/north/runs" / whole.manifest["run_id"]
    )
    assert "Fairness audit for north" in own.report.read_text()
    assert "south" not in own.report.read_text()
    assert_same_verdicts(whole.verdicts.query("party == 'north'"), own.verdicts)
    ours, theirs = own.model("fedavg"), whole.model("fedavg", party="north")
    assert (ours.predict_proba(rows) == theirs.predict_proba(rows)).all()
    assert ours.cut == pytest.approx(theirs.cut, abs=0.025) and ours.cut != theirs.cut
    assert own.sources.score.equals(
        whole.sources.query("party == 'north'").score.reset_index(drop=True)
    )
    assert (own.model("standalone", party="north").predict(rows) == rows["outcome"]).mean() > 0.5
