"""Which remedy is advised, and why, among made-up ones whose right order is plain."""

from dataclasses import replace
from math import nan
from types import SimpleNamespace

import pytest

from fedfair.answers import remedy as deciding
from fedfair.answers import trials
from fedfair.answers.served import Change, Subgroup
from fedfair.answers.trials import Moved, Trial
from fedfair.base.table_rows import Row
from fedfair.data.rows import POOLED
from fedfair.report.answers import remedies_compared

EVERYONE = Subgroup(POOLED, POOLED, POOLED)


def change(benefit, clear=False):
    return Change(EVERYONE, "net_benefit", 0.1, 0.1 + benefit, benefit, nan, nan, 0.01, clear, 500)


def trial(name, narrowing, cost=0.0, widens=False, benefit=0.0, harms=False, aimed=True):
    """The gap is 10 points before it, and a narrowing of 2 points or more is clear."""
    return Trial(
        model=name,
        without=[],
        aimed=["sex"] * aimed,
        changes=[change(-0.02, True) if harms else change(benefit)],
        gains=[],
        groups={},
        accuracy=Moved(0.8, 0.8 - cost / 100),
        auroc=Moved(nan, nan),
        gap=Moved(0.1, 0.1 - narrowing / 100),
        noise_floor=0.005,
        narrows=narrowing >= 2,
        widened={("sex", "ppv_gap"): Moved(0.03, 0.08)} if widens else {},
    )


@pytest.fixture
def answer(monkeypatch):
    """Decides among these trials, and returns the advised one's name and the comparison's words."""

    def decide(*tried, worse=(), wants_parity=True):
        view = SimpleNamespace(
            model="fedavg",
            attribute="sex",
            wants_parity=wants_parity,
            schema=SimpleNamespace(classes=()),
        )
        served = SimpleNamespace(code="worse" if worse else "no worse", worse=[*worse])
        monkeypatch.setattr(deciding, "served_answer", lambda *_: served)
        monkeypatch.setattr(deciding, "gap_answer", lambda *_: SimpleNamespace(code="wider"))
        monkeypatch.setattr(deciding, "trials", lambda *_: tried)
        monkeypatch.setattr(deciding, "uselessness", lambda *_: "")
        monkeypatch.setattr(deciding, "_advice", lambda *_: ("stronger", ""))
        monkeypatch.setattr(remedies_compared, "changes", lambda *_: [*worse])
        found = deciding.remedy_answer.__wrapped__(view)
        others = [each for each in found.compared if each.trial is not found.best]
        advised = found.best.model if found.code == "found" else None
        return advised, remedies_compared.comparison(view, found, others, POOLED)

    return decide


def test_a_large_gain_that_widens_another_gap_beats_a_small_one_that_does_not(answer):
    advised, said = answer(
        trial("mild", 2.5), trial("firm", 6, 0.4, widens=True), trial("dear", 6, 0.9, widens=True)
    )
    assert advised == "firm"
    assert said == (
        "Each of 3 remedies was compared with fedavg. "
        "firm narrows the gap by 6.0 points and costs 0.4 points of accuracy. "
        "It is advised because it narrows the gap most, of those that are not ruled out. "
        "dear narrows the gap by 6.0 points and costs 0.9 points of accuracy. "
        "mild narrows the gap by 2.5 points and costs no accuracy."
    )


def test_a_small_gain_is_advised_over_large_ones_that_are_ruled_out_and_says_so(answer):
    advised, said = answer(
        trial("mild", 2.5),
        trial("harsh", 6, harms=True),
        trial("ruinous", 7, 5.1),
        trial("idle", 1),
    )
    assert advised == "mild" and "because each of the others is ruled out" in said
    assert "6.0 points and costs no accuracy, but leaves people overall worse served" in said
    assert "costs 5.1 points of accuracy. That is above the limit of 5 points" in said
    assert "idle narrows the gap by 1.0 points and costs no accuracy, but that narrowing" in said


@pytest.mark.parametrize(
    ("most", "near", "reason"),
    [
        (trial("most", 6, widens=True), trial("near", 5.5, 1), "widens no other gap"),
        (trial("most", 6, 3), trial("near", 5.5, 1), "is more accurate"),
    ],
)
def test_side_effects_decide_between_gains_that_are_nearly_equal(answer, most, near, reason):
    for order in ((most, near), (near, most)):
        advised, said = answer(*order)
        assert advised == "near" and f"nearly as much as most, and {reason}." in said
        assert ("It widens another gap." in said) == bool(most.widened)
    assert answer(most, trial("far", 5.3))[0] == "most"


def test_none_is_advised_if_each_harms_someone(answer):
    advised, said = answer(trial("a", 3, harms=True), trial("b", 6, harms=True))
    assert advised is None and "advised" not in said
    assert "b narrows the gap by 6.0" in said and "a narrows the gap by 3.0" in said


def test_a_loss_is_mended_by_the_most_net_benefit_and_never_by_unasked_parity(answer):
    advised, said = answer(
        trial("small", 0, benefit=0.001, aimed=False),
        trial("large", 0, benefit=0.004, aimed=False),
        trial("parity", 6, benefit=0.009),
        worse=[change(-0.01, True)],
        wants_parity=False,
    )
    assert advised == "large" and "does best for people overall" in said
    assert "large raises net benefit by 14.0 cases per 1,000 people" in said
    assert "small raises net benefit by 11.0 cases per 1,000 people" in said
    assert "which was not asked for" in said


def test_a_remedy_outside_a_sweeps_accuracy_budget_is_not_advised(answer):
    advised, said = answer(trial("mild", 3), replace(trial("firm", 9, 2), over_budget=True))
    assert advised == "mild" and "it is outside the accuracy budget" in said


def evidence_with(widths, contrasts=()):
    """Each model's interval against the baseline has that width. A narrowing of 0.06 is usual."""
    tables = {
        "leaderboard": [Row(model=f"{name}(x=1)", strategy=name) for name in ("a", "b")],
        "contrasts": [Row(first=a, second=b, verdict=said) for a, b, said in contrasts],
    }
    return SimpleNamespace(
        model="a(x=1)",
        metric="dp_gap",
        experiment=SimpleNamespace(averaging="rows"),
        rows=lambda name, **_: tables[name],
        verdict=lambda party, model="a(x=1)": Row(low=0, high=widths[model[0]], detectable=0.06),
    )


@pytest.mark.parametrize(
    ("width", "contrasts", "narrowing", "clear"),
    [
        (0.1, [], 0.09, True),
        (0.1, [], 0.03, False),
        (0.3, [], 0.09, False),  # the remedy's own gap varies too much
        (0.1, [("a", "b", "unclear")], 0.09, False),
        (0.1, [("a", "b", "better")], 0.03, True),
        (0.1, [("b", "a", "worse")], 0.03, True),
        (0.1, [("b", "a", "better")], 0.09, False),
    ],
)
def test_a_narrowing_is_clear_by_the_paired_interval_or_else_by_both_models_noise(
    width, contrasts, narrowing, clear
):
    evidence = evidence_with({"a": 0.1, "b": width}, contrasts)
    assert trials._beats_noise(evidence, "b(x=1)", POOLED, narrowing) == clear
