"""Deal the rows of a table that has no parties to simulated ones."""

import numpy as np

from fedfair.base.arrays import Array, stream
from fedfair.base.text import counted, listed, suggest
from fedfair.config.data import Partition
from fedfair.data.columns.cells import match
from fedfair.data.schema import Schema
from fedfair.errors import InputError


def deal(
    labels: Array, groups: Array, units: Array | None, partition: Partition
) -> tuple[Array, list[str]]:
    """Each row's party, and the parties' names. `groups` are those of the first attribute.

    By label or attribute, each value's rows are shared out in proportions drawn from a
    Dirichlet distribution. A unit goes whole to one party, by the value of its first row.
    """
    count, rng = partition.parties, stream("partition", partition.seed)
    ids = np.arange(len(labels)) if units is None else units
    _, firsts, unit_of = np.unique(ids, return_index=True, return_inverse=True)
    if count > len(firsts):
        raise InputError(f"data.partition.parties: too few rows to deal to {count} parties.")
    skewed = {"label": labels, "attribute": groups}.get(partition.by)
    if skewed is None:
        owners = rng.permutation(len(firsts)) % count
    else:
        owners, values = np.empty(len(firsts), np.int64), skewed[firsts]
        for value in np.unique(values):
            members = np.flatnonzero(values == value)
            sizes = rng.multinomial(len(members), rng.dirichlet([partition.alpha] * count))
            owners[members] = rng.permutation(np.repeat(np.arange(count), sizes))
    return owners[unit_of], [f"party-{at + 1:0{len(str(count))}}" for at in range(count)]


def describe(partition: Partition, schema: Schema) -> str:
    """Return the sentence that tells the user how the parties were simulated."""
    column = {"label": schema.label, "attribute": schema.attributes[0].name}.get(partition.by)
    how = f"in Dirichlet({partition.alpha:g}) shares of each '{column}'" if column else "at random"
    return f"The {partition.parties} parties are simulated: rows are dealt {how} (data.partition)."


def plant_bias(
    labels: Array,
    groups: Array,
    parties: dict[str, Array],
    partition: Partition,
    schema: Schema,
    notes: list[str],
) -> Array:
    """Return the labels with a known bias planted, against which an audit can be checked.

    At the first `partition.planted` parties, a share of one group's positive labels become
    negative. `groups` are those of the first attribute. By default the group is the one with the
    fewest positives for its size.
    """
    if schema.classes:
        raise InputError("A planted bias needs a label of two values. Set data.positive.")
    if partition.planted >= len(parties):
        raise InputError(f"data.partition.planted must be under the {len(parties)} parties.")
    names = schema.attributes[0].groups
    if partition.group is None:
        known = (groups >= 0) & (labels >= 0)
        present = np.unique(groups[known])
        group = min(present, key=lambda each: labels[known & (groups == each)].mean())
    elif (group := match([partition.group], names)[0]) < 0:
        hint = suggest(partition.group, names)
        raise InputError(f"data.partition.group: there is no group '{partition.group}'. {hint}")

    planted, changed = list(parties)[: partition.planted], labels.copy()
    for name in planted:
        rows = parties[name]
        exposed = rows[(groups[rows] == group) & (labels[rows] == 1)]
        shuffled = stream("planted", partition.seed, name).permutation(exposed)
        changed[shuffled[: round(partition.share * len(exposed))]] = 0
    notes.append(
        f"Bias is planted at {listed(planted)}: {partition.share:.0%} of the positive labels of "
        f"{schema.attributes[0].name} = {names[group]} are made negative, "
        f"{counted((changed != labels).sum(), 'row')} in all (data.partition)."
    )
    return changed
