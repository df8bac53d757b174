"""A site's privacy account: what a run costs, through repeats and faults."""

import re
import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from dp_accounting import GaussianDpEvent
from dp_accounting.pld import PLDAccountant
from msgspec.structs import replace
from scipy.stats import kstest
from sites import Sites, logged
from support import PLAIN, audit, people, table_bytes, with_scores

import fedfair
from fedfair.base.registry import registered
from fedfair.errors import RunError
from fedfair.party import budget
from fedfair.protocol import messages as wire

BUDGET = {"privacy.epsilon": 3}
LOST = "its account lacks some of what this run has spent"


def spent(sites, name="site-00"):
    return budget.epsilon_of(sum(sites.folders[name].budget().spent()), 1e-5)


def stopping_after(sites, monkeypatch, rounds):
    """Run until that many rounds have been answered, as if the coordinator then crashed."""
    push = sites.push_messages

    def failing(messages):
        tasks = getattr(wire.unpack_request(messages[0].content).body, "tasks", ())
        if any(task.round >= rounds for task in tasks):
            raise KeyboardInterrupt
        return push(messages)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(sites, "push_messages", failing)
        sites.audit(BUDGET | {"rounds": 4})


def test_the_noise_is_the_systems_and_gaussian(monkeypatch):
    assert (budget.noise((9,), 1) != budget.noise((9,), 1)).all()
    monkeypatch.setattr("os.urandom", np.random.default_rng(0).bytes)
    assert kstest(budget.noise((200, 100), 3.0).ravel() / 3, "norm").pvalue > 0.01


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"strategy": "fedavg,fedprox", "final": True, "seeds": 2},
        {"label": "ward"},
        {"score": "shared"},
    ],
    ids=str,
)
def test_another_accountant_confirms_the_budget_from_the_noise_that_was_drawn(options, noise_draws):
    table = with_scores(people((300, 300, 300))).drop(columns="own")
    clipping = {} if "score" in options else {"privacy.clip_norm": 0.7}
    result = audit(table, BUDGET | clipping, **options)
    inputs = [column for column in result.schema.columns if not column.tells]
    numbers = sum(column.is_standardised for column in inputs)
    # By hand, the square of the most that one row moves each. It leaves one cell of a histogram
    # and enters another, in each of two attributes; and turns a clipped gradient round.
    moved = dict.fromkeys(["flagged", "recorded", "outcomes", "errors"], 4)
    moved |= {"mean risk": 1, "sizes": 2 * numbers, "spreads": 2 * numbers}
    moved["categories"] = sum(2 if c.categories else 1 for c in inputs if not c.is_standardised)
    accountant = PLDAccountant()
    for (what, deviation), times in Counter(noise_draws).items():
        counted = re.search("'(.+)'", what)
        reach = moved.get(counted[1], 2) ** 0.5 if counted else 2 * 0.7
        accountant.compose(GaussianDpEvent(deviation / reach), times // 3)
    assert accountant.get_epsilon(1e-5) == pytest.approx(3, abs=0.002)
    assert result.privacy.to_numpy().tolist() == [[f"site-0{at}", 3, 1e-5] for at in range(3)]


def test_asking_again_costs_nothing_and_asking_otherwise_is_refused():
    sites = Sites()
    first = table_bytes((result := sites.audit(BUDGET)).path)
    assert table_bytes(sites.audit(BUDGET).path) == first
    assert spent(sites) == pytest.approx(3)
    request = next(r.body for _, r, _ in sites.received if isinstance(r.body, wire.RoundRequest))
    tasks = [replace(t, model=t.model + 1) for t in request.tasks if t.job.federated]
    other, run = replace(request, tasks=tasks), result.manifest["run_id"]
    assert "already answered a different request" in sites.ask(other, BUDGET, run=run)
    Path("sites/site-00/steps.sqlite").unlink()
    assert "already spent its budget" in sites.ask(other, BUDGET, run=run)
    assert spent(sites) == pytest.approx(3)


def test_a_site_keeps_its_account_across_runs_and_refuses_to_pass_its_cap():
    sites = Sites()
    sites.join("site-01", cap=(4.6, 1e-5))
    for out in ("first", "second"):
        result = sites.audit(BUDGET, out)
    sent = len(list(logged("sites/site-01")))
    sites.folders["site-01"].spent.unlink()  # each run's folder has its total too
    with pytest.raises(fedfair.InputError, match=r"'site-01' cannot take part: .* past its cap"):
        sites.audit(BUDGET, "third")
    assert len(list(logged("sites/site-01"))) == sent
    assert "have spent epsilon 4.46" in Path("sites/site-01/errors.log").read_text()
    assert spent(sites, "site-00") == pytest.approx(4.46, abs=0.01)  # and nothing for the third
    assert sites.own("site-01", result).verdicts.query("metric == 'auroc'").benefit.notna().all()


@pytest.mark.parametrize("aggregation", ["secure", "plain"])
def test_a_run_whose_site_is_away_at_the_start_resumes_at_no_charge(aggregation, monkeypatch):
    sites, settings = Sites(), BUDGET | {"privacy.aggregation": aggregation}
    sites.join("site-00", cap=(3, 1e-5))
    sites.approve(settings)
    present = sites.get_nodes()[:2]
    with monkeypatch.context() as patched:
        patched.setattr(sites, "get_nodes", lambda: present)
        for _ in range(3):
            with pytest.raises(RunError, match="repeat the command"):
                sites.audit(settings, approved=False)
    assert spent(sites) == 0
    assert set(sites.audit(settings, approved=False).privacy.epsilon) == {3}
    assert len(list(Path("sites/site-00/runs").iterdir())) == 1
    assert spent(sites) == pytest.approx(3)


@pytest.mark.parametrize("fault", ["deleted", "older copy", "older folder", "first folder"])
def test_a_site_that_loses_its_account_in_a_run_refuses_until_it_is_back(fault, monkeypatch):
    sites, settings = Sites(), BUDGET | {"rounds": 4}
    folder = sites.folders["site-00"]
    shutil.copytree(folder.path, "first folder")
    stopping_after(sites, monkeypatch, 1)
    shutil.copytree(folder.path, "older folder")
    stopping_after(sites, monkeypatch, 3)
    shutil.copytree(folder.path, "whole")
    folder.spent.unlink()
    if fault == "older copy":
        shutil.copy("older folder/spent.sqlite", folder.spent)
    elif fault != "deleted":
        shutil.rmtree(folder.path)
        shutil.copytree(fault, folder.path)
    before = spent(sites)
    with pytest.raises(fedfair.InputError, match=f"'site-00' cannot take part: {LOST}"):
        sites.audit(settings)
    assert spent(sites) == before
    shutil.rmtree(folder.path)
    shutil.copytree("whole", folder.path)
    assert set(sites.audit(settings).privacy.epsilon) == {3}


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
        {"data.unit": "hours", "split.by": "ward", "split.test_on": "east"},
    ],
    ids=str,
)
def test_what_cannot_be_accounted_for_is_refused(settings):
    with pytest.raises(
        fedfair.InputError, match=r"cannot account for|covered by no privacy budget"
    ):
        audit(set=BUDGET | settings)


def test_every_strategy_is_refused_before_it_spends_anything_or_else_finishes():
    finished = []
    for name in registered("strategy"):
        with suppress(fedfair.InputError):
            audit(set=BUDGET | PLAIN, strategy=name, rounds=1)
            finished.append(name)
    assert sorted(finished) == ["fedavg", "fednova", "fedopt", "fedprox", "scale-sensitive"]
