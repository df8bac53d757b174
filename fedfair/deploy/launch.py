"""Run an audit on the federation's sites, and start it again if the SuperLink loses it."""

import time
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from fedfair.config.loading import resolve
from fedfair.config.unused import require_used
from fedfair.datasets.sources import federation_of
from fedfair.deploy.consent import as_sent, study_id
from fedfair.deploy.control import Control, UnreachableError
from fedfair.deploy.daemon import require_flower
from fedfair.deploy.draft import as_yaml
from fedfair.deploy.folders import FederationFolder
from fedfair.engines.runtime import write_app
from fedfair.errors import RunError
from fedfair.protocol.roster import with_sites
from fedfair.runs.journal import Done, Entry, Failure, Journal, Notice, Progress
from fedfair.runs.manifest import without_paths
from fedfair.runs.plan import Plan
from fedfair.runs.result import Result
from fedfair.workflow.prepare import examine, prepare
from fedfair.workflow.progress import showing_progress

POLL_SECONDS = 0.2
START_SECONDS = 60  # for the SuperLink to answer, and then for its ServerApp to begin
MOST_FRUITLESS = 3  # starts in a row that get no further


def study_text(folder: FederationFolder, source: str, overrides: Mapping[str, Any]) -> str:
    """It is checked as a run would be, so that no site approves what cannot start."""
    folder.settings()
    deployment = folder.deployment()
    experiment = with_sites(resolve(source, {**overrides, "silos": True}), deployment.keys)
    examine(experiment, federation_of, deployment)
    if experiment.score:  # one that has none yet may be given it by `run`
        require_used(experiment, overrides)
    given = experiment.model_fields_set - {"silos"}
    tree = without_paths(experiment).model_dump(mode="json", include=given, exclude_unset=True)
    tree["data"] = {key: each for key, each in tree["data"].items() if key != "path" and each != {}}
    return f"# The study's fingerprint is {study_id(as_sent(experiment))}\n{as_yaml(tree)}"


def run(
    folder: FederationFolder,
    experiment: str,
    overrides: Mapping[str, Any],
    out: Path | None,
    wait: float,
) -> Result:
    require_flower()
    control, resolved = Control(folder), resolve(experiment, {**overrides, "silos": True})
    require_used(resolved, overrides)
    with (
        prepare(resolved, out, deployment=folder.deployment(wait)) as plan,
        showing_progress(plan, True),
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
    raise RunError(f"The run keeps stopping. See {folder.path / 'superlink.log'}.")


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
