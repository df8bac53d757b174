"""Real discharges from hospitals whose rates of the outcome differ widely."""

from pathlib import Path

import pandas as pd
import pytest
from sites import Sites

import fedfair
from fedfair.report.answers.together import answers
from fedfair.report.tables.service import served
from fedfair.report.view import report_views


def audit_without(real_data, columns):
    (table,) = (real_data / "sparcs").glob("*.csv")
    roles = {"party": "hospital", "label": "nursing_home", "sensitive": "race,sex"}
    settings = {"data.drop": columns, "explain.enabled": False}
    quick = {"influence": "sources", "workers": 1, "report": False, "progress": False}
    return fedfair.audit(data=table, set=settings, **roles, **quick)


def test_the_hospital_whose_risks_are_overstated_is_worse_served_until_it_updates(real_data):
    result = audit_without(real_data, "days,area")
    said = result.read("answers", attribute="sex").set_index(["model", "question"])
    assert "F1172" in said.names["fedavg", "served"]
    assert "At F1172 the model overstates risk" in said.sentence["fedavg", "served"]
    assert said.names["fedavg", "remedy"] == "local-update"
    net_benefit = result.read("served", model="local-update", party="F1172", measure="net_benefit")
    futile = net_benefit.query("group == '(all)'").joined.item() < 0
    assert ("At F1172, flagging nobody" in said.sentence["fedavg", "remedy"]) == futile
    assert "worse" not in set(result.read("answers", model="local-update").answer)
    auroc = result.read("performance", party="(all)", attribute="sex").set_index("model").auroc
    assert auroc["standalone"] >= 0.785 and auroc["local-update"] >= 0.808


def test_a_hospital_that_is_only_possibly_worse_served_but_far_off_is_still_named(real_data):
    result = audit_without(real_data, "days,area,drg_code,severity,mortality_risk")
    own = result.read("served", model="fedavg", party="F1172", group="(all)", measure="brier")
    assert own.high.item() < 0 and not own.discovery.item()
    view = report_views(result)[0]
    said = answers(view)
    assert said["served"].lead == "Not clearly, but check F1172."
    assert "overstates risk" in said["served"].step and "local-update" in said["remedy"].step
    assert [row[1] for row in served(view).rows if "F1172" in row[0]] == ["possibly worse"]
    repaired = answers(report_views(result, "local-update")[0])
    assert "F1172" not in repaired["served"].lead + repaired["served"].step


def test_a_long_stay_is_audited_at_real_sites_from_a_drafted_study(real_data, invoke):
    (path,) = (real_data / "sparcs").glob("*.csv")
    table = pd.read_csv(path).rename(columns={"hospital": "site"})
    table = table[["site", "sex", "age", "severity", "surgical", "days"]]
    table = table[table.site.isin(table.site.unique()[:4])]
    table.to_csv("sample.csv", index=False)
    roles = ["--data", "sample.csv", "--party", "site", "--label", "days", "--sensitive", "sex"]
    assert "--above" in invoke("deploy", "schema", *roles)[2]
    _, draft, _ = invoke("deploy", "schema", *roles, "--above", "7")
    sites = Sites(table, draft + "rounds: 2\nseeds: 5\nexplain: {enabled: false}\n")
    result = sites.audit()
    assert result.schema.outcome == "days above 7" and "above: 7" in Path("study.yaml").read_text()
    rates = result.read("groups", model="fedavg", party="(all)").set_index("group").outcome_rate
    assert rates.to_dict() == pytest.approx((table.days > 7).groupby(table.sex).mean().to_dict())
