"""Check all that can be checked, claim the run folder, and deal the rows to simulated parties."""

import hashlib
import json
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa

from fedfair.base.registry import find
from fedfair.base.text import listed, suggest
from fedfair.config.experiment import Experiment, ModelSettings
from fedfair.config.promises import FLAGGED, require_keepable
from fedfair.config.reading import require_no_reading
from fedfair.data.federation import Federation
from fedfair.data.schema import Column, Schema
from fedfair.data.unscaled import with_ids_unscaled
from fedfair.datasets.sources import AT_SITES, agreed_federation, federation_of, with_defaults
from fedfair.errors import InputError, RunError
from fedfair.methods.method import Method
from fedfair.models.backends.device import Device, choose_device
from fedfair.party.study import Study
from fedfair.protocol.capabilities import require
from fedfair.protocol.jobs import Job
from fedfair.protocol.roster import with_sites
from fedfair.runs.fingerprint_file import KEY_VARIABLE, save_fingerprints
from fedfair.runs.folder import RunFolder
from fedfair.runs.journal import Notice
from fedfair.runs.manifest import Manifest, code_of, describe
from fedfair.runs.migration import upgrade_run
from fedfair.runs.plan import Deployment, Plan
from fedfair.workflow.conditions import require_one_run
from fedfair.workflow.costs import exact_influence_cost, is_large
from fedfair.workflow.descriptions import described_models
from fedfair.workflow.earlier_defaults import earlier_defaults, with_earlier
from fedfair.workflow.earlier_rows import Inherited, with_earlier_split
from fedfair.workflow.later_study import earlier_run, starting_point, took_part, with_start
from fedfair.workflow.leaving import rounds_before_leaving, without_leavers
from fedfair.workflow.own_losses import try_own_losses
from fedfair.workflow.parts import Parts, fingerprints
from fedfair.workflow.unfollowed import with_unfollowed_named

Reader = Callable[[Experiment], Federation]
Reported = bool | Literal["later"]
Examined = tuple[Federation, Parts, Manifest]
# Sources of which a later table may have some of the same rows. The rest are fixed benchmarks.
GROWING = (*AT_SITES, "arrays")
CARRIED = (
    "recipes",
    "what_ifs",
    "run_id",
    "defaults",
    "seeds",
)  # of run.json, from one command to the next


@contextmanager
def prepare(
    experiment: Experiment,
    out: str | Path | None,
    read: Reader = federation_of,
    workers: int | None = None,
    report: Reported = True,
    deployment: Deployment | None = None,
    followed: bool = False,
    place: Callable[[ModelSettings, Schema], Device] = choose_device,
    in_memory: bool = False,
) -> Iterator[Plan]:
    """Check the experiment, lock its run folder for the block, and yield the plan to run.

    Args:
        experiment: The settings of one run, which is not a grid.
        out: The run folder. By default it is the first under `runs/` that suits.
        read: Reads the experiment's rows.
        workers: How many processes may share the work. By default, one for each core, but at
            most two for each GPU that is used.
        report: Whether the run is to write a report. One that is there already is renewed. With
            "later", both are left to the caller.
        deployment: The real sites, if this is not a simulation.
        followed: Whether a callback wants every round's losses.
        place: Chooses the device that simulated parties train on.
        in_memory: Keep the rows in this process, and write none of them to disk.
    """
    require_one_run(experiment)
    experiment, code = with_start(experiment), fingerprints(experiment)
    if deployment:
        experiment = with_sites(experiment, deployment.keys)
    folder, inherited, (federation, parts, manifest) = _placed(
        experiment, out, lambda each: examine(each, read, deployment, code)
    )
    experiment, what_ifs = parts.experiment, manifest["what_ifs"]
    device = (
        Device() if deployment or experiment.score else place(experiment.model, federation.schema)
    )
    try_own_losses(parts, device.name)
    start, rows = starting_point(experiment, federation.schema), Inherited(federation)
    if start and not deployment:  # where each site does this with its own
        rows = with_earlier_split(federation, experiment, earlier_run(experiment).folder, False)
        federation, manifest["notes"] = rows.federation, rows.federation.notes

    with folder.claim(manifest), ExitStack() as stack:
        current, set_aside = folder.path / "run.json", _set_aside(folder, manifest, code)
        if set_aside.exists() and not current.exists():
            set_aside.rename(current)
        stored = _take_over(folder, manifest)
        leavers = rounds_before_leaving(folder, experiment, stored)
        if stages := took_part(experiment, list(federation.parties), leavers):
            manifest["took_part"] = stages
        manifest["what_ifs"] += [each for each in what_ifs if each not in manifest["what_ifs"]]
        if deployment:
            manifest["what_ifs"] = what_ifs  # sites answer for no earlier study's
            name = re.sub(r"[^a-z0-9]+", "-", experiment.name.lower())[:40]
            run_id = deployment.run or f"{name}-{secrets.token_hex(4)}"
            deployment.run = manifest.setdefault("run_id", run_id)
        # Until this command publishes, the folder goes on describing the tables that it has.
        kept = {key: manifest[key] for key in (*CARRIED, "format_version") if key in manifest}
        folder.write_manifest(stored | kept if stored.get("tables") else manifest)
        folder.clear_leftovers()
        folder.scratch.mkdir()
        try:
            plan = Plan(
                json.dumps(manifest),
                federation.schema,
                list(federation.parties),
                code,
                workers or device.workers,
                report != "later" and folder.needs_report(report),
                str(folder.path),
                tempfile.mkdtemp(dir=folder.scratch),  # which only this user can read
                str(Path.cwd()),
                deployment,
                is_large(experiment, federation),
                followed,
                device.name,
                bool(stored) and stored.get("budget_version") != manifest.get("budget_version"),
                start,
            )
            stack.callback(plan.unstage)
            plan.stage(federation.parties, in_memory)
            if not (experiment.score or in_memory) and experiment.data.source in GROWING:
                _keep_fingerprints(plan, rows)
            if device.said:
                plan.journal.post(Notice(device.said))
            if cost := exact_influence_cost(parts.study, federation, plan.workers):
                plan.journal.post(Notice(cost))
            if inherited:
                said = listed(f"{key}={value}" for key, value in inherited.items())
                plan.journal.post(
                    Notice(f"This run keeps the defaults that it began with: {said}.")
                )
            if left := [
                name for name in stored.get("strategies", ()) if name not in manifest["strategies"]
            ]:
                said = "The tables will leave out {}. Its jobs stay, for when it is named again."
                plan.journal.post(Notice(said.format(listed(left))))
            del federation, parts, rows
            pa.default_memory_pool().release_unused()  # workers can use what reading took
            with plan.lock("launcher"):
                yield plan
        except (InputError, RunError):
            if deployment and not (folder.path / "checkpoints").exists():
                # The pre-flight failed, so the folder is free for a corrected experiment.
                current.replace(set_aside)
            raise
        finally:
            shutil.rmtree(folder.scratch, ignore_errors=True)


def _keep_fingerprints(plan: Plan, rows: Inherited) -> None:
    """The audit itself needs none, so a key that cannot be read or written does not stop it."""
    if plan.experiment.left and plan.folder.fingerprints.exists():  # with the leavers' rows too
        return
    try:
        save_fingerprints(plan.folder, rows.federation, plan.experiment.data, False, rows.lacking)
    except (OSError, InputError) as error:
        said = f"No fingerprints were kept, by which `evaluate` would know this run's rows: {error}"
        plan.journal.post(Notice(f"{said} {KEY_VARIABLE} names another folder for their key."))


def _set_aside(folder: RunFolder, manifest: Manifest, code: dict[str, list[str]]) -> Path:
    """Where run.json waits after a failed pre-flight, for the same study to be tried again.

    That keeps the run's id, on which the sites that did answer have spent their approval.
    """
    study = json.dumps([manifest["config"], code], sort_keys=True)
    return folder.path / f".run.json.{hashlib.sha256(study.encode()).hexdigest()[:16]}"


def examine(
    experiment: Experiment,
    read: Reader,
    deployment: Deployment | None = None,
    code: dict[str, list[str]] | None = None,
) -> Examined:
    """Read the rows and check each part, writing nothing."""
    if deployment:
        require_no_reading(experiment)
    code = fingerprints(experiment) if code is None else code
    sites = [*experiment.sites, *experiment.left]
    federation = agreed_federation(experiment, sites) if deployment else read(experiment)
    count = len({*sites} if experiment.sites else federation.parties)
    experiment = with_defaults(experiment, federation.schema, count)
    require_keepable(experiment, list(without_leavers(federation, experiment).parties))
    _require_something_to_cut(experiment, federation.schema)
    federation = with_unfollowed_named(federation, experiment)
    parts = Parts(Study(experiment, federation.schema))
    if not experiment.score:
        # A network that cannot be built is refused here.
        if vocabulary := getattr(parts.study.backend, "vocabulary", 0):
            federation = with_ids_unscaled(federation, experiment.data, vocabulary)
            parts = Parts(Study(experiment, federation.schema))
    elif experiment.pairwise:
        raise InputError("Influence needs training, and an audit of scores trains nothing.")
    staying = without_leavers(federation, experiment)
    manifest = checked_manifest(parts, staying, code)
    if experiment.left:  # it is still the run of all those rows
        manifest["data_fingerprint"] = federation.fingerprint()
    return staying, parts, manifest


def _require_something_to_cut(experiment: Experiment, schema: Schema) -> None:
    if experiment.threshold in ("prevalence", "0.5"):
        return
    if schema.classes:
        raise InputError(
            "threshold: of more than two classes the likeliest is predicted, with no threshold."
        )
    if all(column.tells == "decision" for column in schema.columns):
        raise InputError("threshold: every score holds decisions, so none can take a threshold.")


def _what_ifs(experiment: Experiment, federation: Federation) -> list[list[str]]:
    """Each is the parties to leave out together."""
    without = experiment.without
    trainers = [party for party, rows in federation.parties.items() if rows.labelled]
    if without == FLAGGED:
        if experiment.influence == "off":
            raise InputError("--without flagged needs the source test, and influence is off.")
        if federation.schema.classes:
            raise InputError(
                "--without flagged needs the source test, and so a label of two values."
            )
        return [FLAGGED]
    what_ifs = [sorted(without)] * bool(without)
    if without == ["each"] and "each" not in federation.parties:
        what_ifs = [[party] for party in trainers]
    for names in what_ifs:
        for name in (name for name in names if name not in federation.parties):
            raise InputError(f"--without: no party '{name}'. {suggest(name, federation.parties)}")
        if {*trainers} <= {*names}:
            raise InputError("--without leaves no party to train on.")
    return what_ifs


def checked_manifest(parts: Parts, federation: Federation, code: dict[str, list[str]]) -> Manifest:
    """Make and check each of the run's parts, and return what `run.json` will say of the run."""
    experiment, schema = parts.experiment, federation.schema
    for model in experiment.variants:
        method = parts.method(Job(0, model))
        with _checking(model):
            require(method.needs, experiment, schema, model)
            if score := parts.study.score_of(model):
                _require_repair(method, score)
            for part in method.parts:
                part.check(experiment, schema, list(federation.parties))
    for name in experiment.scorers:
        with _checking(name):
            require(["two classes"], experiment, schema)
            if not callable(find("scorer", name)):
                raise ValueError("a scorer is a function of a sample.")
    for analysis in (each for each in parts.analyses if each.name in experiment.analyses):
        with _checking(analysis.name):
            require(analysis.needs, experiment, schema)
    return describe(parts.study, list(federation.parties)) | {
        "data_fingerprint": federation.fingerprint(),
        **code_of(experiment, code),
        "label_values": list(federation.label_values),
        "notes": federation.notes,
        "strategies": described_models(parts),
        "what_ifs": _what_ifs(experiment, federation),
        "tables": [],
    }


def _require_repair(method: Method, score: Column) -> None:
    if not (method.post and method.trains_as_fedavg):
        raise ValueError(
            "it trains a model, and an audit of scores trains nothing. Name only post-processors, "
            "as in --strategy no-harm."
        )
    if score.tells == "decision":
        raise ValueError(
            f"it moves a threshold, and '{score.name}' holds decisions. Give the scores."
        )


@contextmanager
def _checking(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{name}: {error}") from error


def _take_over(folder: RunFolder, manifest: Manifest) -> Manifest:
    """The folder's own manifest, if it has one. What must be carried over goes into the new."""
    if not (folder.path / "run.json").exists():
        return {}
    stored = folder.read_manifest()
    if stored["format_version"] == 1:
        upgrade_run(folder.path, stored)
    recipes = stored["recipes"] | manifest["recipes"]
    seeds = manifest["seeds"] + stored.get("seeds", [])[len(manifest["seeds"]) :]
    manifest |= {key: stored[key] for key in CARRIED if key in stored}
    manifest |= {"recipes": recipes, "seeds": seeds}
    return stored


def _placed(
    experiment: Experiment, out: str | Path | None, examined: Callable[[Experiment], Examined]
) -> tuple[RunFolder, dict[str, Any], Examined]:
    """The run's folder, the earlier defaults that it keeps, and the experiment examined with those.

    With no `out`, only an unfinished run keeps them. A finished one is left as it is.
    """
    if out:
        folder = RunFolder(Path(out).expanduser().absolute())
        inherited = earlier_defaults(folder, experiment, finished_too=True)
        return folder, inherited, examined(with_earlier(experiment, inherited))
    usual = examined(experiment)
    for folder in _usual_folders(experiment.name):
        if inherited := earlier_defaults(folder, experiment, finished_too=False):
            with suppress(InputError):  # the folder may hold any other run
                if not folder.conflict((found := examined(with_earlier(experiment, inherited)))[2]):
                    return folder, inherited, found
        if not folder.conflict(usual[2]):
            break
    return folder, {}, usual


def _usual_folders(name: str) -> Iterator[RunFolder]:
    stem = re.sub(r"[^\w-]+", "-", name)
    return (RunFolder(Path("runs", stem + f"-{n}" * (n > 1)).absolute()) for n in count(1))


def default_folder(manifest: Manifest) -> RunFolder:
    """runs/NAME, or runs/NAME-2 and so on: the first that is free or holds jobs of this run."""
    return next(f for f in _usual_folders(manifest["config"]["name"]) if not f.conflict(manifest))
