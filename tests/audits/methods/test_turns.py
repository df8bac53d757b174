"""The ranking of sources says in how many rounds each party trained."""

from collections import Counter

from flower_apps import Sklearn, run
from flwr.serverapp.strategy import FedAvg
from support import audit, people

from fedfair.report.answers.sources import sources
from fedfair.report.charts.influence import ranking
from fedfair.report.view import report_views


class SkipsSome(FedAvg):
    """The first node trains in one round, the second in two, and so on."""

    def configure_train(self, server_round, arrays, config, grid):
        sent = super().configure_train(server_round, arrays, config, grid)
        return sorted(sent, key=lambda each: each.metadata.dst_node_id)[server_round - 1 :]


def turns(result, model):
    return result.read("sources", model=model).groupby("party").rounds_trained.first().to_dict()


def test_an_app_counts_every_round_though_it_measures_only_some():
    options = {"set": {"measure_every": 2}, "baseline": False}
    _, result = run(Sklearn(), options, SkipsSome(fraction_evaluate=0), rounds=3)
    expected = {"0": 1, "1": 2, "2": 3, "3": 3}
    assert turns(result, result.strategies[0]) == expected
    view = report_views(result)[0]
    ranked = ranking(view).table.set_index("Party")["Rounds trained"]
    assert ranked.to_dict() == {"1": 2, "2": 3, "3": 3}  # the first trained in no measured round
    said = "The parties trained in 1 to 3 rounds each."
    assert said in sources(view).detail and said in result.report.read_text()
    assert ", trained in " in sources(view).detail


def test_sampled_parties_are_counted_as_they_were_asked(traffic):
    sampling = {"training.parties_per_round": 2}
    result = audit(people([300] * 4), sampling, strategy="fedavg,thresholds", seeds=2)
    tasks = [task for body, _ in traffic for task in getattr(body, "tasks", ())]
    trained = [task for task in tasks if task.job.model == "fedavg" and task.job.audited]
    asked = Counter(party for task in trained for party in task.objectives)
    expected = {party: asked[party] / 2 for party in result.manifest["parties"]}
    assert turns(result, "fedavg") == turns(result, "thresholds") == expected
    assert sum(expected.values()) == 8


def test_nothing_is_said_where_every_party_always_trains():
    result = audit()
    assert result.sources.rounds_trained.isna().all()
    assert "trained in" not in sources(report_views(result)[0]).detail
