"""What a real site withholds, checked on all that leaves parties which behave as sites do."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import orth
from support import audit, people

import fedfair
from fedfair import wire
from fedfair.config import Experiment
from fedfair.data.sources import load_federation
from fedfair.metrics import FALSE_POSITIVE, SELECTION, TRUE_POSITIVE
from fedfair_clients.holdings import Holdings
from fedfair_clients.silo import blurred
from fedfair_clients.suppression import choose_masks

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
    holdings = Holdings("site-00", rows, experiment, federation.schema)
    masks = choose_masks(holdings, experiment, federation.schema)
    parts = [(np.arange(len(rows.labels)), masks.whole)]
    for each in range(seeds):
        parts.append((holdings.indices(each, "test"), masks.test))
        parts += [(holdings.indices(each, part), masks.train) for part in ("train", "validation")]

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
        for attribute, group in np.ndindex(shown.groups.shape):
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


def test_a_rare_group_takes_the_next_smallest_with_it_and_no_more(traffic):
    table = people((1500, 1500))
    table.loc[:2, "origin"] = "rare"
    result = audit(table, {"silos": True}, seeds=2)
    shown = result.make_up.query("attribute == 'origin'").groupby("party")["group"].agg(list)
    assert shown.to_dict() == {"site-00": ["a", "b"], "site-01": ["a", "b", "c"]}
    totals = traffic[0][1]["site-00"].make_up[0]
    assert (totals[SELECTION] == totals[TRUE_POSITIVE] + totals[FALSE_POSITIVE]).all()
    assert totals[SELECTION].sum() == 1500


def test_a_second_attribute_does_not_give_away_a_rare_groups_labels(traffic):
    table = people((1500, 1500))
    rare = (table["site"] == "site-00") & (table["origin"] == "c")
    table.loc[rare, "outcome"] = (table.index[rare] > 20).astype(int)
    assert 0 < (table.loc[rare, "outcome"] == 0).sum() < FLOOR
    audit(table, {"silos": True}, rounds=1)
    by_sex, by_origin = traffic[0][1]["site-00"].make_up[:, FALSE_POSITIVE].sum(axis=-1)
    assert by_sex - by_origin >= FLOOR


def test_only_a_gap_on_a_withheld_count_is_noisy_and_by_under_half_a_row():
    table = people((600, 600))
    table.loc[:2, "origin"] = "rare"
    sealed, exact = (
        audit(table, {"silos": silos}).metrics.query("model == 'fedavg'") for silos in (True, False)
    )
    keys = ["party", "attribute"]
    noise = (sealed.set_index(keys)["dp_gap"] - exact.set_index(keys)["dp_gap"]).abs()
    assert 0 < noise["site-00", "origin"] <= 0.5 / FLOOR
    assert noise["site-00", "sex"] == noise["site-01", "origin"] == 0


def test_a_party_keeps_its_verdicts_and_its_own_models(traffic):
    table = people((900, 700, 90))
    options = {"strategy": "fedavg,no-harm,ditto", "explain": True, "seeds": 2}
    sealed = audit(table, {"silos": True}, **options)
    assert sealed.experiment.influence == "gradient"
    assert "centralized" not in sealed.models
    for body, answers in traffic:
        assert all(task.variants is None for task in getattr(body, "tasks", ()))
        for answer in answers.values():
            assert all(each == wire.Fitted(None, None) for each in getattr(answer, "by_model", ()))
            for outcome in getattr(answer, "by_task", ()):
                histograms = [outcome.sounding.margins] if outcome.sounding else []
                if found := outcome.assessment:
                    histograms += [found.histogram, found.attributions.histogram]
                assert all((counts[counts > 0] >= FLOOR).all() for counts in histograms)

    def own(result):
        rows = result.verdicts.query(
            "model == 'fedavg' and party != '(all)' and metric != 'accuracy'"
        )
        return rows[["party", "metric", "verdict"]].reset_index(drop=True)

    pd.testing.assert_frame_equal(own(sealed), own(audit(table, seeds=2)))


def test_accuracy_is_withheld_where_it_would_count_a_rare_label():
    table = people((500, 500))
    rare = table["site"] == "site-01"
    table.loc[rare, "outcome"] = (table.index[rare] % 100 > 0).astype(int)
    found = audit(table, {"silos": True}, rounds=10).metrics.query("party == 'site-01'")
    by_model = found.groupby("model")["accuracy"].first()
    assert np.isnan(by_model["standalone"])  # which favours everyone


@given(st.lists(st.integers(0, 25), min_size=1, max_size=30))
def test_a_blurred_histogram_keeps_its_rows_and_their_mean(counts):
    counts = np.array([counts])
    found, bins = blurred(counts, FLOOR), np.arange(counts.shape[1])
    assert found.sum() == counts.sum()
    assert abs((found - counts) @ bins) <= counts.sum() / 2
    assert (found[found > 0] >= min(FLOOR, counts.sum())).all()


def test_a_strategy_that_pools_rows_is_refused():
    with pytest.raises(fedfair.InputError, match="sites do not pool their rows"):
        audit(set={"silos": True, "settings.fade.central": True}, strategy="fade")
