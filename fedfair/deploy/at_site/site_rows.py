"""Reading a site's rows for a study, which may depend on the site's earlier runs."""

from fedfair.config.experiment import Experiment
from fedfair.datasets.site import site_table
from fedfair.deploy.at_site.unseen_rows import scored_new_rows
from fedfair.deploy.folders import SiteFolder
from fedfair.errors import InputError, Refusal
from fedfair.runs.folder import RunFolder
from fedfair.workflow.earlier_rows import Inherited, with_earlier_split


def rows_for(
    site: SiteFolder, name: str, experiment: Experiment, as_audited: bool = False
) -> Inherited:
    """The site's rows, as a run of this study reads them.

    An evaluation gets only the new rows. A study that starts from an earlier run keeps that run's
    split. `as_audited` selects the second part of an evaluation, which uses each seed's model.
    """
    if experiment.evaluates:
        return Inherited(scored_new_rows(site, name, experiment, as_audited))
    found, start = site_table(name, experiment), experiment.start_from
    if not (start and name in start.sites):
        return Inherited(found)
    folders = [RunFolder(site.run(run)) for run in start.runs]
    if not (kept := [each for each in folders if each.fingerprints.exists()]):
        raise Refusal(
            "it has no record of which rows the earlier models learned from. Restore its folder "
            "of that run, or train anew without --from"
        )
    try:
        return with_earlier_split(found, experiment, kept[0], at_site=True)
    except InputError as error:
        raise Refusal("it cannot tell which rows the earlier models learned from") from error
