"""The analyses that explain a gap."""

import numpy as np
import pytest
import torch
from captum.attr import IntegratedGradients
from reference import Reference
from support import audit, people

import fedfair
from fedfair.datasets import demo

SEX = slice(5, 7)  # among the encoded features of `people`


@pytest.fixture(scope="module")
def explained(tmp_path_factory):
    table = people((500, 600, 400))
    settings = {"groups.min_rows": 1, "standalone": "same"}
    result = audit(table, settings, explain=True, out=tmp_path_factory.mktemp("run"))
    ref = Reference(table)
    return result, ref, ref.federate(4)[0]


def test_group_attributions_equal_captum_row_by_row(explained):
    result, ref, model = explained
    x = ref.features(ref.test["site-01"])
    baselines = x.mean(dim=0).repeat(len(x), 1)
    baselines[:, SEX] = 1 - x[:, SEX]
    values = IntegratedGradients(lambda x: model(x).softmax(1)).attribute(x, baselines, target=1)
    women = (x[:, SEX.start] == 1).numpy()
    rows = result.attributions.query("model == 'fedavg' and party == 'site-01' and group == 'f'")
    found = rows.set_index("column")["mean"]
    assert found["sex"] == pytest.approx(values[women][:, SEX].sum(1).mean().item(), abs=1e-3)
    assert found["score"] == pytest.approx(values[women][:, 0].mean().item(), abs=1e-3)


def test_weight_norm_and_scaling_equal_the_reference(explained):
    result, ref, model = explained
    weight = model[0].weight.data
    last = result.rounds.query("round == 4 and attribute == 'sex' and stage == 'received'")
    last = last[last.party != "(all)"]
    assert last.weight_norm.to_numpy() == pytest.approx(
        float(weight[:, SEX].norm() / weight.norm())
    )

    reads = torch.zeros(weight.shape[1], dtype=torch.bool)
    reads[SEX] = True
    for parameters, columns in {"sensitive": reads, "other": ~reads}.items():
        model[0].weight.data = torch.where(columns, 10 * weight, weight)
        expected = np.mean([ref.gaps(model, party, "sex")["dp_gap"] for party in ref.test])
        found = result.scaling.query(
            f"attribute == 'sex' and factor == 10 and parameters == '{parameters}'"
        )
        assert found.dp_gap.item() == pytest.approx(expected)
    model[0].weight.data = weight


def test_gaps_before_and_after_a_local_update_equal_the_reference(explained):
    result, ref, _ = explained
    received = ref.federate(2)[0]
    local = ref.epoch(received, "site-02", ref.train["site-02"], 2)
    found = result.rounds.query("round == 2 and party == 'site-02' and attribute == 'sex'")
    expected = [ref.gaps(model, "site-02", "sex")["eo_gap"] for model in (received, local)]
    assert list(found.eo_gap) == pytest.approx(expected, abs=1e-6)


def test_cumulative_influence_ends_at_the_mean_influence(explained):
    result = explained[0]
    last = result.cumulative_influence.query("round == 4 and attribute == 'sex'").set_index(
        "source"
    )
    sources = result.sources.query("attribute == 'sex' and metric == 'dp_gap'").set_index("party")
    assert dict(last.dp_gap) == pytest.approx(dict(sources.influence), abs=1e-6)


def test_gradient_influence_follows_exact_influence():
    table = people([6000] * 6)
    exact, approximate = (
        audit(table, influence=kind, rounds=8).influence.query(
            "attribute == 'sex' and metric == 'dp_gap'"
        )
        for kind in ("exact", "gradient")
    )
    assert np.corrcoef(exact.influence, approximate.influence)[0, 1] > 0.9
    assert np.polyfit(exact.influence, approximate.influence, 1)[0] == pytest.approx(1, abs=0.25)


def test_a_gradient_that_rests_on_few_rows_is_withheld():
    influence = audit(people((3000, 3000, 130)), influence="gradient", rounds=30).influence
    known = influence.query("attribute == 'sex' and metric == 'dp_gap'").groupby("target").count()
    assert list(known.influence) == [3, 3, 0]


def test_the_proxy_is_ranked_first_when_the_attribute_is_no_input():
    table = people((1500, 1500))
    table["hours"] += 2 * (table.sex == "m")
    table["outcome"] = (table.hours + (table.score - 50) / 10 > 1.4).astype(int)
    result = audit(table, {"data.drop": "sex"}, explain=True, sensitive="sex")
    top = result.proxies.query("model == 'fedavg'").iloc[0]
    assert (top.column, top.higher, top.lower) == ("hours", "m", "f")
    assert result.scaling.empty


def test_the_demo_finds_its_planted_parties_and_leaving_them_out_helps():
    settings = {"explain.enabled": False}
    result = fedfair.audit(
        seeds=3, rounds=15, without="flagged", workers=1, report=False, set=settings
    )
    sources = result.sources.query("attribute == 'sex' and metric == 'dp_gap'")
    assert sorted(sources.party[sources.flagged]) == demo.PLANTED
    where = "party == '(all)' and attribute == 'sex' and metric == 'dp_gap'"
    assert result.what_if.query(where).verdict.item() == "better"
    assert result.synthetic
    assert result.path.parts[-2:] == ("runs", "demo")
