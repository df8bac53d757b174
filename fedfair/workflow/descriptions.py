"""What run.json says of each of a run's models."""

from typing import Any

from fedfair.config.experiment import Experiment
from fedfair.config.scores import score_name
from fedfair.methods.method import Method
from fedfair.methods.part import Mitigation
from fedfair.protocol.jobs import Job
from fedfair.workflow.parts import Parts

READY = {
    "does": "A model that was given.",
    "costs": "None: it comes ready.",
    "discloses": "Nothing but its measurements.",
}


def described_models(parts: Parts) -> dict[str, dict[str, Any]]:
    """By model: what it does, costs and discloses, and which gaps it is aimed at."""
    experiment, described = parts.experiment, {}
    for model in experiment.variants:
        method = parts.method(Job(0, model))
        described[model] = method.describe() | {"aimed": _aimed(method, experiment)}
        if not experiment.mode.offers("single updates"):
            described[model]["discloses"] = "Only sums over all sites."
    for name in (*map(score_name, experiment.score), *experiment.scorers):
        described[name] = parts.method(Job(0, name)).describe() | READY
    return described


def _aimed(method: Method, experiment: Experiment) -> list[str]:
    """The attributes whose gaps it is set to narrow."""
    if not isinstance(settings := method.strategy.settings, Mitigation):
        return []
    own = getattr(settings, "parties", {}).values()
    named = [settings.attribute, *filter(None, (getattr(each, "attribute", None) for each in own))]
    places = {at for name in named for at in experiment.attributes(name)}
    return [experiment.data.sensitive[at] for at in sorted(places)]
