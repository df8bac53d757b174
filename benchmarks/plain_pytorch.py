"""The audit of one seed as one would write it in PyTorch.

It takes from fedfair the encoded rows, the first weights and the order of batches, so that
their results can be compared.
"""

import copy
import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from fedfair.base.arrays import Array, stream
from fedfair.config.loading import resolve
from fedfair.data.rows import POOLED, split_rows
from fedfair.datasets.sources import load_federation
from fedfair.models import mlp

INPUTS, HIDDEN = 54, 32


class Party(NamedTuple):
    name: str
    x: torch.Tensor
    y: torch.Tensor
    test_x: torch.Tensor
    test_y: Array
    test_groups: Array


def load(data: Path) -> list[Party]:
    experiment, parties = resolve("acs-income", {"data.path": data}), []
    federation = load_federation(experiment.data)
    for name, rows in federation.parties.items():
        split, scaler = (
            split_rows(len(rows.labels), experiment.split, name, 0),
            federation.schema.sums(rows.values).scaler(),
        )
        train, test = split["train"], split["test"]
        x, test_x = (
            torch.from_numpy(federation.schema.encode(rows.values[at], scaler))
            for at in (train, test)
        )
        y = torch.from_numpy(rows.labels[train]).long()
        parties.append(Party(name, x, y, test_x, rows.labels[test], rows.groups[test]))
    return parties


def network() -> nn.Module:
    model = nn.Sequential(nn.Linear(INPUTS, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 2))
    nn.utils.vector_to_parameters(
        torch.from_numpy(mlp.initial(INPUTS, HIDDEN, 0)), model.parameters()
    )
    return model


def epoch(model: nn.Module, name: str, x: torch.Tensor, y: torch.Tensor, round_: int) -> nn.Module:
    order = stream("batches", 0, name, round_).permutation(len(y)).tolist()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    for inputs, labels in DataLoader(TensorDataset(x, y), batch_size=32, sampler=order):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
    return model


def average(
    states: Sequence[dict[str, torch.Tensor]], rows: Sequence[int]
) -> dict[str, torch.Tensor]:
    shares = torch.tensor(rows) / sum(rows)
    return {key: torch.stack([each[key] for each in states], dim=-1) @ shares for key in states[0]}


def measure(model: nn.Module, party: Party) -> Array:
    """Accuracy, and then the DP, EO and accuracy gaps of each attribute."""
    with torch.no_grad():
        predicted = model(party.test_x).argmax(dim=1).numpy()
    found = [(predicted == party.test_y).mean()]
    for groups in party.test_groups.T:
        counts = np.bincount(4 * groups + 2 * party.test_y + predicted, minlength=36).reshape(
            -1, 2, 2
        )
        counts = counts[counts.sum(axis=(1, 2)) > 0.01 * len(groups)]
        rows, by_label = counts.sum(axis=(1, 2)), counts.sum(axis=2)
        odds = [
            np.ptp(counts[by_label[:, y] > 0, y, 1] / by_label[by_label[:, y] > 0, y])
            for y in (0, 1)
        ]
        right = counts[:, 0, 0] + counts[:, 1, 1]
        found += [np.ptp(counts[..., 1].sum(axis=1) / rows), max(odds), np.ptp(right / rows)]
    return np.array(found)


def main(data: Path, rounds: int, out: Path) -> None:
    torch.set_num_threads(1)
    parties = load(data)
    rows, everyone = [len(party.y) for party in parties], range(len(parties))
    pool = torch.cat([party.x for party in parties]), torch.cat([party.y for party in parties])
    alone, pooled, shared, variant = [network() for _ in parties], network(), network(), network()
    influence = np.zeros((len(parties), len(parties), 7))
    epoch(network(), POOLED, pool[0][:64], pool[1][:64], 0)  # torch loads more on first use
    start = time.perf_counter()
    for round_ in range(rounds):
        epoch(pooled, POOLED, *pool, round_)
        updates = []
        for party, own in zip(parties, alone, strict=True):
            epoch(own, party.name, party.x, party.y, round_)
            updates.append(
                epoch(copy.deepcopy(shared), party.name, party.x, party.y, round_).state_dict()
            )
        shared.load_state_dict(average(updates, rows))
        scores = np.array([measure(shared, party) for party in parties])
        for source in everyone:
            others = [at for at in everyone if at != source]
            variant.load_state_dict(
                average([updates[at] for at in others], [rows[at] for at in others])
            )
            influence[source] += [measure(variant, party) for party in parties] - scores
    result = {
        "seconds_a_round": (time.perf_counter() - start) / rounds,
        "standalone": np.mean(
            [measure(*each) for each in zip(alone, parties, strict=True)], axis=0
        )[:2].tolist(),
        "centralized": np.mean([measure(pooled, party) for party in parties], axis=0)[:2].tolist(),
        "fedavg": scores.mean(axis=0)[:2].tolist(),
        "influence": influence[..., 1].ravel().tolist(),
    }
    out.write_text(json.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
