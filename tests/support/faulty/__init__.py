"""Parts of each kind that have a fault in their own code."""

import numpy as np
import pandas as pd
from torch import nn

import fedfair
from fedfair_strategies.fedavg import FedAvg


def slip():
    return pd.DataFrame({"age": [61]})["secret"]


class AtServer(FedAvg):
    def step(self, state, mean):
        return slip()


class WhenMade(FedAvg):
    def __init__(self, **settings):
        slip()


class Refuses(FedAvg):
    def check(self, experiment, schema, parties):
        raise ValueError("it needs ten parties")


class Loss(fedfair.LocalRule):
    def loss(self, batch, objective):
        return slip()


class Reply(fedfair.LocalRule):
    def reply(self, party, model, objective, trained):
        return slip()


class NoPlan(fedfair.LocalRule):
    def plan(self, party, model, objective):
        return None


class Post(fedfair.PostProcessor):
    def fit(self, party, model, pooled):
        return slip()

    def apply(self, *arguments):
        return slip()


class Metric(fedfair.Metric):
    name = "slip_gap"

    def value(self, counts):
        return slip()


class Folds(fedfair.Analysis):
    def fold(self, trace, exchange, found):
        slip()


class Tables(fedfair.Analysis):
    def tables(self, found):
        return slip()


class Network(nn.Linear):
    def __init__(self, inputs, classes):
        super().__init__(inputs, classes)

    def forward(self, rows):
        return slip() if self.training else super().forward(rows)


def scorer(sample):
    return np.array(slip())


def callback(round_):
    slip()
