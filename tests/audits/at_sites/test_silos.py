"""What a real site withholds under plain aggregation, checked on all that leaves it."""

import numpy as np
import pytest
from support import PLAIN, assert_same_verdicts, audit, people, sent

import fedfair
from fedfair.analyses.causes.attribution import Attributions
from fedfair.metrics.gaps import FALSE_POSITIVE, SELECTION, TRUE_POSITIVE
from fedfair.protocol.statistics import Histogram
from fedfair.runs.model_files import OwnModel

FLOOR = 10


def introduction(traffic):
    return traffic[0][1]["site-00"][0]["hello"]["introduction"]


def test_a_rare_group_takes_the_next_smallest_with_it_and_no_more(traffic):
    table = people((1500, 1500))
    table.loc[:2, "origin"] = "rare"
    result = audit(table, PLAIN, seeds=2)
    shown = result.make_up.query("attribute == 'origin'").groupby("party")["group"].agg(list)
    assert shown.to_dict() == {"site-00": ["a", "b"], "site-01": ["a", "b", "c"]}
    totals = introduction(traffic).make_up[0]
    assert (totals[SELECTION] == totals[TRUE_POSITIVE] + totals[FALSE_POSITIVE]).all()
    assert totals[SELECTION].sum() == 1500


def test_a_second_attribute_does_not_give_away_a_rare_groups_labels(traffic):
    table = people((1500, 1500))
    rare = (table["site"] == "site-00") & (table["origin"] == "c")
    table.loc[rare, "outcome"] = (table.index[rare] > 20).astype(int)
    assert 0 < (table.loc[rare, "outcome"] == 0).sum() < FLOOR
    audit(table, PLAIN, rounds=1)
    by_sex, by_origin = introduction(traffic).make_up[:, FALSE_POSITIVE].sum(axis=-1)
    assert by_sex - by_origin >= FLOOR


def test_only_a_gap_on_a_withheld_count_is_noisy_and_by_under_half_a_row():
    table = people((600, 600))
    table.loc[:2, "origin"] = "rare"
    sealed, exact = (
        audit(table, {"silos": silos}).metrics.query("model == 'fedavg'") for silos in (True, False)
    )
    keys = ["party", "attribute"]
    noise = (sealed.set_index(keys)["dp_gap"] - exact.set_index(keys)["dp_gap"]).abs()
    assert 0 < noise["site-00", "origin"] <= 0.5 / FLOOR
    assert noise["site-00", "sex"] == noise["site-01", "origin"] == 0


def test_a_party_keeps_its_verdicts_and_its_own_models(traffic):
    table = people((900, 700, 90))
    options = {"strategy": "fedavg,no-harm,ditto", "explain": True, "seeds": 2}
    sealed = audit(table, PLAIN, **options)
    assert sealed.experiment.influence == "gradient"
    assert "centralized" not in sealed.models
    for body, answers in traffic:
        assert all(task.leave_one_out is None for task in getattr(body, "tasks", ()))
        replies = (reply for answer in answers.values() for reply in answer)
        named = (section for reply in replies for section in reply.values())
        assert not any(isinstance(each, OwnModel) for found in named for each in found.values())
    histograms = [each.counts for each in sent(traffic, Histogram)]
    assert len({counts.shape[-1] for counts in histograms}) == 2  # no-harm's, and the curves'
    histograms += [each.histogram for each in sent(traffic, Attributions)]
    assert all((counts[counts > 0] >= FLOOR).all() for counts in histograms)

    def own(result):
        return result.verdicts.query(
            "model == 'fedavg' and party != '(all)' and metric != 'accuracy'"
        )

    assert_same_verdicts(own(sealed), own(audit(table, seeds=2)))


def test_accuracy_is_withheld_where_it_would_count_a_rare_label():
    table = people((500, 500))
    rare = table["site"] == "site-01"
    table.loc[rare, "outcome"] = (table.index[rare] % 100 > 0).astype(int)
    found = audit(table, PLAIN, rounds=10, threshold=0.5).metrics.query("party == 'site-01'")
    by_model = found.groupby("model")["accuracy"].first()
    assert np.isnan(by_model["standalone"])  # which predicts everyone positive


def test_a_strategy_that_pools_rows_is_refused():
    with pytest.raises(fedfair.InputError, match="sites do not pool their rows"):
        audit(set={"silos": True, "settings.fade.central": True}, strategy="fade")
