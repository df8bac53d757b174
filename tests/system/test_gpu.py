"""CUDA against the CPU. `make test-gpu` runs these, and prints their times."""

import time

import numpy as np
import pytest
from support import audit, people, table_bytes

pytestmark = pytest.mark.gpu

MODELS = {
    "built-in": {"model.backend": "torch", "model.hidden": 256},
    "batch-norm": {"model.factory": "plugins:normalised"},
    "recurrent": {"model.factory": "plugins:recurrent"},
}


@pytest.mark.parametrize("name", MODELS)
def test_cuda_gives_the_cpus_models_and_repeats_itself(name):
    table, runs = people([2000] * 12), []
    for device in ("cpu", "cuda", "cuda"):
        start = time.monotonic()
        runs.append(audit(table, MODELS[name] | {"model.device": device}, explain=True, seeds=2))
        print(f"\n{name} on {device}: {time.monotonic() - start:.1f} s", end="")
    cpu, cuda, again = runs
    assert table_bytes(cuda.path) == table_bytes(again.path)
    np.testing.assert_allclose(cuda.predictions().score, cpu.predictions().score, atol=0.01)
    np.testing.assert_allclose(cuda.attributions["mean"], cpu.attributions["mean"], atol=0.01)
