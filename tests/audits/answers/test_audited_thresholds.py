"""The risk that the explorer marks as audited is the one at which the decisions turned."""

import pytest
from support import PLAIN, audit, audit_scores, people, with_scores

import fedfair
from fedfair.data.rows import POOLED
from fedfair.report.pages.explorer import explorer
from fedfair.report.pages.thresholds import audited_thresholds
from fedfair.report.view import report_views


def marks(result, model=None):
    view = report_views(result)[0]
    return audited_thresholds(view, model or view.model)


@pytest.fixture(scope="module")
def result():
    return audit(strategy="fedavg,local-update,no-harm")


@pytest.mark.parametrize("model", ["standalone", "fedavg", "local-update"])
def test_each_partys_mark_parts_the_flagged_from_the_rest(result, model):
    found, risks = marks(result, model), []
    for party, rows in result.predictions(model).groupby("party"):
        risks.append(found[party].low)
        assert ((rows.score > risks[-1]) == (rows.decision == 1)).all()
    assert (found[POOLED].low, found[POOLED].high) == (min(risks), max(risks))


def test_a_fixed_risk_is_given_exactly_and_a_sites_own_as_rounded():
    (only,) = marks(audit(threshold=0.125)).values()
    assert (only.label, only.low, only.high) == ("12.5%", 0.125, 0.125)
    assert "Sites round" in marks(audit(set=PLAIN))["site-00"].sentence


def test_under_a_budget_the_mark_is_the_one_that_all_sites_share():
    result = audit(people((900, 900, 900)), {"silos": True, "privacy.epsilon": 8})
    (only,) = marks(result).values()
    assert only.low == pytest.approx(result.model("fedavg").threshold, abs=1e-4)
    assert explorer(report_views(result))["decisions"] is None


def test_no_risk_is_marked_where_none_is_true(result):
    scores = with_scores()
    later = people(seed=5)
    unmarked = {
        "repair": marks(result, "no-harm"),
        "saved with it": marks(fedfair.evaluate(result, later, progress=False, report=False)),
        "not a risk": marks(audit_scores(scores.assign(shared=(10 * scores.shared).round()))),
        "given decisions": marks(audit_scores(scores.assign(shared=scores.shared > 0.5))),
        "likeliest class": marks(
            audit(later.assign(outcome=later.origin.map(str.upper)[::-1].array))
        ),
    }
    for reason, found in unmarked.items():
        (only,) = found.values()
        assert reason in only.sentence and not only.label and only.low is None
