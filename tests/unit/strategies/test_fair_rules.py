"""One round of each fair method, worked out by hand."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from fedfair import Experiment, GroupSums, Objective, State, Update
from fedfair.config.threshold import Threshold
from fedfair.metrics.gaps import Metrics
from fedfair.models.layout import Layout, Tensor
from fedfair.party.planning import row_weights
from fedfair.party.reweighing import balancing_weights
from fedfair.protocol.statistics import Counts, Share
from fedfair_strategies.fairgrad import FairGrad
from fedfair_strategies.fedfb import CellLosses, FedFB
from fedfair_strategies.fedminmax import FedMinMax
from fedfair_strategies.offsets import MARGIN_BINS, OFFSETS, margin_bins
from fedfair_strategies.qffl import QFFL
from fedfair_strategies.simplex import projected
from fedfair_strategies.thresholds import Thresholds

# By (group, label): 100 rows, of which 60 are in the first group and 40 are positive.
ROWS = np.array([[[40, 20], [20, 20]]])
ERRORS = np.array([[[4, 10], [8, 2]]])  # so that 14 of 60, and 26 of 40, are predicted positive


def weights_after(strategy, answer):
    experiment = Experiment(data={"sensitive": ["sex"]}, rounds=4)
    strategy.consortium = SimpleNamespace(experiment=experiment, schema=SimpleNamespace(logits=2))
    state = strategy.receive(State(np.zeros(1)), {"party": answer})
    return strategy.objective(state, "party").cell_weights[0]


def counts(rows, errors):
    cells = [
        rows[..., 0] - errors[..., 0],
        errors[..., 0],
        errors[..., 1],
        rows[..., 1] - errors[..., 1],
    ]
    return Counts(Metrics().tally(np.stack([*cells, 0 * cells[0], 0 * cells[0]], axis=-1)), "train")


def test_fedfb_takes_a_fixed_step_against_the_selection_rates():
    # The second group is selected more, so its lambda on label 0 goes from .4 to .46.
    found = weights_after(FedFB(alpha=0.06), CellLosses(ERRORS, ROWS))
    np.testing.assert_allclose(found, [[0.54 / 0.6, 0.66 / 0.6], [0.46 / 0.4, 0.34 / 0.4]])


def test_fedfb_moves_each_labels_lambda_by_its_share_of_the_differences():
    # d = (.4 - .1, .1 - .5), of length .5, so the lambdas move by .03 and -.04.
    found = weights_after(FedFB(alpha=0.05, metric="eo_gap"), CellLosses(ERRORS, ROWS))
    np.testing.assert_allclose(found, [[0.37 / 0.4, 0.24 / 0.2], [0.23 / 0.2, 0.16 / 0.2]])


def test_fairgrad_weights_follow_the_multipliers():
    # Everyone's rate is .4, so F = (-1/6, 1/4), and with epsilon .05 u - l = (-7/60, 1/5).
    net = np.array([-7 / 60, 1 / 5])
    pull = net / [0.6, 0.4] - net.sum()
    found = weights_after(FairGrad(rate=1, epsilon=0.05), counts(ROWS, ERRORS))
    np.testing.assert_allclose(found, np.transpose([1 + pull, 1 - pull]))
    assert weights_after(FairGrad(rate=5), counts(ROWS, ERRORS)).min() < 0


def test_fairgrad_leaves_negatives_alone_for_equal_opportunity():
    # Sensitivities are .5 and .9 against .7, and each group has a fifth of the rows as positives.
    found = weights_after(FairGrad(rate=0.5, metric="opportunity_gap"), counts(ROWS, ERRORS))
    np.testing.assert_allclose(found, [[1, 1.5], [1, 0.5]])


def test_fedminmax_projects_the_raised_shares():
    # (.6, .4) + .5 * (.2, .6) = (.7, .7), which projects to (.5, .5).
    found = weights_after(
        FedMinMax(rate=0.5), GroupSums(np.array([[12.0, 24]]), ROWS.sum(-1), "train")
    )
    np.testing.assert_allclose(found, [[0.5 / 0.6] * 2, [0.5 / 0.4] * 2])


@pytest.mark.parametrize(
    "strategy", [FedFB(), FedFB(metric="eo_gap"), FairGrad(), FairGrad(metric="eo_gap")]
)
def test_of_three_groups_the_ends_move_apart_and_one_under_the_floor_stays(strategy):
    rows = np.array([[[50, 50], [50, 50], [50, 50], [2, 3]]])
    errors = np.array([[[5, 25], [15, 15], [25, 5], [2, 0]]])
    answer = CellLosses(errors, rows) if isinstance(strategy, FedFB) else counts(rows, errors)
    low, middle, high, rare = weights_after(strategy, answer)
    assert low[1] > 1 > low[0] and high[0] > 1 > high[1]
    np.testing.assert_allclose([middle, rare], 1)


# L = 2 and d = (2, -1), so the parties' numerators are (2, -4) and their denominators (6, 9).
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"q": 1}, -(10 * 2 - 99 * 4) / (10 * 6 + 99 * 9)),
        ({"q": 1, "weighting": "equal"}, -(2 - 4) / (6 + 9)),
        ({"q": 0}, (10 * -1 + 99 * 0.5) / 109),
    ],
)
def test_qffl_steps_by_the_sizes_and_losses(settings, expected):
    strategy, start = QFFL(**settings), State(np.zeros(1))
    strategy.layout = Layout((Tensor("w", (1,), "head"),))
    updates = [
        Update(name, np.array([model]), rows, 1, 0.5, {"loss": SimpleNamespace(value=loss)})
        for name, model, rows, loss in (("a", -1.0, 10, 1.0), ("b", 0.5, 99, 4.0))
    ]
    assert strategy.aggregate(start, updates).model == pytest.approx([expected])
    a, b = (strategy.share(start, each) for each in updates)
    total = Share(a.weight + b.weight, {name: a.terms[name] + b.terms[name] for name in a.terms})
    assert strategy.aggregate_shares(start, total).model == pytest.approx([expected])

    updates.append(Update("c", np.array([3.0]), 40, 1, 0.5, {"loss": SimpleNamespace(value=2.0)}))
    assert strategy.leave_one_out(start, updates)[2] == pytest.approx([expected])


def test_thresholds_meet_at_the_rate_with_fewest_errors_or_keep_the_share():
    margins = [np.array([3.0, 2, 1, -1, -2]) + 0.01, np.array([1.0, -1, -2, -3, -4]) + 0.01]
    labels, found = [[1, 1, 1, 0, 0], [1, 1, 1, 0, 0]], np.zeros((2, 2, MARGIN_BINS))
    for group in (0, 1):
        np.add.at(found[group], (labels[group], margin_bins(margins[group])), 10)

    def flagged(rule):
        offsets = OFFSETS[Thresholds().choose(found, Threshold.read(rule), 10)]
        return [(each + offset > 0).sum() for each, offset in zip(margins, offsets, strict=True)]

    assert flagged(0.5) == [3, 3] and flagged("prevalence") == [2, 2]


@given(st.lists(st.floats(-2, 2), min_size=1, max_size=6))
def test_the_projection_is_the_nearest_point_of_the_simplex(values):
    count, total = len(values), {"type": "eq", "fun": lambda x: x.sum() - 1}
    nearest = minimize(
        lambda x: ((x - values) ** 2).sum(),
        np.full(count, 1 / count),
        bounds=[(0, 1)] * count,
        constraints=total,
        tol=1e-12,
    )
    np.testing.assert_allclose(
        projected(np.array(values), np.ones(count, bool)), nearest.x, atol=1e-4
    )


def test_reweighing_goes_past_balance_and_stops_at_zero():
    cells = np.array([[30, 10], [10, 30]])
    np.testing.assert_allclose(balancing_weights(cells, 1.5), [[0.5, 2.5], [2.5, 0.5]])
    assert balancing_weights(cells, 9).min() == 0


def test_several_attributes_add_their_excess_weights():
    sample = SimpleNamespace(labels=np.array([0, 1, 1]), groups=np.array([[0, 1], [1, 0], [-1, 1]]))
    cells = np.array([[[1.5, 1], [1, 0.5]], [[1, 1.25], [0.75, 2]]])
    np.testing.assert_allclose(row_weights(sample, Objective((0, 1), cells), 2), [1.25, 0.75, 2])
