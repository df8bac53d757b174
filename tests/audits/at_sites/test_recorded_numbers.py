"""A site is told of each number that a study's own code records, and a budget lets none out."""

from pathlib import Path

import pytest
from sites import Sites

import fedfair
from fedfair.deploy.at_site.ledger import last_sent

OWN = {"strategies": ["noting:Noting"], "rounds": 1}
NOTING = r"""
import fedfair

class Noting(fedfair.LocalRule):
    def reply(self, party, model, objective, trained):
        self.record("a party's\nthird", 1 / 3)
        return {}
"""


@pytest.fixture
def sites(in_scratch_folder):
    Path("noting.py").write_text(NOTING)
    return Sites()


def test_the_log_names_a_recorded_number_whose_masked_mean_is_stored_unrounded(sites):
    result = sites.audit(OWN)
    assert result.recorded.set_index("party").number.to_dict() == {"(all)": pytest.approx(1 / 3)}
    (line,) = (
        each
        for each in Path("sites/site-00/sent.log").read_text().splitlines()
        if '''the study's own code records as "a party's\\nthird"''' in each
    )
    assert "Masked" in line and "In this site's name" not in line
    assert list(last_sent(sites.folders["site-00"])) == [result.manifest["run_id"]]


def test_a_budget_refuses_a_rule_that_could_record(sites):
    with pytest.raises(fedfair.InputError, match=r"noting:Noting.*(budget|epsilon)"):
        sites.audit(OWN | {"privacy.epsilon": 3})
    assert not sites.received
