"""What passes between server and parties."""

import numpy as np
import pytest
from flwr.app import Message
from hypothesis import given
from hypothesis.extra import numpy as arrays
from support import audit, people, table_bytes

import fedfair
from fedfair import codec, wire
from fedfair.engines import grid
from fedfair.engines.grid import LocalGrid
from fedfair.jobs import STANDALONE

pytestmark = pytest.mark.newest


@given(
    arrays.arrays(
        arrays.floating_dtypes() | arrays.integer_dtypes(),
        arrays.array_shapes(min_dims=0, min_side=0),
    )
)
def test_arrays_survive_the_codec(array):
    found = codec.decode(codec.encode(array.T), np.ndarray)
    np.testing.assert_array_equal(found, array.T, strict=True)


def test_objects_are_never_encoded():
    with pytest.raises(TypeError, match="only numeric arrays"):
        codec.encode(np.array([print]))


def test_one_exchange_serves_a_round_of_every_job(traffic):
    audit(seeds=3, rounds=5)
    kinds = [type(body) for body, _ in traffic]
    assert kinds == [wire.Hello, *[wire.Round] * 6, wire.Close]
    assert len(traffic[1][0].tasks) == 9
    for body, answers in traffic[1:-1]:
        for task, outcome in zip(body.tasks, answers["site-00"].by_task, strict=True):
            assert outcome.update is None or task.job.model != STANDALONE


def test_gradient_influence_sends_no_party_anothers_update(traffic):
    assert audit(people((900, 900, 900)), influence="gradient").influence.influence.notna().any()
    assert all(task.variants is None for body, _ in traffic[1:-1] for task in body.tasks)


def test_no_count_under_the_floor_leaves_a_party(traffic):
    table = people((400, 400, 400))
    table.loc[table.index % 45 == 0, "origin"] = "rare"
    audit(table, explain=True, seeds=2)
    counts = []
    for _, answers in traffic:
        for answer in answers.values():
            if isinstance(answer, wire.Introduction):
                counts.append(answer.make_up)
            for outcome in getattr(answer, "by_task", ()):
                if found := outcome.assessment:
                    counts += [found.score.groups.totals, found.histogram.sum(axis=-1)]
                    counts += [found.attributions.rows, found.attributions.histogram.sum(axis=-1)]
                    assert not found.attributions.sums[:, 1, 3].any()
            for finding in getattr(answer, "by_comparison", ()):
                counts += [moments.totals for moments in finding.gap_moments]
                assert not finding.gap_moments[1].covariance[:, 3].any()
    counts = np.concatenate([each.ravel() for each in counts])
    assert counts[counts > 0].min() == 10


def test_a_repeated_request_gets_the_same_reply(monkeypatch):
    expected, send = table_bytes(audit().path), LocalGrid.send_and_receive

    def twice(self, messages, timeout=None):
        messages = list(messages)
        first, second = send(self, messages), send(self, messages)
        assert first[0].content["fedfair"]["body"].data == second[0].content["fedfair"]["body"].data
        return second

    monkeypatch.setattr(LocalGrid, "send_and_receive", twice)
    assert table_bytes(audit().path) == expected


@pytest.mark.parametrize("nodes", [2, 3, 5])
def test_results_depend_on_neither_the_nodes_nor_the_order_of_replies(nodes, monkeypatch):
    expected = table_bytes(audit().path)

    class Reversed(LocalGrid):
        def pull_messages(self, message_ids):
            return super().pull_messages(message_ids)[::-1]

    monkeypatch.setattr(grid, "LocalGrid", lambda app: Reversed(app, nodes))
    assert table_bytes(audit().path) == expected


def test_a_party_that_does_not_answer_stops_the_run(monkeypatch):
    class Lossy(LocalGrid):
        def send_and_receive(self, messages, timeout=None):
            replies = super().send_and_receive(messages)
            return replies if replies[0].metadata.message_type == "query" else replies[:2]

    monkeypatch.setattr(grid, "LocalGrid", lambda app: Lossy(app, 3))
    with pytest.raises(fedfair.RunError, match="No answer from party 'site-02'"):
        audit()


def test_the_first_exchange_checks_versions():
    from fedfair_clients.app import app

    local = LocalGrid(app)
    request = wire.pack(wire.Request("0.0.0", "", wire.Hello()))
    (reply,) = local.send_and_receive([Message(request, local.get_node_ids()[0], "query")])
    assert f"has fedfair {fedfair.__version__} and the server has 0.0.0" in reply.error.reason
