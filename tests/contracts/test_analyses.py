"""What every registered analysis must do."""

from types import SimpleNamespace

import pandas as pd
import pytest
from support import PLAIN, audit, people
from weighted import cohort

from fedfair.base.registry import find, registered

ALL = sorted(registered("analysis"))
EXPLAINED = {"explain.rows": 60, "explain.rounds": 2}


def observed(folder, settings, table=None, **options):
    """An audit's result, and the tables of each analysis, made twice."""
    first, second = {}, {}

    def twice(tables):
        def call(self, found):
            first[self.name], second[self.name] = tables(self, found), tables(self, found)
            return first[self.name]

        return call

    with pytest.MonkeyPatch.context() as patch:
        for kind in (find("analysis", name) for name in ALL):
            patch.setattr(kind, "tables", twice(kind.tables))
        table = people([400] * 5 + [60]) if table is None else table
        result = audit(table, settings, rounds=2, out=folder, **options)
    return SimpleNamespace(result=result, tables=first, again=second)


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    options = {
        "strategy": "fedavg,no-harm,fade,local-update",
        "explain": True,
        "without": "site-00",
    }
    settings = EXPLAINED | {"training.keep": "best"}
    return observed(tmp_path_factory.mktemp("run"), settings, **options)


@pytest.fixture(scope="module")
def at_sites(tmp_path_factory):
    options = {"strategy": "fedavg,no-harm,fade", "explain": True}
    return observed(tmp_path_factory.mktemp("run"), EXPLAINED | PLAIN, **options)


@pytest.fixture(scope="module")
def summed(tmp_path_factory):
    options = {"strategy": "fedavg,no-harm", "explain": True}
    return observed(tmp_path_factory.mktemp("run"), EXPLAINED | {"silos": True}, **options)


@pytest.fixture(scope="module")
def censored(tmp_path_factory):
    table, follow_up = cohort().drop(columns="risk"), {"time": "years", "horizon": 5}
    return observed(tmp_path_factory.mktemp("run"), EXPLAINED, table, explain=True, **follow_up)


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    return observed(tmp_path_factory.mktemp("run"), {}, influence="off")


@pytest.mark.parametrize("name", ALL)
def test_it_has_tables_of_its_own_which_the_run_publishes(full, censored, name):
    full = censored if name == "follow-up" else full
    own = full.tables[name]
    assert any(len(table) for table in own.values())
    assert not any(own.keys() & full.tables[other] for other in ALL if other != name)
    for key, table in own.items():
        published = full.result.read(key)
        assert (list(published), len(published)) == (list(table), len(table))


@pytest.mark.parametrize("name", ALL)
def test_making_its_tables_changes_nothing_that_it_reads(full, name):
    for key, table in full.tables[name].items():
        pd.testing.assert_frame_equal(full.again[name][key], table)


@pytest.mark.parametrize("name", ALL)
def test_its_columns_are_the_same_at_sites_and_with_nothing_to_say(
    full, at_sites, summed, bare, name
):
    def headers(run):
        return {key: list(table) for key, table in run.tables[name].items()}

    assert headers(at_sites) == headers(summed) == headers(bare) == headers(full)
