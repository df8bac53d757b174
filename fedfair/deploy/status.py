"""What `fedfair deploy status` tells a coordinator, and what it tells a site."""

from collections.abc import Iterator

from filelock import FileLock, Timeout

from fedfair.base.text import counted, in_prose
from fedfair.config.experiment import Experiment
from fedfair.deploy import consent
from fedfair.deploy.at_site.ledger import last_error, last_sent
from fedfair.deploy.at_site.site_limits import limits_in_words
from fedfair.deploy.board import Standing, standings
from fedfair.deploy.control import Control, UnreachableError
from fedfair.deploy.folders import FederationFolder, SiteFolder
from fedfair.runs.folder import CHANGES, RunFolder

ALL = 10_000  # no list of sites is cut short
STATES = {"online": "connected", "offline": "not connected", "registered": "has not joined yet"}


def at_coordinator(folder: FederationFolder) -> Iterator[str]:
    """Who is connected, and for each run who has approved it and how far it is."""
    address = folder.settings().address
    try:
        nodes = {
            name: STATES.get(n.status, n.status) for name, n in Control(folder).nodes().items()
        }
        yield f"The federation at {address} is being served."
    except UnreachableError:
        nodes = {}
        yield f"The federation at {address} is not being served. Start `fedfair deploy serve`."
    yield from _section(
        "Sites", [f"{name}: {nodes.get(name, 'not connected')}" for name in folder.admitted()]
    )
    yield from _section("Runs, the latest first", list(map(_run, standings(folder.board))))


def at_site(folder: SiteFolder) -> Iterator[str]:
    """Whether it is joined, its limits and budget, its approvals, and its runs."""
    if not folder.settings_file.exists():
        yield f"The site in {folder.path} has a key, and has never joined."
        return
    settings = folder.settings()
    if _is_joining(folder):
        said = folder.state.read_text("utf-8") if folder.state.exists() else "It is starting."
        yield f"{settings.name}: `fedfair deploy join` is running. {said}"
    else:
        yield f"{settings.name}: not connected. Start `fedfair deploy join`."
    if error := last_error(folder):
        yield f"Its last reply was an error: {error} See {folder.path / 'errors.log'}"
    yield from limits_in_words(folder, settings).splitlines()
    if not sum(folder.budget().spent()):
        yield "  - It has spent no privacy budget."
    approvals = [
        f"{consent.standing(folder, study)} {_about(study)}" for study in consent.approved(folder)
    ]
    if study := consent.waiting(folder):
        approvals.insert(0, f"'{study.name}' is WAITING. To read it, run `fedfair deploy approve`.")
    yield from _section("Approvals, the latest first", approvals)
    runs = [_own_run(folder, run, when) for run, when in last_sent(folder).items()]
    yield from _section("Runs, the latest first", runs)


def _run(run: Standing) -> str:
    if run.finished and not run.is_running:
        later = f" A later command for it stopped: {run.fault}" * bool(run.fault)
        return f"{run.out} ({run.run}): finished, with {in_prose(run.sites, ALL)}.{later}"
    said = f"{run.out} ({run.run}): {'running' if run.is_running else 'stopped'} {run.stage}."
    if not run.is_running:
        said += f" {run.fault or 'Repeat its command to resume it.'}"
    said += f" Approved by {in_prose(run.approved, ALL) or 'no site yet'}."
    awaited = [name for name in run.sites if name not in run.approved]
    return said + f" No approval yet from {in_prose(awaited, ALL)}." * bool(awaited)


def _about(study: Experiment) -> str:
    """What tells it from others of its name."""
    said = {
        f"without {in_prose(study.left, ALL)}": study.left,
        "from an earlier run's models": study.start_from,
        "with a final model": study.final,
    }
    kind = ", ".join([counted(len(study.sites), "site"), *filter(said.get, said)])
    return f"It is of {kind}, and its fingerprint is {consent.study_id(study)}."


def _own_run(folder: SiteFolder, run: str, when: str) -> str:
    own = RunFolder(folder.run(run))
    pages = [page for page in (own.report, own.path / CHANGES / own.report.name) if page.exists()]
    return f"{run}: {when}." + "".join(f" Open {page}" for page in pages)


def _is_joining(folder: SiteFolder) -> bool:
    try:
        with FileLock(folder.path / ".lock").acquire(blocking=False):
            return False
    except Timeout:
        return True


def _section(title: str, items: list[str]) -> Iterator[str]:
    yield title
    yield from (f"  - {each}" for each in items or ["None."])
