"""`fedfair deploy`: one command for each step. Heavy imports wait inside them."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedfair.cli import options
from fedfair.cli.options import option
from fedfair.errors import InputError

if TYPE_CHECKING:
    from fedfair.deploy.folders import FederationFolder, SiteFolder

deploy = typer.Typer(no_args_is_help=True, help="Audit real sites, each on its own machine.")

AtCoordinator = Annotated[Path, option("DIR", "The federation's folder.", "--folder", shown=True)]
AtSite = Annotated[
    Path | None, option("DIR", "The site's folder. Default: sites/NAME.", "--folder")
]
Name = Annotated[str, typer.Argument(help="The site's name.")]
InvitationFile = Annotated[Path, option("FILE", "The federation's invitation.", shown=True)]
Table = Annotated[Path | None, option("FILE", "The site's table.")]
Images = Annotated[Path | None, option("DIR", "The site's images. Default: the table's folder.")]
Floor = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Counts under this are never shown. At first it is 10."),
]
Reading = Annotated[
    list[str] | None, option("KEY=VALUE", "How its file is written: data.encoding=cp1252.", "--set")
]
KeepVerdict = Annotated[
    bool | None,
    typer.Option(help="Send no verdict, gap or cut; only its source test.", show_default=False),
]
Runs = Annotated[int, typer.Option(min=1, metavar="N", help="How many runs to approve.")]
Until = Annotated[
    datetime | None,
    typer.Option(
        formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="Its last day. Default: in 30 days."
    ),
]
Source = Annotated[str, typer.Argument(metavar="EXPERIMENT", help="A YAML file, heart or demo.")]
FEDERATION, INVITATION = Path("federation"), Path("invitation.json")


@deploy.command()
def init(
    address: Annotated[str, typer.Argument(help="HOST or HOST:PORT, as sites will reach it.")],
    invitation: InvitationFile = INVITATION,
    folder: AtCoordinator = FEDERATION,
) -> None:
    """Coordinator: start a federation, with its certificates and an invitation."""
    from fedfair.deploy import coordinator

    with _writing():
        fingerprint = coordinator.init(_federation(folder), address, invitation)
    _say(f"Send {invitation} to each site. Its fingerprint is {fingerprint}")


@deploy.command()
def key(
    name: Name,
    public_key: Annotated[
        Path | None, option("FILE", "Where to put it. Default: NAME.pub.")
    ] = None,
    folder: AtSite = None,
) -> None:
    """Site: make its key. The private half never leaves its folder."""
    from fedfair.deploy import site

    own, public_key = _site(name, folder), public_key or Path(f"{name}.pub")
    with _writing():
        fingerprint = site.make_key(own, name, public_key)
    _say(f"Send {public_key} to the coordinator. Its fingerprint is {fingerprint}")


@deploy.command()
def admit(
    keys: Annotated[list[Path], typer.Argument(metavar="KEY...", help="Sites' .pub files.")],
    folder: AtCoordinator = FEDERATION,
) -> None:
    """Coordinator: admit sites by their public keys."""
    from fedfair.deploy import coordinator

    for path in keys:
        name, fingerprint = coordinator.admit(_federation(folder), path)
        _say(f"Admitted {name}, whose fingerprint is {fingerprint}")


@deploy.command()
def serve(
    listen: Annotated[
        str | None, option("HOST:PORT", "Where to listen for sites, if not at the address.")
    ] = None,
    control_port: Annotated[
        int | None, typer.Option(min=1, max=65535, metavar="PORT", help="The port on loopback.")
    ] = None,
    folder: AtCoordinator = FEDERATION,
) -> None:
    """Coordinator: listen for the admitted sites, until stopped."""
    from fedfair.deploy import coordinator

    coordinator.serve(_federation(folder), _say, listen, control_port)


@deploy.command()
def join(
    name: Name,
    data: Table = None,
    study: Annotated[list[str] | None, option("FILE", "Approve this study. Repeatable.")] = None,
    runs: Runs = 1,
    until: Until = None,
    images: Images = None,
    invitation: InvitationFile = INVITATION,
    floor: Floor = None,
    keep_verdict: KeepVerdict = None,
    max_epsilon: Annotated[
        float | None, option("E", "A cap over all its runs. Studies with no budget are refused.")
    ] = None,
    max_delta: Annotated[
        float | None, option("D", "That cap's delta. At first it is 1e-5.")
    ] = None,
    no_cap: Annotated[bool, typer.Option("--no-cap", help="Lift the cap.")] = False,
    assignments: Reading = None,
    folder: AtSite = None,
) -> None:
    """Site: take part in the studies that it approves, until stopped.

    Its floor, its cap and --keep-verdict stay as they last were, unless they are given.
    """
    from fedfair.config.loading import parse_assignments
    from fedfair.deploy import site
    from fedfair.deploy.allowance import ONE_RUN, Extent
    from fedfair.deploy.own_terms import limits_of

    own, extent = _site(name, folder), Extent(runs, until.date() if until else None)
    if extent != ONE_RUN and not study:
        raise InputError("--runs and --until are about an approval. Name its --study.")
    floor, keep_verdict, cap = limits_of(own, floor, keep_verdict, max_epsilon, max_delta, no_cap)
    reading = parse_assignments(assignments or [])
    settings = site.site_settings(name, data, floor, reading, images, keep_verdict, cap)
    site.join(own, settings, invitation, study or [], _say, extent)


@deploy.command()
def approve(
    name: Annotated[
        str | None, typer.Argument(help="The site's name, if there are several here.")
    ] = None,
    runs: Runs = 1,
    until: Until = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    folder: AtSite = None,
) -> None:
    """Site: read the study that is waiting, and approve it."""
    from fedfair.deploy import consent, site
    from fedfair.deploy.allowance import Extent
    from fedfair.deploy.own_terms import (
        cost_in_words,
        limits_in_words,
        on_own_terms,
        telling_the_operator,
        tried,
    )
    from fedfair.deploy.terms import in_words

    here = [path.parent.name for path in Path("sites").glob("*/key")]
    if not (name or folder or len(here) == 1):
        raise InputError(f"Name the site. Here are: {', '.join(sorted(here)) or 'none'}.")
    own = _site(name or ("site" if folder else here[0]), folder)
    key, settings = site.own_fingerprint(own, own.path.name), own.settings()
    name = settings.name
    if not (study := consent.waiting(own)):
        raise InputError(
            f"No study is waiting at '{name}'. One arrives when the coordinator runs it."
        )
    extent = Extent(runs, until.date() if until else None)
    _say(in_words(study, consent.approved(own), settings.keep_verdict, extent))
    consent.require_listed(study, name, key)
    _say(limits_in_words(own, settings))
    _say(f"So far: {consent.standing(own, study)}")
    with telling_the_operator(study):
        on_own_terms(study, settings)
    if study.mode.budget:  # whose run cannot stop at a bad cell without giving that away
        tried(study, settings)
        _say(cost_in_words(own, settings, study))
    if not (yes or typer.confirm("Approve this study?")):
        raise typer.Exit(1)
    consent.approve(own, study, extent)
    _say(f"Approved. To withdraw, delete {consent.file_of(own, study)}")


@deploy.command()
def check(
    study: Annotated[str, option("FILE", "The study.")],
    name: Annotated[str | None, typer.Argument(help="The site's name.")] = None,
    data: Table = None,
    images: Images = None,
    floor: Floor = None,
    keep_verdict: KeepVerdict = None,
    assignments: Reading = None,
    out: Annotated[Path | None, option("DIR", "Keep every number that would be sent.")] = None,
    folder: AtSite = None,
) -> None:
    """Site: try its table against a study, offline, and see what would be sent."""
    from fedfair.config.loading import parse_assignments
    from fedfair.deploy import consent, site
    from fedfair.deploy.own_terms import limits_of
    from fedfair.deploy.rehearsal import UNNAMED, rehearse

    own, reading = _site(name := name or UNNAMED, folder), parse_assignments(assignments or [])
    floor, keep_verdict, cap = limits_of(own, floor, keep_verdict)
    settings = site.site_settings(name, data, floor, reading, images, keep_verdict, cap)
    for line in rehearse(consent.read_study(study, {}, [Path(study).parent]), own, settings, out):
        _say(line)


@deploy.command()
def merge(
    drafts: Annotated[list[str], typer.Argument(metavar="DRAFT...", help="From `schema`.")],
) -> None:
    """Anyone: print one experiment with the categories of several sites' drafts."""
    from fedfair.deploy.merge import merge

    print(merge(drafts), end="")


@deploy.command()
def study(
    experiment: Source, assignments: options.Assignments = None, folder: AtCoordinator = FEDERATION
) -> None:
    """Coordinator: print the experiment with the admitted sites' keys, for them to approve."""
    from fedfair.config.loading import parse_assignments
    from fedfair.deploy.launch import study_text

    print(study_text(_federation(folder), experiment, parse_assignments(assignments or [])), end="")


@deploy.command()
def schema(
    data: Annotated[Path, option("FILE", "One site's table, or a sample like it.")],
    label: options.Label = None,
    sensitive: options.Sensitive = None,
    party: options.Party = None,
    assignments: options.Assignments = None,
) -> None:
    """Anyone: print an experiment with the columns and categories of a table."""
    from fedfair.config.loading import parse_assignments, resolve, with_given
    from fedfair.deploy.draft import draft

    given = {
        "data.path": data,
        "data.label": label,
        "data.sensitive": sensitive,
        "data.party": party,
    }
    print(draft(resolve(None, with_given(parse_assignments(assignments or []), given))), end="")


@deploy.command()
def run(
    experiment: Source,
    strategy: options.Strategies = None,
    seeds: options.Seeds = None,
    rounds: options.Rounds = None,
    influence: options.Influence = None,
    without: options.Without = None,
    metric: options.Metric = None,
    threshold: options.Threshold = None,
    score: options.Score = None,
    baseline: options.Baseline = None,
    final: options.Final = False,
    model: options.Model = None,
    period: options.Period = None,
    wait: Annotated[
        float,
        typer.Option(
            min=0, metavar="SECONDS", help="How long a site may be away, or take to approve."
        ),
    ] = 600,
    assignments: options.Assignments = None,
    out: options.Out = None,
    folder: AtCoordinator = FEDERATION,
) -> None:
    """Coordinator: audit the admitted sites. Repeating a command resumes its run."""
    from fedfair.config.loading import parse_assignments, with_given
    from fedfair.deploy import launch
    from fedfair.report.terminal import print_summary

    given = {"strategies": strategy, "seeds": seeds, "rounds": rounds, "without": without}
    given |= {
        "metric": metric,
        "threshold": threshold,
        "score": score,
        "baseline": baseline,
        "final": final or None,
        "model.kind": model.value if model else None,
        "data.period": period,
        "influence": influence.value if influence else None,
    }
    overrides = with_given(parse_assignments(assignments or []), given)
    print_summary(launch.run(_federation(folder), experiment, overrides, out, wait))


def _federation(path: Path) -> "FederationFolder":
    from fedfair.deploy.folders import FederationFolder

    return FederationFolder(path.absolute())


def _site(name: str, path: Path | None) -> "SiteFolder":
    from fedfair.deploy.folders import SiteFolder, require_site_name

    require_site_name(name)
    return SiteFolder((path or Path("sites", name)).absolute())


def _say(text: str) -> None:
    print(text, flush=True)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from error
