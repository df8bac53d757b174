"""A site's approvals: recording them, and checking each request against them.

A study is an experiment that also lists its sites and their keys. A site answers only for a study
whose binding settings, and whose own code, are exactly those that it approved.
"""

import json
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from msgspec import Struct

from fedfair.base.text import printable
from fedfair.config.experiment import Experiment
from fedfair.config.loading import resolve
from fedfair.config.promises import require_keepable
from fedfair.config.reading import require_no_reading
from fedfair.datasets.sources import agreed_schema, with_defaults
from fedfair.deploy.allowance import ONE_RUN, Extent, allowance_of
from fedfair.deploy.credentials import read_public_key
from fedfair.deploy.folders import FORMAT_VERSION, SiteFolder, read_json, write_json
from fedfair.errors import InputError
from fedfair.protocol.roster import fingerprint, with_sites
from fedfair.runs.manifest import without_paths
from fedfair.workflow.parts import own_code

# They change nothing that a site runs or sends.
UNBINDING: dict[str, Any] = {
    "name": True,
    "description": True,
    "card": True,
    "goal": True,
    "data": {"path": True, "parties": True, "titles": True},
    "start_from": {"path": True},
}


class Approval(Struct):
    """The contents of a study's file in a site's approved/ folder.

    No request from a coordinator writes such a file, so deleting it withdraws the approval for
    good.
    """

    format_version: int
    study: dict[str, Any]
    code: dict[str, list[str]]  # the digests of this site's own copy of each part that it names

    @property
    def experiment(self) -> Experiment:
        """The approved study's settings."""
        return Experiment.model_validate(self.study)


def terms(experiment: Experiment) -> dict[str, Any]:
    """The settings that bind a site: all but those, such as the name, that do not affect it."""
    tree = experiment.model_dump(mode="json", exclude=UNBINDING)
    tree["data"]["options"].pop("folder", None)  # a site reads its own
    return tree | {"sites": dict(sorted(experiment.sites.items()))}


def study_id(experiment: Experiment) -> str:
    """The study's fingerprint, which is a hash of the settings that bind a site.

    Defaults are left out, so that a setting which a later release adds cannot change it.
    """
    tree = Experiment.model_validate(terms(experiment)).model_dump(
        mode="json", exclude_defaults=True
    )
    return fingerprint(json.dumps(tree).encode().hex())


def read_study(source: str, overrides: Mapping[str, Any], near: Iterable[Path] = ()) -> Experiment:
    """Read a study from a file or a built-in name, in the form that a coordinator would send.

    If it lists no sites, they are taken from the .pub files in the first folder of `near` that has
    more than one.
    """
    experiment = resolve(source, {**overrides, "silos": True})
    if not experiment.sites:
        files = next(filter(lambda found: len(found) > 1, ([*f.glob("*.pub")] for f in near)), [])
        keys = {read_public_key(path)[1] or path.stem: path.read_text("utf-8") for path in files}
        experiment = with_sites(experiment, keys) if keys else experiment
    return as_sent(experiment)


def as_sent(experiment: Experiment) -> Experiment:
    """The study with the defaults that its run will have, or an error if no site could take it."""
    require_no_reading(experiment)
    named = experiment.data.parties or experiment.sites
    sites = {name: key for name, key in experiment.sites.items() if name in named}
    sites = {name: key for name, key in sites.items() if name not in experiment.left}
    if not sites:
        return experiment
    experiment = experiment.model_copy(update={"sites": sites})
    experiment = with_defaults(
        experiment, agreed_schema(experiment), len({*sites, *experiment.left})
    )
    require_keepable(experiment, list(sites))
    return Experiment.model_validate_json(without_paths(experiment).model_dump_json())


def approve(folder: SiteFolder, experiment: Experiment, extent: Extent = ONE_RUN) -> None:
    """Approve the study for new runs, replacing whatever is left of an earlier approval."""
    require_no_reading(experiment)
    study = experiment.model_dump(mode="json", exclude={"data": {"path"}})
    approval = Approval(FORMAT_VERSION, study, own_code(experiment))
    with allowance_of(folder, study_id(experiment)) as allowance:
        # A run that is under way must not use up the approval that was meant for the next.
        in_force = _is_on_file(folder, experiment) and not allowance.expired
        allowance.resumable = [*allowance.resumable, *allowance.begun] if in_force else []
        allowance.runs, allowance.until, allowance.begun = extent.runs, extent.last_day(), []
    write_json(file_of(folder, experiment), approval)
    covered = [experiment, experiment.model_copy(update={"final": False})]
    if (asked := waiting(folder)) and study_id(asked) in map(study_id, covered):
        folder.waiting.unlink()


def approve_on_joining(folder: SiteFolder, experiment: Experiment, extent: Extent) -> bool:
    """Approve a study that `join --study` names, and say whether that was a new approval.

    Repeating the same command, as after a crash, renews nothing.
    """
    with allowance_of(folder, study_id(experiment)) as allowance:
        if extent in allowance.joined_with:
            return False
    approve(folder, experiment, extent)
    with allowance_of(folder, study_id(experiment)) as allowance:
        allowance.joined_with.append(extent)
    return True


def is_approved(folder: SiteFolder, experiment: Experiment, run: str) -> bool:
    """Whether the site may answer this run. A run's first request takes one of the approval's.

    An approval of a study with a final model also covers it without, so that one can be added.
    """
    require_no_reading(experiment)
    versions = [experiment, *([with_final(experiment)] if _may_add_final(experiment) else [])]
    on_file = [study_id(each) for each in versions if _is_on_file(folder, each)]
    for may_begin, study in product((False, True), on_file):
        with allowance_of(folder, study) as allowance:
            if (may_begin or allowance.covers(run)) and allowance.claim(run):
                return True
    return False


def with_final(experiment: Experiment) -> Experiment:
    """The same study, with a final model that is trained on all rows."""
    if not (experiment.final or _may_add_final(experiment)):
        raise InputError("--final cannot be added to an audit of scores, or under a budget.")
    return experiment.model_copy(update={"final": True})


def _may_add_final(experiment: Experiment) -> bool:
    return not (experiment.final or experiment.score or experiment.mode.budget)


def standing(folder: SiteFolder, experiment: Experiment) -> str:
    """A sentence for the site's operator on what is left of the study's approval."""
    if not file_of(folder, experiment).exists():
        return f"'{printable(experiment.name)}' is not approved here."
    if not _is_on_file(folder, experiment):
        return f"The code of '{printable(experiment.name)}' has changed since it was approved."
    with allowance_of(folder, study_id(experiment)) as allowance:
        return f"The approval of '{printable(experiment.name)}' {allowance.in_words()}."


def file_of(folder: SiteFolder, experiment: Experiment) -> Path:
    """The study's approval, which an operator deletes to withdraw."""
    return folder.approved / f"{study_id(experiment)}.json"


def _is_on_file(folder: SiteFolder, experiment: Experiment) -> bool:
    """It loads none of the study's code. An edit of that code needs approving anew."""
    path = file_of(folder, experiment)
    if not path.exists() or terms((stored := _read(path)).experiment) != terms(experiment):
        return False
    return stored.code == own_code(experiment)


def approved(folder: SiteFolder) -> list[Experiment]:
    """The studies that the site has approved, the latest first."""
    paths = sorted(folder.approved.glob("*.json"), key=lambda path: -path.stat().st_mtime_ns)
    return [_read(path).experiment for path in paths]


def waiting(folder: SiteFolder) -> Experiment | None:
    """The study that the coordinator last asked for and the site has not approved, if any."""
    return _read(folder.waiting).experiment if folder.waiting.exists() else None


def keep_waiting(folder: SiteFolder, experiment: Experiment) -> bool:
    """Store an unapproved study for the operator to read, and say whether it is a new one."""
    if (before := waiting(folder)) and study_id(before) == study_id(experiment):
        return False
    write_json(folder.waiting, Approval(FORMAT_VERSION, experiment.model_dump(mode="json"), {}))
    return True


def require_listed(experiment: Experiment, name: str, own_key: str) -> None:
    """Raise `InputError` unless the study lists this site, with its own key's fingerprint."""
    if experiment.sites.get(name) != own_key:
        listed = "with another key" if name in experiment.sites else "nowhere among its sites"
        raise InputError(f"The study lists '{name}' {listed}.")


def _read(path: Path) -> Approval:
    return read_json(path, Approval, "Delete it, and approve the study again.")
