"""The points that a sweep of settings stands for."""

import pytest

from fedfair import InputError
from fedfair.config.loading import parse_assignments, resolve
from fedfair.workflow.conditions import conditions


def swept(*assignments, **more):
    return resolve("demo", {"strategies": "fedavg,fedfb"} | parse_assignments(assignments) | more)


def test_a_sweep_is_the_product_and_the_usual_point_keeps_its_name():
    experiment = swept(
        "sweep.training.learning_rate=0.10,0.3", "sweep.settings.fedfb.alpha=[0.01, 0.1]"
    )
    assert list(experiment.variants) == [
        "fedavg",
        "fedavg(training.learning_rate=0.3)",
        *(
            f"fedfb(training.learning_rate={r},alpha={a})"
            for r in ("0.10", 0.3)
            for a in (0.01, 0.1)
        ),
    ]
    assert [each.learning_rate for each in experiment.trainings] == [
        0.1,
        0.1,
        0.3,
        0.1,
        0.1,
        0.3,
        0.3,
    ]
    assert list(map(experiment.explains, experiment.variants)) == [True] + [False] * 5


def test_dotted_and_nested_keys_are_one_sweep():
    dotted = {"training.clip_norm": [1, None], "rounds": [2, 3], "fedfb.alpha": [0.1]}
    nested = {"training": {"clip_norm": "1,null"}, "rounds": "2,3", "fedfb": {"alpha": 0.1}}
    first, second = (swept(sweep=each) for each in (dotted, nested))
    assert first.sweep == second.sweep == resolve(first, {}).sweep
    assert [each.clip_norm for each in first.trainings[1:3]] == [1, None]


def test_a_swept_optimiser_brings_its_own_rate():
    rates = [each.learning_rate for each in swept("sweep.training.optimizer=sgd,adam").trainings]
    assert rates == [0.1, 0.1, 0.001, 0.1, 0.001]


def test_other_settings_make_conditions_and_seeds_may_redraw_the_partition():
    partition = {"data.partition": {"by": "label", "redraw": True, "seed": 10}, "seeds": "3,7"}
    found = conditions(
        swept("sweep.data.partition.alpha=0.1,1", "sweep.model.hidden=4", **partition)
    )
    assert [
        (c.world, c.tuned, c.experiment.seed_values, c.experiment.data.partition.seed)
        for c in found
    ] == [
        (f"data.partition.alpha={alpha}", "model.hidden=4", [seed], 10 + seed)
        for alpha in (0.1, 1)
        for seed in (3, 7)
    ]
    assert found[-1].experiment.data.partition.alpha == 1 and found[-1].experiment.model.hidden == 4


@pytest.mark.parametrize(
    ("assignment", "said"),
    [
        ("sweep.training.learning_rat=1,2", "Did you mean 'learning_rate'"),
        ("sweep.training.learning_rate=1,-2", "training.learning_rate: Input should be greater"),
        ("sweep.model.hiden=1,2", "Did you mean 'hidden'"),
        ("sweep.round=1,2", "Did you mean 'rounds'"),
        ("sweep.seeds=1,2", "cannot be swept"),
        ("sweep.qffl.q=1,2", "sweep.qffl is set, but is not in the run"),
        ("seeds=3,3", "listed twice"),
        (f"sweep.fedfb.alpha={list(range(2001))}", "the limit is 2,000"),
    ],
)
def test_a_bad_sweep_is_refused_by_name(assignment, said):
    with pytest.raises(InputError, match=said):
        conditions(swept(assignment))
