"""Is any group worse served by the shared model than by training alone?"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from fedfair.analyses.base import Analysis, Tested, seeds_of
from fedfair.analyses.frames import stack
from fedfair.analyses.joining.service import (
    CASES,
    FIRST,
    MEASURES,
    OF_CLASSES,
    ROWS,
    SECOND,
    UNITS,
    Service,
    SubgroupSums,
    row_values,
    rows_right,
)
from fedfair.analyses.joining.subgroups import Grouping, groupings
from fedfair.analyses.outputs import RunOutputs
from fedfair.base.arrays import Array, ratio, subset, weighed
from fedfair.data.rows import POOLED
from fedfair.metrics.intervals import Z_CONFIDENCE
from fedfair.metrics.two_sample import holm
from fedfair.party.context import PartyContext
from fedfair.party.folds import Folds, in_turn
from fedfair.protocol.jobs import ALL_ROWS, STANDALONE, Job

ERROR_RATE = 0.05  # of any false finding among a model's verdicts; half of that for "worse"
HIGHEST_CUT = 0.99  # beyond which one false alarm would outweigh everything
ABOUT = "party attribute group measure rows cases"
VERDICT = "benefit low high verdict p_value discovery"
HEADER = f"{ABOUT} standalone joined {VERDICT}"


class Served(Analysis):
    """Makes the tables `served` and `what_if_served`.

    It compares each model with the baseline on net benefit, Brier score and cases found. It does so
    for everyone, each group and each pair of groups, at each party and pooled. `what_if_served` has
    the models that were retrained without some parties.
    """

    def covers(self, job: Job) -> bool:
        return not job.alone and job.seed != ALL_ROWS

    def baseline(self, job: Job) -> str:
        """Name the model that this job's model is compared with."""
        return STANDALONE

    def compare(self, party: PartyContext, final: Mapping[Job, Tested]) -> Service | None:
        if not (own := seeds_of(party.job, final)):
            return None
        baseline, data = seeds_of(Job(0, self.baseline(party.job)), final), party.data
        first, second = (in_turn(each.said for each in side) for side in (baseline or own, own))
        folds = Folds.of(data)
        if self.schema.classes:
            values = rows_right(first, second, subset(data.weights, folds.rows))
        else:
            shared = seeds_of(Job(0, self.experiment.shared_models[0]), final)
            cuts = np.concatenate([np.full(len(e.said.margins), _risk_at_cut(e)) for e in shared])
            labels, weights = data.rows.labels[folds.rows], subset(data.weights, folds.rows)
            values = row_values(first, second, labels, cuts, weights)
        rows, values = _once_each(folds.rows, values)
        rows, values = rows[labelled := data.rows.labels[rows] >= 0], values[..., labelled]
        cases = (data.rows.labels[rows] == 1) & (not self.schema.classes)
        units = None if data.rows.units is None else data.units(rows)
        people = data.rows.groups[rows], cases, units, subset(data.weights, rows)
        found = {each.key: SubgroupSums.of(each, values, *people) for each in self._groupings}
        return Service(found, folds.among, bool(baseline))

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        frames, header = self.frames(found), HEADER + self.weighted_columns
        return {
            "served": stack((f for job, f in frames.items() if not job.without), f"model {header}"),
            "what_if_served": stack(
                (
                    f.assign(without=", ".join(job.without))
                    for job, f in frames.items()
                    if job.without
                ),
                f"model without {header}",
            ),
        }

    @property
    def weighted_columns(self) -> str:
        """The columns to append to a table's header: none, unless rows have weights."""
        return " weighted_rows weighted_cases" * self.study.rules().weighted

    def frames(self, found: RunOutputs) -> dict[Job, pd.DataFrame]:
        """Make each model's rows, pooled and for each party, under its first seed's job.

        The pooled rows cover only the parties that have a baseline, or all if none has.
        """
        frames = {}
        for job, opened in found.comparisons(self.name):
            by_party = dict(opened)
            if POOLED not in by_party:
                paired = [each for each in by_party.values() if each.paired]
                by_party[POOLED] = Service.pooled(paired or list(by_party.values()))
            frames[job] = self._frame({POOLED: by_party[POOLED]} | by_party, job)
        return frames

    def _frame(self, by_party: dict[str, Service], job: Job) -> pd.DataFrame:
        counts, totals, sums, changes = (
            np.array([self._flat(each, field) for each in by_party.values()])
            for field in ("counts", "totals", "sums", "changes")
        )
        rules = self.study.rules()
        measures = np.array(OF_CLASSES if self.schema.classes else MEASURES)
        rows, cases, units = (counts[..., [at]] for at in (ROWS, CASES, UNITS))
        weight = totals[..., [ROWS]]
        # Cases are counted, and the other measures are means.
        scale = np.where(measures == "cases_found", weight, 1)
        paired = np.array([each.paired for each in by_party.values()])[:, None, None]
        first, second = (ratio(sums[..., at] * scale, weight) for at in (FIRST, SECOND))
        change, error = (np.where(paired, changes[..., at] * scale, np.nan) for at in (0, 1))
        benefit = np.where(measures == "brier", -change, change)
        values = {
            "rows": np.where(rows > 0, rows, np.nan),
            "cases": np.where((rows > 0) & (not self.schema.classes), cases, np.nan),
            "standalone": np.where(paired, first, np.nan),
            "joined": second,
            "benefit": benefit,
            "low": benefit - Z_CONFIDENCE * error,
            "high": benefit + Z_CONFIDENCE * error,
            "p_value": 2 * ndtr(-np.abs(benefit) / np.maximum(error, 1e-12)),
        }
        for name, at in (("rows", ROWS), ("cases", CASES)) if rules.weighted else ():
            values[f"weighted_{name}"] = np.where(values[name] >= 0, totals[..., [at]], np.nan)
        fewest = np.minimum(units, rows - cases) if rules.censored else units
        # A site that sends no count has applied the floor itself.
        known = np.where(rows > 0, fewest >= rules.min_rows, np.isfinite(benefit))
        known = known & ((measures != "brier") | self._are_risks(job))
        party, subgroup, measure = kept = np.broadcast_to(known, benefit.shape).nonzero()
        names = np.array([(e.name, g) for e in self._groupings for g in e.groups], object)
        frame = pd.DataFrame(
            {
                "model": job.model,
                "party": np.array([*by_party], object)[party],
                "attribute": names[subgroup, 0],
                "group": names[subgroup, 1],
                "measure": measures[measure],
            }
            | {name: np.broadcast_to(each, benefit.shape)[kept] for name, each in values.items()}
        )
        return _with_verdicts(frame)

    def _flat(self, service: Service, field: str) -> Array:
        """Join one field of every grouping into one array, whose first axis is the subgroup."""
        arrays = ((getattr(service.groupings[e.key], field), e) for e in self._groupings)
        return np.concatenate(
            [a.reshape(len(e.groups), *a.shape[len(e.shape) :]) for a, e in arrays]
        )

    def _are_risks(self, job: Job) -> bool:
        scores = map(self.study.score_of, (job.model, self.baseline(job)))
        return all(score.tells == "risk" for score in scores if score)

    @cached_property
    def _groupings(self) -> list[Grouping]:
        return list(groupings(self.schema))


def _with_verdicts(frame: pd.DataFrame) -> pd.DataFrame:
    """Add each row's `verdict`, and `discovery`: whether it survives Holm's correction.

    One correction covers all of a model's rows, except those of cases found, which are not tested.
    The error rate is shared equally among three kinds of row: pooled ones, whole parties, and
    subgroups at a party. Otherwise the many small subgroups would use up nearly all of it.
    """
    cases = [frame["benefit"].isna(), frame["low"] > 0, frame["high"] < 0]
    tested = frame[(frame["measure"] != "cases_found") & frame["p_value"].notna()]
    kinds = np.select([tested["party"] == POOLED, tested["attribute"] == POOLED], [0, 1], 2)
    stands = holm(tested["p_value"].to_numpy(), 1 / np.bincount(kinds)[kinds], ERROR_RATE)
    return frame.assign(
        verdict=np.select(cases, ["not estimable", "better", "worse"], "unclear"),
        discovery=pd.Series(stands, tested.index, "boolean"),
    )


def _risk_at_cut(shared: Tested) -> float:
    """Return the threshold as a probability, whose odds are the cost of a false alarm.

    A model that gives only points or decisions has no risk at its threshold. The run's threshold is
    then used if it is a probability, and otherwise the party's rate of the outcome.
    """
    model, said, party = shared.model, shared.said, shared.party
    if model.tells == "risk" and len(said.margins):
        risk = expit(np.median(said.log_odds - said.margins) if model.decided else model.cut)
    elif party.study.threshold.kind == "probability":
        risk = party.study.threshold.value
    else:
        labels, weights = party.data.rows.labels, party.data.weights
        risk = weighed(labels == 1, weights).sum() / (weighed(labels >= 0, weights).sum() or 1)
    return min(float(risk), HIGHEST_CUT)


def _once_each(rows: Array, values: Array) -> tuple[Array, Array]:
    """Merge the values of a row that several seeds test into their mean, so that it counts once."""
    distinct, places, times = np.unique(rows, return_inverse=True, return_counts=True)
    if len(distinct) == len(rows):
        return rows, values
    sums = [np.bincount(places, each) for each in values.reshape(-1, len(rows))]
    return distinct, np.reshape(sums, (*values.shape[:-1], -1)) / times
