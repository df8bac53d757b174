"""A stock Flower app of the demo's size: FedAvg, and an epoch of PyTorch on random rows."""

import time

import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from torch import nn

ROWS, INPUTS, ROUNDS = 2000, 16, 5
client = ClientApp()
server = ServerApp()


def network() -> nn.Module:
    return nn.Sequential(nn.Linear(INPUTS, 32), nn.ReLU(), nn.Linear(32, 2))


@client.train()
def train(message: Message, context: Context) -> Message:
    model = network()
    model.load_state_dict(message.content.array_records["arrays"].to_torch_state_dict())
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    for rows in torch.randn(ROWS, INPUTS).split(32):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(rows), (rows[:, 0] > 0).long()).backward()
        optimiser.step()
    arrays, metrics = ArrayRecord(model.state_dict()), MetricRecord({"num-examples": ROWS})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)


@server.main()
def main(grid: Grid, context: Context) -> None:
    start, strategy = time.perf_counter(), FedAvg(fraction_evaluate=0, min_train_nodes=3)
    strategy.start(grid, ArrayRecord(network().state_dict()), ROUNDS)
    print(f"{(time.perf_counter() - start) / ROUNDS:.1f} s a round", flush=True)
