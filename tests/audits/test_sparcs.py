"""Real discharges from hospitals whose rates of the outcome differ widely."""

import fedfair


def test_the_hospital_whose_risks_are_overstated_is_worse_served_until_it_updates(real_data):
    (table,) = (real_data / "sparcs").glob("*.csv")
    roles = {"party": "hospital", "label": "nursing_home", "sensitive": "race,sex"}
    settings = {"data.drop": "days,area", "explain.enabled": False}
    quick = {"influence": "sources", "workers": 1, "report": False, "progress": False}
    result = fedfair.audit(data=table, set=settings, **roles, **quick)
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
