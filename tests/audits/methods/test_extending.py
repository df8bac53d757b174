"""Each example of the manual's page on extending, against something independent."""

import sys

import numpy as np
import pandas as pd
import pytest
import torch
from manual import EXAMPLES, PAGE, THREE, assert_three_give_verdicts, write_examples
from reference import Reference
from safetensors.numpy import load_file
from scipy.special import logit
from sklearn.metrics import precision_score
from support import audit, people, rows_of, scored
from torch import nn

import fedfair
from fedfair.cli.main import main

TABLE = people((900, 1200, 800))


@pytest.fixture(autouse=True)
def examples(in_scratch_folder):
    write_examples()


def test_each_example_is_found_and_short():
    assert len(EXAMPLES) == PAGE.count("```python") == 7
    assert all(len(source.splitlines()) < 40 for source, _ in EXAMPLES.values())


def test_the_commands_run_as_written_and_add_up_to_one_run(monkeypatch):
    brief = "--seeds 1 --rounds 1 --workers 1 --set explain.enabled=false --set data.parties="
    brief += "synthetic-01,synthetic-02"
    monkeypatch.setattr("fedfair.report.pages.writing.write_report", lambda *_: None)
    for _, command in EXAMPLES.values():
        monkeypatch.setattr(sys, "argv", [*command, *brief.split()])
        with pytest.raises(SystemExit, match="0"):
            main()
    assert fedfair.load("runs/demo").doubt.share.between(0, 1).all()


@pytest.mark.parametrize("silos", [False, True])
def test_a_metric_a_loss_and_a_post_processor_give_verdicts(silos):
    result = audit(TABLE, {"silos": silos}, **THREE, seeds=2, report=not silos)
    assert_three_give_verdicts(result)
    assert result.sources.query("metric == 'precision_gap'").score.abs().sum() > 0
    assert silos or result.influence.query("metric == 'precision_gap'").influence.abs().sum() > 0
    assert silos or "how often a positive prediction is right" in result.report.read_text()


def test_a_rate_and_a_metric_equal_their_row_level_values():
    result = audit(TABLE, {"metrics": "precision:Precision,separation:Separation"})
    rows, found = scored(result, TABLE, "fedavg"), result.metrics.query("model == 'fedavg'")
    for party, own in [("(all)", rows), *rows.groupby("site")]:
        gaps = found.set_index(["party", "attribute"]).loc[party, "sex"]
        precisions = [precision_score(g.outcome, g.decision) for _, g in own.groupby("sex")]
        means = own.groupby(["sex", "outcome"]).chance.mean().unstack()
        assert gaps.precision_gap == pytest.approx(np.ptp(precisions))
        assert gaps.separation_gap == pytest.approx(np.ptp(means[1] - means[0]), abs=3e-3)
    verdicts = result.verdicts.query("metric in ('precision_gap', 'separation_gap')")
    np.testing.assert_allclose(verdicts.benefit, verdicts.standalone - verdicts.joined, atol=1e-8)
    assert (verdicts.noise_floor > 0).all()


def test_influence_on_a_metric_of_scores_is_followed_by_its_gradient():
    exact, approximate = (
        audit(people([3000] * 4), metric="separation:Separation", influence=kind, sensitive="sex")
        .influence.query("metric == 'separation_gap'")
        .influence
        for kind in ("exact", "gradient")
    )
    assert np.corrcoef(exact, approximate)[0, 1] > 0.9


def test_the_loss_equals_plain_pytorch():
    ref, models = Reference(TABLE), {}
    for party, rows in ref.train.items():
        model = models[party] = ref.average(dict.fromkeys(ref.train, ref.start))
        optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
        for x, y in ref.batches(party, rows, 0):
            optimiser.zero_grad()
            chances, male = model(x).softmax(1)[:, 1], x[:, 6] == 1
            gap = (chances[male].mean() - chances[~male].mean()).abs()
            (nn.functional.cross_entropy(model(x), y) + 0.5 * gap).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
    result = audit(TABLE, strategy="parity_loss:ParityLoss", rounds=1)
    (path,) = result.path.glob("models/parity*")
    expected = ref.average(models)[0].weight.data
    np.testing.assert_allclose(load_file(path)["encoder.weight"], expected, atol=1e-5)


def test_the_post_processor_centres_the_groups_and_is_saved_with_the_model():
    result = audit(TABLE, strategy="fedavg,centring:Centring", threshold=0.5)
    fitting = pd.concat(
        rows_of(TABLE, k, p) for p in TABLE.site.unique() for k in ("train", "validation")
    )
    margins = logit(result.model("fedavg").predict_proba(fitting).astype(float))
    shifts = margins.mean() - pd.Series(margins, fitting.index).groupby(fitting.sex).mean()
    plain, centred = scored(result, TABLE, "fedavg"), scored(result, TABLE, "centring:Centring")
    assert (centred.decision == (logit(plain.chance) + plain.sex.map(shifts) > 0)).all()
    assert (centred.decision != plain.decision).any() and centred.chance.equals(plain.chance)
    found = result.metrics.query("model == 'centring:Centring' and party == '(all)'")
    assert found.accuracy.iloc[0] == pytest.approx((centred.decision == centred.outcome).mean())
    (path,) = result.path.glob("models/centring*")
    with pytest.raises(fedfair.InputError, match="Pass it as `strategy`"):
        fedfair.load_model(path, "site-00")


def test_a_scorer_is_measured_with_no_training(traffic):
    table = TABLE.assign(hours=42 + 5 * TABLE.hours)
    audit(table, out="run", threshold=0.5)
    traffic.clear()
    result = audit(table, {"scorers": "rule:long_hours"}, out="run", report=True, threshold=0.5)
    assert not any(task.objectives for body, _ in traffic for task in getattr(body, "tasks", ()))
    rows = rows_of(TABLE, "test", "site-01")
    found = result.metrics.query("model == 'rule:long_hours' and party == 'site-01'").iloc[0]
    assert found.dp_gap == pytest.approx(np.ptp((rows.hours > 0).groupby(rows.sex).mean()))
    assert set(result.verdicts.query("model == 'rule:long_hours'").verdict) > {"worse"}


def test_the_analysis_makes_its_table():
    result = audit(TABLE, {"analyses": "doubt:Doubt"}, threshold=0.5)
    rows = scored(result, TABLE, "fedavg")
    expected = (logit(rows.chance).abs() < 0.5).groupby([rows.site, rows.sex]).mean()
    np.testing.assert_allclose(result.doubt.query("model == 'fedavg'").share, expected)
