"""Where a party cuts a model's log-odds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedfair.config.threshold import Threshold
from fedfair.data.sample import Sample
from fedfair.party.cuts import Cutter


def cutter(rule, labels, prevalence=0.1):
    blank = np.zeros((len(labels), 1))
    return Cutter(
        Threshold.read(rule), Sample(blank, np.asarray(labels), blank, None, None), prevalence
    )


@given(st.integers(0, 9999), st.integers(200, 900))
def test_each_rule_does_on_its_rows_what_it_says(seed, rows):
    rng = np.random.default_rng(seed)
    labels = (np.arange(rows) < rng.integers(20, 100)).astype(int)
    scores = rng.normal(size=rows) + labels
    flagged = {
        rule: scores > cutter(rule, labels).fit(scores)
        for rule in ("prevalence", "top:0.1", "sensitivity:0.8")
    }
    assert flagged["prevalence"].sum() == labels.sum()
    assert abs(flagged["top:0.1"].sum() - rows / 10) <= 0.5
    assert flagged["sensitivity:0.8"][labels == 1].sum() == np.ceil(0.8 * labels.sum() - 1e-9)


def test_a_party_with_few_events_leans_on_the_federation():
    shares = [cutter("prevalence", np.arange(50) < events).share for events in (0, 5, 10)]
    assert shares == pytest.approx([10 / 150, 10 / 100, 10 / 50])


@pytest.mark.parametrize(("events", "flagged"), [(12, 10), (38, 40)])
def test_tied_rows_go_whichever_way_is_nearer_the_share(events, flagged):
    scores = np.repeat([2.0, 1, 0], [10, 30, 60])
    assert (scores > cutter("prevalence", np.arange(100) < events).fit(scores)).sum() == flagged


@pytest.mark.parametrize(
    ("typed", "meant"),
    [(0.5, "0.5"), ("Top: 10%", "top:0.1"), (".25", "0.25"), ("Prevalence", "prevalence")],
)
def test_a_rule_as_people_type_it(typed, meant):
    assert str(Threshold.read(typed)) == meant


@pytest.mark.parametrize(
    "typed", ["100%", "points:inf", "top", "top:10", "median", "nan", "prevalence:0.1"]
)
def test_any_other_rule_is_refused(typed):
    with pytest.raises(ValueError, match="write prevalence"):
        Threshold.read(typed)
