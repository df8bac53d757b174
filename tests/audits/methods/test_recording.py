"""Numbers that a method records of its own, and the manual's whole example of a method."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from code_blocks import blocks, page, python_with
from sites import Sites
from support import audit, people, rows_of, scored

import fedfair
from fedfair_strategies.fedavg import FedAvg
from fedfair_strategies.server import job, loop

TABLE, EXAMPLE = people(), "lagrangian:Lagrangian"
NAMES = ["=1+1", "007", 'λ, "<b>" / x']
COUNTING = """
import fedfair

class Counting(fedfair.LocalRule):
    def reply(self, party, model, objective, trained):
        self.record("third", len(party.training_sample()) / 3)
        return {}
"""


class Everywhere(FedAvg):
    def begin(self, model):
        self.record("begin", 7)
        return fedfair.State(model)

    def weights(self, state, updates):
        self.record("updates", len(updates))
        return super().weights(state, updates)

    def step(self, state, mean):
        for at, name in enumerate(NAMES):
            self.record(name, np.array([at]))
        self.record("unknown", np.nan)
        return super().step(state, mean)

    def finish(self, state):
        self.record("finish", 9)
        return state.model


class Several(FedAvg):
    def step(self, state, mean):
        self.record("weights", mean["model"])


class InAnswer(FedAvg):
    class local(fedfair.LocalRule):  # noqa: N801
        def answer(self, party, model, query):
            self.record("asked", 1)
            return super().answer(party, model, query)

    def query(self, state, round_):
        return fedfair.Query("counts")


@pytest.fixture(autouse=True)
def modules(in_scratch_folder):
    Path("lagrangian.py").write_text(python_with("class Lagrangian", "write-a-strategy"))
    Path("counting.py").write_text(COUNTING)


def by_round(result, party):
    return result.read("recorded", party=party).pivot_table("number", "round", "name")


def test_the_manuals_commands_run_as_printed(invoke, capsys):
    commands = [each.text for each in blocks("sh", [page("write-a-strategy")])]
    first, second = (shlex.split(each) for each in commands if "runs/lagrangian" in each)
    brief = "--workers 1 --set explain.enabled=false --set data.parties=synthetic-01,synthetic-02"
    assert invoke(*first[1:], *brief.split())[0] == 0
    exec(second[-1], {})
    assert re.match(r"name +gap +multiplier +penalty\nround *\n1 ", capsys.readouterr().out)


def test_the_example_closes_the_gap_and_records_how():
    told = []
    result = audit(TABLE, strategy=f"fedavg,{EXAMPLE}", rounds=30, on_round=told.append)
    plain, penalised = (
        np.ptp(scored(result, TABLE, model).groupby("sex").chance.mean())
        for model in ("fedavg", EXAMPLE)
    )
    assert penalised < plain / 2
    server, parties = by_round(result, "(server)"), by_round(result, "(all)")
    assert list(server.index) == list(parties.index) == list(range(1, 31))
    np.testing.assert_allclose(server.multiplier, server.gap.cumsum(), atol=1e-8)
    assert parties.penalty[1] == 0 and parties.penalty[2] != 0
    heard = pd.DataFrame({each.round: each.recorded for each in told if each.model == EXAMPLE}).T
    np.testing.assert_allclose(heard[["gap", "multiplier", "penalty"]], server.join(parties))
    assert not any(each.recorded for each in told if each.model == "fedavg")


def test_replays_record_nothing_and_names_stay_text():
    told = []
    result = audit(TABLE, strategy=Everywhere, seeds=[3, 5], on_round=told.append)
    assert result.influence.influence.abs().sum() > 0
    numbers = result.recorded.set_index(["name", "seed", "round"]).number
    assert numbers["updates"].to_dict() == {(s, r): 3 for s in (3, 5) for r in (1, 2, 3, 4)}
    assert numbers["begin"][3].to_dict() == {0: 7} and numbers["finish"][3].to_dict() == {5: 9}
    assert [numbers[name][5, 1] for name in NAMES] == [0, 1, 2] and numbers["unknown"].isna().all()
    first = next(each for each in told if each.model == result.recorded.model[0])
    assert first.recorded == {"updates": 3} | {name: at for at, name in enumerate(NAMES)}
    assert ",'=1+1," in (result.path / "recorded.csv").read_text()


def test_a_run_that_records_nothing_has_no_such_table():
    assert "recorded" not in audit(TABLE).manifest["tables"]


def test_records_survive_a_resume(monkeypatch):
    expected, saves, save = audit(TABLE, strategy=EXAMPLE), [], job.JobRun.save

    def stopping(run):
        if run.job.model == EXAMPLE and run.checkpoint.round == 3:
            raise KeyboardInterrupt
        saves.append(save(run))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        patch.setattr(job.JobRun, "save", stopping)
        audit(TABLE, strategy=EXAMPLE, out="run")
    assert saves and audit(TABLE, strategy=EXAMPLE, out="run").recorded.equals(expected.recorded)


def test_the_parties_mean_is_weighted_by_their_rows():
    result = audit(TABLE, strategy="counting:Counting", rounds=1)
    rows = {party: len(rows_of(TABLE, "train", party)) for party in TABLE.site.unique()}
    rows["(all)"] = np.average(list(rows.values()), weights=list(rows.values()))
    assert (3 * result.recorded.set_index("party").number).to_dict() == pytest.approx(rows)


@pytest.mark.parametrize("aggregation", ["plain", "secure"])
def test_a_sites_numbers_leave_through_its_gate(aggregation):
    settings = {"strategies": ["counting:Counting", EXAMPLE], "privacy.aggregation": aggregation}
    result = Sites().audit(settings)
    assert list(by_round(result, "(server)").multiplier.index) == [1, 2]
    own = result.read("recorded", name="third").query("party != '(all)'").number
    assert len(own) == (6 if aggregation == "plain" else 0)
    assert all(each == float(f"{each:.3g}") for each in own)
    assert by_round(result, "(all)").third.between(60, 130).all()
    logged = [json.loads(each.read_text()) for each in Path("sites/site-00/sent").rglob("*.json")]
    sent = {name: each for log in logged for reply in log["sent"] for name, each in reply.items()}
    section = "update" if aggregation == "plain" else "update sum"
    assert list(sent[f"{section}: recorded: third"]) == ["Mean"]


@pytest.mark.parametrize(
    ("strategy", "said"), [(Several, "takes one number"), (InAnswer, "cannot record in `answer`")]
)
def test_what_cannot_be_kept_is_refused(strategy, said):
    with pytest.raises(fedfair.RunError, match=said):
        audit(TABLE, strategy=strategy)
