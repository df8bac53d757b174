"""Finds the simulated parties and groups that followed too few people to the horizon."""

from dataclasses import replace

from msgspec import UNSET

from fedfair.base.text import listed
from fedfair.config.experiment import Experiment
from fedfair.data.federation import Federation
from fedfair.errors import InputError
from fedfair.party.weighing import left_out, with_final_weights


def with_unfollowed_named(found: Federation, experiment: Experiment) -> Federation:
    """The federation with a note that names them, or an InputError if the run cannot go on."""
    data = experiment.data
    labelled = {n: e for n, e in found.parties.items() if e.labelled and e.times is not UNSET}
    if not (labelled and data.horizon):  # as at a coordinator, which has no rows
        return found
    weighed = {name: with_final_weights(rows, experiment) for name, rows in labelled.items()}
    thin = [name for name, rows in weighed.items() if not rows.labelled]
    few = f"Too few people were followed to {data.time} = {data.horizon:.12g}"
    if len(thin) == len(labelled):
        longest = max(rows.times.max() for rows in labelled.values() if rows.times is not UNSET)
        ended = f", and the longest time is {longest:g}" * bool(longest < data.horizon)
        raise InputError(
            f"{few} at every party{ended}. Audit a shorter --horizon, or if the column is in "
            "another unit, convert it with data.factor."
        )
    if thin and not experiment.mode.offers("single updates"):
        raise InputError(
            f"{few} at {listed(thin)}, and a secure sum is of all sites. Give a shorter --horizon, "
            "or choose the others with data.parties."
        )
    notes = []
    if thin:
        untrained = ", and they do not train" * (not experiment.score)
        notes.append(f"{few} at {listed(thin)}. Their outcomes are left out{untrained}.")
    dropped = {n: left_out(labelled[n], rows) for n, rows in weighed.items() if rows.labelled}
    if where := [name for name, each in dropped.items() if each.any()]:
        notes.append(
            f"{few} in some groups at {listed(where)}. Those groups are left out there, with the "
            "events that they had. follow_up.csv counts them."
        )
    return replace(found, notes=[*found.notes, *notes])
