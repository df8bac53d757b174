"""Flower apps in the shapes of its quickstarts, on made-up rows, and how to run them here."""

import random
import warnings

import numpy as np
import pandas as pd
import torch
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.client import NumPyClient
from flwr.clientapp import ClientApp
from flwr.common import ndarrays_to_parameters
from flwr.server import LegacyContext, ServerConfig, strategy
from flwr.server.compat import start_grid
from flwr.serverapp.strategy import FedAvg, FedXgbBagging
from sklearn.linear_model import LogisticRegression

from fedfair.engines.grid import LocalGrid
from fedfair.flower import Audited, audited

PLANTED, PARTIES = 2, 4


def rows(context, part):
    """Inputs, labels and sexes. One party records most of its women's positives as negative."""
    party = context.node_config["partition-id"]
    rng = np.random.default_rng([party, part == "test"])
    inputs, woman = rng.normal(size=(900, 3)).astype(np.float32), rng.random(900) < 0.5
    inputs[:, 2] = 2 * woman - 1
    labels = rng.logistic(size=900) < 1.5 * inputs[:, 0] + inputs[:, 1] - 0.3 * woman - 0.5
    labels &= ~(woman & (rng.random(900) < 0.9) & (party == PLANTED))
    return inputs, labels.astype(int), np.where(woman, "f", "m")


def reply(message, arrays):
    content = {"arrays": arrays, "metrics": MetricRecord({"num-examples": 900})}
    return Message(RecordDict(content), reply_to=message)


class Shape:
    strategy = staticmethod(lambda: FedAvg(fraction_evaluate=0))

    def app(self):
        app = ClientApp()
        app.train()(self.train)
        return app

    def measure(self, arrays, context):
        inputs, labels, sex = rows(context, "test")
        return pd.DataFrame({"label": labels, "score": self.scores(arrays, inputs), "sex": sex})


class Torch(Shape):
    """It shuffles and drops out by the global generator, and counts rounds in its state."""

    def net(self, arrays=None):
        layers = (
            torch.nn.Linear(3, 8),
            torch.nn.ReLU(),
            torch.nn.Dropout(0.1),
            torch.nn.Linear(8, 2),
        )
        net = torch.nn.Sequential(*layers)
        if arrays:
            net.load_state_dict(arrays.to_torch_state_dict())
        return net

    def first(self):
        return ArrayRecord(self.net().state_dict())

    def train(self, message, context):
        seen = context.state.setdefault("seen", ConfigRecord({"rounds": 0}))
        seen["rounds"] += 1
        net, (inputs, labels, _) = self.net(message.content["arrays"]), rows(context, "train")
        optimiser = torch.optim.SGD(
            net.parameters(), message.content["config"]["lr"] / seen["rounds"]
        )
        for batch in torch.randperm(len(labels)).split(64):
            optimiser.zero_grad()
            logits = net(torch.tensor(inputs)[batch])
            torch.nn.functional.cross_entropy(logits, torch.tensor(labels)[batch]).backward()
            optimiser.step()
        return reply(message, ArrayRecord(net.state_dict()))

    def scores(self, arrays, inputs):
        return self.net(arrays).eval()(torch.tensor(inputs)).softmax(1)[:, 1].detach().numpy()


class Sklearn(Shape):
    def first(self):
        return ArrayRecord([np.zeros((1, 3)), np.zeros(1)])

    def model(self, arrays):
        model = LogisticRegression(max_iter=1, warm_start=True)
        (model.coef_, model.intercept_), model.classes_ = arrays, np.array([0, 1])
        return model

    def fit(self, arrays, context):
        with warnings.catch_warnings(action="ignore"):
            model = self.model(arrays).fit(*rows(context, "train")[:2])
        return [model.coef_, model.intercept_]

    def train(self, message, context):
        return reply(
            message, ArrayRecord(self.fit(message.content["arrays"].to_numpy_ndarrays(), context))
        )

    def scores(self, arrays, inputs):
        return self.model(arrays.to_numpy_ndarrays()).predict_proba(inputs)[:, 1]


class Trees(Shape):
    """A reply holds only the round's new tree."""

    strategy = staticmethod(lambda: FedXgbBagging(fraction_evaluate=0))
    settings = {
        "objective": "binary:logistic",
        "max_depth": 4,
        "eta": 0.15,
        "nthread": 1,
        "base_score": 0.3,
    }

    def first(self):
        return ArrayRecord([np.frombuffer(b"", np.uint8)])

    def booster(self, arrays):
        import xgboost

        booster = xgboost.Booster(self.settings)
        booster.load_model(bytearray(arrays["0"].numpy().tobytes()))
        return booster

    def train(self, message, context):
        import xgboost

        data = xgboost.DMatrix(*rows(context, "train")[:2])
        if message.content["config"]["server-round"] == 1:
            booster = xgboost.train(self.settings, data, 1)
        else:
            booster = self.booster(message.content["arrays"])
            booster.update(data, booster.num_boosted_rounds())
            booster = booster[booster.num_boosted_rounds() - 1 :]
        return reply(message, ArrayRecord([np.frombuffer(booster.save_raw("json"), np.uint8)]))

    def scores(self, arrays, inputs):
        return self.booster(arrays).inplace_predict(inputs)


def seed_everything():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def run(shape, audit=None, made=None, rounds=4, measure=None):
    """The final arrays, and the audit's result if its options are given."""
    seed_everything()
    app, own = shape.app(), made or shape.strategy()
    if audit is not None:
        app, own = audited(app, measure or shape.measure), Audited(own, **{"out": "run"} | audit)
    config = ConfigRecord({"lr": 0.3})
    result = own.start(LocalGrid(app, PARTIES), shape.first(), rounds, train_config=config)
    return result.arrays, getattr(own, "result", None)


def run_legacy(audit=None, rounds=3, workflow=None):
    shape, final = Sklearn(), []

    class Client(NumPyClient):
        def __init__(self, context):
            self.own = context

        def fit(self, parameters, config):
            return shape.fit(parameters, self.own), 900, {}

    def client_fn(context: Context):
        return Client(context).to_client()

    class Ordered(strategy.FedAvg):
        """Legacy replies come in the order that their threads end."""

        def aggregate_fit(self, server_round, results, failures):
            return super().aggregate_fit(
                server_round, sorted(results, key=lambda each: each[0].node_id), failures
            )

    seed_everything()
    app = ClientApp(client_fn)
    own = Ordered(
        fraction_evaluate=0,
        min_available_clients=PARTIES,
        min_fit_clients=PARTIES,
        initial_parameters=ndarrays_to_parameters(shape.first().to_numpy_ndarrays()),
        evaluate_fn=lambda round_, arrays, config: final.append(arrays),
    )
    if audit is not None:
        app, own = audited(app, shape.measure), Audited(own, **{"out": "run"} | audit)
    grid, config = LocalGrid(app, PARTIES), ServerConfig(rounds)
    if workflow:
        workflow(grid, LegacyContext(Context(1, 1, {}, RecordDict(), {}), config, own))
    else:
        start_grid(grid=grid, config=config, strategy=own)
    return ArrayRecord(final[-1]), getattr(own, "result", None)
