"""Models and strategies such as a user would write."""

import errno
import os
import sys
from pathlib import Path

import numpy as np
from torch import nn

import fedfair
from fedfair_strategies import fedavg


def normalised(inputs, classes):
    layers = nn.Linear(inputs, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Dropout(0.2)
    return nn.Sequential(*layers, nn.Linear(6, classes))


def noting_its_node(inputs, classes):
    if node := os.environ.get("CLUSTER_NODE"):
        Path(os.environ["NOTES"], f"{node}-gpu{os.environ.get('CUDA_VISIBLE_DEVICES')}").touch()
    return nn.Linear(inputs, classes)


class HeadFirst(nn.Module):
    def __init__(self, inputs, classes):
        super().__init__()
        self.head, self.body = nn.Linear(5, classes), nn.Linear(inputs, 5)

    def forward(self, rows):
        return self.head(self.body(rows).tanh())


def probabilities(inputs, classes):
    return nn.Sequential(nn.Linear(inputs, classes), nn.Softmax(dim=1))


def three_outputs(inputs, classes):
    return nn.Linear(inputs, 3)


class Saboteur(fedfair.Strategy):
    """Gives one party an objective that it cannot follow."""

    def objective(self, state, party):
        return fedfair.Objective(correction=np.zeros(3) if party == "site-01" else None)

    def step(self, state, mean):
        return fedfair.State(mean["model"])


class Poisoner(Saboteur):
    def objective(self, state, party):
        return fedfair.Objective(correction=state.model * (np.nan if party == "site-02" else 0))


class Overflow(fedfair.Strategy):
    def step(self, state, mean):
        return fedfair.State(mean["model"] * np.nan)


class NoRoom(fedavg.FedAvg):
    """It fails in a worker process, and in no other."""

    def __init__(self, **settings):
        super().__init__(**settings)
        if sys.argv[0].endswith("helpers.py"):
            self.fail()

    def fail(self):
        raise OSError(errno.ENOSPC, "full")


class Crash(NoRoom):
    def fail(self):
        os._exit(3)


def recurrent(inputs, classes):
    from torch import nn

    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.head = nn.GRU(1, 8, batch_first=True), nn.Linear(8, classes)

        def forward(self, rows):
            self.layer.flatten_parameters()
            return self.head(self.layer(rows[..., None])[0][:, -1])

    return Recurrent()
