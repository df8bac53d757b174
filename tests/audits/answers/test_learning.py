"""Learning curves, the choice of a round, and the callback."""

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from sklearn.metrics import log_loss, roc_auc_score
from support import audit, people, rows_of

import fedfair
from fedfair.report.answers.together import answers
from fedfair.report.sentences.usefulness import convergence_notice
from fedfair.report.view import report_views

SMALL = people((90, 120, 70))
OVERFITS = {"model.hidden": 32, "training.optimizer": "adam", "training.learning_rate": 0.03}
QUICK = {"influence": "off", "sensitive": "sex"}


def curve(result, model="fedavg"):
    return result.read("rounds", model=model, party="(all)").set_index("round")


def test_the_last_rounds_figures_are_scikit_learns_and_the_callback_is_told_of_each():
    told, table = [], people()
    result = audit(table, explain=True, seeds=[5], on_round=told.append, **QUICK)
    last = result.read("rounds", model="fedavg", round=4, stage="received").set_index("party")
    sizes = []
    for party in table.site.unique():
        model = result.model("fedavg", 5, party)
        for part in ("train", "validation"):
            rows = rows_of(table, part, party, seed=5)
            chances, own = model.predict_proba(rows), last.loc[party]
            assert own[f"{part}_loss"] == pytest.approx(log_loss(rows.outcome, chances), abs=1e-5)
            assert own[f"{part}_auroc"] == pytest.approx(roc_auc_score(rows.outcome, chances))
            assert own[f"{part}_accuracy"] == pytest.approx(
                (model.predict(rows) == rows.outcome).mean()
            )
        sizes.append(len(rows))
    everyone = np.average(last.validation_loss[:-1], weights=sizes)
    told = [each for each in told if each.model != "centralized"]
    assert [(each.model, each.seed, each.round) for each in told] == [
        ("fedavg", 5, r) for r in (1, 2, 3, 4)
    ]
    assert told[-1].figures["validation_loss"] == pytest.approx(everyone)
    assert last.validation_loss["(all)"] == pytest.approx(everyone)


def test_the_best_round_is_kept_and_patience_stops_there():
    strategies = {"strategy": "fedavg,thresholds,ditto", "rounds": 40, **QUICK}
    same = OVERFITS | {"standalone": "same"}
    best = audit(SMALL, same | {"training.keep": "best"}, **strategies)
    kept = best.kept_rounds.set_index("model").kept
    assert kept["fedavg"] == kept["thresholds"] == curve(best).validation_loss.idxmin() < 25
    shorter = audit(SMALL, same, rounds=int(kept["fedavg"]), **QUICK)
    assert best.model_path("fedavg").read_bytes() == shorter.model_path("fedavg").read_bytes()

    stopped = audit(SMALL, same | {"training.patience": 12}, **strategies)
    assert (
        stopped.kept_rounds.set_index("model").trained["fedavg"]
        == kept["fedavg"] + 12
        == curve(stopped).index.max()
    )
    assert load_file(stopped.model_path("fedavg")).keys() and stopped.predictions("fedavg").equals(
        best.predictions("fedavg")
    )

    # Each party chooses its own model's round, on its own rows.
    last = audit(SMALL, same, rounds=40, **QUICK)
    for party in SMALL.site.unique():
        rows = rows_of(SMALL, "validation", party)
        chosen, final = (
            log_loss(rows.outcome, r.model("standalone", party=party).predict_proba(rows))
            for r in (best, last)
        )
        assert chosen < final


def test_a_callback_that_fails_costs_no_training():
    with pytest.raises(fedfair.RunError, match=r"on_round failed \(ZeroDivisionError"):
        audit(on_round=lambda _: 1 / 0, out="run", **QUICK)
    assert isinstance(fedfair.load("run").verdicts, pd.DataFrame)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"training.patience": 3, "split.validation": 0}, "split.validation cannot be 0"),
        ({"training.momentum": 0.9, "strategies": "scaffold"}, "its rule is for plain SGD"),
        ({"training.momentum": 0.9, "training.optimizer": "adam"}, "momentum is for sgd"),
        ({"training.keep": "best", "privacy.epsilon": 3}, "cannot account for training.keep"),
    ],
)
def test_what_cannot_work_is_refused(settings, said):
    with pytest.raises(fedfair.InputError, match=said):
        audit(set=settings)


def test_the_report_says_when_training_has_not_settled():
    def said(**training):
        settings = {f"training.{key}": value for key, value in training.items()}
        result = audit(set=settings, explain=True, rounds=12, influence="off")
        return convergence_notice(report_views(result)[0])

    assert not said(learning_rate=0.5)
    assert "Give it more rounds" in said(learning_rate=0.05)
    assert "training loss ends at" in said(learning_rate=5, clip_norm=None)


def test_a_remedy_for_a_model_that_diverged_is_only_until_it_is_trained_again():
    diverged = audit(people([900] * 3), {"training.learning_rate": 100}, True, strategy=None)
    found = answers(report_views(diverged)[0])["remedy"]
    assert found.code == "found"
    assert found.step.startswith("Lower the learning rate, and audit again. Until then, predict")
