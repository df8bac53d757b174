"""An audit inside a user's own Flower app."""

import threading
from pathlib import Path

import flower_apps
import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference
from flower_apps import PARTIES, PLANTED, Sklearn, Torch, Trees, rows, run, run_legacy
from flwr.app import ArrayRecord, Context, RecordDict
from flwr.server.workflow import DefaultWorkflow
from flwr.serverapp.strategy import DifferentialPrivacyServerSideFixedClipping, FedAdam, FedAvg

import fedfair
from fedfair.engines.grid import LocalGrid
from fedfair.flower import Audited
from fedfair.protocol import apps, messages
from fedfair.report.answers.gap import gap as gap_answer
from fedfair.report.answers.sources import sources as sources_answer
from fedfair.report.view import report_views


def context(party):
    return Context(1, 1, {"partition-id": party}, RecordDict(), {})


def data(arrays):
    return [each.data for each in arrays.values()]


def gap(shape, arrays, party):
    found = shape.measure(arrays, context(party))
    return demographic_parity_difference(
        found.label, found.score > 0.4, sensitive_features=found.sex
    )


def whose(result):
    return sources_answer(report_views(result)[0])


@pytest.mark.newest
@pytest.mark.parametrize(
    "shape", [Torch(), Sklearn(), Trees()], ids=lambda each: type(each).__name__
)
def test_an_app_ends_with_the_same_model_and_the_planted_party_is_named(shape):
    (plain, _), (arrays, result) = run(shape), run(shape, {})
    assert data(arrays) == data(plain)
    influence = result.sources.query("metric == 'dp_gap'").set_index("party").influence
    assert influence.idxmin() == str(PLANTED) and whose(result).names == [str(PLANTED)]
    assert result.models == ["standalone", type(shape.strategy()).__name__.lower(), "local-update"]
    assert set(result.rounds["round"]) == {1, 2, 3, 4} and result.report.exists()
    alone = result.verdicts.query("metric == 'dp_gap'").set_index("party").standalone
    assert alone.idxmax() == str(PLANTED)


@pytest.mark.newest
def test_a_legacy_app_does_too():
    (plain, _), (arrays, result) = run_legacy(), run_legacy({})
    assert data(arrays) == data(plain) and result.models[:2] == ["standalone", "ordered"]
    assert result.sources.query("metric == 'dp_gap'").party.iloc[0] == str(PLANTED)


def test_a_legacy_apps_last_round_is_measured_though_nobody_says_which_it_is():
    _, result = run_legacy({"set": {"measure_every": 2}, "baseline": False}, rounds=3)
    assert result.experiment.rounds == 3 and set(result.rounds["round"]) == {2, 3}


@pytest.mark.parametrize("told", [2, 3])
def test_under_a_workflow_the_report_is_of_the_round_that_was_named(told, caplog):
    plain, _ = run_legacy(workflow=DefaultWorkflow())
    arrays, result = run_legacy({"rounds": told, "baseline": False}, workflow=DefaultWorkflow())
    assert data(arrays) == data(plain) and result.rounds["round"].max() == told
    assert ("not of the final model" in caplog.text) == (told < 3)


def test_rounds_is_refused_where_start_is_told_them():
    with pytest.raises(fedfair.InputError, match="num_rounds"):
        Audited(FedAvg(), out="run", rounds=3)


def test_gaps_baselines_and_influence_equal_those_worked_out_by_hand():
    shape, everyone = Sklearn(), range(PARTIES)
    _, result = run(shape, {"threshold": 0.4}, rounds=2)
    shared, influence = shape.first().to_numpy_ndarrays(), np.zeros((PARTIES, PARTIES))
    own = [shared] * PARTIES

    def mean(models):
        return [np.mean(each, axis=0) for each in zip(*models, strict=True)]

    for _ in range(2):
        own = [shape.fit(own[party], context(party)) for party in everyone]
        updates = [shape.fit(shared, context(party)) for party in everyone]
        shared = mean(updates)
        for source, target in np.ndindex(influence.shape):
            without = ArrayRecord(mean(updates[:source] + updates[source + 1 :]))
            influence[source, target] += gap(shape, without, target) - gap(
                shape, ArrayRecord(shared), target
            )
    found = result.read("verdicts", model="fedavg", metric="dp_gap").query("party != '(all)'")
    assert list(found.joined) == pytest.approx(
        [gap(shape, ArrayRecord(shared), p) for p in everyone]
    )
    assert list(found.standalone) == pytest.approx(
        [gap(shape, ArrayRecord(own[p]), p) for p in everyone]
    )
    pairs = result.influence.query("metric == 'dp_gap'").pivot(
        index="source", columns="target", values="influence"
    )
    np.testing.assert_allclose(pairs, influence, atol=1e-8)


def test_the_trees_of_a_party_alone_are_those_that_xgboost_grows():
    import xgboost

    shape = Trees()
    _, result = run(shape, {"threshold": 0.4, "influence": False})
    booster = xgboost.train(
        shape.settings, xgboost.DMatrix(*rows(context(PLANTED), "train")[:2]), 4
    )
    alone = ArrayRecord([np.frombuffer(booster.save_raw("json"), np.uint8)])
    found = result.read("verdicts", model=result.strategies[0], metric="dp_gap", party=str(PLANTED))
    assert (
        found.standalone.item() == pytest.approx(gap(shape, alone, PLANTED))
        and found.standalone.item() > 0
    )


class Noisy(FedAvg):
    def aggregate_train(self, server_round, replies):
        arrays, metrics = super().aggregate_train(server_round, replies)
        noise = np.random.default_rng().normal(0, 1e-3)
        return ArrayRecord([each + noise for each in arrays.to_numpy_ndarrays()]), metrics


class Locked(FedAvg):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.lock = threading.Lock()


@pytest.mark.parametrize(
    ("made", "why"),
    [
        (lambda: Noisy(fraction_evaluate=0), "would measure noise"),
        (lambda: Locked(fraction_evaluate=0), "could not aggregate again"),
        (
            lambda: DifferentialPrivacyServerSideFixedClipping(
                Sklearn.strategy(), 0.01, 5, PARTIES
            ),
            "spend budget",
        ),
    ],
)
def test_a_round_that_cannot_be_replayed_gives_gaps_and_says_why_no_influence(made, why):
    _, result = run(Sklearn(), {"replies_are_models": True}, made(), rounds=2)
    assert result.influence.empty and why in whose(result).detail
    assert result.verdicts.query("metric == 'dp_gap'").benefit.notna().all()


def test_a_strategy_with_a_state_that_samples_its_parties_is_not_disturbed():
    def made():
        return FedAdam(fraction_train=0.75, fraction_evaluate=0)

    (plain, _), (arrays, result) = run(Torch(), None, made()), run(Torch(), {}, made())
    assert (
        data(arrays) == data(plain) and len(result.sources.query("metric == 'dp_gap'")) == PARTIES
    )


def test_replies_that_are_no_models_give_no_baseline():
    class Steps(Sklearn):
        def train(self, message, context):
            before = message.content["arrays"].to_numpy_ndarrays()
            after = self.fit([each.copy() for each in before], context)
            return flower_apps.reply(
                message, ArrayRecord([a - b for a, b in zip(after, before, strict=True)])
            )

    class Adding(FedAvg):
        total = (0, 0)

        def aggregate_train(self, server_round, replies):
            steps = super().aggregate_train(server_round, replies)[0].to_numpy_ndarrays()
            self.total = [a + b for a, b in zip(self.total, steps, strict=True)]
            return ArrayRecord(self.total), None

    _, result = run(Steps(), {}, Adding(fraction_evaluate=0))
    assert "standalone" not in result.models and "replies_are_models" in result.manifest["notes"][0]
    assert gap_answer(report_views(result)[0]).question == "Is there a gap by sex?"


@pytest.mark.parametrize("start", [0.0, 100.0])
def test_whole_models_are_known_however_far_they_move_in_a_round(start):
    class Own(FedAvg):
        def aggregate_train(self, server_round, replies):
            return super().aggregate_train(server_round, replies)

    shape = Sklearn()
    shape.first = lambda: ArrayRecord([np.full((1, 3), start), np.zeros(1)])
    _, result = run(shape, {"influence": False}, Own(fraction_evaluate=0), rounds=2)
    assert "standalone" in result.models


def test_with_more_classes_the_score_is_the_predicted_class():
    def measure(arrays, own):
        found = Sklearn().measure(arrays, own)
        label = found.label + 2 * (found.index % 2)
        return found.assign(label=label, score=(found.score > 0.5) + 2 * (found.index % 2))

    arrays, result = run(Sklearn(), {}, measure=measure, rounds=2)
    right = measure(arrays, context(0)).eval("label == score")
    found = result.performance.query("model == 'fedavg' and party == '0'")
    assert result.manifest["metric"] == "accuracy_gap" and found.accuracy.item() == pytest.approx(
        right.mean()
    )


def with_three_of_a_kind(arrays, own):
    found = Sklearn().measure(arrays, own)
    return found.assign(sex=found.sex.mask(found.index < 3, "secret"))


@pytest.mark.parametrize("site", [True, False])
def test_a_real_site_names_no_rare_group_and_is_sent_no_model_without_a_party(site, monkeypatch):
    monkeypatch.setattr("fedfair_clients.audited._is_simulated", lambda: not site)
    asked, said, send = [], [], LocalGrid.send_and_receive

    def listen(self, messages, timeout=None):
        queries = [each for each in messages if each.metadata.message_type == apps.QUERY]
        asked.extend(key for each in queries for key in each.content)
        replies = send(self, messages)
        said.extend(wire(each.content) for each in replies if queries)
        return replies

    wire = messages.packed
    monkeypatch.setattr(LocalGrid, "send_and_receive", listen)
    _, result = run(Sklearn(), {}, measure=with_three_of_a_kind, rounds=2)
    assert result.experiment.silos == site == result.influence.empty
    assert (
        ("0" in asked)
        == (b"secret" in b"".join(said))
        == ("secret" in set(result.groups.group))
        != site
    )


def test_a_sites_error_stays_there_and_one_party_that_fails_does_not_stop_the_app(monkeypatch):
    def measure(arrays, own):
        if own.node_config["partition-id"] == 1:
            raise KeyError("patient 4711")
        return Sklearn().measure(arrays, own)

    monkeypatch.setattr("fedfair_clients.audited._is_simulated", lambda: False)
    arrays, result = run(Sklearn(), {"influence": True}, measure=measure)
    assert data(arrays) == data(run(Sklearn())[0]) and result.manifest["parties"] == ["0", "2", "3"]
    assert "4711" not in (result.path / "run.json").read_text() and len(result.influence)
    assert "Not measured, in some rounds or in all: 1 (its own log" in result.manifest["notes"][0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda found: found.drop(columns="sex"), "a sensitive column or more"),
        (lambda found: found.assign(age=found.index), "'age' has over 20 values"),
        (lambda found: found.assign(score=found.score * 9 - 4), "is not between 0 and 1"),
        (lambda found: pd.Series(found.score), "must give a DataFrame"),
    ],
)
def test_a_measure_that_cannot_work_is_refused_in_the_first_round(change, message):
    with pytest.raises(fedfair.InputError, match=message):
        run(Sklearn(), {}, measure=lambda *given: change(Sklearn().measure(*given)))


def test_a_folder_that_holds_files_is_refused_before_any_training():
    Path("run").mkdir()
    Path("run/notes.txt").write_text("mine")
    with pytest.raises(fedfair.InputError, match="holds other files"):
        Audited(FedAvg(), out="run").start(None, ArrayRecord())
