"""Only a site says how its file is read."""

from pathlib import Path

import pandas as pd
import pytest
import yaml
from sites import logged

import fedfair
from fedfair.config.loading import resolve
from fedfair.deploy import consent, launch
from fedfair.deploy.at_site import site
from fedfair.deploy.at_site.site_limits import tried
from fedfair.deploy.folders import FORMAT_VERSION, SiteFolder, write_json
from fedfair.protocol import messages as wire

SITES_OWN = {
    "data.header": "a,b,outcome",
    "data.header_row": 2,
    "data.sheet": "hiv",
    "data.delimiter": "1",
    "data.decimal": "comma",
    "data.encoding": "cp1252",
    "data.missing": "40",
    "data.not_missing": "NA",
    "data.keep_extreme": "hours",
    "data.repeats": "apart",
    "data.rename": {"hiv": "outcome"},
    "data.recode": {"sex": {"f": "m"}},
    "data.factor": {"hours": 2},
    "sweep.data.sheet": "a,b",
}


@pytest.mark.parametrize("key", SITES_OWN)
def test_a_site_refuses_a_study_that_says_how_its_file_is_read(sites, key):
    """Even if it approved the study under a release that let it."""
    asked, folder = {key: SITES_OWN[key]}, sites.folders["site-00"]
    study = consent.as_sent(sites.study())
    study = resolve(study.model_validate(study.model_dump()), asked)
    approval = consent.Approval(FORMAT_VERSION, study.model_dump(mode="json"), {})
    approval.code = consent.own_code(study)
    write_json(folder.approved / f"{consent.study_id(study)}.json", approval)
    said = sites.ask(wire.Hello(), asked)
    assert f"cannot set {key}." in said and "table.yaml" in said
    assert not list(logged(folder.path)) and not folder.waiting.exists()
    with pytest.raises(fedfair.InputError, match=f"cannot set {key}"):
        tried(folder, study, folder.settings())


def test_every_command_refuses_such_a_study_before_any_site_is_asked(
    sites, join, invoke, monkeypatch
):
    monkeypatch.setattr(launch, "require_flower", lambda: None)
    monkeypatch.setattr(launch, "_submit", lambda *_: pytest.fail("the run was started"))
    invoke("deploy", "admit", *(f"{name}.pub" for name in sites.folders))
    study = Path("study.yaml")
    study.write_text(study.read_text().replace("data:", "data:\n  header: [a, outcome]"))
    for said in (
        invoke("deploy", "study", "study.yaml")[2],
        invoke("deploy", "run", "study.yaml")[2],
        invoke("deploy", "check", "--study", "study.yaml", "--data", "site-00.csv")[2],
        join("--study", "study.yaml", status=2),
    ):
        assert "cannot set data.header" in " ".join(said.split())


def test_the_heart_source_cannot_rename_columns_that_a_site_has_named():
    Path("rows.csv").write_text("1," * 13 + "1\n")
    header = {"data.header": list("abcdefghijklmn")}
    settings = site.site_settings("VA", Path("rows.csv"), 10, header)
    with pytest.raises(fedfair.InputError, match="it lays out its file itself"):
        tried(SiteFolder(Path("VA")), resolve("heart", {}), settings)


def test_a_site_and_a_rehearsal_still_say_how_their_own_files_are_read(sites):
    table = pd.read_csv("site-00.csv")
    table.assign(hours=table.hours.mask(table.index < 20, -1)).to_csv(
        "bare.csv", index=False, header=False
    )
    own = {"data.header": list(table.columns), "data.missing": "-1"}
    settings = site.site_settings("site-00", Path("bare.csv"), 10, own)
    _, found = tried(sites.folders["site-00"], consent.as_sent(sites.study()), settings)
    assert pd.isna(found.parties["site-00"].values).sum() == 20
    sites.table.to_csv("bare.csv", index=False, header=False)
    quiet = {"workers": 1, "report": False, "progress": False}
    result = fedfair.audit("study.yaml", data="bare.csv", set=own | {"silos": True}, **quiet)
    assert result.experiment.privacy.secure


def test_drafts_and_their_merge_leave_the_reading_to_each_site(sites, invoke):
    flags = "--party site --label outcome --sensitive sex --set data.missing=-1 --set "
    flags += "data.keep_extreme=hours --set data.repeats=apart"
    drafted = invoke("deploy", "schema", "--data", "site-00.csv", *flags.split())[1]
    Path("new.yaml").write_text(drafted)
    earlier = yaml.safe_load(drafted)
    earlier["data"] |= {"missing": ["-1"], "encoding": "cp1252"}
    Path("earlier.yaml").write_text(yaml.safe_dump(earlier))
    Path("merged.yaml").write_text(
        merged := invoke("deploy", "merge", "earlier.yaml", "new.yaml")[1]
    )
    for name, text in (("new.yaml", drafted), ("merged.yaml", merged)):
        assert "data.missing" in text  # in a comment
        assert consent.read_study(name, {}, [Path()]).data.missing == []
