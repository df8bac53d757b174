"""No subtraction finds a person, in what the coordinator stores or in what a site is sent."""

import random
import tempfile
from contextlib import chdir

import numpy as np
import pytest
from disclosed import FLAG, STATISTICS, TABLES, Truth, sent_to, stored
from equations import determined
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sites import Sites
from support import people

STUDY = """
data:
  party: site
  label: outcome
  sensitive: [origin, sex]
  columns:
    {score: number, rare: flag, ward: [east, north, west], sex: [f, m], origin: [a, b, c, x],
     outcome: [0, 1]}
model: {hidden: 4}
seeds: 5
rounds: 1
strategies: [fedavg]
"""
PEER, HOLDER = "site-00", "site-01"
SENSITIVE = [["origin", "sex"], ["origin", "sex", "ward"], ["origin", "sex", "origin+sex"]]


def federation(kind, count=1, seed=0, unrecorded=0, plenty_at_peer=False):
    """A table, and which of its people are the only `count` of their kind, but for the peer's."""
    rng, table = np.random.default_rng(seed), people((400, 400, 400), seed).assign(**{FLAG: 0})
    at_peer = (table.site == PEER).to_numpy() & plenty_at_peer
    table.loc[rng.choice(len(table), unrecorded, replace=False), "origin"] = None
    eligible = (table.site == HOLDER) | (not plenty_at_peer)
    if kind == "group":
        column, value = "origin", "x"
        table.loc[at_peer & (rng.random(len(table)) < 0.4), column] = value
    elif kind == "pair":
        column, value = "origin", "c"
        table.loc[(table.sex == "f") & table.origin.isin([value]) & ~at_peer, column] = "a"
        eligible &= table.sex == "f"
    elif kind == "flag":
        column, value = FLAG, 1
    else:
        column, value = "outcome", 1
        among = table.origin.isin(["c"]) | (kind == "label")
        table.loc[among & ~at_peer, column] = 0
        eligible &= among
    planted = table.index.isin(rng.choice(table.index[eligible], count, replace=False))
    table.loc[planted, column] = value
    return table, planted


def audited(table, settings=()):
    """The sites, and the truth about their run."""
    with chdir(tempfile.mkdtemp(dir=".")):
        sites = Sites(table, STUDY)
        result = sites.audit(settings, out=sites.folders[PEER].path.parents[1] / "run")
    return sites, Truth(sites, result)


def assert_nobody_is_found(kind, aggregation, strategy, plenty_at_peer, seed):
    rng = random.Random(f"{kind} {aggregation} {strategy} {seed}")
    count, unrecorded = rng.randint(1, 9), rng.choice([0, 0, 3, 6])
    table, planted = federation(kind, count, rng.randrange(1000), unrecorded, plenty_at_peer)
    study = {"data.sensitive": rng.choice(SENSITIVE), "rounds": rng.randint(1, 2)}
    study |= {"strategies": [strategy], "privacy.aggregation": aggregation}
    sites, truth = audited(table, study)
    found = {"coordinator": stored(truth).reveals(planted)}
    for name, own in truth.sites.items():
        found[name] = sent_to(name, sites, truth).reveals(planted, own)
    leaks = [f"{reader} adds up: {'; '.join(own)}" for reader, own in found.items() if own]
    assert not leaks, "\n".join([f"{count} planted, {unrecorded} unrecorded, {study}", *leaks])


# Who is planted, the aggregation, the strategy, and whether the peer has plenty of such people.
USUAL = [
    ("group", "secure", "local-update", False),
    ("label", "secure", "fedavg", False),
    ("label in a group", "secure", "reweigh-global", False),
    ("flag", "secure", "fedavg", False),
    ("group", "secure", "no-harm", True),
    ("group", "secure", "reweigh-global", True),
    ("group", "plain", "no-harm", True),
]
FURTHER = [
    ("pair", "secure", "no-harm", True),
    ("label", "secure", "no-harm", True),
    ("label in a group", "secure", "reweigh-global", True),
    ("label", "plain", "fedavg", True),
    ("flag", "plain", "fedavg", False),
]


@pytest.mark.parametrize(
    ("kind", "aggregation", "strategy", "plenty_at_peer", "examples"),
    [(*each, 1) for each in USUAL]
    + [pytest.param(*each, 3, marks=pytest.mark.slow) for each in USUAL + FURTHER],
)
def test_no_count_or_sum_over_a_few_planted_people_is_determined(
    kind, aggregation, strategy, plenty_at_peer, examples
):
    # Each example is a whole audit, which is too slow to shrink.
    @settings(max_examples=examples, phases=[Phase.generate])
    @given(seed=st.integers(0, 10**6))
    def holds(seed):
        assert_nobody_is_found(kind, aggregation, strategy, plenty_at_peer, seed)

    holds()


@pytest.fixture(scope="module")
def one_patient():
    """A secure study in which one person has the origin x, and one other has a flag."""
    table, _ = federation("group")
    table.loc[811, FLAG] = 1
    return audited(table, {"strategies": ["fedavg", "no-harm"]})


def test_the_equations_find_what_is_exact_and_what_follows_from_it(one_patient):
    """Or else the test above would pass for want of equations."""
    _, truth = one_patient
    known = stored(truth)
    assert {*known.sources} >= {*TABLES, *STATISTICS} - {"update_gains"}
    assert known.reveals(truth.people(attribute="sex", group="f") & truth.cases)
    assert not known.reveals(np.arange(truth.size) < 9)
    everyone, few = np.ones(5), np.arange(5) == 0
    assert sorted(determined({"all": everyone, "rest": everyone - few}, few)) == ["all", "rest"]
    assert not determined({"all": everyone, "some": np.arange(5) > 1}, few)


@pytest.mark.parametrize("name", ["make_up", "groups", "attributions"])
def test_rows_by_sex_less_rows_by_origin_are_not_one_patient(one_patient, name):
    """Their outcome, decision and attributions would follow from the same subtraction."""
    table = one_patient[1].result.read(name, party="(all)")
    table = table[table.model == "fedavg"] if "model" in table else table
    rows = table.drop_duplicates(["attribute", "group"]).groupby("attribute").rows.sum()
    assert rows["sex"] == 1200 and rows["sex"] - rows["origin"] >= 10


def test_attributions_do_not_give_the_groups_of_the_one_patient_with_a_flag(one_patient):
    table = one_patient[1].result.read("attributions", model="fedavg")
    assert not (table[table.column == FLAG][["mean", "mean_absolute"]].abs() > 1e-9).any(axis=None)
    assert (table[table.column == "score"].mean_absolute > 0).all()
