"""How many of each group were lost before the horizon, and were enough followed to judge it?"""

import numpy as np
import pandas as pd

from fedfair.analyses.base import Analysis
from fedfair.analyses.frames import columns, long, name_groups
from fedfair.analyses.outputs import RunOutputs
from fedfair.base.arrays import Array
from fedfair.data.rows import POOLED
from fedfair.metrics.gaps import BY_LABEL
from fedfair.protocol.introduction import Introduction

COUNTS = ("events", "followed", "lost", "left_out")


class FollowUp(Analysis):
    """Makes the table `follow_up`, if the outcome has a time horizon.

    For each party and group, it counts those who had the event, those who were followed to the
    horizon without it, those who were lost before it, and those who were left out because too few
    of their group were followed.
    """

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        if not self.experiment.data.time:
            return {}
        by_party = {party: _counts(each) for party, each in found.introductions.items()}
        followed = {party: np.nan_to_num(each[..., 1]) for party, each in by_party.items()}
        if POOLED not in by_party:  # a count that any site withholds has no total
            by_party[POOLED] = np.sum([*by_party.values()], axis=0)
            followed[POOLED] = np.sum([*followed.values()], axis=0)
        counts = np.array([*by_party.values()])
        enough = np.array([*followed.values()]) >= self.experiment.groups.min_rows

        def frame(axes: dict[str, object], cells: tuple) -> pd.DataFrame:
            values = columns(COUNTS, counts[cells]) | {"enough": enough[cells]}
            return long({"party": by_party} | axes, values)

        everyone = frame({"attribute": POOLED, "group": POOLED}, np.s_[:, -1, 0])
        by_group = name_groups(frame(found.group_axes, np.s_[:, :-1]), self.schema)
        table = pd.concat([everyone, by_group], ignore_index=True)
        return {"follow_up": table[(table[[*COUNTS]] != 0).any(axis=1)]}


def _counts(party: Introduction) -> Array:
    """Return a party's `COUNTS`, shaped (attribute, group, count), with everyone last.

    A withheld count of events, or of people followed, is NaN.
    """
    assert party.unfollowed is not None
    withheld = party.withheld.get("make_up", party.make_up < 0)
    known = np.where(withheld, np.nan, party.make_up)[BY_LABEL].swapaxes(0, 1)
    classes = np.where(party.withheld.get("class_rows", False), np.nan, party.class_rows)
    everyone = np.broadcast_to(classes[::-1, None, None], known[:, :1].shape)
    return np.moveaxis(np.array([*np.hstack([known, everyone]), *party.unfollowed]), 0, -1)
