"""What is withheld cannot be worked out from what is shown."""

from functools import reduce

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import orth
from support import people

from fedfair.aggregation.census import Census
from fedfair.aggregation.suppression import choose_shown, choose_shown_to_sites
from fedfair.config.experiment import Experiment
from fedfair.datasets.sources import load_federation
from fedfair.party.data import PartyData
from fedfair.party.study import Study
from fedfair.protocol.words import fieldwise_sum

FLOOR = 10


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 3]), st.sampled_from(["", ",sex+origin"]))
def test_no_small_count_is_a_linear_combination_of_those_shown(seed, seeds, intersection):
    rng = np.random.default_rng(seed)
    table = people((int(rng.integers(60, 900)), 60), seed)
    table["origin"] = rng.choice(list("abcd"), len(table), p=rng.dirichlet([4, 2, 1, 0.3]))
    table["sex"] = np.where(rng.random(len(table)) < rng.beta(1, 3), "f", "m")
    data = {"party": "site", "label": "outcome", "sensitive": f"sex,origin{intersection}"}
    experiment = Experiment(data=data, seeds=seeds, silos=True)
    federation = load_federation(experiment.data, table)
    rows = federation.parties["site-00"]
    party = PartyData("site-00", rows, Study(experiment, federation.schema))
    masks = choose_shown(Census.of(party, seeds), party.study)
    parts = [(np.arange(len(rows.labels)), masks["whole"])]
    for each in range(seeds):
        parts.append((party.indices(each, "test"), masks["test"]))
        parts += [(party.indices(each, part), masks[part]) for part in ("train", "validation")]

    # The unknowns: how many rows have each label, sex, origin and place in the splits.
    inside = np.array([np.isin(parts[0][0], part) for part, _ in parts]).T
    places, place_of = np.unique(inside, axis=0, return_inverse=True)
    origins = len(federation.schema.attributes[1].groups)
    counts = np.zeros((len(places), 2, 2, origins))
    np.add.at(counts, (place_of, rows.labels, *rows.groups.T[:2]), 1)
    place, label, sex, origin = np.indices(counts.shape).reshape(4, -1)
    counts, groups = counts.ravel(), (sex, origin, sex * origins + origin)

    known, cells = [], []
    for part, (_, shown) in zip(places[place].T, parts, strict=True):
        known += [part, *(part & (label == y) for y in np.flatnonzero(shown.classes))]
        for attribute, group in np.ndindex(shown.groups[:-1].shape):
            members = part & (groups[attribute] == group)
            by_label = [members & (label == y) for y in (0, 1)]
            known += [members] * shown.groups[attribute, group].item()
            known += by_label * shown.labels[attribute, group].item()
            cells += [members, *by_label]
    known, cells = np.array(known), np.array(cells)
    possible = ~known[known @ counts == 0].any(axis=0)  # a count of 0 empties all its unknowns
    small = cells[(cells @ counts > 0) & (cells @ counts < FLOOR)][:, possible].T
    basis = orth(known[:, possible].T.astype(float))
    assert (np.abs(basis @ (basis.T @ small) - small).max(axis=0) > 1e-6).all()


def censuses(table, sensitive, seeds=1):
    """Each site's, and the study."""
    data = {"party": "site", "label": "outcome", "sensitive": sensitive}
    experiment = Experiment(data=data, seeds=seeds, silos=True)
    federation = load_federation(experiment.data, table)
    study = Study(experiment, federation.schema)
    parties = (PartyData(name, rows, study) for name, rows in federation.parties.items())
    return [Census.of(each, seeds) for each in parties], study


def test_a_few_rows_of_no_known_group_take_the_smallest_group_with_them():
    table = people((600, 600))
    table.loc[0, "origin"] = None
    (own, other), study = censuses(table, "origin")
    assert choose_shown(own, study)["whole"].groups[0].tolist() == [True, True, False]
    assert choose_shown(other, study)["whole"].groups[0].all()


@given(st.integers(0, 10**6))
def test_no_site_is_left_with_a_small_count_of_the_others_once_it_takes_off_its_own(seed):
    rng = np.random.default_rng(seed)
    table = people((300, 200, 200), seed)
    for _, rows in table.groupby("site"):
        shares = rng.dirichlet([6, 3, 0.2, 0.1])
        table.loc[rows.index, "origin"] = rng.choice(list("abcd"), len(rows), p=shares)
    parts, study = censuses(table, "origin")
    total = reduce(fieldwise_sum, parts)
    shown = choose_shown_to_sites(total, study, choose_shown(total, study))["whole"]
    names = np.array(study.schema.attributes[0].groups)
    for site in table.site.unique():
        others = table[table.site != site]
        by_group, by_label = (
            others.origin.where(others.origin.isin(names[each[0]]), "rest")
            for each in (shown.groups, shown.labels)
        )
        assert by_group.value_counts().min() >= FLOOR
        assert not shown.labels.any() or others.groupby([by_label, "outcome"]).size().min() >= FLOOR


def test_sites_are_told_of_a_group_that_one_of_them_holds_whole_or_that_many_share_thinly():
    table = people([300] * 8).assign(origin="a")
    table.loc[table.index % 38 == 0, "origin"] = "thin"
    table.loc[(table.index < 100) & (table.origin == "a"), "origin"] = "local"
    parts, study = censuses(table, "origin")
    total = reduce(fieldwise_sum, parts)
    assert not choose_shown(parts[3], study)["whole"].groups[0, 2]
    assert choose_shown_to_sites(total, study, choose_shown(total, study))["whole"].groups.all()
