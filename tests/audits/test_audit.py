"""Whole audits, against a separate implementation."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
import reference
from reference import Reference
from safetensors.numpy import load_file
from support import audit, people, table_bytes

import fedfair
from fedfair.base.arrays import stream
from fedfair.data.sample import Sample
from fedfair.engines.grid import LocalGrid
from fedfair.protocol import messages as wire
from fedfair.report.answers.together import answers_table
from fedfair.workflow import costs
from fedfair_clients import simulation

KEYS = ["attribute", "metric", "source", "target"]
NO_FLOOR = {"groups.min_rows": 1}


@pytest.mark.parametrize(
    ("backend", "threshold"), [("auto", 0.5), ("auto", "prevalence"), ("torch", "prevalence")]
)
def test_influence_equals_brute_force(backend, threshold):
    table = people()
    _, expected = Reference(table, threshold=threshold).federate(rounds=4)
    result = audit(table, NO_FLOOR | {"model.backend": backend}, threshold=threshold)
    found = result.influence.set_index(KEYS).influence
    assert expected.abs().max() > 0.05
    assert len(found) == len(expected)
    np.testing.assert_allclose(found[expected.index], expected, atol=1e-8)


def test_a_party_that_sits_a_round_out_has_no_influence_in_it():
    table = people()
    names = sorted(set(table.site))

    def takes_part(round_, party):
        return party != max(names, key=lambda name: stream("turn", 0, round_, name).random())

    _, expected = Reference(table).federate(4, takes_part)
    result = audit(table, NO_FLOOR | {"training.parties_per_round": 2})
    found = result.influence.set_index(KEYS).influence
    np.testing.assert_allclose(found[expected.index], expected, atol=1e-8)


def test_metrics_of_all_three_models_equal_fairlearn_on_the_reference():
    table = people()
    ref, result = Reference(table, seed=1), audit(table, NO_FLOOR | {"standalone": "same"}, seeds=2)
    shared = {"fedavg": ref.federate(4)[0], "centralized": ref.solo("(all)", ref.pool, 4)}
    predicted = {name: {p: ref.predict(m, p) for p in ref.test} for name, m in shared.items()}
    predicted["standalone"] = {
        p: ref.predict(ref.solo(p, rows, 4, scaled_by=rows), p, rows)
        for p, rows in ref.train.items()
    }
    metrics = result.metrics.query("seed == 1").set_index(["model", "party", "attribute"])
    rows = {**ref.test, "(all)": np.concatenate(list(ref.test.values()))}
    for model, by_party in predicted.items():
        for party, guess in {**by_party, "(all)": np.concatenate(list(by_party.values()))}.items():
            truth = table.loc[rows[party]]
            for attribute in ("sex", "origin"):
                expected = reference.gaps(truth.outcome, guess, truth[attribute])
                expected["accuracy"] = (guess == truth.outcome).mean()
                found = metrics.loc[model, party, attribute]
                assert dict(found[list(expected)]) == pytest.approx(expected, abs=1e-8)

    stored = load_file(result.path / "models" / "fedavg-seed1.safetensors")
    np.testing.assert_allclose(stored["encoder.weight"], shared["fedavg"][0].weight.data, atol=1e-5)


def test_a_seeds_benefits_are_differences_of_its_metrics():
    result, keys = audit(people((900, 1200, 800)), seeds=2), ["model", "seed", "party", "attribute"]
    levels, benefits = (
        each.set_index(keys).sort_index() for each in (result.metrics, result.benefits)
    )
    for name, sign in {"accuracy": 1, "auroc": 1, "dp_gap": -1, "ppv_gap": -1}.items():
        expected = sign * (levels[name]["fedavg"] - levels[name]["standalone"])
        np.testing.assert_allclose(benefits[name]["fedavg"], expected, atol=1e-8)


def test_a_gap_that_cannot_be_estimated_is_missing_with_its_reason():
    table = people((600, 600, 600, 12))
    table.loc[table.site == "site-01", "sex"] = "f"
    result = audit(table, sensitive="sex")
    metrics = result.metrics.query("model == 'fedavg'").set_index("party")
    assert list(metrics.index[metrics.dp_gap.isna()]) == ["site-01", "site-03"]
    assert "fewer than two groups have 10 or more test rows" in metrics.note["site-01"]
    assert np.isnan(metrics.accuracy["site-03"])
    verdicts = result.verdicts.query("party == 'site-01' and metric == 'dp_gap'")
    assert set(verdicts.verdict) == {"not estimable"}
    influence = result.influence.query("metric == 'dp_gap'").groupby("target").influence.count()
    assert list(influence) == [4, 0, 4, 0]


def test_parties_of_one_group_each_have_a_gap_only_when_pooled():
    table = people((900,))
    table["site"] = table.sex
    verdicts = audit(table, sensitive="sex").verdicts.query("metric == 'dp_gap'")
    assert set(verdicts.dropna(subset="benefit").party) == {"(all)"}


def test_an_unlabelled_party_is_scored_but_never_trains():
    table = people((600, 600, 600))
    blanked = table.assign(outcome=table.outcome.mask(table.site == "site-02"))
    scored, blank = (audit(each, {"data.unlabelled": "site-02"}) for each in (table, blanked))
    first, second = (r.metrics.query("party == 'site-02'") for r in (scored, blank))
    assert set(first.model) == {"centralized", "fedavg"}
    assert list(first.dp_gap) == list(second.dp_gap)
    assert first.accuracy.notna().all()
    assert second[["accuracy", "eo_gap"]].isna().all(axis=None)
    assert (scored.influence.query("source == 'site-02'").influence.dropna() == 0).all()
    assert "no labels" in scored.verdicts.query("party == 'site-02'").reason.iloc[0]


def test_an_intersection_equals_a_column_that_joins_the_two():
    table = people((900, 900))
    table["both"] = table.sex + table.origin
    metrics = audit(table, {"data.drop": "both"}, sensitive="sex+origin,both").metrics
    crossed, joined = (metrics[metrics.attribute == name] for name in ("sex+origin", "both"))
    np.testing.assert_array_equal(crossed[["dp_gap", "eo_gap"]], joined[["dp_gap", "eo_gap"]])


def test_any_module_is_audited_and_its_buffers_are_averaged():
    first, second = (audit(set={"model.factory": "plugins:normalised"}, rounds=6) for _ in range(2))
    pd.testing.assert_frame_equal(first.influence, second.influence)
    assert first.metrics.query("party == '(all)'").accuracy.min() > 0.68
    stored = load_file(first.path / "models" / "fedavg-seed0.safetensors")
    assert np.abs(stored["1.running_mean"]).max() > 0.01


def test_a_what_if_equals_training_without_the_party_and_adds_to_a_finished_run(tmp_path):
    table, scaling = people((600, 600, 600)), {"data.scaling": "per-party"}
    everyone = audit(table, scaling, seeds=2, out=tmp_path / "run").performance
    result = audit(table, scaling, seeds=2, out=tmp_path / "run", without="site-02")
    smaller = audit(table, scaling | {"data.parties": "site-00,site-01"}, seeds=2).performance
    pd.testing.assert_frame_equal(result.performance, everyone)
    where = "model == 'fedavg' and party == 'site-00' and attribute == 'sex'"
    change = everyone.query(where).dp_gap.item() - smaller.query(where).dp_gap.item()
    assert change != 0
    assert result.what_if.query(f"{where} and metric == 'dp_gap'").benefit.item() == pytest.approx(
        change
    )
    later = audit(table, scaling, seeds=2, out=tmp_path / "run", without="site-01")
    assert set(later.what_if.without) == {"site-01", "site-02"}


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        ("Saboteur", r"Party 'site-01' failed: ValueError: expected a model of \d+ numbers"),
        ("Poisoner", r"non-finite at party 'site-02' \(seed 0, round 1\)"),
        ("Overflow", r"plugins:Overflow failed \(seed 0, round 1\).* made the model non-finite"),
    ],
)
def test_a_failure_stops_the_run_with_its_place_and_cause(strategy, message, tmp_path):
    with pytest.raises(fedfair.RunError, match=message):
        audit(strategy=f"plugins:{strategy}", out=tmp_path / "run")
    with pytest.raises(fedfair.InputError, match="unfinished"):
        fedfair.load(tmp_path / "run")


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_divergence_is_caught_on_both_backends(backend):
    settings = {
        "training.learning_rate": 1e30,
        "training.clip_norm": None,
        "model.backend": backend,
    }
    with pytest.raises(fedfair.RunError, match="non-finite at party 'site-00'"):
        audit(set=settings)


def test_a_large_run_keeps_one_seed_at_a_time_and_says_what_influence_costs(monkeypatch, capfd):
    expected = table_bytes(audit(seeds=2).path)
    monkeypatch.setattr(costs, "ENCODED_BYTES", 0)
    monkeypatch.setattr(costs, "MANY_PARTIES", 3)
    monkeypatch.setattr(simulation, "HELD_BYTES", 15_000)  # which is not room for every party
    assert table_bytes(audit(seeds=2, progress=True).path) == expected
    assert f"{2 * 4 * 3 * 192:,} predictions" in capfd.readouterr().err


def test_a_run_keeps_no_rows_and_no_message_that_it_is_done_with(monkeypatch):
    samples, messages, alive = [], [], []
    lasting, send = Sample.lasting, LocalGrid.send_and_receive

    def noting(sample):
        samples.append(weakref.ref((kept := lasting(sample)).features))
        return kept

    def sending(grid, asked, timeout=None):
        alive.append(sum(len(wire.packed(each.content)) for each in messages))
        replies = send(grid, asked := list(asked))
        messages.extend([*asked, *replies])
        return replies

    monkeypatch.setattr(Sample, "lasting", noting)
    monkeypatch.setattr(LocalGrid, "send_and_receive", sending)
    gc.disable()  # the command collects seldom
    try:
        audit(seeds=2, set={"silos": True})
        assert len(samples) > 10 and not [each for each in samples if each() is not None]
    finally:
        gc.enable()
    assert len(alive) > 5 and not any(alive)


def test_a_run_is_freed_once_nothing_refers_to_it():
    result = audit(explain=True)
    answers_table(result)
    watched = weakref.ref(result)
    del result
    assert watched() is None
