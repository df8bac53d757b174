"""A failure of batched training, in a whole audit."""

import numpy as np
from support import audit

from fedfair.models.backends.batched import Stack


def test_a_batch_that_fails_is_logged_and_the_parties_train_one_by_one(monkeypatch, caplog):
    def out_of_memory(self, work):
        raise MemoryError("no room for the batch")

    settings = {"model.backend": "torch"}
    together = audit(set=settings, rounds=2, out="together")
    assert "one by one" not in caplog.text
    monkeypatch.setattr(Stack, "train", out_of_memory)
    apart = audit(set=settings, rounds=2, out="apart")
    assert "failed with MemoryError: no room for the batch" in caplog.text
    np.testing.assert_allclose(
        apart.model("fedavg").weights, together.model("fedavg").weights, atol=1e-4
    )
