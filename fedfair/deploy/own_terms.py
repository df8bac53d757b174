"""What a site lays over any study: its file, its floor, its cap, and whether its verdict leaves."""

from fedfair.config.experiment import Experiment
from fedfair.data.federation import Federation
from fedfair.datasets.site import site_table
from fedfair.deploy.folders import SiteSettings
from fedfair.errors import InputError, Refusal
from fedfair.protocol.promises import require_keepable


def on_own_terms(study: Experiment, settings: SiteSettings) -> Experiment:
    privacy, tree = study.privacy, study.model_dump()
    if settings.cap and not privacy.epsilon:
        raise Refusal("it has a cap on epsilon, so the study must set privacy.epsilon")
    if settings.keep_verdict and not privacy.secure:
        raise Refusal("it keeps its verdicts, which needs secure aggregation")
    if privacy.secure and not privacy.epsilon and settings.floor > study.groups.min_rows:
        raise Refusal(
            f"its floor is {settings.floor}, so the sums need groups.min_rows={settings.floor}"
        )
    missing = {*study.data.missing, *settings.reading.get("missing", ())}
    tree["data"] |= settings.reading | {"path": settings.data, "missing": sorted(missing)}
    if study.data.source == "images":
        tree["data"]["options"]["folder"] = settings.images
    tree["groups"]["min_rows"] = max(study.groups.min_rows, settings.floor)
    tree["privacy"]["keep_verdict"] = [settings.name] * (
        settings.keep_verdict or settings.name in privacy.keep_verdict
    )
    experiment = Experiment.model_validate(tree | {"silos": True})
    try:  # the coordinator checks this too, but is not trusted to
        require_keepable(experiment, [settings.name])
    except InputError as error:
        raise Refusal(str(error).removesuffix(".")) from error
    return experiment


def tried(study: Experiment, settings: SiteSettings) -> tuple[Experiment, Federation]:
    """Beforehand, for the site's operator, who may see the cause of a refusal."""
    try:
        return (experiment := on_own_terms(study, settings)), site_table(settings.name, experiment)
    except Refusal as error:
        cause = error.__cause__ or ""
        raise InputError(
            f"This site cannot take part in '{study.name}': {error}. {cause}"
        ) from error
