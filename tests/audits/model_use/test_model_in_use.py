"""`predict`, `export` and `evaluate` use the model that was chosen, as it was audited."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from support import audit, audit_scores, people, with_scores

import fedfair
from fedfair.report.view import report_views

TABLE, NEW = people((900, 1000, 800)), people((300, 300, 300), seed=5)
QUICK = {"influence": "off", "sensitive": "sex"}
SHIFT = """
import numpy as np
import fedfair

class Shift(fedfair.PostProcessor):
    def fit(self, party, model, pooled):
        return fedfair.Fitted({"by": np.ones(1)})

    def apply(self, arrays, margins, sample):
        return margins + arrays["by"]
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return audit(TABLE, out=tmp_path_factory.mktemp("in use") / "run", **QUICK)


def test_after_a_sweep_it_is_the_chosen_point_and_a_later_run_drops_the_leaderboard():
    swept = {"sweep.training.learning_rate": "0.000001,0.3"}
    result = audit(TABLE, swept, strategy="fedavg", out="run", report=True, **QUICK)
    (chosen,) = result.sweep.query("chosen").model
    assert chosen == result.strategies[1]
    expected = result.model(chosen).predict_proba(NEW)
    for name in (None, "fedavg"):
        np.testing.assert_allclose(fedfair.predict(result, NEW, model=name).score, expected, 1e-5)
    session = onnxruntime.InferenceSession(fedfair.export(result, "m.onnx"))
    kinds = {each.name: object if "string" in each.type else "f4" for each in session.get_inputs()}
    scores, _ = session.run(None, {n: NEW[[n]].to_numpy(k) for n, k in kinds.items()})
    np.testing.assert_allclose(scores, expected, atol=1e-5)
    assert fedfair.evaluate(result, NEW, progress=False, report=False).strategies == [chosen]

    assert list(Path("run").rglob("*leaderboard*"))
    audit(TABLE, strategy="fedavg", out="run", **QUICK)
    left = [
        p for name in ("leaderboard", "contrasts", "front") for p in Path("run").rglob(f"*{name}*")
    ]
    assert not left


def test_in_a_grid_it_is_that_of_the_chosen_run():
    grid = audit(
        TABLE, {"sweep.model.hidden": "1,8", "accuracy_tolerance": 0}, strategy="fedavg", **QUICK
    )
    (tuned,) = grid.sweep.query("chosen").tuned
    expected = grid.runs[tuned].model("fedavg").predict_proba(NEW)
    np.testing.assert_allclose(fedfair.predict(grid, NEW).score, expected, 1e-5)


@pytest.mark.parametrize("part", ["shifting", "network"])
def test_code_that_was_edited_is_refused_until_it_is_restored(part):
    if part == "network":
        code = "import torch\ndef net(inputs, _): return torch.nn.Linear(inputs, 1)\n"
        options = {"set": {"model.factory": "network:net"}}
    else:
        code, options = SHIFT, {"strategy": "shifting:Shift"}
    Path(f"{part}.py").write_text(code)
    result = audit(TABLE, **options, **QUICK)
    before = fedfair.predict(result, NEW)
    Path(f"{part}.py").write_text(code.replace("+", "-").replace(", 1)", ", 2)"))
    for use in (fedfair.predict, fedfair.evaluate):
        with pytest.raises(fedfair.InputError, match="has changed since the run"):
            use(result, NEW)
    with pytest.raises(fedfair.InputError, match="has changed since the run"):
        fedfair.export(result, "m.onnx", party="site-00")
    Path(f"{part}.py").write_text(code)
    pd.testing.assert_frame_equal(fedfair.predict(result, NEW), before)


@pytest.mark.parametrize("use", [fedfair.predict, fedfair.evaluate])
@pytest.mark.parametrize(
    "setting",
    ["threshold=0.2", "rounds=3", "data.sensitive=origin", "data.positive=0", "data.drop=sex"],
)
def test_a_setting_that_the_model_has_already_is_refused(run, use, setting):
    key, value = setting.split("=")
    with pytest.raises(fedfair.InputError, match=f"{use.__name__} cannot set {key}"):
        use(run, NEW, set={key: value})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rounds": 3}, "rounds: an audit of scores trains nothing"),
        ({"seeds": 3}, "seeds: an audit of scores"),
        ({"set": {"training.batch_size": 8}}, "training.batch_size: an audit of scores"),
        (
            {
                "score": None,
                "baseline": None,
                "strategy": None,
                "set": {"data.scales.a": "percent"},
            },
            "no score is audited",
        ),
        ({"score": "flag", "baseline": None, "threshold": 0.2}, "none can take a threshold"),
        ({"threshold": 20}, "no score is in points"),
        (
            {"score": None, "baseline": None, "strategy": None, "threshold": 20},
            "lies between 0 and 1",
        ),
    ],
)
def test_an_audit_refuses_a_setting_that_it_would_ignore(options, message):
    with pytest.raises(fedfair.InputError, match=message):
        audit_scores(with_scores().assign(flag=lambda rows: rows.shared > 0.5), **options)


@pytest.mark.parametrize("silos", [False, True])
def test_points_are_cut_at_their_own_value_and_a_risk_flags_as_many(silos):
    table = with_scores().assign(own=lambda rows: (10 * rows.own).round())
    result = audit_scores(table, threshold=7, set={"silos": silos})
    rates = result.performance.query("party == '(all)' and attribute == 'sex'").selection_rate
    assert list(rates) == pytest.approx([(table.own >= 7).mean()] * 2, abs=1e-3)
    assert "own predicts it at 7 points or more" in report_views(result)[0].cut
    turned = {"data.rises_with.own": 0}
    result = audit_scores(table.assign(own=10 - table.own), threshold=3, set=turned)
    assert result.performance.query(
        "model == 'standalone' and party == '(all)'"
    ).selection_rate.iloc[0] == pytest.approx(rates.iloc[0])


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.parquet", pd.read_parquet),
        ("out.csv.gz", pd.read_csv),
        ("out.csv.zip", pd.read_csv),
        ("new/folder/out.tsv", lambda path: pd.read_csv(path, sep="\t")),
    ],
)
def test_predict_writes_the_format_that_the_name_says(run, name, read):
    rows = NEW.assign(**{"score (input)": ["a", 1, 2.5] * 300})
    fedfair.predict(run, NEW.head(), out=name)
    expected = fedfair.predict(run, rows, out=name)
    found = read(name)
    np.testing.assert_allclose(found.score, expected.score)
    assert list(found["score (input) (input)"]) == list(NEW.score)


def test_nothing_is_written_over_a_run_into_a_file_or_under_a_false_name(run):
    Path("file").write_text("kept")
    checkpoint = next(run.path.glob("checkpoints/*.msgpack"))
    with pytest.raises(fedfair.InputError, match="holds something else"):
        fedfair.export(run, "file")
    for out in (
        "file",
        checkpoint,
        run.folder.fingerprints,
        run.path / "metrics.csv",
        "file/under/out.csv",
    ):
        with pytest.raises(fedfair.InputError, match="Choose another --out"):
            fedfair.predict(run, NEW, out=out)
    with pytest.raises(fedfair.InputError, match="Choose another --out"):
        fedfair.compare(run, run, out="file/under")
    for out in ("out.xlsx", "out.json", "out.parquet.gz"):
        with pytest.raises(fedfair.InputError, match=r"End its name with \.csv"):
            fedfair.predict(run, NEW, out=out)
    assert len(fedfair.predict(run, NEW, out=run.path / "scored.csv")) == len(NEW)


def test_predict_reads_full_width_digits_and_scores_no_row_of_totals(run):
    wide = NEW.hours.astype(str).str.translate({at: at + 0xFEE0 for at in range(0x2D, 0x3A)})
    found = fedfair.predict(run, NEW.assign(hours=wide.where(NEW.index < 5, NEW.hours.astype(str))))
    np.testing.assert_allclose(found.score, fedfair.predict(run, NEW).score)
    with pytest.raises(fedfair.InputError, match="the last row holds totals"):
        fedfair.predict(run, pd.concat([NEW, NEW.tail(1).assign(site="Total")]))
