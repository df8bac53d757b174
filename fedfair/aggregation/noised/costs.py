"""How a study's privacy budget is divided. Each site and the coordinator work this out alike."""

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
    """What each noisy release of a study costs.

    Costs are in mu squared, the unit of Gaussian differential privacy, in which they add up
    exactly.

    Attributes:
        whole: The cost of the whole run.
        each: The cost of one release, for each kind that the study makes.
        jobs: The jobs whose models are shared, and so spend the budget.
    """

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
        """Whether the model's scores are probabilities, and not points, decisions or classes."""
        score = self._study.score_of(model)
        return not self._study.schema.classes and (score is None or score.tells == "risk")

    def recalibrates(self, job: Job) -> bool:
        """Whether the job's model is calibrated from noisy counts after training.

        Only a built-in model is, since only that is known to end in a linear layer, which can take
        the correction.
        """
        experiment = self._study.experiment
        built_in = experiment.trains(job.model) and not experiment.model.factory
        return built_in and job.federated and self.gives_risks(job.model)

    def fits_cut(self, job: Job) -> bool:
        """Whether the job's threshold must be found from noisy counts of its scores.

        It need not be if the threshold is a fixed risk, if an earlier run stored it, or if the
        scores are already decisions.
        """
        score = self._study.score_of(job.model)
        decided = self._study.experiment.evaluates or (score and score.tells == "decision")
        return self._study.threshold.kind != "probability" and not decided
