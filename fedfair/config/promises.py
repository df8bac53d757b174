"""The settings under which a study could not keep its promise of sums, or of a budget."""

from fedfair.config.experiment import Experiment
from fedfair.config.privacy import FEWEST_SITES, PLAIN
from fedfair.errors import InputError

FEWER = "a sum over fewer sites would, by subtraction, show the others' parts"
FLAGGED = ["flagged"]  # in place of party names, in a what-if


def require_keepable(experiment: Experiment, parties: list[str]) -> None:
    """Refuse settings that would break the promise of secure aggregation or of a privacy budget.

    Raises:
        InputError: It names the setting, and says what to do.
    """
    privacy, trainings, data = experiment.privacy, experiment.trainings, experiment.data
    sites = max(len(parties), len(experiment.sites))
    for name in {*privacy.keep_verdict} - {*parties, *experiment.sites}:
        raise InputError(f"privacy.keep_verdict: there is no site '{name}'.")
    if privacy.keep_verdict and not privacy.secure:
        raise InputError("A site can keep its verdict only under privacy.aggregation=secure.")
    if experiment.left and not experiment.silos:
        raise InputError("left is for real sites, or silos=true. Choose parties with data.parties.")
    staying = sites - len(experiment.without)
    unsummable = {
        f"{sites} sites: each could work out the other's part": sites < FEWEST_SITES,
        f"--influence {experiment.influence}: it needs each site's update, though --influence "
        "sources does not": experiment.pairwise,
        f"--without each: {FEWER}": experiment.without == ["each"],
        f"--without, which must leave {FEWEST_SITES} sites to train": (
            experiment.without and staying < FEWEST_SITES
        ),
        f"training.parties_per_round: {FEWER}": any(
            (each.parties_per_round or sites) < sites for each in trainings
        ),
        f"data.unlabelled: {FEWER}": data.unlabelled,
    }
    for what in (what for what, asked in unsummable.items() if asked and privacy.secure):
        raise InputError(f"Secure aggregation cannot serve {what}. {PLAIN}")
    unaccounted = {
        f"--influence {experiment.influence}": experiment.influence != "off",
        "--without": experiment.without,
        "--leave": experiment.left,
        "--from": experiment.start_from,
        "--weight, by which one row could count for any number": data.weight,
        "--time, by which each row's weight rests on the others": data.time,
        "a sweep": experiment.sweep,
        "analyses or scorers of your own": experiment.analyses or experiment.scorers,
        "data.unlabelled": data.unlabelled,
        "data.unit with split.by": data.unit and experiment.split.by and not experiment.score,
        "data.scaling=per-party": data.scaling == "per-party",
        "training.class_weights=balanced": any(t.class_weights != "equal" for t in trainings),
        "training.keep or patience": any(each.chooses_round for each in trainings),
        "Adam, momentum or weight decay": any(
            t.weight_decay or not t.is_plain_sgd for t in trainings
        ),
    }
    for what in (what for what, asked in unaccounted.items() if asked and privacy.epsilon):
        raise InputError(f"privacy.epsilon cannot account for {what}. Leave one of them out.")
