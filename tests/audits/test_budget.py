"""Differential privacy for rows: the account, the noise, and what is made of noisy counts."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from opacus.accountants import PRVAccountant
from scipy.special import ndtri
from scipy.stats import beta, kstest
from sites import Sites, logged
from support import audit, people, scored, table_bytes, with_scores

import fedfair
from fedfair.aggregation.choice import choose_aggregator
from fedfair.analyses.noisy_counts import as_paired
from fedfair.config.data import Data
from fedfair.config.experiment import Experiment
from fedfair.data.rows import split_rows
from fedfair.datasets.sources import load_federation
from fedfair.metrics.intervals import Interval
from fedfair.party import budget
from fedfair.party.context import PartyContext
from fedfair.party.data import PartyData
from fedfair.party.study import Study
from fedfair.party.training import plan_training
from fedfair.protocol import messages as wire
from fedfair.protocol.jobs import Job
from fedfair.protocol.noisy import Noisy

BUDGET = {"privacy.epsilon": 3}


@pytest.fixture
def drawn(monkeypatch):
    """Seeds the noise, and lists each draw's shape and deviation."""
    rng, found = np.random.default_rng(0), []

    def noise(shape, deviation):
        found.append((shape, deviation))
        return rng.normal(0, deviation, shape)

    monkeypatch.setattr(budget, "noise", noise)
    return found


def study_of(table, **settings):
    data = Data(party="site", label="outcome", sensitive="sex")
    found = load_federation(data, table)
    return found, Study(Experiment(data=data, **settings), found.schema)


def test_the_noise_is_the_systems_and_gaussian(monkeypatch):
    assert (budget.noise((9,), 1) != budget.noise((9,), 1)).all()
    monkeypatch.setattr("os.urandom", np.random.default_rng(0).bytes)
    assert kstest(budget.noise((200, 100), 3.0).ravel() / 3, "norm").pvalue > 0.01


def test_another_accountant_confirms_the_budget_from_the_noise_that_was_drawn(drawn):
    settings = BUDGET | {"strategies": "fedavg,fedprox", "final": True, "privacy.clip_norm": 0.7}
    result = audit(people((300, 300, 300)), settings, seeds=2, rounds=3)
    # By hand, the most that one row moves: a clipped gradient; two columns' histograms; a
    # histogram of scores; and the counts by two attributes.
    moved = {1: 2 * 0.7, 2: 2**0.5, 3: 2}
    multipliers = [d / (2 if s == (2, 107) else moved[len(s)]) for s, d in drawn]
    accountant, (values, times) = PRVAccountant(), np.unique(multipliers, return_counts=True)
    assert times.sum() == 3 * (1 + 2 * (3 * 3 * 4 + 2))
    accountant.history = [
        (value, 1.0, count // 3) for value, count in zip(values, times, strict=True)
    ]
    assert accountant.get_epsilon(1e-5, eps_error=0.005) == pytest.approx(3, abs=0.015)
    assert result.privacy.to_numpy().tolist() == [[f"site-0{at}", 3, 1e-5] for at in range(3)]


@pytest.mark.parametrize(("weakened", "refuted"), [(1, False), (8, True)])
def test_a_canary_refutes_only_noise_that_is_too_weak(weakened, refuted, monkeypatch):
    """One far-out row has either label. How well does a round's update tell which?"""
    rng, trials, table = np.random.default_rng(0), 1500, people((60, 60))
    monkeypatch.setattr(budget, "noise", lambda shape, d: rng.normal(0, d / weakened, shape))
    monkeypatch.setattr(budget.Budget, "release", lambda *given: given[-1]())
    monkeypatch.setattr(budget.Budget, "forget_before", lambda *_: None)
    settings = {"privacy": {"epsilon": 3, "learning_rate": 0.01}, "model": {"kind": "logistic"}}
    found, study = study_of(table, **settings, rounds=1, seeds=1)
    rows, job, updates = found.parties["site-00"], Job(0, "fedavg"), []
    pooled = wire.Pooled({0: found.schema.sums(rows.values).scaler()})
    canary = split_rows(60, study.experiment.split, "site-00", 0)["train"][0]
    task = wire.Task(job, 0, study.backend.initial(0), 0, {"site-00": wire.Objective()})
    for label in (0, 1):
        rows.values[canary, 1], rows.labels[canary] = 30, label
        data = PartyData("site-00", rows, study)
        party, private = (
            PartyContext(data, job, 0, pooled, None),
            choose_aggregator(study).gate(data, budget.Budget(Path("spent"), "")),
        )
        plan = plan_training(party, party.training_sample(), task.model, wire.Objective())
        updates.append([private.train(party, task, plan)[1].model for _ in range(2 * trials)])
    learnt, tried = np.split(np.array(updates), 2, axis=1)
    direction, middle = np.diff(learnt.mean(axis=1), axis=0)[0], learnt.mean(axis=(0, 1))
    errors = (((tried - middle) @ direction > 0) != [[0], [1]]).sum(axis=1)
    least_mu = -ndtri(beta.ppf(0.975, errors + 1, trials - errors)).sum()
    assert least_mu > 0.3  # so the canary is seen
    assert (budget.epsilon_of(least_mu**2, 1e-5) > 3) == refuted


@pytest.mark.parametrize("aggregation", ["secure", "plain"])
def test_with_the_same_noise_one_row_changes_what_is_sent_no_more_than_is_accounted(
    aggregation, monkeypatch
):
    monkeypatch.setattr(budget, "noise", lambda shape, deviation: np.zeros(shape))
    settings = BUDGET | {"privacy.aggregation": aggregation, "explain.enabled": True}
    (sites := Sites()).audit(settings)
    before = list(logged("sites/site-00"))
    assert {kind for _, kind, _ in before} == {
        "Noisy",
        "Judgement",
        "Spent",
        "Share" if aggregation == "secure" else "Descended",
    }
    requests = [request.body for name, request, _ in sites.received if name == "site-00"]
    for at, part in enumerate(("train", "test")):
        own = sites.table.query("site == 'site-00'").copy()
        row = split_rows(500, fedfair.Experiment().split, "site-00", 0)[part][0]
        own.loc[row, ["score", "hours", "sex", "outcome"]] = [1e9, -1e30, "f", 1 - own.outcome[row]]
        own.to_csv("site-00.csv", index=False)
        Path("sites/site-00/sent").rename(f"earlier-{at}")
        sites.approve(settings)
        for body in requests:
            sites.ask(body, settings, run=f"again-{at}")
        for (_, kind, was), (_, _, now) in zip(before, logged("sites/site-00"), strict=True):
            if kind == "Noisy":
                assert (np.subtract(was["counts"], now["counts"]) ** 2).sum() <= 4
            elif kind == "Descended":
                assert np.linalg.norm(np.subtract(was["model"], now["model"])) <= 4 * 2 / 300


def test_asking_again_costs_nothing_and_asking_otherwise_is_refused():
    sites = Sites()
    first = table_bytes((result := sites.audit(BUDGET)).path)
    spent = budget.Budget(sites.folders["site-00"].spent, result.manifest["run_id"])
    assert table_bytes(sites.audit(BUDGET).path) == first
    assert budget.epsilon_of(spent.spent()[0], 1e-5) == pytest.approx(3)
    request = [r for name, r, _ in sites.received if name == "site-00"][2].body
    other = replace(
        request, tasks=[replace(t, model=t.model + 1) for t in request.tasks if t.job.federated]
    )
    assert "already answered a different request" in sites.ask(other, BUDGET, run=spent.run)
    Path("sites/site-00/steps.sqlite").unlink()
    assert "already spent its budget" in sites.ask(other, BUDGET, run=spent.run)
    with closing(sqlite3.connect(spent.path)) as database:
        assert database.execute("SELECT COUNT(*) FROM spent").fetchone() == (5,)


def test_a_site_keeps_its_account_across_runs_and_refuses_to_pass_its_cap():
    sites = Sites()
    sites.join("site-01", cap=(4.6, 1e-5))
    for out in ("first", "second"):
        result = sites.audit(BUDGET, out)
    sent = len(list(logged("sites/site-01")))
    with pytest.raises(fedfair.InputError, match=r"'site-01' cannot take part: .* past its cap"):
        sites.audit(BUDGET, "third")
    assert len(list(logged("sites/site-01"))) == sent
    assert "have spent epsilon 4.46" in Path("sites/site-01/errors.log").read_text()
    own = sites.own("site-01", result)
    exact = scored(own, sites.table.query("site == 'site-01'"))
    level = own.verdicts.query("metric == 'accuracy'").joined.item()
    assert level == pytest.approx((exact.decision == exact.outcome).mean())
    assert own.verdicts.query("metric == 'auroc'").benefit.notna().all()


def test_intervals_include_the_noise():
    _, study = study_of(people())
    rng, truth = (
        np.random.default_rng(0),
        np.array([[0.5, 0.1, 0.15, 0.25], [0.35, 0.15, 0.1, 0.4]]),
    )
    covered = {0.0: [], 900.0: []}
    for _ in range(300):
        counts = np.pad([rng.multinomial(1500, truth)], ((0, 0), (1, 0), (0, 2)))
        counts = counts + rng.normal(0, 30, counts.shape)
        for variance, found in covered.items():
            gap = Interval(*as_paired(Noisy(counts, variance, 3000, 3000), study).gaps[0, 0])
            found.append(gap.after_low <= 0.2 <= gap.after_high)
    assert 0.93 <= np.mean(covered[900]) <= 0.99 and np.mean(covered[0]) < 0.85


def test_a_private_model_learns_and_its_report_says_what_is_missing(drawn):
    table = people([3000] * 3)
    result = audit(table, BUDGET, sensitive="sex", seeds=5, rounds=15, report=True)
    exact, found = scored(result, table), result.performance.query("party == '(all)'").iloc[0]
    assert found.accuracy_low < (exact.decision == exact.outcome).mean() < found.accuracy_high
    assert found.accuracy > 0.75 and abs(exact.decision.mean() - table.outcome.mean()) < 0.04
    groups = result.groups.query("party == '(all)'")
    assert found.accuracy == pytest.approx(
        np.average(groups.accuracy, weights=groups.rows), abs=1e-4
    )
    assert found.dp_gap_low < np.ptp(exact.groupby("sex").decision.mean()) < found.dp_gap_high
    assert "No privacy budget covers the source test" in result.report.read_text()


@pytest.mark.parametrize(
    "options",
    [
        {"score": "shared", "baseline": "own"},
        {"label": "ward"},
        {"model": "logistic", "threshold": "sensitivity:0.8"},
    ],
    ids=str,
)
def test_scores_classes_and_any_cut_have_a_report_under_a_budget(options, drawn):
    result = audit(with_scores(), BUDGET, sensitive="sex", seeds=2, report=True, **options)
    assert result.performance.query("party == '(all)'").accuracy_gap.notna().all()
    assert "epsilon 3" in result.report.read_text()


@pytest.mark.parametrize(
    "settings",
    [
        {"influence": "sources"},
        {"strategies": "no-harm"},
        {"strategies": "reweigh-local"},
        {"strategies": "mime"},
        {"strategies": "ditto"},
        {"training.class_weights": "balanced"},
        {"data.scaling": "per-party"},
    ],
    ids=str,
)
def test_what_cannot_be_accounted_for_is_refused(settings):
    with pytest.raises(
        fedfair.InputError, match=r"cannot account for|covered by no privacy budget"
    ):
        audit(set=BUDGET | settings)
