"""A run is a set of jobs: a later command trains only what is missing."""

from pathlib import Path

import pytest
from manual import write_examples
from support import PLAIN, audit, people, table_bytes

import fedfair
from fedfair_strategies.server import loop


def table():
    """With a group that is near the floor, where what a site withholds depends on the folds."""
    found = people((900, 700, 500, 400, 400))
    found.loc[found.index % 9 == 0, "origin"] = "d"
    return found


def trained(traffic):
    tasks = (task for body, _ in traffic for task in getattr(body, "tasks", ()))
    return {(t.job.model, t.job.seed) for t in tasks if t.objectives and not t.query}


@pytest.mark.parametrize("silos", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("first", "then", "missing"),
    [
        ({}, {"strategy": "fedavg,scaffold"}, {("scaffold", 0)}),
        ({}, {"strategy": "fedavg,no-harm"}, set()),
        ({}, {"strategy": "no-harm"}, set()),
        ({}, {"strategy": "fedavg,fade"}, {("fade", 0)}),
        ({}, {"metric": "eo_gap"}, set()),
        ({}, {"metrics": "precision:Precision"}, set()),
        ({}, {"metric": "precision:Precision"}, {("fedavg", 0)}),
        ({"metric": "precision:Precision"}, {}, set()),
        (
            {"strategy": "fedprox"},
            {"strategy": "fedprox", "sweep.fedprox.mu": "1"},
            {("fedprox(mu=1)", 0)},
        ),
    ],
)
def test_another_strategy_or_metric_trains_only_that(first, then, missing, silos, traffic):
    def run(given, **options):
        named = {key: given[key] for key in given.keys() & {"strategy", "metric"}}
        settings = {key: given[key] for key in given.keys() - named.keys()}
        return audit(table(), settings | PLAIN | {"silos": silos}, rounds=2, **named, **options)

    write_examples()
    run(first, out="run")
    traffic.clear()
    added = run(then, out="run")
    assert trained(traffic) == missing
    assert table_bytes(run(then).path).items() <= table_bytes(added.path).items()


@pytest.mark.parametrize("silos", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_more_seeds_train_only_those(silos, traffic):
    options = {"strategy": "fedavg,reweigh-global,no-harm", "rounds": 2, "without": "site-01"}
    settings = PLAIN | {
        "silos": silos,
        "explain.rounds": 1,
        "explain.rows": 60,
        "explain.factors": [1],
    }
    audit(table(), settings, explain=True, seeds=2, out="run", **options)
    traffic.clear()
    added = audit(table(), settings, explain=True, seeds=6, out="run", **options)
    assert {seed for _, seed in trained(traffic)} == {2, 3, 4, 5}
    whole = audit(table(), settings, explain=True, seeds=6, **options)
    assert table_bytes(added.path) == table_bytes(whole.path)


def test_jobs_that_a_command_leaves_out_are_kept_and_an_earlier_result_keeps_its_tables(traffic):
    first = audit(strategy="scaffold", seeds=2, out="run")
    expected = table_bytes("run")
    assert audit(strategy="fedprox", out="run").strategies == ["fedprox"]
    assert first.strategies == ["scaffold"]
    traffic.clear()
    audit(strategy="scaffold", seeds=2, out="run")
    assert not trained(traffic)
    assert expected.items() <= table_bytes("run").items()


def test_a_name_cannot_be_given_other_settings():
    audit(strategy="fedprox", out="run")
    audit(out="run")
    with pytest.raises(fedfair.InputError, match=r"settings\.fedprox\.mu is None, not 1"):
        audit(set={"settings.fedprox.mu": 1}, strategy="fedprox", out="run")


def test_a_stopped_addition_leaves_the_run_as_it_was(monkeypatch):
    before = table_bytes(audit(out="run").path)
    monkeypatch.setattr(loop.RoundLoop, "close", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        audit(seeds=2, out="run")
    assert fedfair.load("run").experiment.seeds == 1
    assert table_bytes("run") == before


@pytest.mark.parametrize("pattern", ["fedavg-*", "party-1/standalone-*"])
def test_zeroed_bytes_in_a_checkpoint_are_named_and_overwrite_nothing(pattern):
    settings = {"model.hidden": 32, "standalone": "same"}  # whose weights are not zero already
    before = table_bytes(audit(set=settings, out="run").path)
    (path,) = Path("run/checkpoints").glob(pattern)
    stored = path.read_bytes()
    path.write_bytes(stored[:200] + bytes(512) + stored[712:])
    with pytest.raises(
        (fedfair.InputError, fedfair.RunError), match=f"{path.name} is missing or damaged"
    ):
        audit(set=settings, out="run")
    assert table_bytes("run") == before
