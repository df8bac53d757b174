"""Parts from outside the package, in worker processes and on Ray."""

import pytest
from manual import THREE, assert_three_give_verdicts, write_examples
from support import audit, people, table_bytes


@pytest.mark.newest
@pytest.mark.slow
def test_a_metric_a_loss_and_a_post_processor_give_the_same_verdicts_on_ray():
    write_examples()
    local, ray = (
        audit(people((900, 1200, 800)), **THREE, seeds=2, rounds=2, workers=2, engine=engine)
        for engine in ("local", "ray")
    )
    assert_three_give_verdicts(ray)
    assert table_bytes(ray.path) == table_bytes(local.path)
