"""The federated part as a stock Flower app on Ray: FedAvg, PyTorch clients, and influence."""

import json
import os
import sys
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation

import plain_pytorch as plain

PARTIES = 51
client, load = ClientApp(), cache(plain.load)


def own(message: Message, context: Context) -> tuple[int, plain.Party]:
    torch.set_num_threads(1)
    index = int(context.node_config["partition-id"])
    return index, load(Path(str(message.content["config"]["data"])))[index]


@client.train()
def train(message: Message, context: Context) -> Message:
    (index, party), model, content = own(message, context), plain.network(), message.content
    model.load_state_dict(content.array_records["arrays"].to_torch_state_dict())
    plain.epoch(
        model, party.name, party.x, party.y, int(str(content["config"]["server-round"])) - 1
    )
    metrics = MetricRecord({"num-examples": len(party.y), "index": index})
    return Message(
        RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics}),
        reply_to=message,
    )


@client.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    (index, party), model, scores = own(message, context), plain.network(), []
    stacked = message.content.array_records["arrays"].to_torch_state_dict()
    for at in range(PARTIES + 1):
        model.load_state_dict({key: tensors[at] for key, tensors in stacked.items()})
        scores.append(plain.measure(model, party))
    metrics = MetricRecord({"index": index, "scores": np.ravel(scores).tolist()})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)


class WithInfluence(FedAvg):
    """Evaluation gets each leave-one-out model and then the aggregate, stacked in one record."""

    def __init__(self) -> None:
        super().__init__(1, 1, PARTIES, PARTIES, PARTIES)
        self.influence, self.times = np.zeros((PARTIES, PARTIES)), list[float]()

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Any:
        replies = list(replies)
        contents = by_party(replies)
        states = [each["arrays"].to_torch_state_dict() for each in contents]
        rows = [each["metrics"]["num-examples"] for each in contents]
        self.variants = [
            plain.average(states[:at] + states[at + 1 :], rows[:at] + rows[at + 1 :])
            for at in range(PARTIES)
        ]
        return super().aggregate_train(server_round, replies)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        models = [*self.variants, arrays.to_torch_state_dict()]
        stacked = {key: torch.stack([each[key] for each in models]) for key in models[0]}
        return super().configure_evaluate(server_round, ArrayRecord(stacked), config, grid)

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> None:
        scores = np.reshape(
            [each["metrics"]["scores"] for each in by_party(replies)], (PARTIES, -1, 7)
        )
        self.influence += (scores[:, :-1, 1] - scores[:, -1:, 1]).T
        self.final = scores[:, -1, :2].mean(axis=0)
        self.times.append(time.perf_counter())


def by_party(replies: Iterable[Message]) -> list[Any]:
    contents: list[Any] = [reply.content for reply in replies]
    return sorted(contents, key=lambda content: content["metrics"]["index"])


def main(data: str, rounds: int, out: Path) -> None:
    server, strategy = ServerApp(), WithInfluence()

    @server.main()
    def run(grid: Grid, context: Context) -> None:
        first, config = ArrayRecord(plain.network().state_dict()), ConfigRecord({"data": data})
        strategy.start(grid, first, rounds, train_config=config, evaluate_config=config)

    resources: Any = {
        "client_resources": {"num_cpus": 1, "num_gpus": 0},
        "init_args": {"num_cpus": len(os.sched_getaffinity(0))},
    }
    run_simulation(server, client, PARTIES, backend_config=resources)
    result = {
        "seconds_a_round": np.diff(strategy.times).mean(),  # the first has the start-up in it
        "fedavg": strategy.final.tolist(),
        "influence": strategy.influence.ravel().tolist(),
    }
    out.write_text(json.dumps(result))


if __name__ == "__main__":
    import stock_flower  # by name, so that Ray's workers import it once and keep their rows

    stock_flower.main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
