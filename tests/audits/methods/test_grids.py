"""Sweeps over any settings, and the tables that set their methods side by side."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support import audit, people, table_bytes

import fedfair
from fedfair.report.charts import fronts
from fedfair.report.sentences.sweeps import rule_of_choice
from fedfair.report.tables.choices import choices
from fedfair.report.tables.leaderboard import leaderboard
from fedfair.report.view import grid_views, report_views
from fedfair.runs.tables import write_table
from fedfair_strategies.server.job import JobRun

TABLE = people((900, 1000, 800))
QUICK = {"influence": "off", "sensitive": "sex", "strategy": "fedavg,thresholds"}
DEALT = {"data.partition": {"by": "label", "parties": 3}, "data.drop": "site"}


@pytest.fixture
def begun(monkeypatch):
    jobs, begin = [], JobRun._begin
    monkeypatch.setattr(JobRun, "_begin", lambda self: jobs.append(self.job) or begin(self))
    return jobs


def test_a_swept_rate_trains_as_that_rate_set_and_a_grid_extends(begun):
    audit(TABLE, {"sweep.training.learning_rate": "0.1,0.02"}, seeds=[4], out="grid", **QUICK)
    begun.clear()
    wider = {"sweep.training.learning_rate": "0.5,0.1,0.02"}
    grid = audit(TABLE, wider, seeds=[4, 2], out="grid", **QUICK)
    assert [job.model for job in begun if not job.seed] == ["fedavg(training.learning_rate=0.5)"]
    assert table_bytes(grid.path) == table_bytes(audit(TABLE, wider, seeds=[4, 2], **QUICK).path)

    alone = audit(
        TABLE, {"training.learning_rate": 0.02}, seeds=3, sensitive="sex", influence="off"
    )
    swept = grid.model("fedavg(training.learning_rate=0.02)", seed=2)
    np.testing.assert_array_equal(swept.weights, alone.model("fedavg", seed=2).weights)
    assert grid.metrics.seed.unique().tolist() == [4, 2]
    with pytest.raises(fedfair.InputError, match="it has seed 4 where this has 2"):
        audit(TABLE, wider, seeds=[2, 4], out="grid", **QUICK)


def test_the_leaderboard_and_its_contrasts_are_those_of_the_chosen_models_rows():
    tilted = TABLE.assign(outcome=TABLE.outcome | (TABLE.sex == "m") & (TABLE.hours > 0.8))
    settings = {"sweep.thresholds.budget": "0,0.1,1", "accuracy_tolerance": 0.2}
    result = audit(tilted, settings, seeds=3, rounds=15, **QUICK)
    (chosen,) = result.sweep.query("chosen").model
    assert chosen == result.sweep.set_index("model").validation_gap.idxmin()
    rows = result.predictions("fedavg", chosen)
    gaps = rows.groupby(["model", "sex"]).decision.mean().groupby("model").agg(np.ptp)
    board = result.leaderboard.query("metric == 'dp_gap'").set_index("model")
    assert list(board.index) == ["standalone", "centralized", "fedavg", chosen]
    assert board.level[gaps.index].tolist() == pytest.approx(gaps.tolist())
    contrasts = result.contrasts.set_index(["first", "second", "metric"])
    pair = contrasts.loc["fedavg", "thresholds", "dp_gap"]
    assert pair.benefit == pytest.approx(gaps["fedavg"] - gaps[chosen]) and pair.verdict == "better"
    # Against training alone, it is the federation's own verdict.
    own = result.read("verdicts", model="fedavg", party="(all)", metric="dp_gap").iloc[0]
    assert contrasts.loc["standalone", "fedavg", "dp_gap"][
        ["low", "high"]
    ].tolist() == pytest.approx([own.low, own.high], abs=1e-3)

    front = result.front.query("metric == 'dp_gap' and strategy in ['fedavg', 'thresholds']")
    for point in front.itertuples():
        beaten = (front.accuracy > point.accuracy) & (front.pooled_gap <= point.pooled_gap)
        assert point.on_front != beaten.any()

    # A point that was not chosen has the intervals that it would have on the leaderboard.
    other = result.sweep.query("not chosen").iloc[-1]
    alone = {"sweep.thresholds.budget": other.value}
    own = audit(tilted, alone, seeds=3, rounds=15, **QUICK).read("leaderboard", model=other.model)
    ends = own.set_index("metric").loc[["dp_gap", "accuracy"], ["low", "high"]].to_numpy().ravel()
    drawn = front.set_index("model").loc[other.model]
    assert drawn[["low", "high", "accuracy_low", "accuracy_high"]].tolist() == pytest.approx(ends)


# `idle` hardly learns. It flags both groups alike, and so has a narrow gap at a low accuracy.
IDLE = {
    "settings.idle": {"strategy": "fedopt"},
    "sweep.idle.learning_rate": "1e-6,1e-5",
    "sweep.thresholds.budget": "0,1",
    "accuracy_tolerance": 0.03,
}


@pytest.fixture(scope="module")
def with_idle(tmp_path_factory):
    options = QUICK | {"strategy": "fedavg,thresholds,idle", "out": tmp_path_factory.mktemp("idle")}
    return audit(TABLE, IDLE, rounds=8, **options)


def test_a_method_that_is_poor_everywhere_is_marked_and_never_in_bold(with_idle):
    judged = with_idle.accuracy_budget
    fedavg = judged.set_index("model").validation_accuracy["fedavg"]
    assert judged.least_accuracy.tolist() == pytest.approx([fedavg - 0.03] * 5)
    idle = with_idle.read("sweep", strategy="idle")
    assert idle.validation_accuracy.max() < fedavg - 0.03
    assert idle.chosen.idxmax() == idle.validation_accuracy.idxmax()
    marks = with_idle.leaderboard.groupby("strategy").budget.first()
    assert marks[["fedavg", "thresholds", "idle"]].tolist() == ["within", "within", "outside"]

    (view,) = report_views(with_idle)
    board = leaderboard(view)
    (at,) = (at for at, row in enumerate(board.rows) if row[0].endswith("outside the budget"))
    assert board.rows[at][0].startswith("idle(")
    assert board.bold and at not in {row for row, _ in board.bold}
    assert f"3 points below the {fedavg:.2%} of fedavg" in rule_of_choice(view)

    chart = fronts.by_method(view)
    titles = [each["title"]["text"] for each in chart.panels]
    assert titles == ["fedavg", "thresholds", "idle, outside the budget"]
    tested = chart.rows.set_index("Model")["Accuracy (%)"]
    line = chart.panels[0]["layer"][0]["encoding"]["y"]["datum"]
    assert line == pytest.approx(tested["fedavg"] - 3)


def test_a_run_stored_without_a_shared_budget_states_its_own_rule(with_idle, tmp_path):
    folder = shutil.copytree(with_idle.path, tmp_path / "earlier")
    manifest = json.loads((folder / "run.json").read_text())
    manifest["tables"].remove("accuracy_budget")
    later = ["budget", "accuracy_low", "accuracy_high"]
    for name, more in {"sweep": [], "leaderboard": [], "front": ["level", "low", "high"]}.items():
        table = with_idle.read(name).drop(columns=later + more, errors="ignore")
        write_table(folder / f"{name}.csv", table)
        del manifest["checksums"][name]
    (folder / "run.json").write_text(json.dumps(manifest))

    (view,) = report_views(fedfair.load(folder))
    assert "within 3 points of its most accurate one" in rule_of_choice(view)
    assert "budget" not in str([leaderboard(view), choices(view).rows]).replace("(budget=", "")
    assert "accuracy budget" not in (said := fronts.by_gap(view).reading) and "95%" not in said


def test_a_grid_has_one_budget_for_all_of_its_runs():
    options = QUICK | {"strategy": "fedavg,thresholds,idle"}
    grid = audit(TABLE, IDLE | {"sweep.rounds": "1,8"}, **options)
    best = grid.read("sweep", strategy="fedavg").validation_accuracy.max()
    assert grid.accuracy_budget.least_accuracy.tolist() == pytest.approx([best - 0.03] * 10)
    assert grid.read("sweep", strategy="idle").query("chosen").budget.tolist() == ["outside"]
    assert "the most accurate model of fedavg" in rule_of_choice(grid_views(grid)[0])


def test_conditions_are_runs_of_their_own_and_seeds_redraw_the_partition(begun):
    settings = DEALT | {"data.partition.redraw": True, "sweep.data.partition.alpha": "5,50"}
    options = {"party": None, "seeds": 2, "out": "grid", "rounds": 2, **QUICK}
    grid = audit(TABLE, settings, **options)
    assert list(grid.runs) == [
        f"data.partition.alpha={a},seed={s}" for a in (5, 50) for s in (0, 1)
    ]
    sizes = [tuple(run.make_up.rows) for run in grid.runs.values()]
    assert len(set(sizes)) == 4
    rows = grid.predictions("fedavg")
    rows = rows[rows.condition.str.contains("alpha=50")]
    level = grid.read(
        "leaderboard", condition="data.partition.alpha=50", model="fedavg", metric="accuracy"
    ).level
    assert level.item() == pytest.approx((rows.decision == rows.label).mean())

    begun.clear()
    again = audit(TABLE, settings, **options)
    assert not begun
    pd.testing.assert_frame_equal(again.contrasts, grid.contrasts)
    with pytest.raises(fedfair.InputError, match="holds a grid of runs"):
        audit(TABLE, DEALT, **options)


def test_the_models_size_is_chosen_across_runs_on_validation_rows():
    grid = audit(TABLE, {"sweep.model.hidden": "1,16"}, rounds=1, sensitive="sex", influence="off")
    assert grid.sweep.tuned.tolist() == ["model.hidden=1", "model.hidden=16"]
    assert grid.sweep.chosen.sum() == 1
    board = grid.read("leaderboard", model="fedavg", metric="accuracy")
    assert board.tuned.tolist() == grid.sweep.query("chosen").tuned.tolist()
