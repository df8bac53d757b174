"""Before a simulation: which parties followed too few people to the horizon?"""

from dataclasses import replace

from fedfair.base.text import listed
from fedfair.config.experiment import Experiment
from fedfair.data.federation import Federation
from fedfair.errors import InputError
from fedfair.party.weighing import with_final_weights


def with_unfollowed_named(found: Federation, experiment: Experiment) -> Federation:
    """With a note on those parties. It is an error if the run cannot go on with them."""
    data, labelled = experiment.data, {n: e for n, e in found.parties.items() if e.labelled}
    thin = [n for n, rows in labelled.items() if not with_final_weights(rows, experiment).labelled]
    if not (thin and data.time):
        return found
    few = f"Too few people were followed to {data.time} = {data.horizon:.12g} at"
    if len(thin) == len(labelled):
        raise InputError(
            f"{few} every party. Give a shorter --horizon, in the unit of that column."
        )
    if not experiment.mode.offers("single updates"):
        raise InputError(
            f"{few} {listed(thin)}, and a secure sum is of all sites. Give a shorter --horizon, or "
            "choose the others with data.parties."
        )
    note = f"{few} {listed(thin)}. Their outcomes are left out, and they do not train."
    return replace(found, notes=[*found.notes, note])
