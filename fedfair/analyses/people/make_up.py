"""How many people of each group, and of each class of the label, does each party hold?"""

import numpy as np
import pandas as pd

from fedfair.analyses.base import Analysis
from fedfair.analyses.frames import long, name_groups, stack
from fedfair.analyses.outputs import RunOutputs
from fedfair.base.arrays import Array, ratio
from fedfair.metrics.gaps import BY_LABEL, SELECTION, TRUE_POSITIVE
from fedfair.protocol.introduction import Introduction
from fedfair.protocol.policy import enough


class MakeUp(Analysis):
    """Makes the tables `make_up` and `classes` from the parties' introductions."""

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        """List each party's groups and classes, leaving out those that have too few rows.

        A group's share is of all the party's rows. If the shares add up to less than 1, the rest
        are people of an unknown or unlisted group.
        """
        known, names = found.introductions, self.schema.classes
        if not known:
            headers = {
                "make_up": "attribute group rows share favourable_rate",
                "classes": "class rows",
            }
            return {name: stack([], f"party {header}") for name, header in headers.items()}
        parties, floor = known.values(), self.experiment.groups.min_rows
        people = np.array([party.make_up for party in parties])
        sizes, shown = [party.weighed or party for party in parties], enough(people, floor)
        totals = np.array([each.make_up for each in sizes]) * shown
        labelled = totals[BY_LABEL].sum(axis=2) * (not names)
        values = {
            "rows": (people * shown)[:, :, SELECTION].astype(int),
            "share": totals[:, :, SELECTION] / np.array([e.rows for e in sizes])[:, None, None],
            "favourable_rate": ratio(totals[:, :, TRUE_POSITIVE], labelled),
        }
        groups = long({"party": known, **found.group_axes}, values)
        classes, withheld = (
            np.array([rows[: len(names)] for rows in by_party])
            for by_party in zip(*map(_classes, parties), strict=True)
        )
        by_class = long({"party": known, "class": names}, {"rows": classes})
        return {
            "make_up": name_groups(groups[groups["rows"] > 0], self.schema),
            "classes": by_class[~(withheld | ((classes > 0) & (classes < floor))).ravel()],
        }


def _classes(party: Introduction) -> tuple[Array, Array]:
    """Return a party's count of rows in each class, and which of those counts are withheld."""
    return party.class_rows, party.withheld.get("class_rows", party.class_rows < 0)
