"""Audits of the real census tables."""

import numpy as np
import pytest

import fedfair


@pytest.mark.slow
def test_federating_the_real_states_raises_accuracy_and_the_sex_gap(real_data):
    result = fedfair.audit(
        "acs-income",
        data=real_data / "acs" / "ACSIncome_2018.parquet",
        seeds=1,
        workers=1,
        set={"explain.rounds": 1, "explain.rows": 40, "explain.factors": [0.1]},
        report=False,
    )
    found = result.verdicts.query("model == 'fedavg' and party == '(all)' and attribute == 'SEX'")
    assert list(found.verdict[:3]) == ["better", "better", "worse"]
    where = "model == 'fedavg' and attribute == 'SEX'"
    correlations = result.correlations.query(f"{where} and metric == 'dp_gap'")
    assert correlations.set_index("against").r["influence"] < -0.3
    own = result.attributions.query(f"{where} and party == '(all)' and column == 'SEX'")
    assert dict(zip(own.group, np.sign(own["mean"]), strict=True)) == {"Male": 1, "Female": -1}


@pytest.mark.parametrize(
    ("name", "file"), [("employment", "*Employment*"), ("coverage", "*Coverage*")]
)
def test_the_other_tasks_learn(real_data, name, file):
    (path,) = (real_data / "acs").glob(file)
    settings = {"data.parties": "CA,NY,TX", "explain.enabled": False}
    quick = {"seeds": 1, "rounds": 10, "workers": 1, "report": False, "progress": False}
    result = fedfair.audit(f"acs-{name}", data=path, set=settings, **quick)
    pooled = result.metrics.query("model == 'fedavg' and party == '(all)'")
    assert pooled["balanced_accuracy"].min() > 0.6
