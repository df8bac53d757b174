"""`qffl` weighs parties by their rows, except in a run that began by weighing them equally."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import audit, people, table_bytes

import fedfair

UNEQUAL = people((900, 150, 400))
EQUAL = {"settings.qffl.weighting": "equal"}
QUICK = {"influence": "off", "rounds": 2}


def distance(result, model, other, other_model):
    ours, theirs = load_file(result.model_path(model)), load_file(other.model_path(other_model))
    return max(np.abs(ours[key] - theirs[key]).max() for key in ours)


def earlier_run(settings=(), **options):
    """Make the folder `run` as a release did that had no `weighting` and no recipe versions."""
    audit(UNEQUAL, EQUAL | dict(settings), out="run", **QUICK | options)
    for path in Path("run").rglob("run.json"):
        manifest = json.loads(path.read_text())
        del manifest["config"]["settings"]["qffl"]["weighting"]
        for recipe in manifest["recipes"].values():
            del recipe["version"]
            recipe["settings"].pop("weighting", None)
        path.write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    "mode",
    [{"influence": "exact"}, {"silos": True, "privacy.aggregation": "secure", "influence": "off"}],
    ids=["exact influence", "secure"],
)
def test_at_q_0_it_is_fedavg_on_parties_of_unequal_size(mode):
    settings = {"qffl": {"q": 0}, "equal": {"strategy": "qffl", "q": 0, "weighting": "equal"}}
    result = audit(UNEQUAL, mode | {"settings": settings}, strategy="fedavg,qffl,equal")
    assert distance(result, "qffl", result, "fedavg") < 1e-5
    assert distance(result, "equal", result, "fedavg") > 1e-3
    if mode["influence"] == "exact":
        ours, fedavgs = (result.read("influence", model=m).influence for m in ("qffl", "fedavg"))
        assert fedavgs.abs().sum() > 0
        np.testing.assert_allclose(ours, fedavgs, atol=1e-6)


def test_an_earlier_run_opens_and_keeps_equal_weights_in_the_seeds_that_it_adds():
    sweep, options = {"sweep.qffl.q": "0.5,1"}, QUICK | {"strategy": "qffl", "seeds": 2}
    earlier_run(sweep, strategy="qffl")
    assert fedfair.load("run").experiment.settings["qffl"] == {"weighting": "equal"}
    expected = table_bytes(audit(UNEQUAL, EQUAL | sweep, **options).path)
    for _ in range(2):  # the second command reads the run.json that the first one wrote
        assert table_bytes(audit(UNEQUAL, sweep, out="run", **options).path) == expected


def test_an_earlier_run_refuses_other_weights_even_after_a_command_without_qffl():
    earlier_run(strategy="fedavg,qffl")
    audit(UNEQUAL, strategy="fedavg", out="run", **QUICK)
    with pytest.raises(fedfair.InputError, match=r"settings\.qffl\.weighting is equal, not rows"):
        audit(UNEQUAL, {"settings.qffl.weighting": "rows"}, strategy="qffl", out="run", **QUICK)
    again = audit(UNEQUAL, strategy="qffl", out="run", **QUICK)
    assert again.experiment.settings["qffl"] == {"weighting": "equal"}


def test_an_earlier_grid_keeps_equal_weights_in_a_run_that_it_adds():
    earlier_run({"sweep.model.hidden": "2,3"}, strategy="qffl")
    audit(UNEQUAL, {"sweep.model.hidden": "4,3"}, strategy="qffl", out="run", **QUICK)
    runs = [fedfair.load(path.parent) for path in Path("run").glob("*/**/run.json")]
    assert [run.experiment.settings["qffl"] for run in runs] == [{"weighting": "equal"}] * 3


def test_a_new_run_goes_on_weighing_by_rows():
    audit(UNEQUAL, strategy="qffl", out="run", **QUICK)
    assert not audit(UNEQUAL, strategy="qffl", out="run", seeds=2, **QUICK).experiment.settings
