"""What "alone" is, and which round a shared model keeps."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from support import audit, people, rows_of

import fedfair
from fedfair.config.loading import built_in, resolve

QUICK = {"influence": "off", "sensitive": "sex", "strategy": "fedavg"}
OVERFITS = {"model.hidden": 32, "training.optimizer": "adam", "training.learning_rate": 0.03}


def is_linear(model, table):
    """Whether its log-odds are a linear function of the inputs."""
    inputs = pd.get_dummies(table.drop(columns=["site", "outcome"]), dtype=float)
    logits = model.say(table)[0]
    return np.linalg.lstsq(inputs, logits[:, 1] - logits[:, 0])[0] @ inputs.T.to_numpy() == (
        pytest.approx(logits[:, 1] - logits[:, 0], abs=1e-3)
    )


def bent(sizes):
    """No straight line fits it."""
    table = people(sizes)
    return table.assign(outcome=((table.score - 50).abs() + 4 * table.hours > 9).astype(int))


@pytest.mark.parametrize(("make", "linear"), [(people, True), (bent, False)])
def test_alone_is_the_kind_of_model_that_does_best_on_held_out_rows(make, linear):
    table, rounds = make((400, 500)), 3 if linear else 30
    best, same = (
        audit(table, {"standalone": kind}, rounds=rounds, final=True, **QUICK)
        for kind in ("best", "same")
    )
    for party in table.site.unique():
        rows = rows_of(table, "validation", party)
        chosen, last = (
            log_loss(rows.outcome, r.model("standalone", 0, party).predict_proba(rows))
            for r in (best, same)
        )
        assert chosen <= last
        for seed in (0, "final"):
            assert is_linear(best.model("standalone", seed, party), table) == linear


@pytest.mark.parametrize("settings", [{}, {"model.kind": "logistic"}, {"model.backend": "torch"}])
def test_its_regression_is_as_good_as_scikit_learns(settings):
    table = people((1500, 1500))
    result = audit(table, settings | {"training.learning_rate": 1e-4}, rounds=1, **QUICK)
    train, test = (rows_of(table, part, "site-00") for part in ("train", "test"))
    inputs = pd.get_dummies(table.drop(columns=["site", "outcome"]))
    theirs = LogisticRegression(max_iter=1000).fit(inputs.loc[train.index], train.outcome)
    ours = result.model("standalone", 0, "site-00").predict_proba(test)
    assert log_loss(test.outcome, ours) < 0.01 + log_loss(
        test.outcome, theirs.predict_proba(inputs.loc[test.index])
    )


def test_it_may_be_a_regression_for_more_classes_too():
    table = people()
    table["outcome"] = pd.cut(table.score + 10 * table.hours, [-99, 47, 61, 199], labels=[*"abc"])
    result = audit(table, {"training.learning_rate": 1e-4}, rounds=1, **QUICK)
    accuracy = result.read("performance", party="(all)").set_index("model").accuracy
    assert accuracy["standalone"] > 0.85 > 0.6 > accuracy["fedavg"]


def test_the_shared_model_keeps_its_best_round_unless_it_trains_for_parity():
    options = QUICK | {"strategy": "fedavg,thresholds,fairgrad", "rounds": 30}
    result = audit(people((90, 120, 70)), OVERFITS, **options)
    kept = result.kept_rounds.set_index("model").kept
    curve = result.read("rounds", model="fedavg", party="(all)").set_index("round")
    assert kept["fedavg"] == kept["thresholds"] == curve.validation_loss.idxmin() < 25
    assert "fairgrad" not in kept
    assert audit(set={"standalone": "same"}, **QUICK).kept_rounds.empty


def test_the_final_model_stops_where_the_seeds_did_however_they_were_added():
    table, options = people((90, 120, 70)), QUICK | {"final": True, "seeds": 3}
    audit(table, OVERFITS, rounds=30, out="run", **options | {"seeds": 1})
    result = audit(table, OVERFITS, rounds=30, out="run", **options)
    middle = int(result.read("kept_rounds", model="fedavg").kept.median())
    plain = audit(table, OVERFITS | {"standalone": "same"}, rounds=middle, **options)
    np.testing.assert_array_equal(result.model("fedavg").weights, plain.model("fedavg").weights)
    assert middle < 30


def test_sites_too_small_to_say_their_loss_keep_the_last_round():
    settings = {"silos": True, "privacy.aggregation": "plain"}
    assert audit(people((45, 45)), settings, **QUICK).kept_rounds.empty
    with pytest.raises(fedfair.RunError, match="No round of fedavg can be chosen"):
        audit(people((45, 45)), settings | {"training.keep": "best"}, **QUICK)


def test_with_no_validation_rows_alone_has_the_shared_recipe_or_is_refused():
    assert audit(set={"split.validation": 0}, **QUICK).experiment.standalone == "same"
    with pytest.raises(fedfair.InputError, match="standalone=best needs validation rows"):
        audit(set={"split.validation": 0, "standalone": "best"})


@pytest.mark.parametrize(
    "name", sorted({*built_in()} - {"demo", "heart", "isic-features", "tcga-brca"})
)
def test_the_papers_experiments_pin_the_papers_settings(name):
    experiment = resolve(name, {})
    assert {"standalone", "metric", "strategies"} <= experiment.model_fields_set
    assert experiment.standalone == "same" and "local-update" not in experiment.strategies
