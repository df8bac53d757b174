"""A simulation's parties work together in a round. Going party by party is the oracle."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import audit, people, table_bytes

import fedfair
from fedfair.analyses.causes.influence import Influence
from fedfair.analyses.rounds.dynamics import Dynamics
from fedfair.analyses.rounds.learning import Learning
from fedfair_clients.cohort import Cohort
from fedfair_strategies.server import loop

TABLE = people((200, 260, 160, 90))


def with_weights():
    return TABLE.assign(mass=np.random.default_rng(0).uniform(0.5, 3, len(TABLE)).round(2))


def with_gaps_in_the_records():
    table, rng = TABLE.copy(), np.random.default_rng(0)
    table.loc[rng.random(len(table)) < 0.1, "origin"] = None
    return table[(table["site"] != "site-03") | (table["sex"] == "f")]


CASES = {
    "the defaults": {"strategy": None, "seeds": 2, "final": True},
    "a fixed threshold": {"threshold": 0.5, "set": {"standalone": "same"}},
    "a sensitivity": {"threshold": "sensitivity:0.8"},
    "some parties a round": {
        "model": "logistic",
        "set": {"training.parties_per_round": 2, "measure_every": 2},
    },
    "stopping early": {"rounds": 12, "set": {"training.patience": 1, "training.learning_rate": 1}},
    "Adam on a schedule": {"set": {"training.optimizer": "adam", "training.schedule": "cosine"}},
    "local steps, and rows that are weighed anew": {
        "strategy": ["fedminmax", "qffl"],
        "set": {"training.local_steps": 3, "training.parties_per_round": 3},
    },
    "objectives": {"strategy": ["scaffold", "fairgrad"]},
    "a what-if, and gradients": {"without": "site-01", "influence": "gradient"},
    "a leading metric of scores": {"metric": "auroc_gap"},
    "a leading rate that is not core": {"metric": "ppv_gap"},
    "sampling weights": {"table": with_weights(), "weight": "mass"},
    "unknown groups and a party of one sex": {"table": with_gaps_in_the_records()},
    "three classes": {
        "table": TABLE.assign(outcome=TABLE["ward"]).drop(columns="ward"),
        "model": "logistic",
    },
}


def party_by_party(**options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cohort, "takes", lambda self, task: False)
        return audit(**options)


@pytest.mark.parametrize("case", CASES)
def test_a_cohort_gives_the_very_tables_and_models_of_going_party_by_party(case):
    options = {"table": TABLE, "explain": True} | CASES[case]
    assert table_bytes(audit(**options).path) == table_bytes(party_by_party(**options).path)


@settings(max_examples=3)
@given(
    sizes=st.lists(st.integers(60, 200), min_size=2, max_size=5),
    seed=st.integers(0, 99),
    threshold=st.sampled_from([0.3, "top:0.2", "prevalence"]),
)
def test_so_it_does_for_any_parties(sizes, seed, threshold):
    options = {"table": people(sizes, seed), "threshold": threshold, "rounds": 3, "explain": True}
    assert table_bytes(audit(**options).path) == table_bytes(party_by_party(**options).path)


@pytest.mark.parametrize("analysis", [Influence, Dynamics, Learning])
def test_by_default_only_the_last_round_is_watched_party_by_party(analysis, monkeypatch):
    watch, rounds = analysis.watch, set()

    def noted(self, party, moment):
        rounds.add(party.round)
        return watch(self, party, moment)

    monkeypatch.setattr(analysis, "watch", noted)
    audit(explain=True, rounds=4)
    assert rounds - {0} == {4}  # in the first, no party can have been left out yet


def test_a_cohort_goes_on_from_a_checkpoint_as_if_it_had_not_stopped(monkeypatch):
    whole, drafts = audit(TABLE, explain=True, rounds=6), Cohort.drafts

    def stopping(self, task, *rest):
        if task.round == 3:
            raise KeyboardInterrupt
        return drafts(self, task, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        patch.setattr(Cohort, "drafts", stopping)
        audit(TABLE, explain=True, rounds=6, out="stopped")
    resumed = audit(TABLE, explain=True, rounds=6, out="stopped")
    assert table_bytes(resumed.path) == table_bytes(whole.path)


class Doubling(fedfair.LocalRule):
    def plan(self, party, model, objective):
        plan = super().plan(party, model, objective)
        assert (plan.row_weights == 1).all() and (np.diff(plan.order) < 0).any()
        plan.row_weights[:] *= 2
        plan.order.sort()
        return plan


def test_a_rule_that_changes_its_plan_in_place_changes_no_other_plan():
    beside, alone = (audit(strategy=each) for each in ([Doubling(), "fedavg"], "fedavg"))
    np.testing.assert_array_equal(beside.model("fedavg").weights, alone.model("fedavg").weights)
