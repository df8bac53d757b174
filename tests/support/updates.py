"""Made-up updates, and a strategy that is ready to aggregate them."""

from types import SimpleNamespace

import numpy as np

from fedfair import Experiment, Update
from fedfair.base.registry import find
from fedfair.methods.method import assemble
from fedfair.methods.strategy import Consortium
from fedfair.metrics.tally import Tally
from fedfair.models.layout import Layout, Tensor
from fedfair.protocol.statistics import Counts, Mean

# Two weights and a buffer.
LAYOUT = Layout((Tensor("w", (2,), "encoder"), Tensor("b", (1,), "buffers")))


START = np.array([1, 1, 1], "f4")


def tally(selected, rows):
    return Tally(np.tile(selected, (1, 4, 1)).astype(float), np.tile(rows, (1, 4, 1)).astype(float))


def update(party, model, rows, steps, selected=(0, 0)):
    counts = Counts(tally(selected, [rows / 2] * 2), "train")
    statistics = {"counts": counts, "loss": Mean(1 / steps, rows)}
    return Update(party, np.array(model, "f4"), rows, steps, 0.1, statistics)


def strategy(name, updates, **settings):
    made = assemble(find("strategy", name), settings, name).strategy
    parties = {
        each.party: SimpleNamespace(train_rows=[each.rows], weighed=None) for each in updates
    }
    made.consortium, made.layout = Consortium(Experiment(), None, parties, 0), LAYOUT
    return made, made.begin(START)
