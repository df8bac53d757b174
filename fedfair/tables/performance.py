"""How each model does at each party: metrics, benefits, group rates and score distributions."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np
import pandas as pd

from fedfair.arrays import ratio
from fedfair.data.rows import POOLED
from fedfair.jobs import STANDALONE
from fedfair.metrics import (
    ACCURACY,
    FALSE_POSITIVE,
    GAPS,
    RATES,
    SCORE_BINS,
    SELECTION,
    TRUE_POSITIVE,
    Tally,
    balanced_accuracy,
    estimable,
)
from fedfair.stats.gaps import noise_floors
from fedfair.tables.evidence import Evidence
from fedfair.tables.frames import columns, long, name_groups, stack
from fedfair.wire import Assessment, Score

MIN_COVERED = 0.8
FLOORS = [f"{gap}_floor" for gap in GAPS]


def pooled_cells(totals: np.ndarray, rows: np.ndarray, evidence: Evidence) -> np.ndarray:
    """The pool is held to a party's floors, and needs most of a group's rows for a rate.

    Parties withhold small counts by label, and those that remain are a skewed few when
    parties are small.
    """
    floors = evidence.experiment.groups
    cells = estimable(totals, rows, floors.min_rows, floors.min_share)
    cells[..., :ACCURACY, :] &= not evidence.schema.classes
    by_label = np.s_[..., TRUE_POSITIVE : FALSE_POSITIVE + 1, :]
    covered = totals[by_label].sum(axis=-2) >= MIN_COVERED * totals[..., ACCURACY, :]
    cells[by_label] &= covered[..., None, :]
    if evidence.experiment.silos:  # a site withholds a group's accuracy along with its labels
        covered = totals[..., ACCURACY, :] >= MIN_COVERED * totals[..., SELECTION, :]
        cells[..., TRUE_POSITIVE:, :] &= covered[..., None, :]
    return cells


def pool(scores: Sequence[Score], evidence: Evidence) -> tuple[Score, Tally]:
    """The pooled score, and the cells that its gaps rest on."""
    overall = reduce(add, (score.overall for score in scores))
    groups = reduce(add, (score.groups for score in scores))
    kept = groups.keep(pooled_cells(groups.totals, overall.totals[SELECTION], evidence))
    return Score(overall, groups, kept.gaps()), kept


def _pooled_assessment(parties: Sequence[Assessment], evidence: Evidence) -> Assessment:
    score, kept = pool([each.score for each in parties], evidence)
    classes = reduce(add, (each.classes for each in parties))
    return Assessment(score, noise_floors(kept), classes, balanced_accuracy(classes))


def why_missing(gap: str, evidence: Evidence) -> str:
    if evidence.schema.classes and gap != "accuracy_gap":
        return "a label with more than two values has no favourable outcome"
    floors = evidence.experiment.groups
    rows = f"{floors.min_rows} or more {{}}" if floors.min_rows > 1 else "{}"
    kind = {
        "dp_gap": "test rows",
        "eo_gap": "test rows of each label",
        "accuracy_gap": "labelled test rows",
        "opportunity_gap": "test rows with the favourable label",
    }[gap]
    share = f" and over {floors.min_share:.3g} of all test rows" if floors.min_share else ""
    return f"fewer than two groups have {rows.format(kind)}{share}"


def metrics(evidence: Evidence) -> pd.DataFrame:
    frames = []
    for model, records in evidence.by_model().items():
        for seed, record in enumerate(records):
            pooled = _pooled_assessment(list(record.assessments.values()), evidence)
            everyone = {**record.assessments, POOLED: pooled}
            overall = [assessment.score.overall for assessment in everyone.values()]
            by_party = {
                "rows": [int(tally.totals[SELECTION, 0]) or np.nan for tally in overall],
                "accuracy": [tally.rates()[ACCURACY, 0] for tally in overall],
                "balanced_accuracy": [each.balanced_accuracy for each in everyone.values()],
            }
            values = {k: np.repeat(v, len(evidence.attributes)) for k, v in by_party.items()}
            values |= columns(GAPS, np.array([a.score.gaps for a in everyone.values()]))
            values |= columns(FLOORS, np.array([a.noise_floors for a in everyone.values()]))
            axes = {"seed": seed, "model": model, "party": everyone}
            frames.append(long({**axes, "attribute": evidence.attributes}, values))
    table = pd.concat(frames, ignore_index=True)
    reasons = [
        table[gap].isna().map({True: f"{gap}: {why_missing(gap, evidence)}"}) for gap in GAPS
    ]
    notes = ["; ".join(r for r in row if isinstance(r, str)) for row in zip(*reasons, strict=True)]
    return table.assign(note=notes)


def benefits(metrics: pd.DataFrame) -> pd.DataFrame:
    """Against training alone. Positive is good: more accuracy, or less gap."""
    keys, measures = ["seed", "party", "attribute"], ["accuracy", *GAPS]
    alone = metrics[metrics["model"] == STANDALONE][keys + measures]
    both = metrics[metrics["model"] != STANDALONE].merge(alone, on=keys, suffixes=("", "_alone"))
    gains = {gap: both[f"{gap}_alone"] - both[gap] for gap in GAPS}
    accuracy = both["accuracy"] - both["accuracy_alone"]
    return both[["seed", "model", "party", "attribute"]].assign(accuracy=accuracy, **gains)


def groups(evidence: Evidence) -> pd.DataFrame:
    """Each group's own rates, over the test rows of all seeds."""
    frames = []
    for model, by_party in evidence.by_model_and_party():
        tallies = {p: reduce(add, (a.score.groups for a in each)) for p, each in by_party.items()}
        tallies[POOLED] = reduce(add, tallies.values())
        both = Tally(
            *(np.array([getattr(t, k) for t in tallies.values()]) for k in ("hits", "totals"))
        )
        values = {"rows": both.totals[:, :, SELECTION].astype(int)}
        values |= columns(RATES, both.rates().swapaxes(-1, -2))
        frames.append(long({"model": model, "party": tallies, **evidence.group_axes}, values))
    table = name_groups(pd.concat(frames), evidence.schema)
    if evidence.schema.classes:
        table[list(RATES[:ACCURACY])] = np.nan
    return table[table["rows"] > 0].reset_index(drop=True)


def make_up(evidence: Evidence) -> pd.DataFrame:
    """Each party's groups, over all its rows."""
    totals = np.array([party.make_up for party in evidence.parties.values()])
    rows, favourable = totals[:, :, SELECTION], totals[:, :, TRUE_POSITIVE]
    labelled = favourable + totals[:, :, TRUE_POSITIVE + 1]
    values = {
        "rows": rows.astype(int),
        "share": ratio(rows, rows.sum(axis=-1, keepdims=True)),
        "favourable_rate": ratio(favourable, labelled * (not evidence.schema.classes)),
    }
    frame = long({"party": evidence.parties, **evidence.group_axes}, values)
    return name_groups(frame[frame["rows"] > 0], evidence.schema)


def classes(evidence: Evidence) -> pd.DataFrame:
    """Each party's rows of each class, where the label has more than two."""
    names = evidence.schema.classes
    rows = np.array([party.class_rows[: len(names)] for party in evidence.parties.values()])
    return long({"party": evidence.parties, "class": names}, {"rows": rows})


def scores(evidence: Evidence) -> pd.DataFrame:
    """Test rows by predicted probability, which is all that ROC, PR and calibration need."""
    frames = []
    centres = (np.arange(SCORE_BINS) + 0.5) / SCORE_BINS
    for model, by_party in evidence.by_model_and_party():
        if not evidence.experiment.explain.enabled or evidence.schema.classes:
            break
        counts = np.array([[a.histogram for a in each] for each in by_party.values()]).sum(axis=1)
        counts = np.concatenate([counts, counts.sum(axis=0, keepdims=True)])
        axes = {"model": model, "party": [*by_party, POOLED], **evidence.group_axes}
        values = columns(["unfavourable", "favourable"], counts.swapaxes(-1, -2))
        frame = long({**axes, "score": centres}, values)
        frames.append(name_groups(frame[counts.any(axis=-2).ravel()], evidence.schema))
    return stack(frames, "model party attribute group score unfavourable favourable")
