"""What passes between server and parties."""

import numpy as np
import pytest
from flwr.app import Message
from support import PLAIN, audit, people, sent, table_bytes

import fedfair
from fedfair.analyses.causes.attribution import Attributions
from fedfair.analyses.quality.model_comparison import ModelComparison
from fedfair.analyses.quality.performance import FinalMetrics
from fedfair.engines import grid
from fedfair.engines.grid import LocalGrid
from fedfair.protocol import messages as wire
from fedfair.protocol.introduction import Introduction
from fedfair.protocol.jobs import STANDALONE
from fedfair.protocol.statistics import Histogram

pytestmark = pytest.mark.newest


@pytest.mark.parametrize(("backend", "lots"), [("torch", 1), ("auto", 3)])
def test_one_exchange_serves_a_round_of_every_job_or_of_every_job_of_a_seed(backend, lots, traffic):
    audit(set={"standalone": "same", "model.backend": backend}, seeds=3, rounds=5)
    kinds = [type(body) for body, _ in traffic]
    assert kinds == [wire.Hello, *[wire.RoundRequest] * 6 * lots, wire.Inquiry, wire.Close]
    assert len(traffic[1][0].tasks) == 9 / lots
    for body, answers in traffic[1:7]:
        for task, reply in zip(body.tasks, answers["site-00"], strict=True):
            assert "update" not in reply or task.job.model != STANDALONE


def test_gradient_influence_sends_no_party_anothers_update(traffic):
    assert audit(people((900, 900, 900)), influence="gradient").influence.influence.notna().any()
    assert all(
        task.leave_one_out is None for body, _ in traffic for task in getattr(body, "tasks", ())
    )


def test_no_count_under_the_floor_leaves_a_site(traffic):
    table = people((400, 400, 400))
    table.loc[table.index % 45 == 0, "origin"] = "rare"
    audit(table, PLAIN, explain=True, seeds=2)
    counts = [each.make_up for each in sent(traffic, Introduction)]
    counts += [each.score.tally.totals[:, :4] for each in sent(traffic, FinalMetrics)]
    counts += [each.counts.sum(axis=-1) for each in sent(traffic, Histogram)]
    for found in sent(traffic, Attributions):
        counts += [found.rows, found.histogram.sum(axis=-1)]
        assert not found.sums[:, 1, 3].any()
    for found in sent(traffic, ModelComparison):
        counts += [found.moments.totals[:, :4], found.counts.sum(axis=(-2, -1))]
        assert not found.moments.products[1, :, 3].any()
    counts = np.concatenate([each.ravel() for each in counts])
    assert counts[counts > 0].min() >= 10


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
