"""Check that a site can answer a request within its privacy budget, without looking at a row."""

import numpy as np

from fedfair.aggregation.noised.costs import Costs
from fedfair.aggregation.noised.inputs import SPREAD_BINS, numeric
from fedfair.aggregation.noised.pace import MOST_STEPS
from fedfair.aggregation.noised.scores import FARTHEST, NARROWEST
from fedfair.config.privacy import LONGEST_CLIP, SHORTEST_CLIP
from fedfair.errors import Refusal
from fedfair.party.study import Study
from fedfair.protocol.messages import Body, Close, Objective, Pace, RoundRequest, Survey


def require_accountable(body: Body, study: Study, costs: Costs) -> None:
    """Refuse a request for which the budget has no share, or on which some row could fail."""
    allowed = True
    if isinstance(body, Survey):
        allowed = _is_paid_for(body, study, costs)
    elif isinstance(body, Close):
        allowed = all(job.key in body.pooled.cuts for job in costs.jobs)
    elif isinstance(body, RoundRequest):
        objectives = [
            o for task in body.tasks if task.job.federated for o in task.objectives.values()
        ]
        if any(each.reweigh or each.control_weight for each in objectives):
            raise Refusal("its budget covers no objective with `reweigh` or `control_weight`")
        allowed = not objectives or _is_the_studys(body.pooled.pace, study)
        allowed &= all(_weighs_any_row(each, study) for each in objectives)
    if not allowed:
        raise Refusal("the request is no part of the study that it approved")


def _is_paid_for(survey: Survey, study: Study, costs: Costs) -> bool:
    edges, jobs = survey.edges, [job for job, _ in survey.models]
    if survey.about == "rows" or edges is None:
        return survey.about == "rows" and edges is None and not jobs
    if survey.about == "spreads":
        shaped = edges.shape == (numeric(study).sum(), SPREAD_BINS + 1) and not jobs
    else:
        needs = costs.recalibrates if survey.about == "calibration" else costs.fits_cut
        shaped = edges.ndim == 1 and len(edges) <= 2 * FARTHEST / NARROWEST + 1
        shaped &= len(jobs) == 1 and jobs[0] in costs.jobs and needs(jobs[0])
        shaped &= survey.about != "calibration" or {*survey.pooled.prevalences} >= {
            j.seed for j in jobs
        }
    # Among edges that do not rise, the bin that a search finds depends on the row before.
    return bool(shaped and survey.about in costs.each and (np.diff(edges) >= 0).all())


def _is_the_studys(pace: Pace, study: Study) -> bool:
    privacy = study.experiment.privacy
    chosen = {
        "steps": 1 <= pace.steps <= MOST_STEPS,
        "learning_rate": pace.learning_rate > 0,
        "clip_norm": SHORTEST_CLIP <= pace.clip_norm <= LONGEST_CLIP,
    }
    return all(
        sound if getattr(privacy, key) == "auto" else getattr(pace, key) == getattr(privacy, key)
        for key, sound in chosen.items()
    )


def _weighs_any_row(objective: Objective, study: Study) -> bool:
    """Too few weights would fail only where the site has a row of a further group or label."""
    if (weights := objective.cell_weights) is None:
        return True
    attributes = [study.schema.attributes[at] for at in np.atleast_1d(objective.attribute)]
    needed = len(attributes), max(len(each.groups) for each in attributes), study.schema.logits
    return bool(np.all(np.array(weights.shape) >= needed[-weights.ndim :]))
