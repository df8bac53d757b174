"""A slow audit in plain PyTorch and Fairlearn.

It shares with the product only what is random: the split, the batches and the first weights.
"""

import copy

import numpy as np
import pandas as pd
import torch
from fairlearn import metrics as fair
from sklearn.metrics import accuracy_score
from torch import nn

from fedfair.base.arrays import stream
from fedfair.config.data import Split
from fedfair.data.rows import split_rows
from fedfair.models import mlp

NUMBERS = ["score", "hours"]


def gaps(labels, predictions, groups):
    by_group = fair.MetricFrame(
        metrics=accuracy_score, y_true=labels, y_pred=predictions, sensitive_features=groups
    )
    both = {"y_true": labels, "y_pred": predictions, "sensitive_features": groups}
    return {
        "dp_gap": fair.demographic_parity_difference(**both),
        "eo_gap": fair.equalized_odds_difference(**both),
        "accuracy_gap": by_group.difference(),
    }


def quick_gaps(labels, predictions, groups):
    """The same by hand, for where Fairlearn would take minutes."""
    labels, groups = np.asarray(labels), np.asarray(groups)

    def spread(values, among):
        return np.ptp([values[among & (groups == group)].mean() for group in set(groups)])

    return {
        "dp_gap": spread(predictions, labels >= 0),
        "eo_gap": max(spread(predictions, labels == label) for label in (0, 1)),
        "accuracy_gap": spread(predictions == labels, labels >= 0),
    }


class Reference:
    def __init__(self, table, seed=0, hidden=8, threshold="prevalence"):
        self.seed, self.threshold = seed, threshold
        categories = ["ward", "sex", "origin"]
        encoded = pd.get_dummies(table[NUMBERS + categories], columns=categories, dtype=float)
        self.table, self.encoded, self.train, self.test = table, encoded, {}, {}
        for party, rows in table.groupby("site").groups.items():
            split = split_rows(len(rows), Split(), party, seed)
            self.train[party], self.test[party] = rows[split["train"]], rows[split["test"]]
        self.pool = np.concatenate(list(self.train.values()))
        inputs = encoded.shape[1]
        self.start = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, 2))
        first = torch.from_numpy(mlp.initial(inputs, hidden, seed))
        nn.utils.vector_to_parameters(first, self.start.parameters())

    def features(self, rows, scaled_by=None):
        basis = self.encoded.loc[self.pool if scaled_by is None else scaled_by, NUMBERS]
        features = self.encoded.loc[rows].copy()
        features[NUMBERS] = (features[NUMBERS] - basis.mean()) / basis.std(ddof=0)
        return torch.tensor(features.to_numpy(), dtype=torch.float32)

    def batches(self, name, rows, round_, scaled_by=None):
        x, y = self.features(rows, scaled_by), torch.tensor(self.table.outcome[rows].to_numpy())
        order = torch.from_numpy(stream("batches", self.seed, name, round_).permutation(len(rows)))
        return [(x[batch], y[batch]) for batch in order.split(32)]

    def epoch(self, model, name, rows, round_, scaled_by=None):
        model = copy.deepcopy(model)
        optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
        for x, y in self.batches(name, rows, round_, scaled_by):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
        return model

    def average(self, models):
        total, mean = sum(len(self.train[party]) for party in models), copy.deepcopy(self.start)
        mean.load_state_dict(
            {
                key: sum(
                    m.state_dict()[key] * len(self.train[p]) / total for p, m in models.items()
                )
                for key in mean.state_dict()
            }
        )
        return mean

    def predict(self, model, party, scaled_by=None):
        def log_odds(rows):
            return model(self.features(rows, scaled_by)).diff()[:, 0].detach().numpy()

        if self.threshold == 0.5:
            return (log_odds(self.test[party]) > 0).astype(int)
        others = self.table.index[self.table.site == party].difference(self.test[party])
        events = self.table.outcome[others].sum()
        cut = np.sort(log_odds(others))[::-1][events - 1 : events + 1].mean()
        return (log_odds(self.test[party]) > cut).astype(int)

    def gaps(self, model, party, attribute):
        rows = self.table.loc[self.test[party]]
        return quick_gaps(rows.outcome, self.predict(model, party), rows[attribute])

    def federate(self, rounds, takes_part=lambda round_, party: True):
        """The final model, and influence by (attribute, metric, source, target)."""
        model, influence = self.start, {}
        for round_ in range(rounds):
            updates = {
                party: self.epoch(model, party, rows, round_)
                for party, rows in self.train.items()
                if takes_part(round_, party)
            }
            model = self.average(updates)
            for source in self.train:
                without = self.average({p: m for p, m in updates.items() if p != source})
                for target in self.train:
                    for attribute in ("sex", "origin"):
                        after, before = (self.gaps(m, target, attribute) for m in (without, model))
                        for metric in before:
                            key = attribute, metric, source, target
                            influence[key] = influence.get(key, 0) + after[metric] - before[metric]
        return model, pd.Series(influence)

    def solo(self, name, rows, rounds, scaled_by=None):
        model = self.start
        for round_ in range(rounds):
            model = self.epoch(model, name, rows, round_, scaled_by)
        return model
