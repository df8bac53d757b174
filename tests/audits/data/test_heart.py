"""The four real hospitals."""

import fedfair


def test_each_hospital_is_judged_on_its_rows_over_all_folds(real_data):
    quick = {"workers": 1, "report": False, "progress": False, "set": {"explain.enabled": False}}
    result = fedfair.audit("heart", data=real_data / "heart", **quick)
    assert result.performance.query("model == 'fedavg' and party == '(all)'").accuracy.item() > 0.75
    found = result.verdicts.query("model == 'fedavg' and metric == 'dp_gap'").set_index("party")
    assert (found["low"] < found["high"])[["Cleveland", "Hungarian"]].all()
    for small in ("Switzerland", "VA"):  # which have 3 and 5 women
        assert "fewer than two groups have 10 or more" in found["reason"][small]
    by_label = result.verdicts.query("model == 'fedavg' and metric == 'eo_gap'").dropna(
        subset="low"
    )
    assert set(by_label.party) == {"(all)", "Cleveland", "Hungarian"}
    assert "Switzerland" not in set(result.read("sources", flagged=True).party)
