"""Calibration slopes and decision curves, computed from a model's histograms of scores.

A calibration slope of 1 means that the predicted risks are neither too extreme nor too moderate. A
decision curve shows the model's net benefit at each threshold.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedfair.analyses.frames import long, name_groups
from fedfair.analyses.quality.model_comparison import ModelComparison
from fedfair.base.arrays import Array, ratio
from fedfair.data.rows import POOLED
from fedfair.metrics.bars import spreads
from fedfair.metrics.calibration_slope import slopes_by_group
from fedfair.metrics.gaps import ACCURACY, BY_LABEL
from fedfair.metrics.intervals import Z_CONFIDENCE
from fedfair.metrics.net_benefit import THRESHOLDS, flagged_in, net_benefits
from fedfair.party.study import Study

SLOPE_COLUMNS = ("calibration_slope", "calibration_slope_low", "calibration_slope_high")
CURVE_HEADER = "model party attribute group threshold net_benefit treat_all"


class Risks(NamedTuple):
    """One model's calibration slopes and counts of flagged people, at one party or pooled.

    Attributes:
        slopes: Shaped (attribute, group, 3), with everyone last: the slope and the ends of its 95%
            interval, or NaN.
        flagged: Shaped (attribute, group, label, threshold), as `count_flagged` gives it. It is 0
            for a group with too few rows.
    """

    slopes: Array
    flagged: Array

    @classmethod
    def of(cls, paired: ModelComparison, study: Study, model: str) -> "Risks":
        """Compute both for the comparison's second model, whose name is `model`.

        The result is blank if that model gives no risks, or the label has more than two values.
        """
        units, totals = paired.moments.units[..., 1], paired.moments.totals[..., 1]
        shape, enough = units[:, 0].shape, study.rules().enough(units)
        found = cls(np.full((*shape, 3), np.nan), np.zeros((*shape, 2, len(THRESHOLDS) + 1)))
        score = study.score_of(model)
        if paired.counts is None or study.schema.classes or (score and score.tells != "risk"):
            return found
        shown = enough[:, ACCURACY] & paired.counts[:, :, :2].any(axis=(2, 3, 4))
        both_labels = shown & enough[BY_LABEL].all(axis=1)
        typical = paired.moments.typical_weights()
        if (fits := paired.slopes) is None:
            fits = slopes_by_group(paired.counts, paired.bars, both_labels, typical)
        # A person who is tested in several seeds, or has several rows, is still one person.
        # Typical weights allow for that already.
        times = ratio(totals, units)[:, ACCURACY] if typical is None else 1
        margins = Z_CONFIDENCE * fits[..., 1] * np.sqrt(times)
        found.slopes[both_labels] = (fits[..., :1] + margins[..., None] * [0, -1, 1])[both_labels]
        if paired.flagged is not None:
            found.flagged[shown] = paired.flagged[shown]
        else:  # a real site sends none
            for cell, without, within in spreads(paired.counts, paired.bars, shown):
                found.flagged[cell] = flagged_in(without), flagged_in(within)
        return found


def decision_curves(model: str, by_party: Mapping[str, Risks], study: Study) -> pd.DataFrame:
    """Make one model's rows of `decision_curves`: everyone's curves, and then each group's."""
    own, treat_all = net_benefits(np.array([each.flagged for each in by_party.values()]))
    schema, about = study.schema, {"model": model, "party": by_party}

    def frame(attributes: object, groups: object, cells: tuple) -> pd.DataFrame:
        axes = about | {"attribute": attributes, "group": groups, "threshold": THRESHOLDS}
        return long(axes, {"net_benefit": own[cells], "treat_all": treat_all[cells]}).dropna()

    names = [attribute.name for attribute in schema.attributes]
    by_group = name_groups(frame(names, range(schema.group_count), np.s_[:, :-1]), schema)
    return pd.concat([frame(POOLED, POOLED, np.s_[:, -1, 0]), by_group], ignore_index=True)
