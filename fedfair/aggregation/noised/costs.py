"""What a study's budget is spent on. A site and the coordinator both work this out."""

from fedfair.aggregation.noised.inputs import centred, numeric
from fedfair.party.budget import cost_of
from fedfair.party.study import Study
from fedfair.protocol.jobs import Job, main_jobs

# Of the whole cost. What a study does not need goes to the rest.
SHARES = {
    "rows": 3,
    "categories": 2,
    "sizes": 4,
    "spreads": 2,
    "training": 47,
    "calibration": 4,
    "mean risk": 2,
    "scores": 2,
    "cut": 3,
    "people": 1,
    "flagged": 3,
    "flagged overall": 6,
    "recorded": 3,
    "recorded overall": 1,
    "outcomes": 8,
    "outcomes overall": 5,
    "errors": 3,
    "errors overall": 1,
}


class Costs:
    """`each` has the cost of one release of every kind that the study makes, in GDP's mu^2."""

    def __init__(self, study: Study) -> None:
        self._study, experiment = study, study.experiment
        self.whole = cost_of(experiment.privacy.epsilon, experiment.privacy.delta)
        self.jobs = [job for job in main_jobs(experiment, 0) if job.federated]
        models = {job.model for job in self.jobs}
        numbers = int(numeric(study).any())
        by_group = {
            "flagged": len(models) * (not study.schema.classes),
            "recorded": len(models) * (not study.schema.classes),
            "outcomes": len(models),
            "errors": sum(map(self.gives_risks, models)),
        }
        releases = {
            "rows": 1,
            "categories": int(centred(study).any()),
            "sizes": numbers,
            "spreads": numbers,
            "training": experiment.rounds * sum(experiment.trains(job.model) for job in self.jobs),
            **dict.fromkeys(["calibration", "mean risk"], sum(map(self.recalibrates, self.jobs))),
            **dict.fromkeys(["scores", "cut"], sum(map(self.fits_cut, self.jobs))),
            "people": len(models),
            **by_group,
            **{f"{kind} overall": count for kind, count in by_group.items()},
        }
        shares = sum(SHARES[kind] for kind, count in releases.items() if count)
        self.each = {k: self.whole * SHARES[k] / shares / n for k, n in releases.items() if n}

    def gives_risks(self, model: str) -> bool:
        score = self._study.score_of(model)
        return not self._study.schema.classes and (score is None or score.tells == "risk")

    def recalibrates(self, job: Job) -> bool:
        """Only a built-in model is known to end in a linear layer, which can take the change."""
        experiment = self._study.experiment
        built_in = experiment.trains(job.model) and not experiment.model.factory
        return built_in and job.federated and self.gives_risks(job.model)

    def fits_cut(self, job: Job) -> bool:
        score = self._study.score_of(job.model)
        decided = self._study.experiment.evaluates or (score and score.tells == "decision")
        return self._study.threshold.kind != "probability" and not decided
