"""Drafts that disagree, or lack what the audit is about."""

from pathlib import Path

import pytest
import yaml
from support import people

from fedfair import InputError
from fedfair.config.loading import resolve
from fedfair.datasets.sources import agreed_schema
from fedfair.deploy.draft import draft
from fedfair.deploy.merge import merge

ROLES = {"data.label": "outcome", "data.sensitive": "sex,hours", "data.party": "site"}


def merged(*sites):
    """Each site is its settings, or those with a change to its table."""
    for at, site in enumerate(sites):
        settings, change = site if isinstance(site, tuple) else (site, lambda table: table)
        change(people((300,), seed=at)).to_csv("t.csv", index=False)
        Path(f"{at}.yaml").write_text(
            draft(resolve(None, ROLES | settings | {"data.path": "t.csv"}))
        )
    Path("all.yaml").write_text(merge([f"{at}.yaml" for at in range(len(sites))]))
    return resolve("all.yaml", {})


def test_drafts_must_agree_on_whether_the_outcome_is_good():
    with pytest.raises(InputError, match=r"bad in 1\.yaml \(adverse\) and good in 2\.yaml"):
        merged({}, {"data.adverse": 1}, {"data.favourable": 1})
    data = merged({}, {"data.adverse": 1}).data
    assert (data.adverse, data.positive, data.favourable) == ("1", None, None)


@pytest.mark.parametrize("at", [0, 1])
@pytest.mark.parametrize(
    "odd",
    [
        ({}, lambda table: table.assign(sex="f")),
        ({"data.drop": "sex"}, lambda table: table),
        ({"data.sensitive": "SEX,Hours"}, lambda table: table.rename(columns=str.upper)),
    ],
)
def test_no_attribute_is_dropped(odd, at):
    sites = [{}, {}]
    sites.insert(at, odd)
    attributes = agreed_schema(merged(*sites)).attributes
    assert [(each.name.lower(), len(each.groups)) for each in attributes] == [
        ("sex", 2),
        ("hours", 3),
    ]


def test_an_attribute_that_a_draft_lacks_stays_and_that_draft_is_named():
    merged({}, {})
    tree = yaml.safe_load(Path("0.yaml").read_text())
    del tree["data"]["columns"]["sex"]
    Path("0.yaml").write_text(yaml.safe_dump(tree))
    said = merge(["0.yaml", "1.yaml"])
    assert yaml.safe_load(said)["data"]["columns"]["sex"] == ["f", "m"]
    assert 'Every site needs "sex", and ["0.yaml"] lacks it' in said


def test_a_forgotten_recoding_makes_no_third_sex():
    polish = lambda table: table.replace({"sex": {"f": "k"}})  # noqa: E731
    with pytest.raises(InputError, match=r"code 'sex' in different ways: .*k/m in 2\.yaml"):
        merged({}, {}, ({}, polish))
    assert merged({}, ({"data.own_codes": "sex"}, polish)).data.columns["sex"] == ["f", "m", "k"]


def test_units_must_agree_and_a_range_holds_every_drafts():
    ranges = [{"data.quantities.score": {"unit": "mmHg", "range": e}} for e in ("0,100", "5,120")]
    assert merged(*ranges, {}).data.quantities["score"].in_words() == "0 to 120 mmHg"
    with pytest.raises(InputError, match=r"'score' is in kPa in 1\.yaml, and in mmHg"):
        merged(ranges[0], {"data.quantities.score.unit": "kPa"})
