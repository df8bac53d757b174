"""Run an audit on the federation's sites, and start it again if the SuperLink loses it."""

import time
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from fedfair.config.experiment import Experiment
from fedfair.config.loading import resolve
from fedfair.config.unused import require_used
from fedfair.datasets.sources import federation_of
from fedfair.deploy.consent import as_sent, study_id
from fedfair.deploy.control import Control, UnreachableError
from fedfair.deploy.daemon import require_flower
from fedfair.deploy.draft import as_yaml
from fedfair.deploy.evaluation import evaluation_study, has_second_part
from fedfair.deploy.folders import FederationFolder
from fedfair.engines.runtime import write_app
from fedfair.errors import RunError
from fedfair.protocol.roster import with_sites
from fedfair.runs.finished import FinishedRun
from fedfair.runs.folder import AS_AUDITED
from fedfair.runs.in_use import InUse
from fedfair.runs.journal import Done, Entry, Failure, Journal, Notice, Progress
from fedfair.runs.manifest import without_paths
from fedfair.runs.plan import Deployment, Plan
from fedfair.workflow.later_study import earlier_run, same_settings, starting_point, with_start
from fedfair.workflow.model_use.stored_scores import digests
from fedfair.workflow.prepare import examine, prepare
from fedfair.workflow.progress import showing_progress
from fedfair.workflow.result import Result

POLL_SECONDS = 0.2
START_SECONDS = 60  # for the SuperLink to answer, and then for its ServerApp to begin
MOST_FRUITLESS = 3  # starts in a row that get no further


def study_text(folder: FederationFolder, source: str | None, overrides: Mapping[str, Any]) -> str:
    """The YAML that `fedfair deploy study` prints: an experiment with its sites' keys.

    It is checked as a run would be, so that no site approves a study that cannot start. With no
    `source`, it has the settings of the run that it starts from.
    """
    folder.settings()
    deployment = folder.deployment()
    draft = source or _next_study(
        earlier_run(Experiment(start_from=overrides["start_from.path"])), deployment
    )
    experiment = with_start(resolve(draft, {**overrides, "silos": True}))
    experiment = with_sites(experiment, deployment.keys)
    federation, parts, _ = examine(experiment, federation_of, deployment)
    starting_point(parts.experiment, federation.schema)
    if experiment.score:  # one that has none yet may be given it by `run`
        require_used(experiment, overrides)
    given = experiment.model_fields_set - {"silos"}
    shared = without_paths(experiment).model_copy(update={"start_from": experiment.start_from})
    tree = shared.model_dump(mode="json", include=given, exclude_unset=True)
    tree["data"] = {key: each for key, each in tree["data"].items() if key != "path" and each != {}}
    tree = {key: each for key, each in tree.items() if each is not None}
    return f"# The study's fingerprint is {study_id(as_sent(experiment))}\n{as_yaml(tree)}"


def _next_study(earlier: FinishedRun, deployment: Deployment) -> Experiment:
    """For all the sites that are admitted, but for any that left the earlier runs."""
    left = {name for stage in earlier.manifest.get("took_part", ()) for name in stage["left"]}
    keys = {name: key for name, key in deployment.keys.items() if name not in left}
    return with_sites(same_settings(earlier), keys)


def run(
    folder: FederationFolder,
    experiment: str,
    overrides: Mapping[str, Any],
    out: Path | None,
    wait: float,
) -> Result:
    """Run a study at the sites, resuming from whatever the folder `out` already holds."""
    resolved = resolve(experiment, {**overrides, "silos": True})
    require_used(resolved, overrides)
    return _at_sites(folder, resolved, out, folder.deployment(wait))


def evaluate(
    folder: FederationFolder,
    model: InUse,
    overrides: Mapping[str, Any],
    all_new: bool,
    out: Path | None,
    wait: float,
) -> Result:
    """Have the sites audit a run's models on the rows that those did not learn from."""
    study, evaluated = evaluation_study(model, overrides, all_new), model.result
    result = _at_sites(folder, study, out, folder.deployment(wait))
    parts = {False: result}
    if has_second_part(evaluated, study):  # the same run to the sites, and so one approval
        again = replace(folder.deployment(wait), run=result.manifest["run_id"], as_audited=True)
        parts[True] = _at_sites(folder, study, result.path / AS_AUDITED, again)
    for as_audited, part in parts.items():
        models = digests(evaluated, study.score, as_audited)
        part.folder.write_manifest(part.manifest | {"evaluated": models})
    return Result(result.path)


def _at_sites(
    folder: FederationFolder, experiment: Experiment, out: Path | None, deployment: Deployment
) -> Result:
    require_flower()
    folder.settings()
    control, leads = Control(folder), not deployment.as_audited
    with (
        prepare(experiment, out, report=leads, deployment=deployment) as plan,
        showing_progress(plan, leads),
    ):
        app, journal, fruitless = Path(plan.scratch, "fedfair"), plan.journal, 0
        write_app(app, plan.path)
        while fruitless < MOST_FRUITLESS:
            _submit(control, app, journal)
            entries = _follow(plan, journal)
            for failure in (entry for entry in entries if isinstance(entry, Failure)):
                raise failure.error()
            if Done() in entries:
                return Result(plan.out)
            rounds = {str(entry) for entry in entries if isinstance(entry, Progress)}
            fruitless = 0 if len(rounds) > 1 else fruitless + 1
            journal.post(Notice("The SuperLink lost the run. Resuming from its checkpoint."))
    raise RunError(f"The run keeps stopping. See {folder.log}.")


def _submit(control: Control, app: Path, journal: Journal) -> None:
    deadline = time.monotonic() + START_SECONDS
    for attempt in count():
        try:
            control.start(app)
            return
        except UnreachableError:
            if time.monotonic() > deadline:
                raise RunError(
                    "The SuperLink does not answer. Start it with `fedfair deploy serve`, and "
                    "repeat this command."
                ) from None
            if not attempt:
                journal.post(Notice("Waiting for the SuperLink of `fedfair deploy serve`."))
            time.sleep(1)


def _follow(plan: Plan, journal: Journal) -> list[Entry]:
    """All that one ServerApp posts in its life."""
    entries: list[Entry] = []
    deadline = time.monotonic() + START_SECONDS
    while plan.alive("server") or (
        all(isinstance(entry, Notice) for entry in entries) and time.monotonic() < deadline
    ):
        time.sleep(POLL_SECONDS)
        entries += journal.news()
    return entries + journal.news()
