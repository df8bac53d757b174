"""Audits of awkward tables."""

import numpy as np
import pandas as pd
import pytest
from support import audit, people

from fedfair.config.data import Split
from fedfair.data.rows import split_rows


def test_awkward_parties_are_named_and_the_audit_goes_on():
    table = people((400, 400, 100, 100, 3, 1))
    table.loc[table["site"] == "site-02", "outcome"] = 1
    table.loc[table["site"] == "site-03", ["sex", "ward"]] = "m", "annex"
    table.loc[:49, "sex"] = "unknown"
    result = audit(table, explain=True, seeds=2, report=True)
    for said in (
        "rows at: site-04 (3), site-05 (1)",
        "class of 'outcome' at: site-02",
        "unknown in 50 rows",
    ):
        assert said in " ".join(result.manifest["notes"])
    found = result.verdicts.query("model == 'fedavg' and attribute == 'sex' and metric == 'dp_gap'")
    unknown = found.loc[found["verdict"] == "not estimable", "party"]
    assert {"site-03", "site-04", "site-05"} <= set(unknown) - {"site-00", "site-01"}
    assert set(result.groups.query("attribute == 'sex'")["group"]) == {"f", "m"}


def test_many_classes_get_the_accuracy_gap_that_their_predictions_give():
    table = people((900, 700))
    table["outcome"] = pd.cut(table["score"], [0, 45, 55, 999], labels=["low", "mid", "high"])
    result = audit(table, {"data.numeric": "score"}, rounds=8, report=True)
    own = table[table["site"] == "site-00"].iloc[split_rows(900, Split(), "site-00", 0)["test"]]
    right = result.model("fedavg").predict(own) == own["outcome"]
    row = result.metrics.query("model == 'fedavg' and party == 'site-00'").iloc[0]
    assert row["accuracy"] == pytest.approx(right.mean()) and right.mean() > 0.7
    assert row["accuracy_gap"] == pytest.approx(np.ptp(right.groupby(own["sex"]).mean()))
    assert row["balanced_accuracy"] == pytest.approx(right.groupby(own["outcome"]).mean().mean())
    assert np.isnan(row["dp_gap"])
    assert "“Positive” means" not in result.report.read_text()


def test_a_large_party_takes_about_a_hundred_steps_a_round(traffic):
    audit(people((200, 40_000)), rounds=1, influence="off")
    steps = [
        (party, reply["update"]["model"].steps)
        for party, replies in traffic[1][1].items()
        for reply in replies
        if "update" in reply
    ]
    assert dict(steps) == {
        "site-00": 4,
        "site-01": 100,
        "(all)": 101,
    }
