"""The source test."""

import numpy as np
import pytest
import torch
from reference import Reference
from support import PLAIN, audit, people, rows_of
from torch import nn

from fedfair.analyses import sources
from fedfair.analyses.row_scores import TEMPERATURE
from fedfair.report.answers import answers
from fedfair.report.focus import focuses
from fedfair.report.origin import origin
from fedfair.report.parties import party_pages


def federation(sizes, culprit=None):
    """Alike parties, of which one may record most women's positives as negative."""
    table, rng = people([sum(sizes)]), np.random.default_rng(0)
    table["site"] = np.repeat([f"site-{at:02}" for at in range(len(sizes))], sizes)
    table["score"] += 3 * (table.sex == "m")
    table["outcome"] = (rng.logistic(size=len(table)) < (table.score - 54) / 5).astype(int)
    table.loc[
        (table.site == culprit) & (table.sex == "f") & (rng.random(len(table)) < 0.7), "outcome"
    ] = 0
    return table


def by_sex(result, model="fedavg"):
    return result.sources.query(f"model == '{model}' and attribute == 'sex' and metric == 'dp_gap'")


def test_pulls_equal_inner_products_of_autograds_gradients():
    table = federation((500, 300), "site-01")
    result, ref = audit(table, sensitive="sex", threshold=0.5), Reference(table)
    model, tested = ref.federate(4)[0], table.loc[np.concatenate(list(ref.test.values()))]

    def gradient(value):
        return nn.utils.parameters_to_vector(torch.autograd.grad(value, model.parameters()))

    held = np.concatenate([rows_of(table, "validation", party).index for party in ref.test])
    signs = table.sex[held].map(1 / tested.sex.value_counts().sort_index() * [-1, 1])
    soft = torch.sigmoid(model(ref.features(held)).diff()[:, 0] / TEMPERATURE)
    gap = gradient(soft @ torch.tensor(signs.to_numpy(), dtype=torch.float32))
    means = [
        float(
            gap
            @ gradient(
                nn.functional.cross_entropy(
                    model(ref.features(rows)), torch.tensor(table.outcome[rows].to_numpy())
                )
            )
        )
        for rows in ref.train.values()
    ]
    assert by_sex(result).set_index("party").pull["site-01"] == pytest.approx(
        0.1 * (means[1] - means[0]), rel=0.03
    )


@pytest.mark.parametrize(
    ("sizes", "settings"),
    [
        ((1500, 1500), {}),
        ((6000, 600, 900), {}),
        ((2000, 1500, 1500), PLAIN),
        ((2000, 1500, 1500), {"model.factory": "plugins:normalised"}),
        ((2000, 1500, 1500), {"strategies": "scaffold"}),
    ],
)
def test_the_party_that_misrecords_is_flagged_ranked_first_and_told_which_records(sizes, settings):
    result = audit(federation(sizes, "site-01"), settings, sensitive="sex", seeds=2, rounds=8)
    found, focus = by_sex(result, result.strategies[0]), focuses(result)[0]
    assert list(found.party[found.flagged]) == [found.party.iloc[0]] == ["site-01"]
    assert origin(focus).lead == "site-01."
    pulls = result.pulls.query("metric == 'dp_gap'")
    assert set(pulls.party) == {"site-01"} and pulls.group.iloc[0] == "f"
    assert pulls.pull.sum() == pytest.approx(found.pull.iloc[0], rel=1e-6)
    pages = {page.name: page.sections[0] for page in party_pages([focus])}
    assert "its records of sex = f with" in pages["site-01"].answer.detail
    assert not pages["site-00"].pulls.rows


@pytest.mark.parametrize("strategy", ["fedavg", "reweigh-local"])
def test_alike_parties_are_not_flagged_whatever_their_size(strategy):
    result = audit(
        federation((5000, 500, 1500)), strategy=strategy, sensitive="sex", seeds=2, rounds=8
    )
    assert list(by_sex(result, strategy).flagged) == [False] * 3


def test_copies_of_a_row_add_no_certainty():
    table = federation((400, 400), "site-01").rename_axis("person").reset_index()
    settings = {"data.unit": "person", "training.local_steps": 1, "training.batch_size": 10**6}
    once, tenfold = (
        by_sex(
            audit(
                table.loc[table.index.repeat(copies)],
                settings,
                sensitive="sex",
                threshold=0.5,
                rounds=20,
            )
        ).score
        for copies in (1, 10)
    )
    assert list(tenfold) == pytest.approx(list(once), rel=0.02)


def test_without_each_retrains_once_for_every_party():
    result = audit(
        federation((1500, 1500, 1500), "site-01"), sensitive="sex", seeds=5, without="each"
    )
    found = result.what_if.query("party == '(all)' and metric == 'dp_gap'").set_index("without")
    assert list(found.index) == ["site-00", "site-01", "site-02"]
    assert found.benefit.idxmax() == "site-01" and found.verdict["site-01"] == "better"
    assert "without site-01" in answers(focuses(result)[0])[2].lead


def test_gradients_that_are_asked_for_in_pieces_give_the_same_test(monkeypatch):
    table = federation((500, 300), "site-01")
    whole = audit(table, rounds=12, seeds=2).sources
    monkeypatch.setattr(sources, "MOST_SENT", 0)
    assert audit(table, rounds=12, seeds=2).sources.equals(whole) and whole.flagged.any()
