"""A site runs only a study that it approved."""

import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from sites import Sites, logged

import fedfair
from fedfair.deploy import consent
from fedfair.deploy.at_site import site
from fedfair.deploy.at_site.terms import in_words
from fedfair.deploy.folders import SiteFolder
from fedfair.protocol import messages as wire
from fedfair.protocol.jobs import Job

UNAPPROVED = "it has not approved the study"
FACTORY = """
from pathlib import Path
from fedfair.models.networks import bottleneck
Path("imported").touch()
"""


@pytest.fixture
def sites(in_scratch_folder):
    found = Sites()
    found.approve()
    return found


def assert_nothing_ran(sites):
    assert not list(Path("sites").glob("*/runs")) and not list(logged("sites/site-00"))


@pytest.mark.parametrize(
    "change",
    [
        {"data.sensitive": "ward"},
        {"privacy.aggregation": "plain"},
        {"privacy.aggregation": "plain", "influence": "exact"},
        {"rounds": 3},
        {"groups.min_rows": 11},
        {"model.factory": "unlisted:bottleneck"},
        {"strategies": "unlisted:bottleneck"},
        {"metrics": "unlisted:bottleneck"},
        {"analyses": "unlisted:bottleneck"},
        {"scorers": "unlisted:bottleneck"},
    ],
    ids=str,
)
def test_any_other_study_runs_nothing(sites, change):
    Path("unlisted.py").write_text(FACTORY)
    assert UNAPPROVED in sites.ask(wire.Hello(), change)
    assert not Path("imported").exists() and "unlisted" not in sys.modules
    assert_nothing_ran(sites)


def test_a_studys_name_and_the_coordinators_file_do_not_matter(sites):
    assert isinstance(sites.ask(wire.Hello(), {"name": "x", "data.path": "/not/its/choice"}), list)


def test_an_edit_of_a_studys_code_needs_approving_anew(sites):
    Path("listed.py").write_text(FACTORY)
    sites.approve(own := {"model.factory": "listed:bottleneck"})
    assert isinstance(sites.ask(wire.Hello(), own), list)
    Path("listed.py").write_text(FACTORY + "# changed")
    assert UNAPPROVED in sites.ask(wire.Hello(), own)


def test_a_swapped_key_runs_nothing(sites, invoke):
    site.make_key(SiteFolder(Path("impostor")), "site-01", Path("impostor.key"))
    swapped = sites.keys | {"site-01": Path("impostor.key").read_text()}
    assert "sent for 'site-01' is not the one that it approved" in sites.ask(
        wire.Hello(), keys=swapped
    )
    fewer = {name: key for name, key in sites.keys.items() if name != "site-02"}
    assert "sent for 'site-02' is not the one" in sites.ask(wire.Hello(), keys=fewer)
    Path("site-01.pub").write_text(swapped["site-01"])  # and now in the study, too
    assert UNAPPROVED in sites.ask(wire.Hello())
    assert_nothing_ran(sites)
    assert "KEY CHANGED" in invoke("deploy", "approve", "site-00", "--yes")[1]


def test_check_shows_a_swapped_key_before_anything_is_approved(sites, invoke):
    sites.approve()
    Path("site-01.pub").unlink()
    site.make_key(SiteFolder(Path("impostor")), "site-01", Path("site-01.pub"))
    study = yaml.safe_load(Path("study.yaml").read_text()) | {"sites": sites.study().sites}
    Path("next.yaml").write_text(yaml.safe_dump(study))
    check = "deploy", "check", "site-00", "--study", "next.yaml", "--data", "site-00.csv"
    status, said, errors = invoke(*check)
    assert status == 0 and said.count("KEY CHANGED") == 1, errors


def test_two_peers_with_one_key_are_refused_even_if_approved(sites):
    Path("site-02.pub").write_text(sites.keys["site-01"])
    sites.approve()
    assert "a key of its own" in sites.ask(wire.Hello())


def test_a_run_waits_for_approval_which_says_what_would_leave(sites, invoke):
    asked = {"data.sensitive": "sex,ward", "privacy.aggregation": "plain", "influence": "exact"}
    with pytest.raises(
        fedfair.RunError, match="not approved at sites 'site-00', 'site-01', 'site-02'"
    ):
        sites.audit(asked | {"name": "x\x1b[2J"}, approved=False)
    for name in sites.folders:
        status, said, _ = invoke("deploy", "approve", name, "--yes")
        assert status == 0 and "\x1b" not in said
    for words in (
        "by group: data.sensitive = sex, ward",
        "OWN NAME, unmasked",
        "OTHER SITES can work out",
        "influence was sources, and is now exact",
    ):
        assert words in said
    assert len(sites.audit(asked, approved=False).influence)
    assert "No study is waiting" in invoke("deploy", "approve", "site-00")[2]


def test_deleting_an_approval_withdraws_it_in_the_middle_of_a_run(sites):
    assert isinstance(sites.ask(wire.Hello()), list)
    (approval,) = sites.folders["site-00"].approved.iterdir()
    approval.unlink()
    assert UNAPPROVED in sites.ask(wire.RoundRequest([], wire.Pooled(), True))


def task(job=None, round_=0, **more):
    everything = {"site-00": wire.Objective()}
    one = wire.Task(
        job or Job(0, "fedavg"), round_, np.zeros(82, np.float32), 0, everything, **more
    )
    return wire.RoundRequest([one], wire.Pooled(), True)


@pytest.mark.parametrize(
    "body",
    [
        task(Job(1, "fedavg")),
        task(Job(0, "mime")),
        task(Job(0, "fedavg", ("site-01",))),
        task(Job(0, "standalone")),
        task(round_=2),
        task(query=wire.Query("gradient")),
        task(leave_one_out=np.zeros((2, 82), np.float32)),
        task(final=wire.Final(None)),
        wire.Inquiry("curves", Job(0, "fedavg"), [None], b"", {}, wire.Pooled()),
        wire.Close([(Job(7, "fedavg"), None)], wire.Pooled()),
    ],
)
def test_a_request_beyond_the_approved_study_is_refused(sites, body):
    assert "no part of the study that it approved" in sites.ask(body)


@pytest.mark.parametrize(
    ("own", "reason"),
    [
        ({"floor": 20}, "need groups.min_rows=20"),
        ({"cap": (3, 1e-5)}, "must set privacy.epsilon"),
    ],
)
def test_a_sites_own_terms_hold_over_an_approval(sites, own, reason):
    sites.join("site-00", **own)
    assert reason in sites.ask(wire.Hello())


def test_a_study_beyond_the_sites_limits_cannot_be_approved(sites, invoke):
    sites.join("site-00", floor=20)
    assert UNAPPROVED in sites.ask(wire.Hello(), {"rounds": 3})
    status, _, said = invoke("deploy", "approve", "site-00", "--yes")
    assert status == 2 and "its floor is 20" in said
    assert UNAPPROVED in sites.ask(wire.Hello(), {"rounds": 3})


def test_a_join_that_refuses_its_study_still_stores_its_limits(sites, invoke):
    invoke("deploy", "init", "localhost")
    join = "deploy", "join", "site-00", "--data", "site-00.csv", "--study", "study.yaml"
    assert "its floor is 20" in invoke(*join, "--floor", "20", "--keep-verdict")[2]
    stored = sites.folders["site-00"].settings()
    assert (stored.floor, stored.keep_verdict) == (20, True)


def test_the_coordinators_study_file_is_what_its_run_sends(sites, invoke):
    invoke("deploy", "init", "localhost")
    invoke("deploy", "admit", *(f"{name}.pub" for name in sites.folders))
    said = invoke("deploy", "study", "study.yaml", "--set", "rounds=1")[1]
    Path("elsewhere").mkdir()
    Path("elsewhere/agreed.yaml").write_text(said)
    study = consent.read_study("elsewhere/agreed.yaml", {})
    assert consent.study_id(study) in said
    assert study.sites == consent.read_study("study.yaml", {}, [Path()]).sites
    for folder in sites.folders.values():
        consent.approve(folder, study)
    assert sites.audit({"rounds": 1}, approved=False).experiment.privacy.secure


def test_check_shows_what_would_be_sent_and_leaves_nothing_behind(sites, invoke):
    check = "deploy", "check", "site-00", "--study", "study.yaml", "--data", "site-00.csv"
    status, said, _ = invoke(*check, "--out", "tried")
    assert status == 0 and "The table fits the study: 500 rows" in said
    masked, named = said.partition("\nMasked, a run")[2].split("\nIn this site's name, a run")
    assert "change to the model" in masked and "verdicts" in named and "skew" in named
    assert "Did you mean 'site-00'" in invoke("deploy", "check", "site00", *check[3:])[2]
    assert_nothing_ran(sites)
    sites.ask(wire.Scales())
    sites.ask(wire.Hello())
    tried, real = ({k: sent for _, k, sent in logged(each)} for each in ("tried", "sites/site-00"))
    assert tried["Introduction"]["make_up"] == real["Introduction"]["make_up"]
    assert tried["Magnitudes"] == real["Magnitudes"]
    sites.table.query("site == 'site-00'").replace("east", "far east").to_csv("site-00.csv")
    status, _, said = invoke(*check)
    assert (
        status == 2
        and "'ward' has a value that is not an agreed category" in said
        and "far east" in said
    )


@pytest.mark.parametrize(
    ("factory", "words"),
    [
        ("fedfair.models.networks:bottleneck", "No code but fedfair's"),
        ("fedfair.models.networks:pretrained", "DOWNLOADED"),
        ("fedfair.models.networks:torch.load", "CODE THAT IS NOT FEDFAIR'S"),
    ],
)
def test_an_approval_says_whose_code_would_run(sites, factory, words):
    assert words in in_words(consent.as_sent(sites.study({"model.factory": factory})))
