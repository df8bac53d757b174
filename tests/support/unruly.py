"""Plug-ins that the manual did not foresee."""

import random

import numpy as np
from flwr.serverapp import strategy as flower

import fedfair
from fedfair_strategies.fairfed import FairFed
from fedfair_strategies.fedavg import FedAvg


class NearTheMean(FedAvg):
    def weights(self, state, updates):
        models = np.array([update.model for update in updates])
        return 1 / (1e-3 + np.linalg.norm(models - models.mean(axis=0), axis=1)) ** 4


class Median(FedAvg):
    def aggregate(self, state, updates):
        return fedfair.State(np.median([update.model for update in updates], axis=0))


class StashedMedian(FedAvg):
    def weights(self, state, updates):
        self.models = [update.model for update in updates]
        return np.ones(len(updates))

    def step(self, state, mean):
        return fedfair.State(np.median(self.models, axis=0))


class ClaimsTheShortcut(NearTheMean):
    leave_one_out = fedfair.Strategy.leave_one_out


class MomentumOnItself(FedAvg):
    def step(self, state, mean):
        self.velocity = 0.5 * getattr(self, "velocity", 0) + mean["model"] - state.model
        return fedfair.State(state.model + self.velocity)


class MomentumInTheDict(FedAvg):
    def step(self, state, mean):
        state.memory["v"] = 0.5 * state.memory.get("v", 0) + mean["model"] - state.model
        return fedfair.State(state.model + state.memory["v"], state.memory)


class Noisy(FedAvg):
    def step(self, state, mean):
        return fedfair.State(mean["model"] + np.random.normal(0, 0.1, len(state.model)))


class HalvedFairFed(FairFed):
    def step(self, state, mean):
        return fedfair.State((state.model + mean["model"]) / 2)


class Unseeded(FedAvg):
    def step(self, state, mean):
        return fedfair.State(np.random.default_rng().normal(mean["model"], 0.1))


class InPlace(FedAvg):
    def step(self, state, mean):
        state.model += 0.5 * (mean["model"] - state.model)
        return state


class OverridesFlowers(FedAvg):
    def aggregate_train(self, server_round, replies):
        return None, None


class Richer(fedfair.Objective, frozen=True):
    temperature: float = 2.0


class SubclassedObjective(FedAvg):
    def objective(self, state, party):
        return Richer()


class UnreadExtra(FedAvg):
    def objective(self, state, party):
        return fedfair.Objective(extra={"temperature": 2.0})


class ByLoss(FedAvg):
    needs = frozenset({"losses"})
    seen = []

    def weights(self, state, updates):
        self.seen.append([update.loss for update in updates])
        return np.array(self.seen[-1])


class Leaks(fedfair.LocalRule):
    def reply(self, party, model, objective, trained):
        return {"labels": party.sample("train").labels}


class Clipped(flower.DifferentialPrivacyClientSideFixedClipping):
    def __init__(self, noise=0.0):
        super().__init__(flower.FedAvg(), noise, 0.01, 3)


class AdaptivelyClipped(flower.DifferentialPrivacyClientSideAdaptiveClipping):
    def __init__(self):
        super().__init__(flower.FedAvg(), 0.0, 3, initial_clipping_norm=0.01)


class Configures(flower.FedAvg):
    def __init__(self, **config):
        super().__init__()
        self.config = config

    def configure_train(self, server_round, arrays, config, grid):
        config.update(self.config)
        return super().configure_train(server_round, arrays, config, grid)


class DropsOne(flower.FedAvg):
    def aggregate_train(self, server_round, replies):
        return super().aggregate_train(
            server_round, random.sample(replies, max(1, len(replies) - 1))
        )


class Counting(fedfair.Metric):
    name = "count_gap"

    def value(self, counts):
        return counts.rows


class SumsTooMuch(fedfair.Metric):
    name = "mean_gap"

    def value(self, counts):
        return counts.selected / counts.rows.sum()


class NoShare(fedfair.Rate):
    name = "odds_gap"

    def hits(self, counts):
        return counts.selected

    def support(self, counts):
        return counts.positives


def probabilities(sample):
    return 1 / (1 + np.exp(-sample.features[:, 0]))
