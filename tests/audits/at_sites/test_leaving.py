"""Sites leave a run, join a later one, or sit out a what-if, and no sum gives one away."""

import html
import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from consortium import Consortium, rehearsal, stopped_rehearsal
from sites import STUDY, logged
from support import people, table_bytes

import fedfair
from fedfair.party.data import PartyData
from fedfair.protocol import messages as wire
from fedfair.protocol.jobs import Job
from fedfair.report.pages.writing import write_card
from fedfair_strategies.server.job import JobRun

# With one batch a round, a site's update rests on the model alone, and not on the round.
WHOLE_BATCHES = STUDY.replace("rounds: 2", "rounds: 5\ntraining: {batch_size: 1000}")
RUN = "run", "study.yaml", "--out", "run"
LAST = "site-03"


@pytest.fixture
def four(invoke, monkeypatch):
    return Consortium(invoke, monkeypatch, people((300, 260, 240, 220)), WHOLE_BATCHES)


def lose_the_last(sites, *more):
    sites.lost = {LAST: 3}
    return sites.approved(*RUN, *more, status=1)


def assert_no_difference_is_one_sites(sites, name, but=0):
    """Of any two sums of updates, or of counts, that the coordinator could read."""
    sent = list(logged(sites.folders[name].path))
    own = {
        "model": [np.float32(f["terms"]["model"]) for _, kind, f in sent if kind == "Share"],
        "introduction": [np.array(f["make_up"]) for _, kind, f in sent if kind == "Introduction"],
    }
    for kind, parts in list(own.items())[: 2 - but]:
        totals = [total for _, about, total in sites.sums() if about == kind]
        totals = [each.terms["model"] if kind == "model" else each.make_up for each in totals]
        assert parts and len(totals) > 1
        for first, second in combinations(totals, 2):
            for part in (sign * each for each in parts for sign in (1, -1)):
                assert np.abs(first - second - part).max() > 0.01 * np.abs(part).max()


def test_the_rest_go_on_from_the_last_checkpoint_as_a_simulation_does(four, monkeypatch):
    assert f"add --leave {LAST}" in lose_the_last(four, "--final")
    read = four.ask_approval(*RUN, "--final", "--leave", LAST)
    assert LAST not in read and all(f"WITHOUT {LAST}" in each for each in read.values())
    before = len(four.received)
    said = four.command(*RUN, "--final", "--leave", LAST)
    tasks = (t for _, r, _ in four.received[before:] for t in getattr(r.body, "tasks", ()))
    assert min(task.round for task in tasks if task.job == Job(0, "fedavg")) == 3

    stopped_rehearsal(monkeypatch, four.table, "simulated", 3, final=True)
    rehearsal(four.table, "simulated", final=True, set={"left": LAST})
    assert table_bytes("run") == table_bytes("simulated")
    result = fedfair.load("run")
    assert LAST not in set(result.verdicts["party"])
    sentence = (
        "site-00, site-01 and site-02 took part in all 5 rounds of this run. site-03 left after "
        "round 3, and no figure here is of its rows."
    )
    for text in (said, result.report.read_text(), write_card(result).read_text()):
        assert sentence in html.unescape(text)


def test_no_two_sums_differ_by_the_part_of_a_site_that_left(four, monkeypatch):
    """The coordinator has the whole sum of round 3, and says that the site was lost before."""

    def dropping(self, task, replies):
        if task.round == 3:
            raise fedfair.RunError("dropped")
        absorb(self, task, replies)

    absorb = JobRun.absorb
    with monkeypatch.context() as patch:
        patch.setattr(JobRun, "absorb", dropping)
        four.approved(*RUN, status=1)
    four.approved(*RUN, "--leave", LAST)
    asked = [task.model for task, name, _ in four.sums() if name == "model" and task.round == 3]
    assert len(asked) == 2 and np.array_equal(*asked)
    assert_no_difference_is_one_sites(four, LAST)


def test_a_plain_run_goes_on_with_strategies_that_know_each_site(four):
    plain = "--strategy", "fedavg,scaffold,fairfed,ditto", "--set", "privacy.aggregation=plain"
    plain += "--set", "explain.enabled=true"
    lose_the_last(four, *plain)
    four.approved(*RUN, *plain, "--leave", LAST)
    result = fedfair.load("run")
    rows = result.performance.query("model == 'scaffold'").set_index("party")["rows"]
    assert dict(rows) == {"site-00": 60, "site-01": 52, "site-02": 48, "(all)": 160}
    assert set(result.sources["party"]) == {"site-00", "site-01", "site-02"}


def test_what_cannot_go_on_is_refused_by_name(four):
    lose_the_last(four)
    assert "no site 'nobody'" in four.command(*RUN, "--leave", "nobody", status=2)
    assert "cannot serve 2 sites" in four.command(*RUN, "--leave", f"site-02,{LAST}", status=2)
    Path(f"federation/admitted/{LAST}.pub").unlink()
    four.approved(*RUN, "--leave", LAST)
    four.command("admit", f"{LAST}.pub")
    before = table_bytes("run")
    assert f"went on without {LAST}" in four.command(*RUN, status=2)
    assert table_bytes("run") == before
    private = "--set", "privacy.epsilon=3", "--leave", LAST
    assert "cannot account for --leave" in four.command("run", "study.yaml", *private, status=2)


def test_a_finished_report_is_not_replaced_by_one_without_a_site(four):
    four.approved(*RUN)
    before = table_bytes("run")
    assert "start a later study from it" in four.command(*RUN, "--leave", LAST, status=2)
    assert table_bytes("run") == before
    fewer = "run", "study.yaml", "--set", "data.parties=site-00,site-01,site-02"
    assert f"differ by exactly the part of {LAST}" in four.ask_approval(*fewer)["site-00"]


def test_a_new_site_joins_a_later_study_from_the_current_model(invoke, monkeypatch):
    table, first = people((300, 260, 240, 220)), ["site-00", "site-01", "site-02"]
    sites = Consortium(invoke, monkeypatch, table, WHOLE_BATCHES, admitted=first)
    sites.approved(*RUN, "--final")
    sites.command("admit", f"{LAST}.pub")
    sites.write_study("later.yaml", "--from", "run")
    before = len(sites.received)
    said = sites.approved("run", "later.yaml", "--out", "later")
    assert f"which started from those models. {LAST} joined for it." in said
    tasks = (t for _, r, _ in sites.received[before:] for t in getattr(r.body, "tasks", ()))
    starts = {t.job.seed: t.model for t in tasks if t.job.model == "fedavg" and not t.round}
    for seed, stored in ((0, 0), (-1, "final")):
        assert np.array_equal(starts[seed], fedfair.load("run").model("fedavg", stored).weights)
    assert_no_difference_is_one_sites(sites, LAST)

    rehearsal(table[table["site"] != LAST], "one", final=True, set={"data.parties": first})
    rehearsal(table, "two", final=True, set={"start_from": "one"})
    assert table_bytes("later") == table_bytes("two")


@pytest.mark.parametrize("unit", [None, "patient"])
def test_no_seed_of_a_later_study_tests_a_person_that_its_model_learned_from(unit, monkeypatch):
    Path("study.yaml").write_text(STUDY.replace("seeds: 1", "seeds: 3"))
    table = people((600, 500, 400))
    table["score"] += table.index / 1e4  # by which a row is known
    table["patient"] = [f"p{at // 2 if unit else at}" for at in table.index]
    parts, split = {}, PartyData._split

    def noting(self, seed):
        found = split(self, seed)
        for part, rows in found.items():
            parts[run, self.name, seed, part] = {
                tuple(row) for row in self.all_rows.values[rows, :2]
            }
        return found

    monkeypatch.setattr(PartyData, "_split", noting)
    who = dict(zip(zip(table["score"], table["hours"], strict=True), table["patient"], strict=True))
    # The second extract lacks some of the first's rows, and the third has them again.
    extracts = table.sample(600, random_state=1), table.sample(900, random_state=2), table[::-1]
    for run, rows in enumerate(extracts):
        start = {"start_from": f"run-{run - 1}"} if run else {}
        rehearsal(rows, f"run-{run}", set={"data.unit": unit, **start})
    for site, seed in ((site, seed) for site in table["site"].unique() for seed in range(3)):
        learned = {who[row] for run in (0, 1) for row in parts[run, site, seed, "train"]}
        tested = [who[row] for row in parts[2, site, seed, "test"]]
        assert not learned & {*tested}
        assert 0.12 < len(tested) / (table["site"] == site).sum() < 0.28


def test_a_site_that_never_trained_can_join_later_and_a_what_if_of_an_old_one_starts_anew(four):
    four.away.add(LAST)
    four.approved(*RUN, "--leave", LAST, "--strategy", "fedavg")
    four.away.clear()
    four.write_study("later.yaml", "study.yaml", "--from", "run", "--set", "strategies=fedavg")
    before = len(four.received)
    four.approved("run", "later.yaml", "--without", "site-00", "--out", "later")
    tasks = (t for _, r, _ in four.received[before:] for t in getattr(r.body, "tasks", ()))
    starts = {t.job.without: t.model for t in tasks if t.job.model == "fedavg" and not t.round}
    first = next(
        t.model
        for _, r, _ in four.received
        for t in getattr(r.body, "tasks", ())
        if t.job.model == "fedavg"
    )
    assert np.array_equal(starts["site-00",], first) and not np.array_equal(starts[()], first)


def test_a_later_study_needs_the_same_models(four):
    four.approved(*RUN)
    for setting, fault in (
        ("model.hidden=4", "model.hidden was 8"),
        ("data.drop=ward", "its inputs, groups or outcome"),
        ("data.sensitive=sex,ward", "its inputs, groups or outcome"),
        ("split.test=0.3", "split.test was 0.2"),
        ("seeds=2", "its seeds are [0]"),
        ("rounds=2", "needs the 5 rounds"),
        ("privacy.epsilon=3", "privacy.epsilon cannot account"),
    ):
        assert fault in four.command("study", "--from", "run", "--set", setting, status=2)


def test_the_flagged_site_is_left_out_of_secure_sums(invoke, monkeypatch):
    table = people((900, 900, 900, 900))
    table["outcome"] = table["outcome"].mask((table["site"] == LAST) & (table["sex"] == "m"), 0)
    table.loc[table[table["site"] == LAST].query("sex == 'm'").index[:60], "outcome"] = 1
    study = WHOLE_BATCHES + "strategies: fedavg,reweigh-global\n"
    sites = Consortium(invoke, monkeypatch, table, study)
    sites.approved(*RUN, "--without", "flagged")
    result = fedfair.load("run")
    assert result.experiment.privacy.secure and set(result.what_if["without"]) == {LAST}
    updates = [(task, total) for task, name, total in sites.sums() if name == "model"]
    everyone, rest = (
        {total.weight for task, total in updates if bool(task.job.without) == without}
        for without in (False, True)
    )
    (weight,) = rest
    assert everyone == {4 * 540} and 0.92 < weight / (3 * 540) < 0.98
    assert_no_difference_is_one_sites(sites, LAST, but=1)
    pd.testing.assert_frame_equal(
        result.what_if, rehearsal(table, "simulated", without="flagged").what_if
    )
    two = Job(0, "fedavg", ("site-02", LAST))
    model = result.model("fedavg").weights
    asked = wire.RoundRequest(
        [wire.Task(two, 0, model, 0)], sites.received[-1][1].body.pooled, True
    )
    refused = sites.ask(asked, {"without": "flagged"}, run=result.manifest["run_id"])
    assert "no part of the study" in refused


def test_one_approval_can_cover_a_final_model(four):
    four.ask_approval(*RUN, options=["--final"])
    four.command(*RUN, "--wait", 0)
    before = fedfair.load("run").verdicts
    four.command(*RUN, "--final", "--wait", 0)
    assert Path("run/models/fedavg-final.safetensors").exists()
    pd.testing.assert_frame_equal(fedfair.load("run").verdicts, before)
    assert "not approved" in four.command("run", "study.yaml", "--wait", 0, status=1)


def test_a_site_restored_from_a_backup_says_so(four):

    folder = four.folders["site-01"].path
    four.ask_approval(*RUN)
    shutil.copytree(folder, "backup")
    lose = four.lost = {LAST: 3}
    four.command(*RUN, "--wait", 0, status=1)
    shutil.rmtree(folder)
    shutil.copytree("backup", folder)
    lose.clear()
    four.away.clear()
    said = four.command(*RUN, "--wait", 0, status=2)
    assert "Site 'site-01' cannot take part" in said and "restored from a backup" in said
    four.approved(*RUN, "--leave", "site-01")
